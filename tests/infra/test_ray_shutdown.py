"""What a private Ray leaves behind in the process that started it."""

import subprocess
import sys

import pytest

PROGRAM = """
import os, sys, threading, time
from pathlib import Path
import ray
from shiftsweep.infra.ray_cluster import connected, scratch_folder

def leave_in_cycles(references):
    while references:
        cycle = [references.pop(), *([] for _ in range(2000))]
        cycle.append(cycle)
        time.sleep(0.0002)

with scratch_folder(Path.cwd()) as scratch, connected(None, scratch):
    thread = threading.Thread(target=leave_in_cycles, args=([ray.put(0) for _ in range(1000)],))
    thread.start()
thread.join()
print("debugger:", os.environ.get("PYTHONBREAKPOINT"))
"""


@pytest.mark.slow
def test_another_threads_garbage_does_not_end_the_process_and_breakpoints_work_afterwards(tmp_path):
    done = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "debugger: None\n"), done.stderr
