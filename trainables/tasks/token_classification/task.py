"""Tagging entities, by a head whose outputs are the IOB2 tags of the sweep's types.

Tag 0 is O, and each type's B and I follow. Every token of a word is trained, so that Transformers' pipeline
joins its pieces. A word takes the tag of its first token. Tensor names end in their shape: B windows,
L positions of a window, T tokens, W words, C tags, S sources.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from transformers import AutoModelForTokenClassification, PreTrainedModel, PreTrainedTokenizerBase
from transformers.models.auto.modeling_auto import MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING_NAMES

from shiftsweep.analysis.entities import ENTITIES, chunks_of, iob2_tags
from shiftsweep.analysis.metrics.base import Predictions
from shiftsweep.analysis.metrics.classes import per_class_scores
from shiftsweep.analysis.metrics.sets import ENTITY_METRICS, MeanLoss
from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.names import TAG, fold
from shiftsweep.trainables.examples import NO_LABEL, Example, Examples, batches_by_length
from shiftsweep.trainables.running.runner import Arrays, Runner, Tensors
from shiftsweep.trainables.settings import TrainingSettings
from shiftsweep.trainables.tasks import pretrained
from shiftsweep.trainables.tasks.base import Criterion, Evaluation, Losses, PseudoLabels, Task
from shiftsweep.trainables.tasks.classes import Classes, Grouping, coarser, merge_groups
from shiftsweep.trainables.tasks.token_classification.windows import NONE, cut_windows
from shiftsweep.trainables.tasks.token_classification.words import edited_around_entities, words_of

_MOST_DETAILED_TYPES = 40
_ENTITY_COLUMNS = ("prediction", "label")


@dataclass(frozen=True, kw_only=True)
class TaggedWindows(Examples):
    rows: pa.Table
    readers: NDArray[np.int64]  # For each word of each row, this is an index of `tokens`, or `NONE`.


class TokenClassification(Task):
    metrics = (*ENTITY_METRICS, MeanLoss())
    model_types = MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING_NAMES
    output_kind = "per_token"

    def __init__(self, classes: Classes) -> None:
        self._classes, self._tags = classes, iob2_tags(classes.names)

    def details(self, predictions: Predictions) -> dict[str, float]:
        return per_class_scores(predictions) if len(self._classes.names) <= _MOST_DETAILED_TYPES else {}

    @classmethod
    def head_classes(cls, folder: Path) -> list[str] | None:
        matches = filter(None, map(TAG.fullmatch, _head_tags(folder)))
        return list(dict.fromkeys(match["type"] for match in matches if match["type"])) or None

    def check_head(self, folder: Path, untrained: bool) -> list[str]:
        own = _head_tags(folder)
        if untrained and not own:
            raise pretrained.no_head("token-classification")
        pretrained.check_weights(AutoModelForTokenClassification, folder, untrained)
        if not own or self._matching_rows(own):
            return []
        mismatch = f"its head's tags ({listed(own)}) are not O, B and I of {listed(self._classes.names)}"
        if untrained:
            raise InputError(
                f"{mismatch}, and `epochs: 0` needs such a head. Remove `labels`, and give files that have "
                "other types a `label_map`."
            )
        return [f"{mismatch}, so a new head is trained."]

    def _matching_rows(self, own: Sequence[str]) -> list[int] | None:
        row_of = {fold(tag): row for row, tag in enumerate(own)}
        if row_of.keys() != set(map(fold, self._tags)):
            return None
        return [row_of[fold(tag)] for tag in self._tags]

    def load_model(self, folder: Path) -> PreTrainedModel:
        model = pretrained.load_pretrained(AutoModelForTokenClassification, folder)
        pretrained.replace_output_layer(model, self._tags, self._matching_rows(_head_tags(folder)))
        return model

    def encode(
        self, rows: pa.Table, tokenizer: PreTrainedTokenizerBase, max_length: int
    ) -> dict[str, NDArray[Any]]:
        return cut_windows(rows, tokenizer, max_length)

    def examples(
        self, rows: pa.Table, arrays: Mapping[str, NDArray[Any]], split: str, domain: str
    ) -> TaggedWindows:
        lengths, windows = arrays["lengths"], arrays["windows"]
        ends = np.cumsum(lengths)
        row_ends = ends[windows.cumsum() - 1]
        row_starts = np.append(0, row_ends[:-1])
        readers = np.repeat(row_starts, [len(starts) for starts in rows["starts"]]) + arrays["readers"]
        tags_T = np.empty(len(arrays["tokens"]), np.int16)
        for row, start, end in zip(rows.drop_columns("text").to_pylist(), row_starts, row_ends, strict=True):
            tags_T[start:end] = _token_tags(self._word_tags(row, domain), arrays["words"][start:end])
        return TaggedWindows(
            row_ids=np.repeat(rows["row_id"].to_numpy(), windows),
            targets=np.zeros(len(lengths), np.int64),
            lengths=lengths,
            ends=ends,
            tokens=arrays["tokens"],
            segments=arrays.get("segments"),
            token_fields={"tags": tags_T},
            # Training needs no text, and it is the bulk of what is shipped.
            rows=rows.schema.empty_table() if split == "train" else rows,
            readers=readers[:0] if split == "train" else np.where(arrays["readers"] == NONE, NONE, readers),
        )

    def _word_tags(self, row: Mapping[str, Any], domain: str) -> NDArray[np.int64]:
        """An entity has every word that it touches."""
        tags_W = np.zeros(len(row["starts"]), np.int64)
        for entity in row.get("label", ()):
            first, stop = (
                bisect_right(row["ends"], entity["start"]),
                bisect_left(row["starts"], entity["end"]),
            )
            tags_W[first:stop] = 2 + 2 * self._classes.index(entity["type"], domain)
            tags_W[first:stop][:1] -= 1
        return tags_W

    def edited(self, row: Mapping[str, Any], edit: Callable[[str], str]) -> dict[str, Any]:
        return edited_around_entities(row, edit)

    def arrays(self, runner: Runner, batch: Sequence[Example]) -> Arrays:
        arrays = runner.lay_out(batch)
        arrays.pop(
            "real_tokens", None
        )  # The head does not read it, and each of its sizes would cost a graph.
        return arrays

    def criterion(self, runner: Runner, sources: Sequence[str], settings: TrainingSettings) -> Criterion:
        groupings = [_of_tags(self._classes.grouping(source)) for source in sources]
        groupings_SC, smoothing = runner.tensor(np.array(groupings)), settings.label_smoothing

        def losses(inputs: Tensors) -> Losses:
            forward, tags_BL = runner.forward(inputs), inputs["tags"]
            is_tagged_BL = tags_BL != NO_LABEL
            logits_BLC = forward.logits.where(is_tagged_BL[..., None], 0)
            log_p_BLC = logits_BLC.log_softmax(dim=-1)
            # A merged type is right for any of its members, so their probabilities add up.
            is_wrong_BLC = groupings_SC[inputs["groups"]][:, None] != tags_BL.clamp(min=0)[..., None]
            right_BLC = log_p_BLC.masked_fill(is_wrong_BLC, -torch.inf)
            log_p_right_BL = right_BLC.logsumexp(dim=-1)
            if "soft_labels" in inputs:  # A token without soft labels has zeros there.
                soft_BLC = inputs["soft_labels"]
                log_p_right_BL = (
                    (soft_BLC * log_p_BLC).sum(dim=-1).where(soft_BLC.any(dim=-1), log_p_right_BL)
                )
            losses_BL = -(1 - smoothing) * log_p_right_BL - smoothing * log_p_BLC.mean(dim=-1)
            sizes_B = is_tagged_BL.sum(dim=-1).float().clamp(min=1)

            def slopes() -> torch.Tensor:
                wanted_BLC = right_BLC.softmax(dim=-1)
                if "soft_labels" in inputs:
                    wanted_BLC = soft_BLC.where(soft_BLC.any(dim=-1, keepdim=True), wanted_BLC)
                wanted_BLC = (1 - smoothing) * wanted_BLC + smoothing / len(self._tags)
                return ((log_p_BLC.exp() - wanted_BLC) * logits_BLC).sum(dim=(1, 2))

            losses_B = (losses_BL * is_tagged_BL).sum(dim=-1) / sizes_B.mean()
            return Losses(losses_B, tags_BL, forward, slopes, sizes_B=sizes_B)

        return losses

    def pseudo_labels(
        self, examples: Examples, probabilities: NDArray[Any], sources: Sequence[str], is_soft: bool
    ) -> PseudoLabels:
        p_TC = probabilities[np.arange(probabilities.shape[1]) < examples.lengths[:, None]]
        is_tagged_T = examples.token_fields["tags"] != NO_LABEL
        # Types that the sources merge are one answer, within which the teacher's own split stays.
        grouping = _of_tags(self._classes.learnt_from(sources))
        members_CC = np.arange(len(grouping))[:, None] == grouping
        of_group_TC = p_TC @ members_CC.T
        tags_T, confidence_T = of_group_TC.argmax(axis=1), of_group_TC.max(axis=1)
        soft_TC = p_TC if is_soft else p_TC * members_CC[tags_T] / confidence_T[:, None]
        token_fields = {
            "tags": np.where(is_tagged_T, tags_T, NO_LABEL).astype(np.int16),
            "soft_labels": soft_TC.astype(np.float32),
        }
        row_starts = (examples.ends - examples.lengths)[examples.first_of_each_row()]
        return PseudoLabels(
            replace(examples, token_fields=token_fields),
            np.minimum.reduceat(np.where(is_tagged_T, confidence_T, 1), row_starts),
            only_answer=None if tags_T[is_tagged_T].any() else "no entity",
        )

    def predict(
        self, runner: Runner, examples: Examples, domain: str, trained_on: Sequence[str], batch_size: int
    ) -> Evaluation:
        assert isinstance(examples, TaggedWindows)
        grouping = coarser(self._classes.learnt_from(trained_on or [""]), self._classes.grouping(domain))
        tags = iob2_tags(self._classes.group_names(grouping))
        log_p_WC = merge_groups(self._log_probabilities(runner, examples, batch_size), _of_tags(grouping))
        is_labelled = "label" in examples.rows.column_names
        # These are the true tags of the words, among those that model and domain share.
        true_W = np.unique(_of_tags(grouping), return_inverse=True)[1][examples.token_fields["tags"]]
        true_W = np.where(examples.readers == NONE, 0, true_W[examples.readers])
        losses_W = -log_p_WC[np.arange(len(true_W)), true_W]
        scored_as = self._classes.scored_as(trained_on, domain)

        records, start = [], 0
        for row in examples.rows.to_pylist():
            words = slice(start, start := start + len(row["starts"]))
            record = _tagged(row, [tags[index] for index in log_p_WC[words].argmax(axis=1)])
            record["confidences"] = np.exp(log_p_WC[words].max(axis=1))
            if is_labelled:
                record["label"] = [
                    _entity(
                        row, scored_as[self._classes.index(true["type"], domain)], true["start"], true["end"]
                    )
                    for true in row["label"]
                ]
                record["loss"] = losses_W[words].mean()
            records.append(record)
        predictions = pa.table(
            {
                name: pa.array(
                    [record[name] for record in records], ENTITIES if name in _ENTITY_COLUMNS else None
                )
                for name in records[0]
            }
        )
        return Evaluation(predictions, is_labelled, self._notices(records, grouping, domain))

    def _log_probabilities(self, runner: Runner, windows: TaggedWindows, batch_size: int) -> NDArray[Any]:
        """Return those of each word's first token. A word that has no token is outside any entity."""
        log_p_TC = np.full((len(windows.tokens) + 1, len(self._tags)), -np.inf, np.float32)
        log_p_TC[NONE, 0] = 0
        for batch in batches_by_length(windows.lengths, batch_size):
            logits_BLC = self.run(runner, [windows[index] for index in batch]).logits
            for index, log_p_LC in zip(batch, logits_BLC.log_softmax(dim=-1).cpu().numpy(), strict=True):
                log_p_TC[windows.span(index)] = log_p_LC[: windows.lengths[index]]
        return log_p_TC[windows.readers].astype(np.float64)

    def _notices(self, records: Sequence[Mapping[str, Any]], grouping: Grouping, domain: str) -> list[str]:
        notices = []
        if any(record.get("label") for record in records):
            if grouping != self._classes.grouping(domain):
                shared = listed(self._classes.group_names(grouping))
                notices.append(f"is scored on the types that model and domain share: {shared}.")
            if not any(record["prediction"] for record in records):
                notices.append("gets no entity in any row. Try a higher learning rate, or more epochs.")
        return notices


