"""Multiple choice: the model scores each choice with its question, and a softmax compares them.

Tensor names end in their shape: B or N questions, C choices, S sequences of the choices, H hidden width.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from transformers import (
    AutoModelForMultipleChoice,
    AutoModelForSequenceClassification,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.models.auto import modeling_auto

from shiftsweep.analysis.metrics.builtin import CALIBRATION_METRICS, Accuracy, CrossEntropy
from shiftsweep.analysis.metrics.forecasts import ClassForecasts
from shiftsweep.trainables.examples import NO_LABEL, Example, Examples, batches_by_length, cut_notices
from shiftsweep.trainables.running.runner import Arrays, Forward, Runner, Tensors
from shiftsweep.trainables.settings import TrainingSettings
from shiftsweep.trainables.tasks import pretrained
from shiftsweep.trainables.tasks.base import (
    Criterion,
    Evaluation,
    Losses,
    PseudoLabels,
    Task,
    class_columns,
    stored_log_probabilities,
    top_outcomes,
)
from shiftsweep.trainables.tasks.pretrained import load_pretrained
from shiftsweep.trainables.tokenizers import encode_texts


class MultipleChoice(Task):
    """An example's tokens are those of all its choices. Its target is the answer, then their lengths."""

    metrics = (Accuracy(), CrossEntropy(), *CALIBRATION_METRICS)
    text_columns = ("text", "context")  # Choices are never edited.
    model_types = modeling_auto.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES

    def encode(
        self, rows: pa.Table, tokenizer: PreTrainedTokenizerBase, max_length: int
    ) -> dict[str, NDArray[Any]]:
        pairs = [
            # With a context the question goes with the choice, so that what is cut is the context's end.
            (row["context"], f"{row['text']} {choice}") if row["context"].strip() else (row["text"], choice)
            for row in rows.select(["text", "context", "choices"]).to_pylist()
            for choice in row["choices"]
        ]
        firsts, seconds = [first for first, _ in pairs], [second for _, second in pairs]
        return encode_texts(tokenizer, firsts, seconds, max_length=max_length)

    def examples(
        self, rows: pa.Table, arrays: Mapping[str, NDArray[Any]], split: str, domain: str
    ) -> Examples:
        counts_N = rows["choices"].combine_chunks().value_lengths().to_numpy()
        lengths_NC = np.zeros((len(rows), counts_N.max()), np.int64)
        lengths_NC[np.arange(counts_N.max()) < counts_N[:, None]] = arrays["lengths"]
        answers_N = (
            rows["answer"].to_numpy() if "answer" in rows.column_names else np.full(len(rows), NO_LABEL)
        )
        targets = np.column_stack([answers_N, lengths_NC])
        is_cut_N = np.logical_or.reduceat(arrays["is_cut"], np.cumsum(counts_N) - counts_N)
        notices = cut_notices(is_cut_N, "questions", f"max_length {lengths_NC.max()}")
        return Examples.of(rows, {**arrays, "lengths": lengths_NC.sum(axis=1)}, targets, notices)

    def check_head(self, folder: Path, untrained: bool) -> list[str]:
        if untrained and not (pretrained.has_head(folder, "ForMultipleChoice") or _is_scorer(folder)):
            raise pretrained.no_head("multiple-choice")
        auto_class, options = _model_class(folder)
        pretrained.check_weights(auto_class, folder, untrained, **options)
        return []

    def load_model(self, folder: Path) -> PreTrainedModel:
        auto_class, options = _model_class(folder)
        model = load_pretrained(auto_class, folder, **options)
        model.takes_choice_axis = auto_class is AutoModelForMultipleChoice  # type: ignore[assignment]
        return model

    def arrays(self, runner: Runner, batch: Sequence[Example]) -> Arrays:
        sequences = [_split_choices(example) for example in batch]
        counts_B = np.array(list(map(len, sequences)))
        is_choice_BC = np.arange(counts_B.max()) < counts_B[:, None]
        laid_out = list(chain.from_iterable(sequences))
        if runner.needs_few_shapes:  # One-token sequences stand in for the choices that a question lacks.
            tokens, segments = laid_out[0][:2]
            filler = Example(tokens[:1], None if segments is None else segments[:1], target=None)
            laid_out += [filler] * (is_choice_BC.size - len(laid_out))
        arrays = runner.lay_out(laid_out)
        if any(example.fields for example in batch):
            arrays["soft_labels"] = np.zeros(is_choice_BC.shape, np.float32)
            for row, example in enumerate(batch):
                if example.fields:
                    arrays["soft_labels"][row, : counts_B[row]] = example.fields["soft_labels"][
                        : counts_B[row]
                    ]
        return arrays | {
            "choices": np.where(is_choice_BC, is_choice_BC.cumsum().reshape(len(batch), -1) - 1, -1),
            "labels": np.array([example.target[0] for example in batch]),
        }

    def forward(self, runner: Runner, inputs: Tensors) -> Forward:
        by_sequence, is_choice_BC = runner.forward(inputs), inputs["choices"] >= 0
        sequences_BC = inputs["choices"].clamp(min=0)
        logits_BC = by_sequence.logits[:, 0][sequences_BC].masked_fill(~is_choice_BC, -torch.inf)
        sums_BH = (by_sequence.features_BH[sequences_BC] * is_choice_BC[..., None]).sum(dim=1)
        return Forward(logits_BC, sums_BH / is_choice_BC.sum(dim=1, keepdim=True))

    def criterion(self, runner: Runner, sources: Sequence[str], settings: TrainingSettings) -> Criterion:
        def losses(inputs: Tensors) -> Losses:
            forward, labels_B = self.forward(runner, inputs), inputs["labels"]
            losses_B = pretrained.masked_loss(
                forward.logits, labels_B, settings.label_smoothing, inputs.get("soft_labels")
            )
            return Losses(
                losses_B,
                labels_B,
                forward,
                lambda: losses_B - pretrained.entropy(forward.logits),
                lambda: top_outcomes(forward.logits.softmax(-1), labels_B),
            )

        return losses

    def sequences(self, examples: Examples) -> Examples:
        lengths_NC = examples.targets[:, 1:]
        lengths_S = lengths_NC[lengths_NC > 0]
        row_ids_S = np.repeat(examples.row_ids, (lengths_NC > 0).sum(axis=1))
        targets_S = np.full(len(lengths_S), NO_LABEL)
        return Examples(
            row_ids_S, targets_S, lengths_S, lengths_S.cumsum(), examples.tokens, examples.segments
        )

    def pseudo_labels(
        self, examples: Examples, probabilities: NDArray[Any], sources: Sequence[str], is_soft: bool
    ) -> PseudoLabels:
        targets = np.column_stack([probabilities.argmax(axis=1), examples.targets[:, 1:]])
        fields = {"soft_labels": probabilities} if is_soft else {}
        return PseudoLabels(replace(examples, targets=targets, fields=fields), probabilities.max(axis=1))

    def predict(
        self, runner: Runner, examples: Examples, domain: str, trained_on: Sequence[str], batch_size: int
    ) -> Evaluation:
        log_p_NC = np.full((len(examples), examples.targets.shape[1] - 1), -np.inf)
        for batch in batches_by_length(examples.lengths, batch_size):
            logits_BC = self.run(runner, [examples[index] for index in batch]).logits
            log_p_NC[batch, : logits_BC.shape[1]] = logits_BC.cpu().double().log_softmax(dim=-1).numpy()
        return _evaluation(log_p_NC, examples.row_ids, examples.targets[:, 0])

    def with_labels(
        self, stored: pa.Table, rows: pa.Table, domain: str, trained_on: Sequence[str]
    ) -> Evaluation:
        names = _choice_names(max(map(len, rows["choices"].to_pylist())))
        log_p_NC = stored_log_probabilities(stored, names)
        return _evaluation(log_p_NC, rows["row_id"].to_numpy(), rows["answer"].to_numpy())


