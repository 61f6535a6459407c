"""A sweep of one trial, which has a thread for each core: idle, and beside a busy process on each core."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from measuring import ROUNDS, cpu_name, measured, shiftsweep


def sweep_seconds(busy_processes):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        for _ in range(busy_processes):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(process.kill)
        file, one_trial = Path(__file__).with_name("speed.yaml"), ["--set", "search.trials=1"]
        return measured(*shiftsweep("run", file, "--dir", folder, *one_trial)).seconds


if __name__ == "__main__":
    rounds = [(sweep_seconds(0), sweep_seconds(os.cpu_count())) for _ in range(ROUNDS)]
    idle, busy = map(median, zip(*rounds, strict=True))
    print(f"{cpu_name()}: {idle:.0f} s idle, and {busy:.0f} s busy; {busy / idle:.1f} times")
