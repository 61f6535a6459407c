"""The plots of a sweep and of its trials, as functions by name, so that each is drawn only if needed."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from shiftsweep.analysis.calibration.cells import Cell, Run, cells_of
from shiftsweep.analysis.calibration.summary import summarise
from shiftsweep.analysis.metrics.calibration import Binning
from shiftsweep.analysis.predictions import LabelledForecasts, read_predictions
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.store.groups import curve_of, weighted_groups
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.store.results import score_parts
from shiftsweep.trainables.config import file_stem, predictions_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Place = tuple[str, str]  # A split and a domain.
Drawings = dict[str, Callable[[], "Figure"]]

_MOST_CURVES = 12
_EFFECTS = ("accuracy", "exact_match", "ece", "overconfidence", "underconfidence")


def places_with(metric: str, metrics: Iterable[str]) -> list[Place]:
    """Return the validation and test splits that have this metric."""
    parts = [parts for name in metrics if (parts := score_parts(name))]
    return [(split, domain) for split, domain, name in parts if name == metric and split != "held_out"]


def one_per_domain(places: Sequence[Place]) -> list[Place]:
    """Keep one split of each domain, which is its test split if it has one."""
    return [(split, domain) for split, domain in places if split == "test" or ("test", domain) not in places]


def plot_name(kind: str, place: Place) -> str:
    return f"{kind}/{place[0]}/{file_stem(place[1])}"


def stored_predictions(storage: Storage, number: int, place: Place) -> LabelledForecasts:
    with storage.fetch(predictions_file(number, *place)) as path:
        return read_predictions(path)


def trial_plots(record: TrialRecord, storage: Storage) -> Drawings:
    def draw(place: Place) -> "Figure":
        from shiftsweep.analysis.calibration.plots import reliability_diagram

        summary = summarise(stored_predictions(storage, record.number, place), Binning(), resamples=0)
        return reliability_diagram(summary, f"{'/'.join(place)}, trial {record.number}")

    places = one_per_domain(places_with("ece", record.metrics))
    drawings: Drawings = {"groups": partial(_group_curves, record)} if record.groups else {}
    return drawings | {plot_name("reliability", place): partial(draw, place) for place in places}


def augmentation_effects(
    records: Iterable[TrialRecord], ece_of: Callable[[TrialRecord, Place], float] | None = None
) -> dict[Place, list[Cell]]:
    """Return nothing unless the completed trials differ in augmentation. `ece_of` replaces the logged ECE."""
    completed = [record for record in records if record.outcome == "complete"]
    if len({(trial.params.get("augment.kind"), trial.params["augment.ratio"]) for trial in completed}) < 2:
        return {}
    effects = {}
    for place in one_per_domain(places_with("ece", completed[0].metrics)):
        runs = [_run(record, place, ece_of(record, place) if ece_of else None) for record in completed]
        names = [name for name in _EFFECTS if any(name in run.metrics for run in runs)]
        effects[place] = cells_of(runs, names)
    return effects


def effect_plots(effects: Mapping[Place, Sequence[Cell]]) -> Drawings:
    def draw(place: Place) -> "Figure":
        from shiftsweep.analysis.calibration.plots import against_ratio

        return against_ratio(effects[place], "/".join(place))

    return {plot_name("augmentation", place): partial(draw, place) for place in effects}


def _group_curves(record: TrialRecord) -> "Figure":
    from shiftsweep.analysis.plots import curves

    heaviest: list[Any] = weighted_groups(record)[:_MOST_CURVES]
    weights, losses = {}, {}
    for group in heaviest:
        label = " ".join([f"{group['name']} ({group['share']:.0%})", *group["words"][:5]])
        baseline = group["baseline"] or 0
        weights[label] = curve_of(record, group, "weight")
        losses[label] = {step: loss - baseline for step, loss in curve_of(record, group, "loss").items()}
    loss_name = "loss minus baseline" if heaviest[0]["baseline"] else "loss"
    return curves({"weight": weights, loss_name: losses}, f"Trial {record.number}")


def _run(record: TrialRecord, place: Place, ece: float | None) -> Run:
    logged = {name: record.metrics.get("/".join([*place, name])) for name in _EFFECTS}
    if ece is not None:
        logged["ece"] = ece
    metrics = {name: value for name, value in logged.items() if value is not None}
    return Run(record.params.get("augment.kind"), record.params["augment.ratio"], metrics)
