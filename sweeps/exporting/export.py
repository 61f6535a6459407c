"""Writing a trial's model to a folder that Transformers loads."""

import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.confirming.design import CONFIRM, first_runs
from shiftsweep.sweeps.exporting.card import model_card
from shiftsweep.sweeps.exporting.description import Description, amend
from shiftsweep.sweeps.folder.manifest import Manifest, read_manifest
from shiftsweep.sweeps.folder.places import Places
from shiftsweep.sweeps.folder.stored_rows import stored_rows
from shiftsweep.sweeps.launch.quiet import quietly
from shiftsweep.sweeps.results import results_of, score_parts
from shiftsweep.sweeps.search.ledger import Ledger
from shiftsweep.sweeps.search.records import TrialRecord, ranked
from shiftsweep.sweeps.souping.stored import SOUP, stored_soup
from shiftsweep.trainables.job import trial_folder
from shiftsweep.trainables.lora.settings import ADAPTER

_REGISTERED_NAME = re.compile(r"\w[\w. -]{0,199}")


class _Source(NamedTuple):
    trial: int
    run: TrialRecord  # with the settings and scores of the weights
    storage: Storage
    model: str  # their folder in it
    notices: list[str]
    soup: list[int]


def export_of(
    folder: Path, out: Path, number: int | None, register: str | None, is_soup: bool
) -> dict[str, Any]:
    manifest = read_manifest(folder)
    if register is not None and not _REGISTERED_NAME.fullmatch(register):
        raise InputError(f"--register is {register!r}. Use up to 200 letters, digits, spaces and . _ -")
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise InputError(f"{out} exists already. Name a new or empty folder.")
    places = Places.of(folder, manifest)
    ledger = Ledger.open(places.ledger, manifest.id, writing=False)
    results = results_of(manifest, places, ledger, live=False)
    if is_soup and number is not None:
        raise InputError("--trial and --soup each name a model. Use one.")
    source = (
        _soup(ledger, places)
        if is_soup
        else _trial(results.best if number is None else number, ledger, places)
    )
    number, run, notices = source.trial, source.run, source.notices
    uri = None
    with _appearing(out) as staged, source.storage.fetched(source.model) as model:
        shutil.copytree(model, staged, copy_function=shutil.copyfile, dirs_exist_ok=True)
        if (staged / ADAPTER).exists():
            _merge_adapter(staged, run, manifest, places)
        description = _described(manifest, folder, source, staged)
        description.add_to(staged)
        if description.task in ("classification", "multiple_choice"):  # the others read a long text in pieces
            amend(staged / "tokenizer_config.json", {"model_max_length": description.max_length})
        card = model_card(description, run, manifest, results, staged, notices)
        (staged / "README.md").write_text(card, encoding="utf-8")
        if register:
            from shiftsweep.sweeps.exporting.registry import register_model

            with quietly(Path(os.devnull)):
                uri = register_model(register, staged, manifest, places, number)
    return {
        "folder": str(out.resolve()),
        "trial": number,
        "soup": source.soup,
        "seed": run.params["seed"],
        "temperature": description.temperature,
        "model_uri": uri,
        "notices": notices,
    }


def _trial(number: int | None, ledger: Ledger, places: Places) -> _Source:
    if number is None:
        raise InputError(
            f"{places.folder} has no best trial. Wait for one to complete, or name one with --trial."
        )
    run, storage = _with_weights(number, ledger, places.storage)
    notice = f"Trial {number} has kept no weights, so these are its confirmation's on the first seed."
    notices = [notice] * (run is not ledger.records[number])
    return _Source(number, run, storage, trial_folder(run.number, "model"), notices, [])


