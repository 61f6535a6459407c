"""Classification of one text or a pair, by a head whose outputs are the sweep's classes in their order.

Tensor names end in their shape: B or N examples, C classes, S sources.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModelForSequenceClassification, PreTrainedModel
from transformers.models.auto.modeling_auto import MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES

from shiftsweep.analysis.metrics.base import Predictions
from shiftsweep.analysis.metrics.builtin import (
    CALIBRATION_METRICS,
    CLASS_METRICS,
    IMBALANCE_METRICS,
    CrossEntropy,
)
from shiftsweep.analysis.metrics.classes import per_class_scores
from shiftsweep.analysis.metrics.forecasts import ClassForecasts
from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.names import fold
from shiftsweep.trainables.examples import NO_LABEL, Examples, cut_notices
from shiftsweep.trainables.running.runner import Runner, Tensors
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
from shiftsweep.trainables.tasks.classes import Classes, Grouping, coarser, grouped_by, merge_groups
from shiftsweep.trainables.tasks.pretrained import check_weights, entropy, load_pretrained

if TYPE_CHECKING:  # Training needs only torch and transformers.
    import pyarrow as pa

# With more classes than this, each class's scores would swell the ledger, so a trial leaves them out.
MOST_DETAILED_CLASSES = 10


class Classification(Task):
    metrics = (*CLASS_METRICS, *IMBALANCE_METRICS, CrossEntropy(), *CALIBRATION_METRICS)
    model_types = MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES

    def __init__(self, classes: Classes, is_exported: bool = False) -> None:
        self.classes = classes
        self._is_exported = is_exported

    def details(self, predictions: Predictions) -> dict[str, float]:
        has_details = self._is_exported or len(self.classes.names) <= MOST_DETAILED_CLASSES
        return per_class_scores(predictions) if has_details else {}

    def class_names(self, domain: str) -> Sequence[str]:
        return self.classes.names_in(domain)

    @classmethod
    def head_classes(cls, folder: Path) -> list[str] | None:
        names = class_names(folder)
        return [str(index) for index in range(len(names))] if names and is_unnamed(names) else names

    def examples(
        self, rows: pa.Table, arrays: Mapping[str, NDArray[Any]], split: str, domain: str
    ) -> Examples:
        notices = cut_notices(arrays["is_cut"], "texts", f"max_length {arrays['lengths'].max()}")
        return Examples.of(rows, arrays, self._targets(rows, domain), notices)

    def _targets(self, rows: pa.Table, domain: str) -> NDArray[np.int64]:
        if "label" not in rows.column_names:
            return np.full(len(rows), NO_LABEL)
        labels = rows["label"].to_pylist()
        index_of = {label: self.classes.index(label, domain) for label in set(labels)}
        return np.array([index_of[label] for label in labels])

    def check_head(self, folder: Path, untrained: bool) -> list[str]:
        notices = head_notices(folder, self.classes, untrained)
        check_weights(AutoModelForSequenceClassification, folder, untrained)
        return notices

    def check_domains(self, sources: Sequence[str], domains: Sequence[str]) -> None:
        learnt = self.classes.learnt_from(sources)
        for domain in domains:
            self._shared_grouping(learnt, domain)

    def _shared_grouping(self, learnt: Grouping, domain: str) -> Grouping:
        if len(set(grouping := coarser(learnt, self.classes.grouping(domain)))) < 2:
            raise InputError(
                f"{domain} and the model merge classes so differently that one is left. Check `merge`."
            )
        return grouping

    def load_model(self, folder: Path) -> PreTrainedModel:
        rows = matching_rows(class_names(folder), self.classes)
        model = load_classifier(folder, self.classes, rows)
        model.head_grouping = grouped_by(rows or range(len(self.classes.names)))  # type: ignore[assignment]
        return model

    def criterion(self, runner: Runner, sources: Sequence[str], settings: TrainingSettings) -> Criterion:
        groupings_SC = runner.tensor(np.array([self.classes.grouping(source) for source in sources]))
        smoothing = settings.label_smoothing

        def losses(inputs: Tensors) -> Losses:
            forward, labels_B, groups_B = runner.forward(inputs), inputs["labels"], inputs["groups"]
            log_p_BC = forward.logits.log_softmax(dim=-1)
            # A merged label is right for any of its classes, so their probabilities add up.
            wrong_BC = groupings_SC[groups_B] != labels_B[:, None]
            log_p_right_B = log_p_BC.masked_fill(wrong_BC, -torch.inf).logsumexp(dim=-1)
            if "soft_labels" in inputs:  # An example without soft labels has zeros there.
                soft_BC = inputs["soft_labels"]
                log_p_right_B = (soft_BC * log_p_BC).sum(dim=-1).where(soft_BC.any(dim=-1), log_p_right_B)
            losses_B = -(1 - smoothing) * log_p_right_B - smoothing * log_p_BC.mean(dim=-1)

            def outcomes() -> tuple[torch.Tensor, torch.Tensor]:
                p_BC = torch.zeros_like(log_p_BC).scatter_add(1, groupings_SC[groups_B], log_p_BC.exp())
                return top_outcomes(p_BC, labels_B)

            def slopes() -> torch.Tensor:
                among_right_B = entropy(log_p_BC.masked_fill(wrong_BC, -torch.inf))
                if "soft_labels" in inputs:
                    among_right_B = among_right_B.masked_fill(soft_BC.any(dim=-1), 0)
                return losses_B - entropy(log_p_BC) + (1 - smoothing) * among_right_B

            return Losses(losses_B, labels_B, forward, slopes, outcomes)

        return losses

    def pseudo_labels(
        self, examples: Examples, probabilities: NDArray[Any], sources: Sequence[str], is_soft: bool
    ) -> PseudoLabels:
        # Classes that the sources merge are one answer, within which the teacher's own split stays.
        grouping = self.classes.learnt_from(sources)
        members_CC = np.arange(len(grouping))[:, None] == grouping
        of_group_NC = probabilities @ members_CC.T
        predicted_N, confidence_N = of_group_NC.argmax(axis=1), of_group_NC.max(axis=1)
        soft_NC = (
            probabilities if is_soft else probabilities * members_CC[predicted_N] / confidence_N[:, None]
        )
        labelled = replace(examples, targets=predicted_N, fields={"soft_labels": soft_NC.astype(np.float32)})
        only_answer = self.classes.names[predicted_N[0]] if len(set(predicted_N)) == 1 else None
        return PseudoLabels(labelled, confidence_N, predicted_N, only_answer)

    def predict(
        self, runner: Runner, examples: Examples, domain: str, trained_on: Sequence[str], batch_size: int
    ) -> Evaluation:
        learnt: Any = self.classes.learnt_from(trained_on) if trained_on else runner.model.head_grouping
        log_p_NC = self.logits(runner, examples, batch_size).log_softmax(dim=-1).numpy()
        log_p_NC = merge_groups(log_p_NC, self._shared_grouping(learnt, domain))
        return self._evaluation(log_p_NC, examples.row_ids, examples.targets, learnt, domain)

    def with_labels(
        self, stored: pa.Table, rows: pa.Table, domain: str, trained_on: Sequence[str]
    ) -> Evaluation | None:
        learnt = self.classes.learnt_from(trained_on or [""])
        names = self.classes.group_names(self._shared_grouping(learnt, domain))
        if {f"prob_{name}" for name in names} != {n for n in stored.column_names if n.startswith("prob_")}:
            return None
        log_p_NC, row_ids_N = stored_log_probabilities(stored, names), rows["row_id"].to_numpy()
        return self._evaluation(log_p_NC, row_ids_N, self._targets(rows, domain), learnt, domain)

    def _evaluation(
        self,
        log_p_NC: NDArray[np.float64],
        row_ids_N: NDArray[np.int64],
        targets_N: NDArray[np.int64],
        learnt: Grouping,
        domain: str,
    ) -> Evaluation:
        import pyarrow as pa

        grouping = self._shared_grouping(learnt, domain)
        names, predicted_N = self.classes.group_names(grouping), log_p_NC.argmax(axis=1)
        columns = class_columns(row_ids_N, names, log_p_NC)
        if targets_N[0] == NO_LABEL:
            return Evaluation(pa.table(columns), is_labelled=False)
        labels_N = np.unique(grouping, return_inverse=True)[1][targets_N]
        notices = []
        if learnt != self.classes.grouping(domain):
            notices.append(f"is scored on the classes that model and domain share: {listed(names)}.")
        if far_below_chance(predicted_N, labels_N):
            notices.append(
                "scores far below chance. Its labels may be swapped: check `labels` and `label_map`."
            )
        if len(set(predicted_N)) == 1 and len(set(labels_N)) > 1:
            notices.append(
                f"gets the prediction {names[predicted_N[0]]} for every row, so the model tells no classes "
                "apart. If one class dominates, try `class_weights: balanced` and "
                "`objective: balanced_accuracy`."
            )
        predictions = pa.table({**columns, "label": pa.array(names).take(labels_N)})
        return Evaluation(predictions, True, notices, ClassForecasts(log_p_NC, labels_N))


def far_below_chance(predicted_N: NDArray[np.int64], labels_N: NDArray[np.int64]) -> bool:
    """Return whether accuracy is far below that of the same predictions in a random order.

    Unlike 1/C, this does not accuse a model that always answers with the rarer class.
    """
    classes = max(predicted_N.max(), labels_N.max()) + 1
    matches = np.bincount(predicted_N, minlength=classes) @ np.bincount(labels_N, minlength=classes)
    chance = float(matches) / len(labels_N) ** 2
    error = math.sqrt(chance * (1 - chance) / len(labels_N))
    # By luck alone, about one score in 700 is three standard errors below chance.
    return bool(np.mean(predicted_N == labels_N) < chance - 3 * error)


def class_names(folder: Path) -> list[str] | None:
    """Return the class names of the model's head, or None if it has no classification head."""
    if not pretrained.has_head(folder, "ForSequenceClassification"):
        return None
    config: Any = pretrained.config_of(folder)
    return [str(config.id2label[index]) for index in range(config.num_labels)]


