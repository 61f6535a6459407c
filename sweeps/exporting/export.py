"""Writing a trial's model to a folder that Transformers loads."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from shiftsweep.analysis.calibration.temperature import LEAST_ERRORS
from shiftsweep.infra.errors import InputError, listed, reporting_full_disk
from shiftsweep.infra.log_redirection import quietly
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.data.corpus import Part
from shiftsweep.sweeps.data.digests import source_files
from shiftsweep.sweeps.exporting.card import model_card
from shiftsweep.sweeps.exporting.description import Description, amend
from shiftsweep.sweeps.reporting.data import ReportData
from shiftsweep.sweeps.reporting.report import redacted_sweep
from shiftsweep.sweeps.result_types import ExportResult
from shiftsweep.sweeps.store.confirmations import CONFIRM, first_runs
from shiftsweep.sweeps.store.manifest import Manifest
from shiftsweep.sweeps.store.paths import MODULES
from shiftsweep.sweeps.store.portable import copy_into
from shiftsweep.sweeps.store.provenance import has_own_weights, is_own_soup
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.store.results import compute_results, score_parts
from shiftsweep.sweeps.store.snapshot import load_rows
from shiftsweep.sweeps.store.soup import SOUP, load_soup, outdated_notices
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.sweeps.tasks.registry import TASKS
from shiftsweep.sweeps.tracking.redaction import Redaction
from shiftsweep.trainables.config import STAMP, trial_folder
from shiftsweep.trainables.settings import ADAPTER

_REGISTERED_NAME = re.compile(r"\w[\w. -]{0,199}")


class _ChosenModel(NamedTuple):
    trial: int
    run: TrialRecord  # It has the params and scores of the weights.
    storage: Storage
    model: str  # This is the folder of the weights in the storage.
    notices: list[str]
    soup: list[int]


def export_model(
    folder: Path, out: Path, number: int | None, register: str | None, is_soup: bool
) -> ExportResult:
    sweep = Sweep.open(folder)
    if register is not None and not _REGISTERED_NAME.fullmatch(register):
        raise InputError(f"--register is {register!r}. Use up to 200 letters, digits, spaces and . _ -")
    require_empty_folder(out)
    results = compute_results(sweep, live=False)
    if is_soup and number is not None:
        raise InputError("--trial and --soup each name a model. Use one.")
    if is_soup:
        chosen = _soup(sweep, results.best)
    else:
        chosen = _trial(results.best if number is None else number, sweep)
    number, run, notices = chosen.trial, chosen.run, chosen.notices
    uri = None
    with staged_folder(out) as staged, chosen.storage.fetch(chosen.model) as model:
        # The permissions are not copied, as the sweep may be read-only.
        copy_into(staged, {str(file.relative_to(model)): file for file in model.rglob("*") if file.is_file()})
        (staged / STAMP).unlink(missing_ok=True)
        if (staged / ADAPTER).exists():
            _merge_adapter(staged, run, sweep)
        description = _build_description(sweep, chosen, staged)
        if sweep.config.task not in TASKS:
            copy_into(staged / MODULES, source_files(type(sweep.task_spec)))
        if sweep.task_spec.truncates_texts:
            amend(staged / "tokenizer_config.json", {"model_max_length": description.max_length})
        sweep = ReportData(sweep, results)
        if register:
            uri = _register(register, staged, description, chosen, sweep)
        _write_card(staged, description, chosen, sweep)
    return {
        "folder": str(out.resolve()),
        "trial": number,
        "soup": chosen.soup,
        "seed": run.params["seed"],
        "temperature": description.temperature,
        "model_uri": uri,
        "notices": notices,
    }


def _write_card(staged: Path, description: Description, chosen: _ChosenModel, sweep: ReportData) -> None:
    description.add_to(staged)
    card = model_card(description, chosen.run, sweep, staged, chosen.notices)
    (staged / "README.md").write_text(card, encoding="utf-8")


def _register(
    name: str, staged: Path, description: Description, chosen: _ChosenModel, sweep: ReportData
) -> str:
    """Return the model's URI. On a shared store, its card and settings have no text and no local path."""
    from shiftsweep.sweeps.exporting.registry import register_model

    if sweep.paths.embedded:
        _write_card(staged, description, chosen, sweep)
    else:
        run = Redaction(sweep.manifest).record(chosen.run)
        params = {key: run.params[key] for key in description.params}
        with redacted_sweep(sweep) as redacted:
            shown = description.model_copy(update={"params": params})
            _write_card(staged, shown, chosen._replace(run=run), redacted)
    with quietly():
        uri = register_model(name, staged, sweep, chosen.trial)
    if sweep.paths.embedded:
        sweep.paths.embedded.save_registry()
    return uri


def _trial(number: int | None, sweep: Sweep) -> _ChosenModel:
    if number is None:
        raise InputError(
            f"{sweep.folder} has no best trial. Wait for one to complete, or name one with --trial."
        )
    run, storage = _with_weights(number, sweep)
    notices = []
    if run is not sweep.ledger.records[number]:
        notices.append(
            f"Trial {number} has kept no weights, so these are its confirmation's on the first seed."
        )
    return _ChosenModel(number, run, storage, trial_folder(run.number, "model"), notices, [])


