"""A trial's calibration on every domain, and the effect of augmentation on it across the sweep."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from shiftsweep.analysis.calibration.summary import Summary, summarise
from shiftsweep.analysis.metrics.calibration import MEASURES, Binning
from shiftsweep.infra.errors import InputError, listed
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.sweeps.tracking import plots


def of_sweep(
    folder: Path, binning: Binning, resamples: int, number: int | None, plot: Path | None
) -> dict[str, Any]:
    sweep = Sweep.open(folder)
    record = _chosen(sweep, number)
    summaries = {
        place: summarise(plots.stored_predictions(sweep.storage, record.number, place), binning, resamples)
        for place in plots.places_with("ece", record.metrics)
    }
    if not summaries:
        raise InputError(f"{folder} has no labelled classes, choices or answers, so it has no calibration.")

    def ece_of(other: TrialRecord, place: plots.Place) -> float:
        predictions = plots.stored_predictions(sweep.storage, other.number, place)
        return float(summarise(predictions, binning, resamples=0)["ece"])

    effects = plots.augmentation_effects(
        sweep.ledger.records.values(), None if binning == Binning() else ece_of
    )
    domains = [
        {
            "split": split,
            "domain": domain,
            "trained_on": domain in record.trained_on,
            "temperature": record.metrics.get(f"{split}/{domain}/temperature"),
            **summary,
        }
        for (split, domain), summary in summaries.items()
    ]
    tested = [entry for entry in domains if entry["split"] == "test"]
    headline = [entry for entry in tested if not entry["trained_on"]] or tested or domains
    return {
        "trial": record.number,
        **{name: _mean([entry[name] for entry in headline]) for name in ("accuracy", *MEASURES)},
        "domains": domains,
        "augmentation": [
            {"split": split, "domain": domain, **cell}
            for (split, domain), cells in effects.items()
            for cell in cells
        ],
        "notices": [*sweep.manifest.notices, *record.notices, *(_cautions(sweep) if effects else ())],
        "plots": _draw(summaries, plots.effect_plots(effects), record.number, plot) if plot else [],
    }


def _chosen(sweep: Sweep, number: int | None) -> TrialRecord:
    completed = {record.number: record for record in sweep.require_completed()}
    if number is not None and number not in completed:
        raise InputError(f"--trial {number} is no completed trial. Use one of: {listed(sorted(completed))}.")
    return completed[next(iter(completed)) if number is None else number]


def _mean(values: Sequence[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None


def _cautions(sweep: Sweep) -> list[str]:
    cautions = []
    expected = ("seed", "augment.kind", "augment.ratio")
    if others := [name for name in sweep.manifest.searched if name not in expected]:
        cautions.append(
            f"The trials also differ in {listed(others)}, so not all is the augmentation's effect. "
            "`shiftsweep confirm` measures that against a matched control."
        )
    if any(record.outcome == "pruned" for record in sweep.ledger.records.values()):
        cautions.append(
            "Pruned trials have no final scores, which flatters the kinds and ratios that lost some."
        )
    return cautions


def _draw(
    summaries: dict[plots.Place, Summary], others: plots.Drawings, number: int, folder: Path
) -> list[str]:
    from shiftsweep.analysis.calibration.plots import reliability_diagram
    from shiftsweep.analysis.plots import save

    drawings: plots.Drawings = {
        plots.plot_name("reliability", place): partial(
            reliability_diagram, summary, f"{'/'.join(place)}, trial {number}"
        )
        for place, summary in summaries.items()
    }
    paths = {folder / f"{name}.png": draw for name, draw in (drawings | others).items()}
    for path, draw in paths.items():
        save(draw(), path)
    return list(map(str, paths))
