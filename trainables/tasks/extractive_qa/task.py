"""The question-answering task. Tensor names end in their shape: B or W windows, T tokens."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from transformers import AutoModelForQuestionAnswering, PreTrainedModel, PreTrainedTokenizerBase
from transformers.models.auto.modeling_auto import MODEL_FOR_QUESTION_ANSWERING_MAPPING_NAMES

from shiftsweep.analysis.answers import match_and_f1
from shiftsweep.analysis.metrics.base import Metric, Predictions
from shiftsweep.analysis.metrics.builtin import ANSWER_METRICS, CALIBRATION_METRICS
from shiftsweep.analysis.metrics.forecasts import AnswerForecasts, Floats, scaled
from shiftsweep.analysis.metrics.rows import WeightedRows
from shiftsweep.infra import fingerprints
from shiftsweep.infra.errors import InputError
from shiftsweep.trainables.examples import Examples, batches_by_length, cut_notices
from shiftsweep.trainables.running.runner import Runner, Tensors
from shiftsweep.trainables.settings import TrainingSettings
from shiftsweep.trainables.tasks import pretrained
from shiftsweep.trainables.tasks.base import Criterion, Evaluation, Losses, PseudoLabels, Task, top_outcomes
from shiftsweep.trainables.tasks.extractive_qa.windows import (
    NO_ANSWER,
    NOT_FOUND,
    Prediction,
    Windows,
    answer_tokens,
    best_answer,
    cut_windows,
)
from shiftsweep.trainables.tasks.pretrained import load_pretrained

_LEAST_PROBABILITY = 1e-30


class WindowLoss(Metric):
    """The task computes this from its windows' logits, so it cannot be computed from the predictions."""

    name, direction, is_resamplable = "loss", "minimize", False

    def compute(self, predictions: Predictions, rows: WeightedRows) -> Floats:
        raise NotImplementedError


