"""Whether torch can really use this machine's GPU. The driver may list a card that its build cannot."""

import subprocess
import sys
from functools import cache
from typing import NamedTuple

_PROBE_SECONDS = 120
_PROBE = (
    "import torch; torch.ones(8, device='cuda').mul(2).sum().item(); "
    "print(torch.cuda.is_bf16_supported(including_emulation=False))"
)


class GpuProbe(NamedTuple):
    fault: str | None
    has_bf16: bool


@cache
def probe_gpu() -> GpuProbe:
    """Run one kernel. Another process does it, since a CUDA context would hold on to the card's memory."""
    try:
        done = subprocess.run(
            [sys.executable, "-c", _PROBE],
            capture_output=True,
            text=True,
            timeout=_PROBE_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return GpuProbe(f"one kernel did not finish in {_PROBE_SECONDS} s", False)
    if not done.returncode:
        return GpuProbe(None, done.stdout.split()[-1] == "True")
    errors = [line for line in done.stderr.splitlines() if "Error: " in line and not line.startswith(" ")]
    return GpuProbe(errors[-1] if errors else f"its test ended with status {done.returncode}", False)
