"""A whole process's time and peak memory, on Linux."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

ROUNDS = 3  # A time is the median of this many.


class Measured(NamedTuple):
    seconds: float
    gigabytes: float
    output: str

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.gigabytes:.2f} GB"


def cpu_name():
    described = Path("/proc/cpuinfo").read_text()
    name, family = (re.search(rf"{key}\s*: (.*)", described)[1] for key in ("model name", "cpu family"))
    units = [flag for flag in ("avx2", "avx512f", "avx512_bf16", "amx_bf16") if f" {flag} " in described]
    return f"{os.cpu_count()} cores of {name} (family {family}; {', '.join(units)})"


def shiftsweep(*arguments):
    return Path(sys.executable).with_name("shiftsweep"), *arguments


def measured(*command):
    began = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command[:2]} failed.")
    return Measured(time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e9, output)
