"""The classification task. Tensor names end in their shape: B or N examples, C classes, S sources."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModelForSequenceClassification, PreTrainedModel
from transformers.models.auto.modeling_auto import MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES

from shiftsweep.analysis.metrics.builtin import CALIBRATION_METRICS, CLASS_METRICS, CrossEntropy
from shiftsweep.analysis.metrics.forecasts import ClassForecasts
from shiftsweep.infra.errors import InputError, listed
from shiftsweep.trainables.examples import NO_LABEL, Examples, cut_notices
from shiftsweep.trainables.running.runner import Runner, Tensors
from shiftsweep.trainables.settings import TrainingSettings
from shiftsweep.trainables.tasks.base import Criterion, Evaluation, Losses, Task, class_columns, top_outcomes
from shiftsweep.trainables.tasks.classes import Classes, Grouping, coarser, grouped_by
from shiftsweep.trainables.tasks.classification import head
from shiftsweep.trainables.tasks.pretrained import check_weights, entropy

if TYPE_CHECKING:  # Training needs only torch and transformers.
    import pyarrow as pa


class Classification(Task):
    metrics = (*CLASS_METRICS, CrossEntropy(), *CALIBRATION_METRICS)
    model_types = MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES

    def __init__(self, classes: Classes) -> None:
        self.classes = classes

    def class_names(self, domain: str) -> Sequence[str]:
        return self.classes.names_in(domain)

    @classmethod
    def head_classes(cls, folder: Path) -> list[str] | None:
        names = head.class_names(folder)
        return [str(index) for index in range(len(names))] if names and head.is_unnamed(names) else names

    def examples(
        self, rows: pa.Table, arrays: Mapping[str, NDArray[Any]], split: str, domain: str
    ) -> Examples:
        notices = cut_notices(arrays["is_cut"], "texts", f"max_length {arrays['lengths'].max()}")
        if "label" not in rows.column_names:
            return Examples.of(rows, arrays, np.full(len(rows), NO_LABEL), notices)
        labels = rows["label"].to_pylist()
        index_of = {label: self.classes.index(label, domain) for label in set(labels)}
        return Examples.of(rows, arrays, np.array([index_of[label] for label in labels]), notices)

    def check_head(self, folder: Path, untrained: bool) -> list[str]:
        notices = head.head_notices(folder, self.classes, untrained)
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
        rows = head.matching_rows(head.class_names(folder), self.classes)
        model = head.load_classifier(folder, self.classes, rows)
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

    def predict(
        self, runner: Runner, examples: Examples, domain: str, trained_on: Sequence[str], batch_size: int
    ) -> Evaluation:
        import pyarrow as pa

        learnt: Any = self.classes.learnt_from(trained_on) if trained_on else runner.model.head_grouping
        grouping = self._shared_grouping(learnt, domain)
        names = self.classes.group_names(grouping)
        log_p_NC = _merge_groups(
            self.logits(runner, examples, batch_size).log_softmax(dim=-1).numpy(), grouping
        )
        predicted_N = log_p_NC.argmax(axis=1)
        columns = class_columns(examples.row_ids, names, log_p_NC)
        if examples.targets[0] == NO_LABEL:
            return Evaluation(pa.table(columns), is_labelled=False)
        labels_N = np.unique(grouping, return_inverse=True)[1][examples.targets]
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
                "apart. If one class dominates, try `objective: macro_f1` or `balance: true`."
            )
        predictions = pa.table({**columns, "label": pa.array(names).take(labels_N)})
        return Evaluation(predictions, True, notices, ClassForecasts(log_p_NC, labels_N))


def _merge_groups(log_p_NC: NDArray[np.float64], grouping: Grouping) -> NDArray[np.float64]:
    members = [np.equal(grouping, group) for group in sorted(set(grouping))]
    return np.column_stack([np.logaddexp.reduce(log_p_NC[:, member_C], axis=1) for member_C in members])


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
