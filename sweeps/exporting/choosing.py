"""Finding the weights to export: a trial's, those of its confirmation, or the soup."""

from dataclasses import replace
from typing import NamedTuple

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.store.confirmations import CONFIRM, first_runs
from shiftsweep.sweeps.store.provenance import has_own_weights, is_own_soup
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.store.soup import SOUP, load_soup, outdated_notices
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.trainables.config import trial_folder


class Refit(NamedTuple):
    """What is known of a model that was trained again, with the validation rows too."""

    epochs: float
    added_rows: int
    test_metrics: dict[str, float]
    notices: list[str]


class ChosenModel(NamedTuple):
    trial: int
    run: TrialRecord  # It has the params, and the scores of the weights or of the model before a refit.
    storage: Storage
    model: str  # This is the folder of the weights in the storage.
    notices: list[str]
    soup: list[int]
    refit: Refit | None = None


def find_trial(number: int | None, sweep: Sweep) -> TrialRecord:
    if number is None:
        raise InputError(
            f"{sweep.folder} has no best trial. Wait for one to complete, or name one with --trial."
        )
    if number not in sweep.ledger.records:
        raise InputError(f"--trial {number} is no trial of this sweep. `shiftsweep status` lists them.")
    return sweep.ledger.records[number]


def trial_model(record: TrialRecord, sweep: Sweep) -> ChosenModel:
    run, storage = _with_weights(record.number, sweep)
    notices = []
    if run is not record:
        notices.append(
            f"Trial {record.number} has kept no weights, so these are its confirmation's on the first seed."
        )
    return ChosenModel(record.number, run, storage, trial_folder(run.number, "model"), notices, [])


def soup_model(sweep: Sweep, best: int | None) -> ChosenModel:
    if not ((soup := load_soup(sweep.storage)) and is_own_soup(soup, sweep.ledger)):
        raise InputError(f"{sweep.folder} has no soup. `shiftsweep soup` makes one.")
    records = [sweep.ledger.records[number] for number in soup["trials"]]
    run = replace(
        records[0],
        history=[{**records[0].history[-1], "metrics": soup["metrics"]}],
        adapted_to=list(dict.fromkeys(domain for record in records for domain in record.adapted_to)),
        notices=list(dict.fromkeys(notice for record in records for notice in record.notices)),
    )
    return ChosenModel(
        run.number, run, sweep.storage, f"{SOUP}/model", outdated_notices(soup, best), soup["trials"]
    )


def _with_weights(number: int, sweep: Sweep) -> tuple[TrialRecord, Storage]:
    """Return the trial if it has kept its weights, or else the first run of its confirmation."""
    candidates = [(record.number, record, sweep.storage) for record in sweep.completed]
    for trial, run in first_runs(sweep.confirmation_ledger).items():
        candidates.append((trial, run, sweep.storage.within(CONFIRM)))
    others, is_replaced = [], False
    for trial, run, storage in candidates:
        if "config.json" not in storage.names(trial_folder(run.number, "model")):
            continue
        if trial != number:
            others.append(trial)
            continue
        with storage.fetch(trial_folder(run.number, "model")) as model:
            if has_own_weights(run, storage, model):
                return run, storage
        is_replaced = True
    if is_replaced:
        raise InputError(
            f"The weights that are stored for trial {number} are not those that it saved. A copy of this "
            f"sweep may have replaced them. `shiftsweep confirm --trial {number}` trains it again."
        )
    fix = f"These trials have: {listed(sorted(set(others)))}." if others else "No trial has; raise `keep`."
    raise InputError(
        f"Trial {number} has kept no weights. {fix} "
        f"With `keep` above 0, `shiftsweep confirm --trial {number}` trains it again."
    )
