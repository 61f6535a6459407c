"""A worker's memory: keeping it between steps, and measuring its peak."""

import ctypes
import platform
import re
import resource
import sys
from contextlib import suppress
from pathlib import Path

import torch

_TRIM_THRESHOLD, _MMAP_MAX = -1, -4  # These are parameters of glibc's mallopt.
_PROCESS = Path("/proc/self")


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    """Keep freed memory in the process. Paging it in again would take a quarter of each step on a CPU."""
    if libc := _glibc():
        libc.mallopt(_MMAP_MAX, 0)
        libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)


def reset_peak(device: torch.device) -> None:
    if libc := _glibc():
        libc.malloc_trim(0)  # Otherwise a worker would stay as large as its largest trial so far.
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
    with suppress(OSError):
        (_PROCESS / "clear_refs").write_text("5")


def peak_bytes(device: torch.device) -> int:
    """Return the peak memory of the GPU, including its graphs' pool, or else that of the process."""
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved(device)
    if sys.platform == "linux":
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", (_PROCESS / "status").read_text())[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