def _soup(ledger: Ledger, places: Places) -> _Source:
    if not (soup := stored_soup(places.storage)):
        raise InputError(f"{places.folder} has no soup. `shiftsweep soup` makes one.")
    records = [ledger.records[number] for number in soup["trials"]]
    run = replace(
        records[0],
        history=[{**records[0].history[-1], "metrics": soup["metrics"]}],
        adapted_to=list(dict.fromkeys(domain for record in records for domain in record.adapted_to)),
        notices=list(dict.fromkeys(notice for record in records for notice in record.notices)),
    )
    return _Source(run.number, run, places.storage, f"{SOUP}/model", [], soup["trials"])


def _merge_adapter(staged: Path, run: TrialRecord, manifest: Manifest, places: Places) -> None:
    from shiftsweep.sweeps.folder.kept_models import KeptModels

    with quietly(Path(os.devnull)):
        KeptModels(manifest, places).load(run, staged).save_pretrained(staged)
    (staged / ADAPTER).unlink()


def _with_weights(number: int, ledger: Ledger, storage: Storage) -> tuple[TrialRecord, Storage]:
    """The trial itself, or else the first run of its confirmation."""
    if number not in ledger.records:
        raise InputError(f"--trial {number} is no trial of this sweep. `shiftsweep status` lists them.")
    candidates = [
        *((record.number, record, storage) for record in ranked(ledger.records.values(), ledger.directions)),
        *(
            (trial, run, storage.within(CONFIRM))
            for trial, run in first_runs(ledger.sibling(CONFIRM)).items()
        ),
    ]
    kept = (
        (trial, run, at)
        for trial, run, at in candidates
        if "config.json" in at.names(trial_folder(run.number, "model"))
    )
    others = []
    for trial, run, at in kept:
        if trial == number:
            return run, at
        others.append(trial)
    fix = f"These trials have: {listed(sorted(set(others)))}." if others else "No trial has; raise `keep`."
    raise InputError(
        f"Trial {number} has kept no weights. {fix} "
        f"With `keep` above 0, `shiftsweep confirm --trial {number}` trains it again."
    )


def _described(manifest: Manifest, folder: Path, source: _Source, model: Path) -> Description:
    sweep, run = manifest.sweep, source.run
    temperatures = (v for name, v in run.metrics.items() if (score_parts(name) or [""])[-1] == "temperature")
    training = [
        part for part in manifest.data.parts if part.split == "train" and part.domain in run.trained_on
    ]
    # A model that was evaluated as it is goes by the data that it was scored on.
    asked = (training or manifest.data.parts) if sweep["task"] == "extractive_qa" else []
    answers = (
        stored_rows(folder, part.fingerprint)["answers"] for part in asked if part.split != "unlabelled"
    )
    return Description(
        task=sweep["task"],
        labels=sweep["labels"] or [],
        merges={
            d: merge for d, merge in manifest.data.merges.items() if d in run.trained_on or not run.trained_on
        },
        temperature=next(temperatures, None),
        has_own_code=sweep["trust_remote_code"]
        and any("auto_map" in json.loads(file.read_bytes()) for file in model.glob("*config.json")),
        may_abstain=any([] in column.to_pylist() for column in answers),
        max_length=run.params["max_length"],
        batch_size=run.params["batch_size"],
        precision=run.hardware["precision"],
        trained_on=list(run.trained_on),
        sweep=sweep["name"],
        trial=source.trial,
        soup=source.soup,
        # A model's folder is a path of this machine.
        params={name: value for name, value in run.params.items() if name != "model"},
    )


@contextmanager
def _appearing(out: Path) -> Iterator[Path]:
    """Yield a folder whose files move to `out` once the block has succeeded, the configuration last."""
    staged = (out if out.exists() else out.parent) / f".{uuid.uuid4().hex}.partial"
    try:
        staged.mkdir(parents=True)
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}. Name another path.") from None
    try:
        yield staged
        out.mkdir(exist_ok=True)
        for file in sorted(staged.iterdir(), key=lambda file: file.name == "config.json"):
            file.rename(out / file.name)
    finally:
        shutil.rmtree(staged)
