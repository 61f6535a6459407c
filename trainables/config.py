"""What a trial is asked to do, and what it reports back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict
from urllib.parse import quote

from shiftsweep.infra import fingerprints
from shiftsweep.infra.storage import Storage
from shiftsweep.trainables.settings import LoraSettings, Settings, TrainingSettings

if TYPE_CHECKING:
    from shiftsweep.trainables.methods.base import Method
    from shiftsweep.trainables.tasks.base import Task

# Where a trial reports its objective, in percent of its list of fits.
RUNGS = (25, 50, 75)
GROUPS = "groups/"
USAGE_PARTS = ("setup", "training", "evaluation", "saving")  # of a trial's time

_LONGEST_NAME = 200
_TRAINED_PER_VALIDATED = 3  # examples, so that a curve adds a tenth to the training


@dataclass(frozen=True)
class Fit:
    """One training run within a trial."""

    sources: tuple[str, ...]
    shares: tuple[float, ...] | None  # of the draws, by source; None draws each row once
    scored_on: tuple[str, ...]  # the domains whose validation splits give its part of the objective
    unlabelled: tuple[str, ...] = ()  # the domains whose unlabelled text its method sees
    repeat: int = 0  # above 0, it has another seed than the trial's, and only adds to the objective


@dataclass(frozen=True)
class TrialConfig:
    number: int
    task: "Task"
    model: Storage  # the model's folder
    settings: TrainingSettings
    method: "type[Method]"
    method_settings: Settings
    # The fit on all sources runs last, so that a pruned trial never pays for it.
    fits: Sequence[Fit]
    domains: tuple[str, ...]  # all the sweep's
    objectives: Sequence[str]
    worst_domain: bool  # whether a fit's score is that of its worst domain, or the mean
    storage: Storage
    may_be_pruned: bool = True
    checkpoint_seconds: float | None = None  # None spaces checkpoints by what they cost
    lora: LoraSettings = LoraSettings(rank=0)
    trusts_code: bool = False  # that comes with the model

    def of_fit(self, fit: Fit) -> "TrialConfig":
        seed = fingerprints.derived_seed(self.settings.seed, "repeat", fit.repeat)
        return replace(self, settings=replace(self.settings, seed=seed)) if fit.repeat else self

    def rungs(self, trained: float, validated: int) -> Sequence[int]:
        """For a fit with so many examples. Without a pruner they only draw a curve, which must be cheap."""
        if self.may_be_pruned:
            return RUNGS
        return next(
            own for own in (RUNGS, [50], []) if _TRAINED_PER_VALIDATED * len(own) * validated <= trained
        )


class Group(TypedDict):
    """A topic or domain that a method gives a weight of its own."""

    name: str
    share: float  # of the examples drawn
    domains: dict[str, float]  # the largest shares within it
    words: list[str]
    baseline: float | None


def group_metric(group: Group, what: str) -> str:
    """Under `train/`."""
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


@dataclass(frozen=True)
class TrialResult:
    """Sent while a trial trains and at its end. The trial waits until the report has been handled."""

    progress: float
    history: Sequence[Point]  # from the trial's start, so that a report lost to a crash is made up for
    rung: int | None = None
    objectives: Sequence[float] = ()  # at a rung and at the end
    finished: bool = False
    failure: str | None = None
    notices: Sequence[str] = ()
    trained_on: Sequence[str] = ()
    adapted_to: Sequence[str] = ()
    groups: Sequence[Group] = ()
    hardware: Mapping[str, str] = field(default_factory=dict)
    usage: Mapping[str, float] = field(default_factory=dict, compare=False)  # of time and memory


def trial_folder(number: int, part: str = "") -> str:
    """Where in storage a trial keeps its `checkpoints`, `predictions` and `model`."""
    return f"trials/{number}/{part}".rstrip("/")


def predictions_file(number: int, split: str, domain: str) -> str:
    return f"{trial_folder(number, 'predictions')}/{split}/{file_stem(domain)}.parquet"


def file_stem(domain: str) -> str:
    """A domain's name as part of a file name: it stays in its folder, and no two domains share it."""
    # `~` stands for the usual `%`, which MLflow would decode when it serves the file.
    stem = quote(domain, safe="").replace("~", "%7E").replace("%", "~")
    return stem if len(stem) <= _LONGEST_NAME else f"{stem[:100]}-{fingerprints.of_value(domain)}"


STAMP = "stamp.json"  # in a trial's `model` folder


def stamp_of(model: Path, number: int, launch: str | None) -> dict[str, object]:
    weights = fingerprints.of_files(sorted(model.glob("*.safetensors")))
    return {"trial": number, "launch": launch, "weights": weights}
