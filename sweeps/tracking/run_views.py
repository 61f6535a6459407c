"""The ledger as MLflow runs: a parent for the search and one for the confirmation, each with its children."""

import io
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial
from itertools import islice

import pyarrow.parquet as pq

from shiftsweep.analysis.metrics.classes import is_per_class
from shiftsweep.analysis.predictions import stored_table
from shiftsweep.infra.errors import listed
from shiftsweep.infra.tracebacks import frames_only
from shiftsweep.infra.tracking.runs import PARENT, RunView, Status
from shiftsweep.sweeps.config.space import hashable, without_seed
from shiftsweep.sweeps.formatting.terminal import table_text
from shiftsweep.sweeps.formatting.verdict_sentences import verdict_summary
from shiftsweep.sweeps.store.confirmations import CONFIRM, confirmations, recipe_names
from shiftsweep.sweeps.store.groups import HEADINGS, group_rows, weighted_groups
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.records import TrialRecord, best_trial
from shiftsweep.sweeps.store.results import score_parts, sweep_state
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.sweeps.store.tracebacks import TRACEBACK, load_traceback
from shiftsweep.sweeps.store.verdicts import current_verdict
from shiftsweep.sweeps.tracking.plots import Drawings, augmentation_effects, effect_plots, trial_plots
from shiftsweep.sweeps.tracking.redaction import Redaction, without_text
from shiftsweep.sweeps.tracking.text_samples import TEXTS, USUAL_SAMPLE, requested_sample, text_samples
from shiftsweep.sweeps.wording import settings_line, value_text
from shiftsweep.trainables.config import predictions_file, trial_folder

# MLflow has no status for a pruned run, so the tag `state` shows it.
_STATUSES: dict[str, Status] = {
    "running": "RUNNING",
    "complete": "FINISHED",
    "pruned": "FINISHED",
    "failed": "FAILED",
    "waiting": "KILLED",
    "interrupted": "KILLED",
}
_LONGEST_RUN_NAME = 120
_MOST_PLOTS_IN_A_RUN = 50

_Points = list[tuple[str, float, int, int]]


class Views(ABC):
    """Describes one ledger as a parent run and its children. `live` is true while its trials run."""

    def __init__(self, sweep: Sweep, ledger: Ledger) -> None:
        # The folder's own store is as private as the folder. Any other may be shared.
        self._redaction = None if sweep.paths.embedded else Redaction(sweep.manifest)
        self._manifest = self._redaction.manifest if self._redaction else sweep.manifest
        self._sweep, self.ledger, self.live = sweep, ledger, False
        self._storage = sweep.storage if ledger is sweep.ledger else sweep.storage.within(CONFIRM)

    @abstractmethod
    def parent(self) -> RunView: ...

    def child(self, record: TrialRecord) -> RunView:
        if self._redaction:
            record = self._redaction.record(record)
        state = record.state(self.ledger.launch if self.live else None)
        last_heard = record.history[-1]["time"] if record.history else record.started
        name = f"{record.number:03} {settings_line(record.params, self._manifest.searched)}"
        model = self._manifest.models[record.params["model"]]
        is_complete = record.outcome == "complete"
        has_folder = is_complete and not self._redaction
        trained_on = json.dumps(record.trained_on, ensure_ascii=False) if record.trained_on else None
        groups = table_text(HEADINGS, group_rows(weighted_groups(record))) if record.groups else None
        return RunView(
            key=str(record.number),
            parent=PARENT,
            name=name[:_LONGEST_RUN_NAME].strip(),
            status=_STATUSES[state],
            started=record.started,
            ended=None if state == "running" else record.ended or last_heard,
            params={name: _param_text(value) for name, value in record.params.items()},
            tags={
                "trial": str(record.number),
                "state": state,
                "reason": record.reason,
                "trained_on": trained_on,
                "adapted_to": ", ".join(record.adapted_to),
                "mlflow.note.content": _as_plain_text([*self._manifest.notices, *record.notices]),
                "model.fingerprint": model.revision or model.fingerprint,
                **record.hardware,
                **{f"version.{name}": ", ".join(seen) for name, seen in record.versions.items()},
                **self._data_tags(),
            },
            points=self._logged(_points(record)),
            withdrawn=_undefined(record) if is_complete else _objectives(record),
            texts={"groups.txt": groups} if groups else {},
            folders={"predictions": trial_folder(record.number, "predictions")} if has_folder else {},
            made=self._files(record),
        )

    def _logged(self, points: _Points) -> _Points:
        """Leave out the metrics of single classes, each of which is a column, unless the sweep names them."""
        logged = []
        for point in points:
            parts = score_parts(point[0].removeprefix("best/"))
            if not (parts and is_per_class(parts[2])) or parts[2] in self._manifest.config.metrics:
                logged.append(point)
        return logged

    def _files(self, record: TrialRecord) -> dict[str, Callable[[], bytes]]:
        if record.outcome == "failed":
            return {TRACEBACK: partial(self._traceback, record)}
        if record.outcome != "complete":
            return {}
        files = _as_files(self._plots(record))
        if self._redaction:
            for part in self._manifest.data.parts:
                if part.split != "train":
                    name = predictions_file(record.number, part.split, part.domain)
                    artifact = name.removeprefix(f"{trial_folder(record.number)}/")
                    files[artifact] = partial(self._predictions_without_text, name)
        return files

    def _plots(self, record: TrialRecord) -> Drawings:
        return trial_plots(record, self._storage)

    def _traceback(self, record: TrialRecord) -> bytes:
        traceback = load_traceback(self._storage, record.number)
        if self._redaction and traceback:
            traceback = f"{frames_only(traceback)}{record.reason}\n"
        return traceback.encode()

    def _predictions_without_text(self, name: str) -> bytes:
        content = io.BytesIO()
        with self._storage.fetch(name) as path:
            pq.write_table(without_text(stored_table(path)), content)
        return content.getvalue()

    def _data_tags(self) -> dict[str, str]:
        parts = self._manifest.data.parts
        return {f"data.{part.name}": f"{part.fingerprint} ({part.rows} rows)" for part in parts}