def _token_tags(tags_W: NDArray[np.int64], words_T: NDArray[Any]) -> NDArray[np.int64]:
    """Give each token its word's tag, with I in place of B after the word's first token."""
    tags_T = tags_W[words_T]
    is_later_T = np.ones(len(words_T), bool)
    is_later_T[np.unique(words_T, return_index=True)[1]] = False
    tags_T[is_later_T & (tags_T % 2 == 1)] += 1
    return np.where(words_T == NONE, NO_LABEL, tags_T)


def _tagged(row: Mapping[str, Any], tags: list[str]) -> dict[str, Any]:
    chunks = chunks_of([(tag[0], tag[2:]) for tag in tags])
    entities = [_entity(row, kind, row["starts"][first], row["ends"][last]) for kind, first, last in chunks]
    return {"row_id": row["row_id"], "prediction": entities, "words": words_of(row), "predicted_tags": tags}


def _entity(row: Mapping[str, Any], kind: str, start: int, end: int) -> dict[str, Any]:
    return {"type": kind, "text": row["text"][start:end], "start": start, "end": end}


def _of_tags(grouping: Grouping) -> Grouping:
    """Return the grouping of the tags that follows from one of the types."""
    return (0, *(1 + 2 * first + is_inside for first in grouping for is_inside in (0, 1)))


def _head_tags(folder: Path) -> list[str]:
    if not pretrained.has_head(folder, "ForTokenClassification"):
        return []
    config: Any = pretrained.config_of(folder)
    return [str(config.id2label[index]) for index in range(config.num_labels)]
