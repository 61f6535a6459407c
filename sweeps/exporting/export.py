"""Writing a trial's model to a folder that Transformers loads."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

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
from shiftsweep.trainables.job import trial_folder

_REGISTERED_NAME = re.compile(r"\w[\w. -]{0,199}")


def export_of(folder: Path, out: Path, number: int | None, register: str | None) -> dict[str, Any]:
    manifest = read_manifest(folder)
    if register is not None and not _REGISTERED_NAME.fullmatch(register):
        raise InputError(f"--register is {register!r}. Use up to 200 letters, digits, spaces and . _ -")
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise InputError(f"{out} exists already. Name a new or empty folder.")
    places = Places.of(folder, manifest)
    ledger = Ledger.open(places.ledger, manifest.id, writing=False)
    results = results_of(manifest, places, ledger, live=False)
    if (number := results.best if number is None else number) is None:
        raise InputError(f"{folder} has no best trial. Wait for one to complete, or name one with --trial.")
    run, storage = _with_weights(number, ledger, places.storage)
    notices = []
    if run is not ledger.records[number]:
        notices.append(
            f"Trial {number} has kept no weights, so these are its confirmation's on the first seed."
        )
    description, uri = _described(manifest, folder, number, run), None
    with _appearing(out) as staged, storage.fetched(trial_folder(run.number, "model")) as model:
        shutil.copytree(model, staged, copy_function=shutil.copyfile, dirs_exist_ok=True)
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
        "seed": run.params["seed"],
        "temperature": description.temperature,
        "model_uri": uri,
        "notices": notices,
    }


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


def _described(manifest: Manifest, folder: Path, number: int, run: TrialRecord) -> Description:
    sweep = manifest.sweep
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
        may_abstain=any([] in column.to_pylist() for column in answers),
        max_length=run.params["max_length"],
        batch_size=run.params["batch_size"],
        precision=run.hardware["precision"],
        trained_on=list(run.trained_on),
        sweep=sweep["name"],
        trial=number,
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
