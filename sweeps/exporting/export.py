"""Writing a trial's model to a folder that Transformers loads."""

import json
import re
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from shiftsweep.analysis.calibration.temperature import LEAST_ERRORS
from shiftsweep.infra.errors import InputError
from shiftsweep.infra.log_redirection import quietly
from shiftsweep.infra.tracking.reading import asking_mlflow
from shiftsweep.sweeps.data.corpus import Part
from shiftsweep.sweeps.data.digests import source_files
from shiftsweep.sweeps.exporting.card import model_card
from shiftsweep.sweeps.exporting.choosing import ChosenModel, find_trial, soup_model, trial_model
from shiftsweep.sweeps.exporting.description import Description, amend
from shiftsweep.sweeps.exporting.staging import require_empty_folder, staged_folder
from shiftsweep.sweeps.exporting.usage import Usage, adapter_usage, model_usage
from shiftsweep.sweeps.reporting.data import ReportData
from shiftsweep.sweeps.reporting.report import redacted_sweep
from shiftsweep.sweeps.result_types import ExportResult
from shiftsweep.sweeps.store.manifest import Manifest
from shiftsweep.sweeps.store.paths import MODULES
from shiftsweep.sweeps.store.portable import copy_into
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.store.results import compute_results, score_parts
from shiftsweep.sweeps.store.snapshot import load_rows
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.sweeps.tasks.registry import TASKS
from shiftsweep.sweeps.tracking.redaction import Redaction
from shiftsweep.sweeps.tracking.tracked import tracked_sweep
from shiftsweep.trainables.config import STAMP
from shiftsweep.trainables.settings import ADAPTER

_REGISTERED_NAME = re.compile(r"\w[\w. -]{0,199}")


@dataclass(frozen=True)
class ExportOptions:
    trial: int | None = None
    soup: bool = False
    refit: bool = False
    adapter: bool = False
    register: str | None = None

    def __post_init__(self) -> None:
        if self.register is not None and not _REGISTERED_NAME.fullmatch(self.register):
            raise InputError(
                f"--register is {self.register!r}. Use up to 200 letters, digits, spaces and . _ -"
            )
        if self.soup and self.trial is not None:
            raise InputError("--trial and --soup each name a model. Use one.")
        if self.soup and (self.refit or self.adapter):
            flag = "--refit" if self.refit else "--adapter"
            raise InputError(f"{flag} takes one trial, but a soup is the mean of several. Remove --soup.")
        if self.adapter and self.register:
            raise InputError("--register needs a whole model. Remove it, or remove --adapter.")


def export_model(folder: Path, out: Path, options: ExportOptions, quiet: bool) -> ExportResult:
    sweep = Sweep.open(folder)
    require_empty_folder(out)
    results = compute_results(sweep, live=False)
    with ExitStack() as stack:
        if options.soup:
            chosen = soup_model(sweep, results.best)
        else:
            record = find_trial(results.best if options.trial is None else options.trial, sweep)
            if options.adapter and not record.params.get("lora.rank"):
                raise InputError(
                    f"Trial {record.number} was trained without LoRA, so it has no adapter. "
                    "Remove --adapter, or run a sweep with `lora: {rank: 8}` under `params`."
                )
            if not options.refit:
                chosen = trial_model(record, sweep)
        # The folder is made before a refit, so that no training is spent on a path that cannot be written.
        staged = stack.enter_context(staged_folder(out))
        if options.refit:
            from shiftsweep.sweeps.exporting.refit import refitted_model

            if options.register:  # Nor is any spent if MLflow would not take the model.
                with quietly(), asking_mlflow():
                    tracked_sweep(sweep)
            chosen = stack.enter_context(refitted_model(record, sweep, quiet))
        description, uri = _write_files(staged, chosen, ReportData(sweep, results), options)
    return {
        "folder": str(out.resolve()),
        "trial": chosen.trial,
        "soup": chosen.soup,
        "seed": chosen.run.params["seed"],
        "temperature": description.temperature,
        "model_uri": uri,
        "refit": options.refit,
        "adapter": options.adapter,
        "notices": chosen.refit.notices if chosen.refit else chosen.notices,
    }