def _choice_names(count: int) -> list[str]:
    return [*ascii_uppercase[:count], *map(str, range(len(ascii_uppercase) + 1, count + 1))]


def _evaluation(
    log_p_NC: NDArray[np.float64], row_ids_N: NDArray[np.int64], labels_N: NDArray[np.int64]
) -> Evaluation:
    names = _choice_names(log_p_NC.shape[1])
    columns = class_columns(row_ids_N, names, log_p_NC)
    if labels_N[0] == NO_LABEL:
        return Evaluation(pa.table(columns), is_labelled=False)
    predictions = pa.table({**columns, "label": pa.array(names).take(labels_N)})
    return Evaluation(predictions, is_labelled=True, forecasts=ClassForecasts(log_p_NC, labels_N))


def _model_class(folder: Path) -> tuple[Any, dict[str, int]]:
    """Return the class that scores a choice, and the options to load it with."""
    model_type = pretrained.config_of(folder).model_type
    if model_type in modeling_auto.MODEL_FOR_MULTIPLE_CHOICE_MAPPING_NAMES and not _is_scorer(folder):
        return AutoModelForMultipleChoice, {}
    return AutoModelForSequenceClassification, {"num_labels": 1}


def _is_scorer(folder: Path) -> bool:
    """Return whether the model gives a pair of texts one score, as a cross-encoder does."""
    is_classifier = pretrained.has_head(folder, "ForSequenceClassification")
    return is_classifier and pretrained.config_of(folder).num_labels == 1


def _split_choices(example: Example) -> list[Example]:
    lengths = example.target[1:]
    cuts = np.cumsum(lengths[lengths > 0])[:-1]
    tokens = np.split(example.tokens, cuts)
    segments = [None] * len(tokens) if example.segments is None else np.split(example.segments, cuts)
    return [Example(*pair, target=None) for pair in zip(tokens, segments, strict=True)]
