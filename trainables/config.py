"""A trial's configuration, its results, and the names of the files that it stores."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict
from urllib.parse import quote

from shiftsweep.infra import fingerprints
from shiftsweep.infra.storage import Storage
from shiftsweep.trainables.settings import (
    EarlyStoppingSettings,
    LoraSettings,
    PretrainSettings,
    Settings,
    TrainingSettings,
)

if TYPE_CHECKING:
    from shiftsweep.trainables.tasks.base import Task

# A trial reports its objective to the pruner at these percentages of its fits.
RUNGS = (25, 50, 75)
GROUPS = "groups/"
HELD_OUT = "held_out"  # The scores of a source that a fit has left out go under this split.
# Where an unlabelled split has texts of a test split, this split has its other rows, for training to read.
ADAPTATION = "adaptation"
TARGETS = "*"  # In a method's `unlabelled_domains`, this stands for a fit's `targets`.
SHARED_STAGES = "stages"  # This folder of the storage has the results that trials share.
SCORED_SPLITS = ("validation", HELD_OUT, "test")
KEPT_EPOCH = "kept_epoch"  # With early stopping, this metric says which epoch's weights a trial has.
USAGE_PARTS = ("setup", "training", "evaluation", "saving")  # A trial's time is divided into these.
STAMP = "stamp.json"  # This file lies in a trial's `model` folder.

_LONGEST_NAME = 200
_TRAINED_PER_VALIDATED = 3  # At this ratio of examples, a validation curve adds a tenth to the time.


class TrialFailed(Exception):
    """Training cannot go on, for a reason that the message gives the user. No traceback is kept."""


@dataclass(frozen=True)
class Fit:
    """The training of one model within a trial. `leave_one_out` and `search.seeds` add further fits."""

    sources: tuple[str, ...]
    shares: tuple[float, ...] | None  # None draws each row once in an epoch.
    scored_on: tuple[str, ...]  # These domains' validation splits give its part of the objective.
    unlabelled: tuple[str, ...] = ()  # Its method sees these domains' unlabelled text.
    repeat: int = 0  # Above 0, it has another seed than the trial's, and only adds to the objective.
    stopped_on: tuple[str, ...] = ()  # Early stopping reads these domains' validation splits.
    tested_on: tuple[str, ...] = ()  # It has left these domains out, and predicts their split `held_out`.
    targets: tuple[str, ...] = ()  # `pretrain` and `class_shares` read these domains' unlabelled text.


@dataclass(frozen=True)
class TrialConfig:
    number: int
    task: "Task"
    model: Storage  # This is the pretrained model's folder.
    settings: TrainingSettings
    method: type[Any]  # This is a `Method`, whose module imports this one.
    method_settings: Settings
    # The fit on all sources runs last, so that a pruned trial never pays for it.
    fits: Sequence[Fit]
    domains: tuple[str, ...]  # These are all the sweep's domains.
    objectives: Sequence[str]
    worst_domain: bool  # If true, a fit's score is that of its worst domain, and not the mean.
    storage: Storage
    may_be_pruned: bool = True
    checkpoint_seconds: float | None = None  # None spaces checkpoints by what they cost.
    lora: LoraSettings = LoraSettings(rank=0)
    early_stopping: EarlyStoppingSettings = EarlyStoppingSettings(every=0)
    pretrain: PretrainSettings = PretrainSettings(epochs=0)
    shares_pretraining: bool = True  # If false, no other trial can have the same, so it is not stored.
    other_models: Mapping[str, Storage] = field(default_factory=dict)  # A stage may name one of these.
    last_epoch: float | None = None  # The last stage ends here, on the schedule of all its epochs.
    trusts_code: bool = False  # If true, code that comes with the model may run.

    def of_fit(self, fit: Fit) -> "TrialConfig":
        """Return the configuration with the seed of this fit."""
        seed = fingerprints.derived_seed(self.settings.seed, "repeat", fit.repeat)
        return replace(self, settings=replace(self.settings, seed=seed)) if fit.repeat else self

    def adapted_to(self, fit: Fit) -> list[str]:
        """Return the domains whose unlabelled text has a part in this fit's model."""
        is_pretrained_on_target = self.pretrain.epochs and self.pretrain.text != "sources"
        reads_targets = is_pretrained_on_target or self.settings.class_shares != "none"
        return list(dict.fromkeys([*fit.unlabelled, *(fit.targets if reads_targets else ())]))

    def rungs(self, trained: float, validated: int) -> Sequence[int]:
        """Return the rungs of a fit that trains on and validates these numbers of examples."""
        # Without a pruner the rungs only draw a curve, which must be cheap.
        if self.may_be_pruned or _TRAINED_PER_VALIDATED * len(RUNGS) * validated <= trained:
            return RUNGS
        return [50] if _TRAINED_PER_VALIDATED * validated <= trained else []


