"""What a task is: encoding, model head, per-example loss, decoding and metrics."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from shiftsweep.analysis.calibration.forecasts import Forecasts
from shiftsweep.analysis.calibration.measures import MEASURES
from shiftsweep.trainables.examples import Example, Examples, stack_fields
from shiftsweep.trainables.running.runner import Arrays, Forward, OutputKind, Runner, Tensors
from shiftsweep.trainables.settings import TrainingSettings

if TYPE_CHECKING:  # training needs only torch and transformers
    import pyarrow as pa

Direction = Literal["maximize", "minimize"]

_EDITED_CHARACTERS = 100_000  # of a text that is truncated, since a model reads far fewer
CALIBRATION_DIRECTIONS: dict[str, Direction] = dict.fromkeys(MEASURES, "minimize")


class Losses(NamedTuple):
    losses_B: torch.Tensor
    labels_B: torch.Tensor
    forward: Forward
    # The derivative of each example's total loss by a factor on its logits, at 1.
    slopes: Callable[[], torch.Tensor]
    # The confidence of each example's top prediction, and whether that is right.
    outcomes: Callable[[], tuple[torch.Tensor, torch.Tensor]] | None = None
    sizes_B: torch.Tensor | None = None  # the tokens that a language model predicts


# Takes the tensors of a batch's `arrays`, and as `groups` the index of each example's source.
Criterion = Callable[[Tensors], Losses]


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, float]  # empty for an unlabelled split
    predictions: pa.Table
    notices: list[str]  # each continues a sentence that starts with the split's name
    forecasts: Forecasts | None = None  # of a labelled split, where calibration has a meaning


def top_outcomes(p_BC: torch.Tensor, labels_B: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    confidence_B, predicted_B = p_BC.max(dim=-1)
    return confidence_B, predicted_B == labels_B


def class_columns(row_ids: NDArray[Any], names: Sequence[str], log_p_NC: NDArray[Any]) -> dict[str, Any]:
    """A predictions file's columns, all but `label`, for a task that picks one of `names`."""
    import pyarrow as pa

    columns = {"row_id": row_ids, "prediction": pa.array(names).take(log_p_NC.argmax(axis=1))}
    return columns | {f"prob_{name}": np.exp(log_p_NC[:, index]) for index, name in enumerate(names)}


class Task(ABC):
    # The first is the default objective.
    directions: ClassVar[Mapping[str, Direction]]
    model_types: ClassVar[Collection[str]]  # for which Transformers has its head
    output_kind: ClassVar[OutputKind] = "pooled"
    predicts_tokens: ClassVar[bool] = False

    def class_names(self, domain: str) -> Sequence[str]:
        """What a domain's targets index, if they are classes."""
        return ()

    @abstractmethod
    def encode(
        self, rows: pa.Table, tokenizer: PreTrainedTokenizerBase, max_length: int
    ) -> dict[str, NDArray[Any]]:
        """The token arrays of `Examples` for these rows. They are cached, so they depend on nothing else."""

    @abstractmethod
    def examples(
        self, rows: pa.Table, arrays: Mapping[str, NDArray[Any]], split: str, domain: str
    ) -> Examples:
        """The encoded rows with their targets."""

    def edited(self, row: Mapping[str, Any], edit: Callable[[str], str]) -> dict[str, Any]:
        """The cells that differ in an augmented copy of a training row. Choices are never edited."""
        texts = {name: row[name] for name in ("text", "text_pair", "context") if name in row}
        if self.predicts_tokens:
            return {name: edit(text) for name, text in texts.items()}
        return {
            name: edit(text[:_EDITED_CHARACTERS]) + text[_EDITED_CHARACTERS:] for name, text in texts.items()
        }

    @abstractmethod
    def check_head(self, folder: Path, untrained: bool) -> list[str]:
        """Notices about the model's own head, or an `InputError` if a weight that is needed is unfit."""

    def check_domains(self, sources: Sequence[str], domains: Sequence[str]) -> None:  # noqa: B027
        """Raise an `InputError` if a model trained on `sources` could not be scored on one of `domains`."""

    @abstractmethod
    def load_model(self, folder: Path) -> PreTrainedModel:
        """The model with this task's head, in float32. New weights come from torch's global generator."""

    def feature_width(self, model: PreTrainedModel) -> int:
        return int(model.config.get_text_config().hidden_size)

    def arrays(self, runner: Runner, batch: Sequence[Example]) -> Arrays:
        """All that `forward` and the criterion need of a batch, since a CUDA graph replays no host code."""
        labels = np.array([example.target for example in batch])
        return (
            runner.lay_out(batch) | stack_fields([example.fields for example in batch]) | {"labels": labels}
        )

    def forward(self, runner: Runner, inputs: Tensors) -> Forward:
        """Logits and pooled features for each example, which needs no label."""
        return runner.forward(inputs)

    def run(self, runner: Runner, batch: Sequence[Example]) -> Forward:
        return self.forward(runner, runner.tensors(self.arrays(runner, batch)))

    @abstractmethod
    def criterion(self, runner: Runner, sources: Sequence[str], settings: TrainingSettings) -> Criterion:
        """The function that gives a training batch's per-example losses."""

    @abstractmethod
    def evaluate(
        self,
        runner: Runner,
        examples: Examples,
        domain: str,
        trained_on: Sequence[str],
        batch_size: int,
    ) -> Evaluation:
        """Scores and predictions. `trained_on` is empty for a model that is evaluated as it is."""
