"""The Python API: a function for each command, which returns what the command prints with `--json`.

Each function imports its command when it is called, so that `import shiftsweep` stays quick.
"""

from shiftsweep.sweeps.api.analyses import calibration, correlate, estimate, predict, similarity
from shiftsweep.sweeps.api.comparing import compare, table
from shiftsweep.sweeps.api.concluding import confirm, export, report, soup
from shiftsweep.sweeps.api.inspecting import debug, status
from shiftsweep.sweeps.api.running import check, demo, init, resume, run, submit, ui

# fmt: off
__all__ = [
    "calibration", "check", "compare", "confirm", "correlate", "debug", "demo", "estimate", "export", "init",
    "predict", "report", "resume", "run", "similarity", "soup", "status", "submit", "table", "ui",
]
# fmt: on