class ExtractiveQa(Task):
    """`may_abstain` says whether a question can get no answer. By default, the training data decides."""

    metrics = (*ANSWER_METRICS, WindowLoss(), *CALIBRATION_METRICS)
    model_types = MODEL_FOR_QUESTION_ANSWERING_MAPPING_NAMES
    output_kind = "spans"

    def __init__(self, sources_with_unanswerable: Sequence[str], may_abstain: bool | None = None) -> None:
        self.sources_with_unanswerable, self.may_abstain = sources_with_unanswerable, may_abstain

    def encode(
        self, rows: pa.Table, tokenizer: PreTrainedTokenizerBase, max_length: int
    ) -> dict[str, NDArray[Any]]:
        return cut_windows(rows, tokenizer, max_length)

    def examples(
        self, rows: pa.Table, arrays: Mapping[str, NDArray[Any]], split: str, domain: str
    ) -> Windows:
        question_of = np.repeat(np.arange(len(rows)), arrays["windows"])
        lengths, offsets = arrays["lengths"], arrays["offsets"]
        ends = np.cumsum(lengths)
        targets_W2 = np.full((len(lengths), 2), NOT_FOUND)
        if "answers" in rows.column_names:
            spans = rows.select(["start", "end", "answers"]).to_pylist()
            for window, span in enumerate(spans[question] for question in question_of):
                if span["start"] != NOT_FOUND:
                    offsets_T2 = offsets[ends[window] - lengths[window] : ends[window]]
                    targets_W2[window] = answer_tokens(offsets_T2, span["start"], span["end"])
                elif not span["answers"]:
                    targets_W2[window] = NO_ANSWER
        kept_W = targets_W2[:, 0] != NOT_FOUND if split == "train" else np.ones(len(lengths), bool)
        if not kept_W.any():
            raise InputError("no answer is found in its passage. Check `columns`.")
        return Windows(
            row_ids=rows["row_id"].to_numpy()[question_of][kept_W],
            targets=targets_W2[kept_W],
            lengths=lengths[kept_W],
            ends=ends[kept_W],
            tokens=arrays["tokens"],
            segments=arrays.get("segments"),
            notices=cut_notices(arrays["is_cut"], "questions", "the most tokens that a question may have"),
            # Training needs no text, and it is the bulk of what is shipped.
            questions=rows.schema.empty_table() if split == "train" else rows,
            question_of=question_of[kept_W],
            offsets=offsets[:0] if split == "train" else offsets,
        )

    def edited(self, row: Mapping[str, Any], edit: Callable[[str], str]) -> dict[str, Any]:
        """Edit the question, and the passage on either side of the words that the answer touches."""
        passage, start, end = row["text"], row["start"], row["end"]
        question = edit(row["question"])
        if start == NOT_FOUND:
            return {"question": question, "text": edit(passage)}
        first, last = start, end
        while first and not passage[first - 1].isspace():
            first -= 1
        while last < len(passage) and not passage[last].isspace():
            last += 1
        before = edit(passage[:first])
        shift = len(before) - first
        text = before + passage[first:last] + edit(passage[last:])
        return {"question": question, "text": text, "start": start + shift, "end": end + shift}

    def check_head(self, folder: Path, untrained: bool) -> list[str]:
        if untrained and not pretrained.has_head(folder, "ForQuestionAnswering"):
            raise pretrained.no_head("question-answering")
        pretrained.check_weights(AutoModelForQuestionAnswering, folder, untrained, num_labels=2)
        return []

    def load_model(self, folder: Path) -> PreTrainedModel:
        return load_pretrained(AutoModelForQuestionAnswering, folder, num_labels=2)

    def criterion(self, runner: Runner, sources: Sequence[str], settings: TrainingSettings) -> Criterion:
        def losses(inputs: Tensors) -> Losses:
            forward, labels_B2 = runner.forward(inputs), inputs["labels"]
            smoothing = settings.label_smoothing
            soft_2BT = inputs["soft_labels"].unbind(dim=-1) if "soft_labels" in inputs else (None, None)
            start_B = pretrained.masked_loss(forward.logits[..., 0], labels_B2[:, 0], smoothing, soft_2BT[0])
            end_B = pretrained.masked_loss(forward.logits[..., 1], labels_B2[:, 1], smoothing, soft_2BT[1])
            losses_B = (start_B + end_B) / 2

            def outcomes() -> tuple[torch.Tensor, torch.Tensor]:
                confidence_B2, correct_B2 = top_outcomes(forward.logits.softmax(dim=1).mT, labels_B2)
                return confidence_B2[:, 0] * confidence_B2[:, 1], correct_B2.all(dim=-1)

            def slopes() -> torch.Tensor:
                return losses_B - pretrained.entropy(forward.logits.mT).mean(dim=-1)

            return Losses(losses_B, labels_B2, forward, slopes, outcomes)

        return losses

    def predict(
        self, runner: Runner, examples: Examples, domain: str, trained_on: Sequence[str], batch_size: int
    ) -> Evaluation:
        assert isinstance(examples, Windows)
        logits: dict[int, NDArray[np.float32]] = {}
        for batch in batches_by_length(examples.lengths, batch_size):
            logits_BT2 = self.run(runner, [examples[index] for index in batch]).logits.cpu().numpy()
            logits |= {index: logits_BT2[row, : examples.lengths[index]] for row, index in enumerate(batch)}
        questions = examples.questions
        answers = questions["answers"].to_pylist() if "answers" in questions.column_names else None
        may_abstain = self._may_abstain(trained_on, has_unanswerable=[] in (answers or ()))
        predictions = _decode_answers(examples, logits, may_abstain)
        columns = {
            "row_id": questions["row_id"],
            "id": questions["id"],
            "passage": [fingerprints.of_value(context) for context in questions["text"].to_pylist()],
            "prediction": [prediction.text for prediction in predictions],
            "start": [prediction.start for prediction in predictions],
            "confidence": [prediction.confidence for prediction in predictions],
            "candidates": [prediction.candidates for prediction in predictions],
        }
        if answers is None:
            return Evaluation(pa.table(columns), is_labelled=False)
        return replace(_judged(columns, answers, may_abstain), metrics=_mean_loss(examples, logits))

    def with_labels(
        self, stored: pa.Table, rows: pa.Table, domain: str, trained_on: Sequence[str]
    ) -> Evaluation | None:
        """The loss is left out, since it needs the logits of every position."""
        answers = rows["answers"].to_pylist()
        may_abstain = self._may_abstain(trained_on, has_unanswerable=[] in answers)
        if not trained_on and (may_abstain or "answers" in stored.column_names):
            return None  # Such a model's predictions depend on its split's answers.
        columns = stored.select(["passage", "prediction", "start", "confidence", "candidates"]).to_pydict()
        return _judged({"row_id": rows["row_id"], "id": rows["id"], **columns}, answers, may_abstain)

    def _may_abstain(self, trained_on: Sequence[str], has_unanswerable: bool = False) -> bool:
        if self.may_abstain is not None:
            return self.may_abstain
        if trained_on:
            return not set(trained_on).isdisjoint(self.sources_with_unanswerable)
        return has_unanswerable  # A model that is evaluated as it is follows the split, as in SQuAD 2.0.

    def probabilities(self, logits: torch.Tensor) -> torch.Tensor:
        return logits.softmax(dim=1)

    def pseudo_labels(
        self, examples: Examples, probabilities: NDArray[Any], sources: Sequence[str], is_soft: bool
    ) -> PseudoLabels:
        assert isinstance(examples, Windows)
        by_window = [p_T2[:length] for p_T2, length in zip(probabilities, examples.lengths, strict=True)]
        log_p = {window: np.log(p_T2.clip(_LEAST_PROBABILITY)) for window, p_T2 in enumerate(by_window)}
        answers = _decode_answers(examples, log_p, self._may_abstain(sources))
        targets_W2 = np.full((len(examples), 2), NO_ANSWER)
        for window, question in enumerate(examples.question_of):
            text, start = answers[question][:2]
            if text:
                offsets_T2 = examples.offsets[examples.span(window)]
                targets_W2[window] = answer_tokens(offsets_T2, start, start + len(text))
        token_fields = {"soft_labels": np.concatenate(by_window)} if is_soft else {}
        return PseudoLabels(
            replace(examples, targets=targets_W2, token_fields=token_fields),
            np.array([answer.confidence for answer in answers]),
            only_answer=None if any(answer.text for answer in answers) else "no answer",
        )

    def calibrate(self, evaluation: Evaluation, temperature: float) -> Evaluation:
        columns = dict(zip(evaluation.predictions.column_names, evaluation.predictions.columns, strict=True))
        candidates = [scaled(np.array([p_C]), temperature)[0] for p_C in columns["candidates"].to_pylist()]
        columns |= {"candidates": candidates, "confidence": [p_C[0] for p_C in candidates]}
        return replace(evaluation, predictions=pa.table(columns))


