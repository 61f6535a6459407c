"""The tasks and metrics, by their names in a sweep file. Each is imported only when a sweep uses it."""

import re
from collections.abc import Sequence
from pathlib import Path

from shiftsweep.analysis.metrics.base import Metric
from shiftsweep.infra.errors import InputError, suggest
from shiftsweep.sweeps.tasks.base import TaskSpec
from shiftsweep.trainables.plugins import load_plugin

TASKS = {
    "classification": "shiftsweep.sweeps.tasks.classification.spec:ClassificationSpec",
    "multiple_choice": "shiftsweep.sweeps.tasks.multiple_choice.spec:MultipleChoiceSpec",
    "extractive_qa": "shiftsweep.sweeps.tasks.extractive_qa.spec:ExtractiveQaSpec",
    "language_model": "shiftsweep.sweeps.tasks.language_model.spec:LanguageModelSpec",
}


def find_task(name: str, folder: Path | None = None) -> TaskSpec:
    """Return a built-in task, or a plug-in that is named as `module:Class` and may lie in `folder`."""
    if name not in TASKS and ":" not in name:
        raise InputError(
            f"{name} is not a task. {suggest(name, TASKS)} Name your own as package.module:Class."
        )
    spec: TaskSpec = load_plugin(TASKS.get(name, name), TaskSpec, None if name in TASKS else folder)()
    return spec


def find_metrics(names: Sequence[str], folder: Path) -> list[Metric]:
    """Return the plug-in metrics that a sweep file names as `module:Class`."""
    metrics = []
    for name in names:
        if ":" not in name:
            raise InputError(
                f"{name} is not of the form package.module:Class. The task's own metrics need no entry."
            )
        metric: Metric = load_plugin(name, Metric, folder, required=["name"])()
        if not re.fullmatch(r"[a-z]\w*", metric.name) or metric.name != metric.name.lower():
            raise InputError(f"{name} has the name {metric.name!r}. Use lower-case letters, digits and _.")
        if metric.direction not in ("maximize", "minimize"):
            raise InputError(f"{name} has the direction {metric.direction!r}. Use maximize or minimize.")
        metrics.append(metric)
    return metrics
