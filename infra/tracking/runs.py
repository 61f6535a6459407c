"""A writer that makes MLflow's runs equal to their descriptions. Every step is idempotent."""

import json
import logging
import math
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from shiftsweep.infra import fingerprints
from shiftsweep.infra.errors import ShiftsweepError
from shiftsweep.infra.storage import Storage
from shiftsweep.infra.tracking.client import Client, find_experiment
from shiftsweep.infra.tracking.names import accepted_name, meanings_of
from shiftsweep.infra.tracking.table import RunTable

if TYPE_CHECKING:
    from mlflow.entities import Run

log = logging.getLogger(__name__)

Status = Literal["RUNNING", "FINISHED", "FAILED", "KILLED"]

PARENT = "sweep"
SWEEP_TAG, KEY_TAG, _DIGEST_TAG = "shiftsweep.id", "shiftsweep.run", "shiftsweep.digest"
_NO_ARTIFACTS = " without artifacts"  # A digest has this ending until they are there too.
_MOST_IN_A_BATCH = {"metrics": 800, "params": 100, "tags": 100}
_LONGEST_VALUE = 5000
_OPENS_ON_TRAINING = {"mlflow.experimentKind": "custom_model_development"}


@dataclass(frozen=True)
class RunView:
    """What one run should look like. Times are fixed, in milliseconds, so a replay duplicates nothing."""

    key: str  # It identifies the run within its sweep.
    parent: str | None  # The parent's key.
    name: str
    status: Status
    started: int
    ended: int | None = None
    params: Mapping[str, str] = field(default_factory=dict)
    tags: Mapping[str, str | None] = field(default_factory=dict)  # None removes a tag.
    points: Sequence[tuple[str, float, int, int]] = ()  # Each is a metric's name, value, time and step.
    withdrawn: Sequence[str] = ()  # Metrics that the run must no longer show.
    # Artifacts by name: as a text, as a folder in storage, or as a function that returns the content.
    # That content must follow from the other fields, and is left out if it is empty.
    texts: Mapping[str, str] = field(default_factory=dict)
    folders: Mapping[str, str] = field(default_factory=dict)
    made: Mapping[str, Callable[[], bytes]] = field(default_factory=dict)

    @property
    def digest(self) -> str:
        return fingerprints.of_value(vars(self) | {"made": list(self.made)})