def _judged(columns: Mapping[str, Any], answers: list[list[str]], may_abstain: bool) -> Evaluation:
    matches, f1s = zip(*map(match_and_f1, columns["prediction"], answers), strict=True)
    table = pa.table({**columns, "answers": answers, "correct": np.array(matches, np.int8), "f1": f1s})
    notices = []
    if [] in answers and not may_abstain:
        notices.append("has unanswerable questions, but no source has any, so the model always answers.")
    if any(answers) and not any(columns["prediction"]):
        notices.append("gets no answer to any question. Its sources may have too many unanswerable ones.")
    forecasts = AnswerForecasts.of(columns["candidates"], matches)
    return Evaluation(table, True, notices, forecasts)


def _decode_answers(
    windows: Windows, logits: Mapping[int, NDArray[np.float32]], may_abstain: bool
) -> list[Prediction]:
    by_question = np.split(np.arange(len(windows)), np.flatnonzero(np.diff(windows.question_of)) + 1)
    predictions = []
    for context, indices in zip(windows.questions["text"].to_pylist(), by_question, strict=True):
        outputs = [(logits[index], windows.offsets[windows.span(index)]) for index in indices]
        predictions.append(best_answer(context, outputs, may_abstain))
    return predictions


def _mean_loss(windows: Windows, logits: Mapping[int, NDArray[np.float32]]) -> dict[str, float]:
    """Return the mean loss over the windows whose answer has a known position."""
    losses = [
        float(np.mean(np.logaddexp.reduce(logits[index], axis=0) - logits[index][target, [0, 1]]))
        for index, target in enumerate(windows.targets)
        if target[0] != NOT_FOUND
    ]
    return {"loss": fmean(losses)} if losses else {}
