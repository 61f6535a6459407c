"""Early stopping: when a fit validates, whether it has stopped improving, and its best weights."""

import math
from collections.abc import Sequence

import torch

from shiftsweep.trainables.checkpoints import BestStep, Position
from shiftsweep.trainables.config import TrialConfig
from shiftsweep.trainables.loop import Loop, copy_to_host
from shiftsweep.trainables.parameters import trainable_state
from shiftsweep.trainables.running.runner import Tensors, add_prefix, strip_prefix

_BEST = "best/"


class EarlyStopping:
    """Follows the last stage of a fit. Its state is in the `position`, and in a checkpoint's `tensors`."""

    def __init__(self, config: TrialConfig, loop: Loop, position: Position, tensors: Tensors) -> None:
        self._settings, self._loop, self._position = config.early_stopping, loop, position
        self._sign = 1 if config.task.metric(config.objectives[0]).direction == "maximize" else -1
        # Tensors from a checkpoint map a file that will be deleted, so they are copied.
        self._best_weights = copy_to_host(strip_prefix(_BEST, tensors))

    def is_due(self, step: int) -> bool:
        """Return whether an interval of `every` epochs, or the training, ends with this step."""
        interval = max(self._settings.every * self._loop.steps_per_epoch, 1)
        intervals_before, intervals_now = (math.floor(round(at / interval, 9)) for at in (step - 1, step))
        return intervals_now > intervals_before or step == self._loop.steps

    def update(self, score: float, objectives: Sequence[float]) -> None:
        """Take the latest step's validation score, and the objectives that the trial would have with it."""
        best = self._position.best
        if best is None or self._sign * score > self._sign * best["score"]:
            self._position.best = BestStep(step=self._loop.step, score=score, objectives=list(objectives))
            self._position.validations_since_best = 0
            self._best_weights = copy_to_host(trainable_state(self._loop.model))
        else:
            self._position.validations_since_best += 1

    @property
    def should_stop(self) -> bool:
        patience = self._settings.patience
        return patience is not None and self._position.validations_since_best >= patience

    def best_of(self, objectives: list[float]) -> list[float]:
        """Return these objectives or those of the best weights, whichever are better."""
        best = self._position.best
        if best and objectives and self._sign * best["objectives"][0] > self._sign * objectives[0]:
            return best["objectives"]
        return objectives

    def restore_best(self) -> float:
        """Put the best weights into the model, and return the epoch that they are from."""
        assert self._position.best
        self._loop.load_weights(self._best_weights)
        return self._position.best["step"] / self._loop.steps_per_epoch

    def state(self) -> dict[str, torch.Tensor]:
        return add_prefix(_BEST, self._best_weights)
