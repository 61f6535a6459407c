"""Evaluating a model on a trial's splits."""

from collections.abc import Sequence

from shiftsweep.trainables.examples import Splits
from shiftsweep.trainables.running.runner import Runner
from shiftsweep.trainables.tasks.base import Evaluation, Task


class Evaluator:
    """Evaluates one set of weights, after the task has tuned them on the sources' validation splits."""

    def __init__(
        self, task: Task, runner: Runner, splits: Splits, trained_on: Sequence[str], batch_size: int
    ) -> None:
        self._task, self._runner, self._splits = task, runner, splits
        self._trained_on, self._batch_size = trained_on, batch_size
        validation = {name: rows for name, rows in splits.get("validation", {}).items() if name in trained_on}
        self._validated = task.tune(runner, validation, trained_on, batch_size)

    def __call__(self, split: str, domain: str) -> Evaluation:
        if split == "validation" and domain in self._validated:
            return self._task.with_scores(self._validated[domain])
        examples = self._splits[split][domain]
        return self._task.evaluate(self._runner, examples, domain, self._trained_on, self._batch_size)
