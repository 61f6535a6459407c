"""Self-training: teachers label the target's text, and a student learns from those rows and the sources'.

With noise on the student's input it is Noisy Student (Xie et al. 2020), and with a larger teacher or an
ensemble it is distillation. Array names end in their shape: N examples, R rows, C classes.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from shiftsweep.analysis.metrics.forecasts import Floats
from shiftsweep.infra.errors import InputError
from shiftsweep.trainables.class_shares import known_shares
from shiftsweep.trainables.class_weights import class_members
from shiftsweep.trainables.config import TARGETS, TrialFailed
from shiftsweep.trainables.examples import Examples
from shiftsweep.trainables.methods.base import Context
from shiftsweep.trainables.methods.erm import Erm
from shiftsweep.trainables.running.runner import Forward
from shiftsweep.trainables.settings import Settings, UnusedWhen, setting
from shiftsweep.trainables.stages import Stage, StageData
from shiftsweep.trainables.tasks.base import PseudoLabels

_LEAST_PROBABILITY = 1e-30


@dataclass(frozen=True)
class SelfTrainingSettings(Settings):
    share: float = setting(1.0, "The share of the target's rows that is kept: the surest.", gt=0, le=1)
    pseudo_labels: Literal["hard", "soft"] = setting("soft", "The teacher's answer, or its probabilities.")
    temperature: float = setting(2.0, "Above 1, it makes soft labels softer.", ge=0.1, le=100)
    balance: Literal["teacher", "none", "sources", "equal"] = setting(
        "teacher", "The class shares of the kept rows. `sources` and `equal` assume that the target has them."
    )
    noise: float = setting(0.1, "The share of the student's input tokens that are masked.", ge=0, lt=1)
    rounds: int = setting(1, "Each student but the last is the teacher of the next.", ge=1, le=20)
    teachers: int = setting(3, "The first teacher is an ensemble of this many seeds.", ge=1, le=20)
    teacher_model: str | None = setting(None, "A model with the same vocabulary; by default the trial's.")
    teacher_epochs: float | None = setting(None, "By default the trial's `epochs`.", gt=0)
    teacher_learning_rate: float | None = setting(None, "By default the trial's `learning_rate`.", gt=0)
    unlabelled: list[str] | None = setting(
        None, "The domains whose text is labelled; by default the targets."
    )

    unused_when: ClassVar[UnusedWhen] = {"temperature": {"pseudo_labels": ["hard"]}}
    model_keys: ClassVar[Sequence[str]] = ("teacher_model",)


class SelfTraining(Erm):
    name = "self_training"
    settings_class = SelfTrainingSettings

    def __init__(self, settings: SelfTrainingSettings, context: Context) -> None:
        super().__init__(settings, context)
        if not context.has_pseudo_labels:
            raise InputError("self_training needs a task whose rows a teacher can label. Use another method.")
        if settings.balance in ("sources", "equal") and not context.classes:
            raise InputError(f"`balance` is {settings.balance}, but this task has no classes. Remove it.")

    @classmethod
    def unlabelled_domains(cls, settings: SelfTrainingSettings) -> Sequence[str]:
        return settings.unlabelled or [TARGETS]

    @classmethod
    def stages(cls, settings: SelfTrainingSettings) -> Sequence[Stage]:
        stages = [
            Stage(
                f"teacher_{number}",
                epochs=settings.teacher_epochs,
                learning_rate=settings.teacher_learning_rate,
                model=settings.teacher_model,
                start_from="fresh",
                outputs=_predict_target,
                plain_loss=True,
                seed_offset=number,
                shared=True,
            )
            for number in range(1, settings.teachers + 1)
        ]
        teachers = [stage.name for stage in stages]
        for number in range(1, settings.rounds + 1):
            is_last = number == settings.rounds
            student = Stage(
                f"student_{number}",
                start_from="fresh",
                data=partial(_add_pseudo_labels, settings, teachers),
                outputs=None if is_last else _predict_target,
                masking=settings.noise,
                seed_offset=0 if is_last else -number,
            )
            stages.append(student)
            teachers = [student.name]
        return stages


def _predict_target(data: StageData, predict: Callable[[Examples], Forward]) -> Mapping[str, Any]:
    return {name: data.task.probabilities(predict(rows).logits) for name, rows in data.unlabelled.items()}


def _add_pseudo_labels(
    settings: SelfTrainingSettings, teachers: Sequence[str], data: StageData
) -> Mapping[str, Examples]:
    training = dict(data.train)
    is_soft, sources = settings.pseudo_labels == "soft", list(data.train)
    for domain, examples in data.unlabelled.items():
        probabilities = np.mean([data.outputs[teacher][domain] for teacher in teachers], axis=0)
        _require_several_answers(data.task.pseudo_labels(examples, probabilities, sources, False), domain)
        if (shares_C := _assumed_shares(settings, data)) is not None:
            probabilities = _with_shares(probabilities, shares_C)
        if is_soft:
            probabilities = data.task.softened(probabilities, settings.temperature)
        labels = data.task.pseudo_labels(examples, probabilities, sources, is_soft)
        # A source may have unlabelled text too, so these rows need a name of their own.
        training[f"{domain} (pseudo-labelled)"] = labels.examples.select(_surest(labels, settings))
    return training


def _require_several_answers(labels: PseudoLabels, domain: str) -> None:
    if labels.only_answer and len(labels.confidence_R) > 1:
        raise TrialFailed(
            f"The teacher predicts {labels.only_answer} for every unlabelled row of {domain}, so a student "
            "would learn nothing else. Try another learning rate, more epochs or `class_weights`."
        )


def _with_shares(probabilities: NDArray[Any], shares_C: Floats) -> Floats:
    from scipy.special import softmax  # Every trial imports this module, and few need SciPy to train.

    from shiftsweep.analysis.label_shift import matching_bias

    logits_NC = np.log(probabilities.astype(np.float64).clip(_LEAST_PROBABILITY))
    return np.asarray(softmax(logits_NC + matching_bias(logits_NC, shares_C), axis=1))


def _assumed_shares(settings: SelfTrainingSettings, data: StageData) -> Floats | None:
    """Return the class shares that the teacher's predictions are moved to, if the user has given any."""
    classes = data.task.class_names("")
    if settings.balance == "equal":
        return np.full(len(classes), 1 / len(classes))
    if settings.balance == "sources":
        counts_C = np.ones(len(classes))  # One more row of each class keeps every class possible.
        for source, examples in data.train.items():
            counts_C += class_members(data.task.class_names(source))[examples.targets].sum(axis=0)
        return np.asarray(counts_C / counts_C.sum())
    if isinstance(data.settings.class_shares, Mapping):
        return known_shares(data.settings.class_shares, classes)
    return None


def _surest(labels: PseudoLabels, settings: SelfTrainingSettings) -> NDArray[np.bool_]:
    """Return which examples belong to the surest rows, of each predicted class or of them all."""
    classes_R = np.zeros(len(labels.confidence_R), np.int64)
    if labels.classes_R is not None and settings.balance != "none":
        classes_R = labels.classes_R
    is_kept_R = np.zeros(len(classes_R), bool)
    for predicted in np.unique(classes_R):
        rows = np.flatnonzero(classes_R == predicted)
        surest_first = rows[np.argsort(-labels.confidence_R[rows], kind="stable")]
        is_kept_R[surest_first[: math.ceil(round(settings.share * len(rows), 6))]] = True
    examples_of_row_R = np.diff(labels.examples.first_of_each_row(), append=len(labels.examples))
    return np.repeat(is_kept_R, examples_of_row_R)
