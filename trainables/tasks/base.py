"""The interface of a task within a trial: encoding, model head, loss, predictions and metrics."""

from __future__ import annotations

import copy
import math
import pickle
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from shiftsweep.analysis.metrics.base import Metric, Predictions
from shiftsweep.analysis.metrics.forecasts import Forecasts, logarithm, scaled
from shiftsweep.analysis.metrics.ranking import Ranking
from shiftsweep.trainables.examples import Example, Examples, batches_by_length, stack_fields
from shiftsweep.trainables.masking import Masker
from shiftsweep.trainables.running.runner import Arrays, Forward, OutputKind, Runner, Tensors
from shiftsweep.trainables.settings import TrainingSettings
from shiftsweep.trainables.tasks.pretrained import no_head
from shiftsweep.trainables.tokenizers import encode_texts

if TYPE_CHECKING:  # Training needs only torch and transformers.
    import pyarrow as pa

_EDITED_CHARACTERS = 100_000  # A model reads far fewer, so the rest of a text is not augmented.


class Losses(NamedTuple):
    """What a task gives the method for one batch."""

    losses_B: torch.Tensor
    labels_B: torch.Tensor
    forward: Forward
    # IRM calls this for the derivative of each example's loss by a factor on its logits, at 1.
    slopes: Callable[[], torch.Tensor]
    # `ece_penalty` calls this for the confidence of each top prediction, and whether it is right.
    outcomes: Callable[[], tuple[torch.Tensor, torch.Tensor]] | None = None
    sizes_B: torch.Tensor | None = None  # A language model counts the tokens that it predicts here.


# A criterion takes the tensors of `Task.arrays`, and the index of each example's source as `groups`.
Criterion = Callable[[Tensors], Losses]


@dataclass(frozen=True)
class Evaluation:
    """The predictions on one split. Each notice continues a sentence that starts with the split's name."""

    predictions: pa.Table
    is_labelled: bool
    notices: list[str] = field(default_factory=list)
    forecasts: Forecasts | None = None  # The calibration metrics need these.
    metrics: dict[str, float] = field(default_factory=dict)


class PseudoLabels(NamedTuple):
    """A teacher's labels for R unlabelled rows."""

    examples: Examples  # These have targets, and can be trained on.
    confidence_R: NDArray[np.floating]
    classes_R: NDArray[np.int64] | None = None
    only_answer: str | None = None  # This names the prediction, if the teacher has collapsed to one.


