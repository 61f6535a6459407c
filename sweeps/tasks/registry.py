"""The tasks and metrics, by their names in a sweep file. Each is imported only when a sweep uses it."""

import re
from collections.abc import Sequence
from pathlib import Path

from shiftsweep.analysis.metrics.base import Metric
from shiftsweep.analysis.metrics.classes import PerClass
from shiftsweep.infra.errors import InputError, suggest
from shiftsweep.infra.tracebacks import locate
from shiftsweep.sweeps.data.digests import code_digest
from shiftsweep.sweeps.tasks.base import TaskSpec
from shiftsweep.trainables.plugins import load_plugin

TASKS = {
    "classification": "shiftsweep.sweeps.tasks.classification.spec:ClassificationSpec",
    "regression": "shiftsweep.sweeps.tasks.regression.spec:RegressionSpec",
    "multi_label": "shiftsweep.sweeps.tasks.multi_label.spec:MultiLabelSpec",
    "token_classification": "shiftsweep.sweeps.tasks.token_classification.spec:TokenClassificationSpec",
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
    """Return the plug-in metrics that are named as `module:Class`, and those of one class."""
    metrics: list[Metric] = []
    for name in names:
        if of_class := PerClass.named(name):
            metrics.append(of_class)
            continue
        if ":" not in name:
            raise InputError(
                f"{name} is not of the form package.module:Class, or recall.<class>. The task's own metrics "
                "need no entry."
            )
        metrics.append(load_plugin(name, Metric, folder, required=["name"])())
    return metrics


def check_metrics(metrics: Sequence[Metric]) -> None:
    """Raise an `InputError` unless a sweep can use these metrics together."""
    taken = {"temperature"}
    for metric in metrics:
        if not isinstance(metric, Metric):
            raise InputError(f"A task's `metrics` must hold instances of Metric, but has {metric!r}.")
        if not re.fullmatch("[a-z][a-z0-9_]*", metric.name):
            problem = f"the name {metric.name!r}. Use lower-case letters, digits and _."
        elif metric.name in taken:
            problem = f"the name {metric.name}, which is taken. Rename it."
        elif metric.direction not in ("maximize", "minimize"):
            problem = f"the direction {metric.direction!r}. Use maximize or minimize."
        else:
            taken.add(metric.name)
            continue
        raise InputError(f"The metric {type(metric).__name__}{locate(type(metric))} has {problem}")


def task_digest(name: str, task_spec: TaskSpec) -> str | None:
    """Return a fingerprint of a plug-in task's source, or None for a built-in task."""
    return None if name in TASKS else code_digest(type(task_spec))