class Group(TypedDict):
    """A topic or domain that a method gives a weight of its own."""

    name: str
    share: float  # This is its share of the examples drawn.
    domains: dict[str, float]  # These are the domains with the largest shares of it.
    words: list[str]
    baseline: float | None


def group_metric(group: Group, what: str) -> str:
    """Return the name of a group's metric, without the prefix `train/`."""
    return f"{GROUPS}{group['name']}/{what}"


def named_objectives(metrics: Sequence[str], objectives: Sequence[float]) -> dict[str, float]:
    """Return a trial's objectives under the names that its history has for them."""
    named = {"objective": objectives[0]} if objectives else {}
    if len(objectives) > 1:
        named |= {f"objective/{metric}": value for metric, value in zip(metrics, objectives, strict=True)}
    return named


class Point(TypedDict):
    step: int
    progress: float
    metrics: dict[str, float]


def latest_metrics(history: Iterable[Point]) -> dict[str, float]:
    """Return the latest value of each metric.

    A split's scores all come from its latest evaluation, so one that has since become undefined is missing.
    """
    latest: dict[str, float] = {}
    evaluations: dict[str, list[str]] = {}
    for point in history:
        latest |= point["metrics"]
        of_point: dict[str, list[str]] = {}
        for name in point["metrics"]:
            if name.partition("/")[0] in SCORED_SPLITS:
                of_point.setdefault(name.rpartition("/")[0], []).append(name)
        evaluations |= of_point
    current = {name for names in evaluations.values() for name in names}
    return {
        name: value
        for name, value in latest.items()
        if name in current or name.partition("/")[0] not in SCORED_SPLITS
    }


@dataclass(frozen=True)
class TrialResult:
    """A trial's state, sent during training and at the end. The trial waits until it has been handled."""

    progress: float
    history: Sequence[Point]  # It is complete, so that a result lost in a crash does no harm.
    rung: int | None = None
    objectives: Sequence[float] = ()  # They are set at a rung and at the end.
    finished: bool = False
    failure: str | None = None
    notices: Sequence[str] = ()
    trained_on: Sequence[str] = ()
    adapted_to: Sequence[str] = ()
    groups: Sequence[Group] = ()
    hardware: Mapping[str, str] = field(default_factory=dict)
    usage: Mapping[str, float] = field(default_factory=dict, compare=False)


def trial_folder(number: int, part: str = "") -> str:
    """Return where in storage a trial keeps its `checkpoints`, `predictions` and `model`."""
    return f"trials/{number}/{part}".rstrip("/")


def predictions_file(number: int, split: str, domain: str) -> str:
    return f"{trial_folder(number, 'predictions')}/{split}/{file_stem(domain)}.parquet"


def file_stem(domain: str) -> str:
    """Return a file name for a domain, which cannot leave its folder and which no other domain has."""
    # `~` stands for the usual `%`, which MLflow would decode when it serves the file.
    stem = quote(domain, safe="").replace("~", "%7E").replace("%", "~")
    return stem if len(stem) <= _LONGEST_NAME else f"{stem[:100]}-{fingerprints.of_value(domain)}"


def stamp_of(model: Path, number: int, launch: str | None) -> dict[str, object]:
    """Return the stamp that ties a folder of weights to the trial and the launch that saved it."""
    weights = fingerprints.of_files(sorted(model.glob("*.safetensors")))
    return {"trial": number, "launch": launch, "weights": weights}
