"""Just Train Twice (Liu et al. 2021): the rows that a first model gets wrong count for more in a second."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shiftsweep.infra.errors import InputError
from shiftsweep.trainables.examples import Examples
from shiftsweep.trainables.methods.base import Context
from shiftsweep.trainables.methods.erm import Erm
from shiftsweep.trainables.running.runner import Forward
from shiftsweep.trainables.settings import Settings, setting
from shiftsweep.trainables.stages import Stage, StageData

_FIRST = "first"


@dataclass(frozen=True)
class JttSettings(Settings):
    first_epochs: float = setting(1.0, "The first model's epochs; few, so that it makes mistakes.", gt=0)
    weight: float = setting(5.0, "A row that the first model gets wrong counts this many times.", ge=1)


class Jtt(Erm):
    name = "jtt"
    settings_class = JttSettings

    def __init__(self, settings: JttSettings, context: Context) -> None:
        super().__init__(settings, context)
        if not context.classes:
            raise InputError("jtt needs a task with classes. Use another method.")

    @classmethod
    def stages(cls, settings: JttSettings) -> Sequence[Stage]:
        return [
            Stage(_FIRST, epochs=settings.first_epochs, outputs=_find_mistakes, plain_loss=True, shared=True),
            Stage("second", start_from="fresh", data=partial(_weight_mistakes, settings.weight)),
        ]


def _find_mistakes(data: StageData, predict: Callable[[Examples], Forward]) -> Mapping[str, Any]:
    mistakes = {}
    for source, examples in data.train.items():
        names = np.array(data.task.class_names(source))  # The members of a merged class have one name.
        mistakes[source] = names[predict(examples).logits.argmax(dim=1).numpy()] != names[examples.targets]
    return mistakes


def _weight_mistakes(weight: float, data: StageData) -> Mapping[str, Examples]:
    weights = {source: np.where(data.outputs[_FIRST][source], weight, 1.0) for source in data.train}
    mean = np.concatenate(list(weights.values())).mean()  # The loss keeps its usual scale.
    return {source: replace(rows, weights=weights[source] / mean) for source, rows in data.train.items()}