def matching_rows(names: list[str] | None, classes: Classes) -> list[int] | None:
    """Return the row of the model's head that scores each class, or None if some class has no row."""
    if names is None:
        return None
    if is_unnamed(names):
        return list(range(len(names))) if len(names) == len(classes.names) else None
    row_of = {fold(name): row for row, name in enumerate(names)}
    for merge in classes.merges.values():
        for name, parts in merge.items():
            if fold(name) in row_of:
                row_of = {fold(part): row_of[fold(name)] for part in parts} | row_of
    if all(fold(name) in row_of for name in classes.names):
        return [row_of[fold(name)] for name in classes.names]
    return None


def is_unnamed(names: list[str]) -> bool:
    return names == [f"LABEL_{index}" for index in range(len(names))]


def head_notices(folder: Path, classes: Classes, untrained: bool) -> list[str]:
    names = class_names(folder)
    rows = matching_rows(names, classes)
    if names is None:
        if untrained:
            raise pretrained.no_head("classification")
        return []
    if rows is None:
        mismatch = f"its head's classes ({listed(names)}) are not those of `labels` ({listed(classes.names)})"
        if untrained:
            raise InputError(
                f"{mismatch}, and `epochs: 0` needs that head. "
                "Use its names in `labels`, and `label_map` or `merge` for files that differ."
            )
        return [f"{mismatch}, so a new head is trained."]
    if is_unnamed(names):
        return [f"its head does not name its classes, so they are taken to be {listed(classes.names)}."]
    unused = [name for row, name in enumerate(names) if row not in rows]
    return [f"its head's outputs for {listed(unused)} are not used."] if unused else []


def load_classifier(folder: Path, classes: Classes, rows: list[int] | None) -> PreTrainedModel:
    """Load the model with a new output layer, which keeps the `matching_rows` of its old one."""
    model = load_pretrained(AutoModelForSequenceClassification, folder)
    pretrained.replace_output_layer(model, classes.names, rows)
    model.config.problem_type = "single_label_classification"
    return model
