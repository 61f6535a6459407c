"""The pictures of a sweep and its trials, by name. Each is drawn only when it is called."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from shiftsweep.analysis.calibration.effect import Cell, Run, cells_of
from shiftsweep.analysis.calibration.measures import Binning
from shiftsweep.analysis.calibration.summary import summarise
from shiftsweep.analysis.predictions import LabelledForecasts, read_predictions
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.store.groups import curve_of, weighted_groups
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.store.results import score_parts
from shiftsweep.trainables.config import file_stem, predictions_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Place = tuple[str, str]  # a split and a domain
Drawings = dict[str, Callable[[], "Figure"]]

_MOST_CURVES = 12
_EFFECTS = ("accuracy", "exact_match", "ece", "overconfidence", "underconfidence")


def places_with(metric: str, metrics: Iterable[str]) -> list[Place]:
    """The validation and test splits that have this metric."""
    parts = filter(None, map(score_parts, metrics))
    return [(split, domain) for split, domain, name in parts if name == metric and split != "held_out"]


def one_per_domain(places: Sequence[Place]) -> list[Place]:
    """Its test split if it has one."""
    return [(split, domain) for split, domain in places if split == "test" or ("test", domain) not in places]


def picture_name(kind: str, place: Place) -> str:
    return f"{kind}/{place[0]}/{file_stem(place[1])}"


def stored_predictions(storage: Storage, number: int, place: Place) -> LabelledForecasts:
    with storage.fetched(predictions_file(number, *place)) as path:
        return read_predictions(path)


def trial_pictures(record: TrialRecord, storage: Storage) -> Drawings:
    def draw(place: Place) -> "Figure":
        from shiftsweep.analysis.calibration.plots import reliability_diagram

        summary = summarise(stored_predictions(storage, record.number, place), Binning(), resamples=0)
        return reliability_diagram(summary, f"{'/'.join(place)}, trial {record.number}")

    places = one_per_domain(places_with("ece", record.metrics))
    drawings: Drawings = {"groups": partial(_group_curves, record)} if record.groups else {}
    return drawings | {picture_name("reliability", place): partial(draw, place) for place in places}


def augmentation_effects(
    records: Iterable[TrialRecord], ece_of: Callable[[TrialRecord, Place], float] | None = None
) -> dict[Place, list[Cell]]:
    """Empty unless the completed trials differ in their augmentation. `ece_of` replaces the logged ECE."""
    completed = [record for record in records if record.outcome == "complete"]
    if len({(r.params.get("augment.kind"), r.params["augment.ratio"]) for r in completed}) < 2:
        return {}
    effects = {}
    for place in one_per_domain(places_with("ece", completed[0].metrics)):
        runs = [_run(record, place, ece_of(record, place) if ece_of else None) for record in completed]
        names = [name for name in _EFFECTS if any(name in run.metrics for run in runs)]
        effects[place] = cells_of(runs, names)
    return effects


def effect_pictures(effects: Mapping[Place, Sequence[Cell]]) -> Drawings:
    def draw(place: Place) -> "Figure":
        from shiftsweep.analysis.calibration.plots import against_ratio

        return against_ratio(effects[place], "/".join(place))

    return {picture_name("augmentation", place): partial(draw, place) for place in effects}


def _group_curves(record: TrialRecord) -> "Figure":
    from shiftsweep.analysis.plots import curves

    heaviest: list[Any] = weighted_groups(record)[:_MOST_CURVES]
    groups = {" ".join([f"{g['name']} ({g['share']:.0%})", *g["words"][:5]]): g for g in heaviest}
    weights = {label: curve_of(record, group, "weight") for label, group in groups.items()}
    losses = {
        label: {
            step: loss - (group["baseline"] or 0) for step, loss in curve_of(record, group, "loss").items()
        }
        for label, group in groups.items()
    }
    loss_name = "loss minus baseline" if heaviest[0]["baseline"] else "loss"
    return curves({"weight": weights, loss_name: losses}, f"Trial {record.number}")


def _run(record: TrialRecord, place: Place, ece: float | None) -> Run:
    logged = {name: record.metrics.get("/".join([*place, name])) for name in _EFFECTS}
    own = {
        name: value
        for name, value in (logged | ({} if ece is None else {"ece": ece})).items()
        if value is not None
    }
    return Run(record.params.get("augment.kind"), record.params["augment.ratio"], own)