def _soup(sweep: Sweep, best: int | None) -> _ChosenModel:
    if not ((soup := load_soup(sweep.storage)) and is_own_soup(soup, sweep.ledger)):
        raise InputError(f"{sweep.folder} has no soup. `shiftsweep soup` makes one.")
    records = [sweep.ledger.records[number] for number in soup["trials"]]
    run = replace(
        records[0],
        history=[{**records[0].history[-1], "metrics": soup["metrics"]}],
        adapted_to=list(dict.fromkeys(domain for record in records for domain in record.adapted_to)),
        notices=list(dict.fromkeys(notice for record in records for notice in record.notices)),
    )
    return _ChosenModel(
        run.number, run, sweep.storage, f"{SOUP}/model", outdated_notices(soup, best), soup["trials"]
    )


def _merge_adapter(staged: Path, run: TrialRecord, sweep: Sweep) -> None:
    from shiftsweep.sweeps.store.kept_models import KeptModels

    with quietly():
        KeptModels(sweep).load(run, staged).save_pretrained(staged)
    (staged / ADAPTER).unlink()


def _with_weights(number: int, sweep: Sweep) -> tuple[TrialRecord, Storage]:
    """Return the trial if it has kept its weights, or else the first run of its confirmation."""
    if number not in sweep.ledger.records:
        raise InputError(f"--trial {number} is no trial of this sweep. `shiftsweep status` lists them.")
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


def _build_description(sweep: Sweep, chosen: _ChosenModel, model: Path) -> Description:
    manifest, config, run = sweep.manifest, sweep.config, chosen.run
    training = [
        part for part in manifest.data.parts if part.split == "train" and part.domain in run.trained_on
    ]
    # A model that was evaluated as it is goes by the data that it was scored on.
    learnt_from = (
        Part(part.split, part.domain, load_rows(sweep.folder, part.fingerprint), part.origin)
        for part in training or manifest.data.parts
        if part.split != "unlabelled"
    )
    return Description(
        task=config.task,
        labels=config.labels or [],
        merges={
            d: merge for d, merge in manifest.data.merges.items() if d in run.trained_on or not run.trained_on
        },
        temperature=_temperature(manifest, run),
        has_own_code=config.trust_remote_code
        and any("auto_map" in json.loads(file.read_bytes()) for file in model.glob("*config.json")),
        max_length=run.params["max_length"],
        batch_size=run.params["batch_size"],
        precision=run.hardware["precision"],
        trained_on=list(run.trained_on),
        sweep=config.name,
        trial=chosen.trial,
        soup=chosen.soup,
        # A model's folder is a path of this machine.
        params={name: value for name, value in run.params.items() if name != "model"},
        **sweep.task_spec.export_settings(learnt_from),
    )


def _temperature(manifest: Manifest, run: TrialRecord) -> float | None:
    """Return the run's temperature, or 1 if it was fitted on too few wrong predictions to be trusted."""
    fitted = [
        value for name, value in run.metrics.items() if score_parts(name) and name.endswith("/temperature")
    ]
    if not fitted:
        return None
    errors = 0.0
    for part in manifest.data.parts:
        if part.split == "validation" and (part.domain in run.trained_on or not run.trained_on):
            exact_match = run.metrics.get(f"{part.name}/exact_match", 100) / 100
            errors += part.rows * (1 - run.metrics.get(f"{part.name}/accuracy", exact_match))
    return fitted[0] if round(errors) >= LEAST_ERRORS else 1.0


_STAGING = ".export.partial"


def require_empty_folder(out: Path) -> None:
    """Raise an `InputError` unless `out` is new, empty, or left by an export that was killed."""
    if out.exists() and not (out.is_dir() and (_unfinished(out) or not any(out.iterdir()))):
        raise _used(out)


@contextmanager
def staged_folder(out: Path) -> Iterator[Path]:
    """Yield a folder whose files move to `out` once the block has succeeded, the configuration last."""
    is_new, staged = not out.exists(), out / _STAGING
    try:
        with reporting_full_disk():
            for unfinished in _unfinished(out):
                shutil.rmtree(unfinished)
            staged.mkdir(parents=True)
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}. Name another path.") from None
    try:
        with reporting_full_disk():
            yield staged
        files = sorted(staged.iterdir(), key=lambda file: file.name == "config.json")
        # A killed export may have moved some of these files already, but no others.
        if {path.name for path in out.iterdir()} - {_STAGING, *(file.name for file in files)}:
            raise _used(out)
        for file in files:
            file.replace(out / file.name)
    finally:
        shutil.rmtree(staged)
        if is_new and not any(out.iterdir()):
            out.rmdir()


def _unfinished(out: Path) -> list[Path]:
    return [path for path in out.glob(".*.partial") if path.is_dir()]


def _used(out: Path) -> InputError:
    return InputError(f"{out} exists already. Name a new or empty folder.")