class SearchViews(Views):
    _has_sampled = False

    def parent(self) -> RunView:
        manifest, records = self._manifest, list(self.ledger.records.values())
        state = sweep_state(self.ledger, manifest, self.live)
        best = best_trial(records, self.ledger.directions)
        last_ended = max((record.ended for record in records if record.ended), default=manifest.created)
        times = [(f"time/{part}", seconds, last_ended, 0) for part, seconds in self.ledger.time_spent.items()]
        return RunView(
            key=PARENT,
            parent=None,
            name=manifest.config.name,
            status=_STATUSES[state],
            started=manifest.created,
            ended=None if self.live else last_ended,
            # These are tags, since MLflow never lets a parameter change.
            tags={
                "state": state,
                "completed_trials": str(sum(record.outcome == "complete" for record in records)),
                "best_trial": str(best.number) if best else None,
                "mlflow.note.content": _as_plain_text(manifest.notices),
                **{f"search.{key}": value_text(value) for key, value in manifest.config.search},
                **{f"version.{name}": version for name, version in manifest.versions.items()},
                **self._data_tags(),
            },
            points=self._logged(_best_so_far(records, self.ledger.directions)) + times,
            texts={"sweep.json": json.dumps(manifest.config.model_dump(), indent=2, ensure_ascii=False)},
            made=self._parent_files(records),
        )

    def _parent_files(self, records: Sequence[TrialRecord]) -> dict[str, Callable[[], bytes]]:
        """Return the artifacts. They are written at a launch's start and end, and not after every trial."""
        files = {} if self.live else _as_files(effect_plots(augmentation_effects(records)))
        count = (requested_sample(self.ledger) or 0) if self._redaction else self._manifest.config.text_sample
        if count != 0 and not (self.live and self._has_sampled):
            files[TEXTS] = partial(self._text_samples, count or USUAL_SAMPLE)
        return files

    def _text_samples(self, count: int) -> bytes:
        self._has_sampled = True
        return json.dumps(text_samples(self._sweep, count), ensure_ascii=False).encode()


