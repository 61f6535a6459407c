"""Public data and reference values, found through SHIFTSWEEP_DATA."""

import json
import os
from pathlib import Path

import pytest

DATA = Path(os.environ.get("SHIFTSWEEP_DATA", "")).resolve()
SYSTEM_WORDNET = Path("/usr/share/wordnet")
needs_data = pytest.mark.skipif("SHIFTSWEEP_DATA" not in os.environ, reason="SHIFTSWEEP_DATA is not set")


def oracle(name):
    if not (file := DATA.parent / "oracles.json").exists():
        pytest.skip("there is no oracles.json beside SHIFTSWEEP_DATA")
    return json.loads(file.read_text())[name]
