"""The report's last section: what it takes to get the same results."""

import io
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from shiftsweep.analysis.report.page import Rows, Section, Table
from shiftsweep.sweeps.reporting.data import ReportData, count_cell
from shiftsweep.sweeps.store.manifest import NO_FILE
from shiftsweep.sweeps.tracking.text_samples import requested_sample
from shiftsweep.sweeps.wording import value_text


def reproducing(sweep: ReportData) -> Section:
    manifest = sweep.manifest
    data: Rows = [[part.name, count_cell(part.rows), part.fingerprint] for part in manifest.data.parts]
    hardware = {f"{key} {value}": None for record in sweep.trials for key, value in record.hardware.items()}
    used = [
        *([name, model.revision or model.fingerprint] for name, model in manifest.models.items()),
        *map(list, manifest.versions.items()),
        ["trials ran with", value_text(list(hardware))],
    ]
    written = sweep.config.model_dump()
    if not sweep.paths.embedded:  # A stored default must not turn into a request to send text.
        written = written | {"text_sample": requested_sample(sweep.ledger)}
    commands = [["run", "sweep.yaml", "--dir", "again"]]
    if sweep.verdict:
        commands.append(_confirm_command(sweep.verdict))
    place = "beside the original, since its paths are relative"
    if Path(manifest.file).name == NO_FILE:
        place = "in the directory where the sweep was started, and replace any `rows` with a file's `path`"
    return Section(
        "Reproducing",
        [
            f"Save the sweep file below as sweep.yaml, {place}. "
            "With several trials at a time, what TPE proposes and ASHA prunes depends on which reports first."
        ],
        [Table(["data", "rows", "fingerprint"], data), Table(["model or library", "version"], used)],
        listings=[
            ("Commands", "\n".join(shlex.join(["shiftsweep", *command]) for command in commands)),
            ("The sweep file, with every default", _as_yaml(written)),
        ],
    )


def _confirm_command(result: Mapping[str, Any]) -> list[str]:
    command = ["confirm", "again", "--seeds", str(len(result["seeds"]))]
    for recipe in result["finalists"]:
        command += ["--trial", str(recipe["trial"])]
    # Several baselines are those that each finalist gets by default.
    against, *others = {finalist["baseline"]["trial"] for finalist in result["finalists"]}
    if against is not None and not others:
        command += ["--against", str(against)]
    return command


def _as_yaml(content: Mapping[str, Any]) -> str:
    text, yaml = io.StringIO(), YAML(typ="safe", pure=True)
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.default_flow_style = None
    yaml.dump(content, text)
    return text.getvalue()