class Task(ABC):
    """The half of a task that runs in a trial. It must be picklable, as it is sent to the workers.

    Attributes:
        metrics: The metrics of a labelled split. The first is the default objective.
        model_types: The model types for which Transformers has this task's head.
        output_kind: Whether the head gives logits for each example, each span end or each token.
        predicts_tokens: Whether the loss is a sum over an example's tokens, as a language model's is.
        fixed_settings: The hyperparameters that mean nothing for this task, with the defaults they must keep.
    """

    metrics: Sequence[Metric]
    model_types: ClassVar[Collection[str]]
    output_kind: ClassVar[OutputKind] = "pooled"
    predicts_tokens: ClassVar[bool] = False
    fixed_settings: ClassVar[Mapping[str, object]] = {}
    text_columns: ClassVar[Sequence[str]] = ("text", "text_pair")  # Augmentation edits these.

    def encode(
        self, rows: pa.Table, tokenizer: PreTrainedTokenizerBase, max_length: int
    ) -> dict[str, NDArray[Any]]:
        """Tokenise the rows. The result is cached, so it must depend only on the arguments."""
        pairs = rows["text_pair"].to_pylist() if "text_pair" in rows.column_names else None
        return encode_texts(tokenizer, rows["text"].to_pylist(), pairs, max_length=max_length)

    @abstractmethod
    def examples(
        self, rows: pa.Table, arrays: Mapping[str, NDArray[Any]], split: str, domain: str
    ) -> Examples:
        """Join the arrays from `encode` with the rows' targets. An unlabelled split has no label column."""

    @abstractmethod
    def load_model(self, folder: Path) -> PreTrainedModel:
        """Return the model with this task's head, in float32. New weights come from torch's generator."""

    @abstractmethod
    def criterion(self, runner: Runner, sources: Sequence[str], settings: TrainingSettings) -> Criterion:
        """Return the function that computes a training batch's per-example losses."""

    @abstractmethod
    def predict(
        self, runner: Runner, examples: Examples, domain: str, trained_on: Sequence[str], batch_size: int
    ) -> Evaluation:
        """Return a table with `row_id` and one prediction for each row, in the rows' order.

        `trained_on` names the model's sources, and is empty for a model that is evaluated as it is.
        """

    def evaluate(
        self, runner: Runner, examples: Examples, domain: str, trained_on: Sequence[str], batch_size: int
    ) -> Evaluation:
        """Return the predictions with their metrics. A metric that is undefined is left out."""
        evaluation = self.predict(runner, examples, domain, trained_on, batch_size)
        return self.with_scores(evaluation) if evaluation.is_labelled else evaluation

    def tune(
        self, runner: Runner, validation: Mapping[str, Examples], trained_on: Sequence[str], batch_size: int
    ) -> dict[str, Evaluation]:
        """Put what depends on the sources' validation splits, such as thresholds, in the model's config.

        This is called before new weights are evaluated. It returns what `predict` would for those of the
        splits that it has run the model on.
        """
        return {}

    def tuned_like(self, predictions: pa.Table) -> Self:
        """Return a task whose `tune` sets what these predictions were made with. A refit needs that."""
        return self

    def prepare_export(self, model: PreTrainedModel) -> None:  # noqa: B027
        """Change a trial's model in place. This is called if its `TaskSpec` has `changes_exports`."""

    def with_labels(
        self, stored: pa.Table, rows: pa.Table, domain: str, trained_on: Sequence[str]
    ) -> Evaluation | None:
        """Return what `predict` would for labelled rows, given its earlier predictions of the same texts.

        None means that those do not suffice, so that `shiftsweep evaluate` needs the model's weights.
        """
        return None

    def with_scores(self, evaluation: Evaluation) -> Evaluation:
        predictions = Predictions(evaluation.predictions, lambda: evaluation.forecasts)
        values = {}
        for metric in self.metrics:
            if metric.name in evaluation.metrics:
                values[metric.name] = evaluation.metrics[metric.name]
            elif metric.is_resamplable:
                value = metric.value(predictions)
                if math.isfinite(value) or metric.shows_divergence:
                    values[metric.name] = value
        return replace(evaluation, metrics=values | self.details(predictions))

    def details(self, predictions: Predictions) -> dict[str, float]:
        """Return further scores of a labelled split, whose names depend on the split."""
        return {}

    def metric(self, name: str) -> Metric:
        return {metric.name: metric for metric in self.metrics}[name]

    def with_metrics(self, metrics: Sequence[Metric]) -> Self:
        """Return a copy that computes these metrics besides its own."""
        task = copy.copy(self)
        task.metrics = (*self.metrics, *metrics)
        return task

    def model_key(self) -> object:
        """Return a key that is equal for tasks with the same model, so that a worker can reuse it."""
        return type(self), pickle.dumps(
            {name: value for name, value in vars(self).items() if name != "metrics"}
        )

    def class_names(self, domain: str) -> Sequence[str]:
        """Return the classes that a domain's targets index, if they are classes."""
        return ()

    @classmethod
    def head_classes(cls, folder: Path) -> list[str] | None:
        """Return the classes of a fine-tuned model, for a sweep that evaluates it as it is."""
        return None

    def check_head(self, folder: Path, untrained: bool) -> list[str]:
        """Return notices about the model's head, or raise an `InputError` if the model is unfit."""
        missing: Any = getattr(self.load_model(folder), "random_weights", ())
        if untrained and missing:
            raise no_head("fine-tuned")
        return []

    def check_domains(self, sources: Sequence[str], domains: Sequence[str]) -> None:  # noqa: B027
        """Raise an `InputError` if a model trained on `sources` could not be scored on one of `domains`."""

    def edited(self, row: Mapping[str, Any], edit: Callable[[str], str]) -> dict[str, Any]:
        """Return the cells that differ in an augmented copy of a training row."""
        limit = sys.maxsize if self.predicts_tokens else _EDITED_CHARACTERS
        return {
            name: edit(row[name][:limit]) + row[name][limit:] for name in self.text_columns if name in row
        }

    def masked(self, example: Example, masker: Masker, rng: np.random.Generator) -> Example:
        """Return a training example with some of its tokens masked."""
        return example._replace(tokens=masker.hide(example.tokens, rng))

    def sequences(self, examples: Examples) -> Examples:
        """Return an example for each sequence that the model reads, for masked language modelling."""
        return examples

    def probabilities(self, logits: torch.Tensor) -> torch.Tensor:
        """Return the logits of some examples as the probabilities that an ensemble averages."""
        return logits.softmax(dim=-1)

    def softened(self, probabilities: NDArray[Any], temperature: float) -> NDArray[Any]:
        return self.probabilities(torch.from_numpy(probabilities).log() / temperature).numpy()

    def pseudo_labels(
        self, examples: Examples, probabilities: NDArray[Any], sources: Sequence[str], is_soft: bool
    ) -> PseudoLabels:
        """Label examples with a teacher's `probabilities`. A task needs this only for `self_training`."""
        raise NotImplementedError

    @property
    def has_pseudo_labels(self) -> bool:
        return type(self).pseudo_labels is not Task.pseudo_labels

    def calibrate(self, evaluation: Evaluation, temperature: float) -> Evaluation:
        """Return the evaluation with its probabilities scaled by a temperature."""
        table, metrics = evaluation.predictions, dict(evaluation.metrics)
        names = [name for name in table.column_names if name.startswith("prob_")]
        p_NC = scaled(np.column_stack([table[name].to_numpy() for name in names]), temperature)
        for name, p_N in zip(names, p_NC.T, strict=True):
            table = table.set_column(table.column_names.index(name), name, [p_N])
        if evaluation.forecasts:
            metrics["loss"] = float(evaluation.forecasts.outcomes(temperature).log_loss_N.mean())
        predictions = Predictions(table)
        for metric in self.metrics:
            # With over two classes, a temperature can change how one class's probability orders the rows.
            if isinstance(metric, Ranking) and metric.name in metrics:
                metrics[metric.name] = metric.value(predictions)
        return replace(evaluation, predictions=table, metrics=metrics)

    def feature_width(self, model: PreTrainedModel) -> int:
        return int(model.config.get_text_config().hidden_size)

    def arrays(self, runner: Runner, batch: Sequence[Example]) -> Arrays:
        """Return all that the criterion needs of a batch, since a CUDA graph replays no host code."""
        fields = stack_fields([example.fields for example in batch])
        return runner.lay_out(batch) | fields | {"labels": np.array([example.target for example in batch])}

    def forward(self, runner: Runner, inputs: Tensors) -> Forward:
        """Return the logits and pooled features of each example. This needs no labels."""
        return runner.forward(inputs)

    def run(self, runner: Runner, batch: Sequence[Example]) -> Forward:
        return self.forward(runner, runner.tensors(self.arrays(runner, batch)))

    def logits(self, runner: Runner, examples: Examples, batch_size: int) -> torch.Tensor:
        """Return the pooled logits of all examples, in their order, in float64 on the CPU."""
        batches = batches_by_length(examples.lengths, batch_size)
        logits = [self.run(runner, [examples[index] for index in batch]).logits for batch in batches]
        return torch.cat(logits).cpu().double()[np.argsort(np.concatenate(batches))]


def top_outcomes(p_BC: torch.Tensor, labels_B: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    confidence_B, predicted_B = p_BC.max(dim=-1)
    return confidence_B, predicted_B == labels_B


def stored_log_probabilities(stored: pa.Table, names: Sequence[str]) -> NDArray[np.float64]:
    return logarithm(np.column_stack([stored[f"prob_{name}"].to_numpy() for name in names]))


def class_columns(row_ids: NDArray[Any], names: Sequence[str], log_p_NC: NDArray[Any]) -> dict[str, Any]:
    """Return the columns of a predictions file, except `label`, for a task that picks one of `names`."""
    import pyarrow as pa

    columns = {"row_id": row_ids, "prediction": pa.array(names).take(log_p_NC.argmax(axis=1))}
    return columns | {f"prob_{name}": np.exp(log_p_NC[:, index]) for index, name in enumerate(names)}
