"""Deep feature reweighting (Kirichenko et al. 2023): the last layer is refitted on group-balanced rows.

A group is one class of one source. The rows are held out of the training split, and not taken from the
validation split, which must stay fit to choose between trials.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import PreTrainedModel

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.fingerprints import derived_seed
from shiftsweep.trainables.examples import Examples
from shiftsweep.trainables.methods.base import Context
from shiftsweep.trainables.methods.erm import Erm
from shiftsweep.trainables.settings import Settings, setting
from shiftsweep.trainables.stages import Stage, StageData
from shiftsweep.trainables.tasks.pretrained import output_layer


@dataclass(frozen=True)
class DfrSettings(Settings):
    held_out: float = setting(0.2, "The share of each group that is kept for the last layer.", gt=0, lt=1)
    epochs: float = setting(10.0, "The last layer's passes over the balanced rows.", gt=0)
    learning_rate: float = setting(1e-2, "The last layer's peak learning rate.", gt=0)


class Dfr(Erm):
    name = "dfr"
    settings_class = DfrSettings

    def __init__(self, settings: DfrSettings, context: Context) -> None:
        super().__init__(settings, context)
        if not context.classes:
            raise InputError("dfr needs a task with classes. Use another method.")

    @classmethod
    def stages(cls, settings: DfrSettings) -> Sequence[Stage]:
        last_layer = Stage(
            "last_layer",
            epochs=settings.epochs,
            learning_rate=settings.learning_rate,
            frozen=_all_but_last_layer,
            data=partial(_balanced_rows, settings.held_out),
        )
        return [Stage("features", data=partial(_remaining_rows, settings.held_out)), last_layer]


def _all_but_last_layer(model: PreTrainedModel) -> Iterator[torch.nn.Parameter]:
    last = set(output_layer(model)[1].parameters())
    return (parameter for parameter in model.parameters() if parameter not in last)


def _held_out_groups(share: float, data: StageData, source: str) -> list[NDArray[np.int64]]:
    """Return the indices of each class's held-out examples. Augmented copies are never among them."""
    examples = data.train[source]
    labels = examples.targets[: len(examples) - examples.copies]
    rng = np.random.default_rng(derived_seed(data.seed, "dfr", source))
    groups = [rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]
    return [members[: math.ceil(share * len(members))] for members in groups]


def _remaining_rows(share: float, data: StageData) -> Mapping[str, Examples]:
    remaining = {}
    for source, examples in data.train.items():
        held_out = np.concatenate(_held_out_groups(share, data, source))
        remaining[source] = examples.select(~np.isin(examples.origins(), held_out))
    return remaining


def _balanced_rows(share: float, data: StageData) -> Mapping[str, Examples]:
    """Return equally many rows of each group, by repeating those of the smaller ones."""
    by_source = {source: _held_out_groups(share, data, source) for source in data.train}
    size = max(len(members) for groups in by_source.values() for members in groups)
    return {
        source: data.train[source].select(np.concatenate([np.resize(members, size) for members in groups]))
        for source, groups in by_source.items()
    }
