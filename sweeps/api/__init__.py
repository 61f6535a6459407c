"""The Python API: a function for each command, which returns what the command prints with `--json`.

Each function imports its command when it is called, so that `import shiftsweep` stays quick.
"""

from shiftsweep.sweeps.api.analyses import calibration, correlate, predict, rank_sources, similarity
from shiftsweep.sweeps.api.comparing import compare, table
from shiftsweep.sweeps.api.concluding import confirm, export, report, soup
from shiftsweep.sweeps.api.inspecting import debug, status
from shiftsweep.sweeps.api.running import check, demo, init, resume, run, submit, ui
from shiftsweep.sweeps.api.targets import estimate, evaluate

# fmt: off
__all__ = [
    "calibration", "check", "compare", "confirm", "correlate", "debug", "demo", "estimate", "evaluate",
    "export", "init", "predict", "rank_sources", "report", "resume", "run", "similarity", "soup", "status",
    "submit", "table", "ui",
]
# fmt: on