class ConfirmationViews(Views):
    def parent(self) -> RunView:
        result = current_verdict(self._sweep.ledger, self.ledger)
        state = "running" if self.live else result["state"] if result else "interrupted"
        records = self.ledger.records.values()
        if self._redaction:
            result = self._redaction.verdict(result, [*self._sweep.ledger.records.values(), *records])
        started = min((record.started for record in records), default=self._manifest.created)
        ended = max((record.ended for record in records if record.ended), default=started)
        effects, comparisons = (result["method_effects"], result["comparisons"]) if result else ([], [])
        verdicts = [comparison["verdict"] for comparison in comparisons if comparison["primary"]]
        notes = [*verdict_summary(result), *result["notices"]] if result else []
        return RunView(
            key=CONFIRM,
            parent=None,
            name=f"{self._manifest.config.name}: confirmation",
            status=_STATUSES[state],
            started=started,
            ended=None if self.live else ended,
            tags={
                "state": state,
                "verdict": verdicts[0] if verdicts else None,
                "method_effects": listed(f"{effect['method']}: {effect['verdict']}" for effect in effects),
                "mlflow.note.content": _as_plain_text(notes),
            },
            texts={"verdict.json": json.dumps(result, indent=2, ensure_ascii=False)},
        )

    def child(self, record: TrialRecord) -> RunView:
        view = super().child(record)
        names = recipe_names([confirmation.design for confirmation in confirmations(self.ledger)])
        recipe = names[hashable(without_seed(record.params))]
        return replace(
            view,
            key=f"{CONFIRM}/{view.key}",
            parent=CONFIRM,
            name=f"confirmation: {recipe}, seed {record.params['seed']}",
            tags={**view.tags, "trial": None, "confirms": recipe},
            folders={name: f"{CONFIRM}/{folder}" for name, folder in view.folders.items()},
        )

    def _plots(self, record: TrialRecord) -> Drawings:
        return {}


def _points(record: TrialRecord) -> _Points:
    """Return a trial's metrics. Only a completed one has `objective`, so that sorting ranks no others."""
    points, objectives, final = [], _objectives(record), {}
    for point in record.history:
        for name, value in point["metrics"].items():
            if record.outcome == "complete" and name not in record.metrics:
                continue
            if name in objectives:
                final[name] = (name, value, point["time"], point["step"])
                name = name.replace("objective", "objective_curve", 1)
            points.append((name, value, point["time"], point["step"]))
    if record.outcome == "complete":
        points += final.values()
    return points + [(f"usage/{name}", value, record.ended or 0, 0) for name, value in record.usage.items()]


def _objectives(record: TrialRecord) -> list[str]:
    names = {name for point in record.history for name in point["metrics"]}
    return sorted(name for name in names if name.partition("/")[0] == "objective")


def _undefined(record: TrialRecord) -> list[str]:
    """Return the metrics that had a value during training, but have none with the final weights."""
    return sorted({name for point in record.history for name in point["metrics"]} - record.metrics.keys())


def _param_text(value: object) -> str:
    """Write a float exactly and without an exponent, which a narrow column would cut off."""
    if isinstance(value, float):
        return format(Decimal(repr(value)), "f")
    return value_text(value, exact=True)


def _best_so_far(records: Sequence[TrialRecord], directions: Sequence[str]) -> _Points:
    """Return the metrics of each trial that was the best when it ended, by the number of trials completed."""
    completed = [record for record in records if record.outcome == "complete"]
    completed.sort(key=lambda record: (record.ended, record.number))
    points: _Points = []

    def add(best: TrialRecord, ended: int | None, count: int) -> None:
        points.extend((f"best/{name}", value, ended or 0, count) for name, value in best.metrics.items())

    leader: TrialRecord | None = None
    for count, record in enumerate(completed, start=1):
        if leader is None or best_trial([leader, record], directions) is record:
            leader = record
            add(leader, record.ended, count)
    # Trials that differ only in seed are ranked by their mean, which the pairs above do not see.
    best = best_trial(records, directions)
    # A new trial's vote can also change the agreement of earlier leaders, whose points are already logged.
    if best and (best is not leader or best.agreement is not None):
        add(best, (completed[-1].ended or 0) + 1, len(completed))
    return points


def _as_files(drawings: Drawings) -> dict[str, Callable[[], bytes]]:
    def png(name: str) -> bytes:
        from shiftsweep.analysis.plots import rendered

        return rendered(drawings[name]())

    return {f"{name}.png": partial(png, name) for name in islice(drawings, _MOST_PLOTS_IN_A_RUN)}


def _as_plain_text(notices: Sequence[str]) -> str:
    """Indent the notices, which hold the user's names, since MLflow shows a run's note as Markdown."""
    return "\n".join(f"    {line}" for notice in notices for line in notice.splitlines())