def _write_files(
    staged: Path, chosen: ChosenModel, sweep: ReportData, options: ExportOptions
) -> tuple[Description, str | None]:
    """Write the weights, the tokeniser and the card. Return the description, and a registered model's URI."""
    with chosen.storage.fetch(chosen.model) as model:
        # The permissions are not copied, as the sweep may be read-only.
        copy_into(staged, {str(file.relative_to(model)): file for file in model.rglob("*") if file.is_file()})
    (staged / STAMP).unlink(missing_ok=True)
    if not options.adapter and ((staged / ADAPTER).exists() or sweep.task_spec.changes_exports):
        _finish_model(staged, chosen.run, sweep)
    description = _build_description(sweep, chosen, staged)
    if sweep.task_spec.truncates_texts:
        amend(staged / "tokenizer_config.json", {"model_max_length": description.max_length})
    if options.adapter:
        from shiftsweep.sweeps.exporting.adapter import convert_to_peft

        with quietly():
            base = convert_to_peft(staged, chosen.run, sweep, description)
        _write_card(staged, description, chosen, sweep, adapter_usage(description, sweep.task_spec, base))
        return description, None
    if sweep.config.task not in TASKS:
        copy_into(staged / MODULES, source_files(type(sweep.task_spec)))
    uri = _register(options.register, staged, description, chosen, sweep) if options.register else None
    _describe(staged, description, chosen, sweep)
    return description, uri


def _describe(staged: Path, description: Description, chosen: ChosenModel, sweep: ReportData) -> None:
    description.add_to(staged)
    _write_card(staged, description, chosen, sweep, model_usage(description, staged))


def _write_card(
    staged: Path, description: Description, chosen: ChosenModel, sweep: ReportData, usage: Usage
) -> None:
    (staged / "README.md").write_text(model_card(description, chosen, sweep, usage), encoding="utf-8")


def _register(
    name: str, staged: Path, description: Description, chosen: ChosenModel, sweep: ReportData
) -> str:
    """Return the model's URI. On a shared store, its card and settings have no text and no local path."""
    from shiftsweep.sweeps.exporting.registry import register_model

    if sweep.paths.embedded:
        _describe(staged, description, chosen, sweep)
    else:
        run = Redaction(sweep.manifest).record(chosen.run)
        params = {key: run.params[key] for key in description.params}
        if chosen.refit:  # A notice may quote the data.
            chosen = chosen._replace(refit=chosen.refit._replace(notices=[]))
        with redacted_sweep(sweep) as redacted:
            shown = description.model_copy(update={"params": params})
            _describe(staged, shown, chosen._replace(run=run), redacted)
    with quietly():
        uri = register_model(name, staged, sweep, chosen.trial)
    if sweep.paths.embedded:
        sweep.paths.embedded.save_registry()
    return uri


def _finish_model(staged: Path, run: TrialRecord, sweep: Sweep) -> None:
    """Merge any adapter into the weights, and let the task prepare them."""
    from shiftsweep.sweeps.store.kept_models import KeptModels

    kept = KeptModels(sweep)
    with quietly():
        model = kept.load(run, staged)
        if sweep.task_spec.changes_exports:
            kept.task.prepare_export(model)
        model.save_pretrained(staged)
    (staged / ADAPTER).unlink(missing_ok=True)


def _build_description(sweep: Sweep, chosen: ChosenModel, model: Path) -> Description:
    manifest, config, run = sweep.manifest, sweep.config, chosen.run
    training = [
        part for part in manifest.data.parts if part.split == "train" and part.domain in run.trained_on
    ]
    saved = json.loads((model / "config.json").read_bytes())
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
        refit=chosen.refit is not None,
        # A model's folder is a path of this machine.
        params={name: value for name, value in run.params.items() if name != "model"},
        **sweep.task_spec.export_settings(learnt_from),
        **{key: saved[key] for key in sweep.task_spec.config_keys},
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