class RunWriter:
    """Writes one sweep's runs. A new writer first looks up the runs of earlier launches."""

    def __init__(
        self, uri: str, experiment: str, sweep_id: str, artifact_root: str | None, storage: Storage
    ) -> None:
        self._client = Client(uri)
        self._sweep_id = sweep_id
        self._storage = storage
        self.experiment, stored_id = find_experiment(self._client, experiment)
        self.experiment_id: str = stored_id or self._client.create_experiment(self.experiment, artifact_root)
        self.run_ids: dict[str, str] = {}
        self._tags: dict[str, Mapping[str, str]] = {}
        self._statuses: dict[str, str] = {}
        self._params: dict[str, set[str]] = {}  # MLflow lets no parameter change once it is logged.
        self._earlier_metrics: dict[str, set[str]] = {}
        self._sent_points: dict[
            str, set[tuple[str, float, int, int]]
        ] = {}  # These are kept only for unfinished runs.
        runs = all_runs(self._client, [self.experiment_id], filter_for(sweep_id))
        for run in sorted(runs, key=lambda run: _DIGEST_TAG not in run.data.tags):
            key = run.data.tags[KEY_TAG]
            if key in self.run_ids:
                if _DIGEST_TAG not in run.data.tags:  # Its creation was repeated after a reply had been lost.
                    self._client.delete_run(run.info.run_id)
                continue
            self.run_ids[key], self._tags[key] = run.info.run_id, run.data.tags
            self._statuses[key], self._params[key] = run.info.status, set(run.data.params)
            self._earlier_metrics[key] = set(run.data.metrics)

    def save_table(self, table: RunTable) -> None:
        """Save the table as a view of the experiment, under the sweep's id."""
        from mlflow.exceptions import MlflowException

        tags = {f"mlflow.sharedViewState.{self._sweep_id}": json.dumps(table.state), **_OPENS_ON_TRAINING}
        with suppress(MlflowException):  # A shared server may let a user add runs, but not do this.
            for key, value in tags.items():
                self._client.set_experiment_tag(self.experiment_id, key, value)

    def write_numbers(self, view: RunView) -> bool:
        """Update all of a run but its artifacts, and return whether it is then whole.

        Its digest is written last, and so shows that everything else is there.
        """
        digest, tags = view.digest, self._tags.get(view.key, {})
        has_its_parent = self._parent_tag(view).items() <= tags.items()  # A deleted parent is replaced.
        # A write that was cut short may have changed the status, and left the digest of an earlier view.
        if (
            has_its_parent
            and self._statuses.get(view.key) == view.status
            and tags.get(_DIGEST_TAG, "").startswith(digest)
        ):
            return tags[_DIGEST_TAG] == digest
        is_new = view.key not in self.run_ids
        run_id = self._create(view) if is_new else self.run_ids[view.key]
        if view.ended is not None:
            self._client.set_terminated(run_id, view.status, view.ended)
        elif not is_new:
            self._client.update_run(run_id, view.status)
        logged = {accepted_name(name) for name, *_ in self._sent_points.get(view.key, ())}
        logged |= self._earlier_metrics.get(view.key, set())
        for name in logged.intersection(map(accepted_name, view.withdrawn)):
            self._withdraw(run_id, name)
        is_whole = not (view.texts or view.folders or view.made)
        self._log(run_id, view, digest if is_whole else digest + _NO_ARTIFACTS)
        self._statuses[view.key] = view.status
        return is_whole

    def write_artifacts(self, view: RunView) -> None:
        """Add the artifacts of a run whose numbers have been written."""
        run_id = self.run_ids[view.key]
        for name, text in view.texts.items():
            self._client.log_text(run_id, text, name)
        for name, folder in view.folders.items():
            with self._storage.fetch(folder) as local:
                if local.is_dir():
                    self._client.log_artifacts(run_id, str(local), name)
        if view.made:
            self._generate_artifacts(run_id, view.made)
        self._client.set_tag(run_id, _DIGEST_TAG, digest := view.digest)
        self._tags[view.key] = {**self._tags[view.key], _DIGEST_TAG: digest}

    def _withdraw(self, run_id: str, name: str) -> None:
        """Give a metric the last value NaN, which sorts after all others. MLflow cannot delete a metric."""
        history = self._client.get_metric_history(run_id, name)
        last = max(history, key=lambda point: (point.step, point.timestamp))
        if not math.isnan(last.value):
            self._client.log_metric(run_id, name, math.nan, last.timestamp + 1, last.step)

    def _generate_artifacts(self, run_id: str, makers: Mapping[str, Callable[[], bytes]]) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            for name, make in makers.items():
                path = Path(scratch, name)
                path.parent.mkdir(parents=True, exist_ok=True)
                try:
                    if content := make():
                        path.write_bytes(content)
                # A file that was deleted must not keep the rest of the run from being written.
                except (ShiftsweepError, FileNotFoundError) as error:
                    log.warning("Could not make %s: %s", name, error)
            self._client.log_artifacts(run_id, scratch)

    def _parent_tag(self, view: RunView) -> dict[str, str]:
        return {"mlflow.parentRunId": self.run_ids[view.parent]} if view.parent else {}

    def _create(self, view: RunView) -> str:
        tags = {SWEEP_TAG: self._sweep_id, KEY_TAG: view.key}
        tags |= self._parent_tag(view)
        run = self._client.create_run(self.experiment_id, view.started, tags, view.name)
        self.run_ids[view.key] = run.info.run_id
        return str(run.info.run_id)

    def _log(self, run_id: str, view: RunView, digest: str) -> None:
        """Log what this writer has not yet sent, in as few calls as MLflow allows."""
        from mlflow.entities import Metric, Param, RunTag

        old_tags, sent = self._tags.get(view.key, {}), self._sent_points.pop(view.key, set())
        tags = {accepted_name(name): (text or "")[:_LONGEST_VALUE] for name, text in view.tags.items()}
        tags |= meanings_of(dict.fromkeys([*view.params, *(point[0] for point in view.points)]))
        tags |= self._parent_tag(view) | {_DIGEST_TAG: digest}
        batch: dict[str, Any] = {"metrics": [], "params": [], "tags": []}
        for name, text in tags.items():
            if text and text != old_tags.get(name):
                batch["tags"].append(RunTag(name, text))
            elif not text and old_tags.get(name):
                self._client.delete_tag(run_id, name)
        for name, value, time, step in view.points:
            if (name, value, time, step) not in sent:
                batch["metrics"].append(Metric(accepted_name(name), value, time, step))
        for name, text in view.params.items():
            if accepted_name(name) not in self._params.get(view.key, ()):
                batch["params"].append(Param(accepted_name(name), text[:_LONGEST_VALUE]))
        for kind, limit in _MOST_IN_A_BATCH.items():
            while len(batch[kind]) > limit:
                self._client.log_batch(run_id, **{kind: batch[kind][:limit]})
                del batch[kind][:limit]
        self._client.log_batch(run_id, **batch)
        self._tags[view.key], self._params[view.key] = tags, set(map(accepted_name, view.params))
        if view.ended is None:
            self._sent_points[view.key] = set(view.points)


def all_runs(client: Any, experiment_ids: list[str], condition: str) -> Iterator["Run"]:
    token = None
    while True:
        page = client.search_runs(experiment_ids, condition, page_token=token)
        yield from page
        if not (token := page.token):
            return


def filter_for(sweep_id: str) -> str:
    return f"tags.`{SWEEP_TAG}` = '{sweep_id}'"
