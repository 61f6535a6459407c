"""Access to sweeps that MLflow already has, to read them and to add results."""

import json
import sqlite3
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shiftsweep.infra.errors import WorkFailed
from shiftsweep.infra.tracking.client import Client, cause_of, find_experiment
from shiftsweep.infra.tracking.names import accepted_name
from shiftsweep.infra.tracking.runs import KEY_TAG, PARENT, SWEEP_TAG, all_runs, filter_for

if TYPE_CHECKING:
    from mlflow.entities import Run


class TrackedSweep:
    """A parent run and its children."""

    def __init__(self, client: Client, parent: "Run") -> None:
        self._client = client
        self.run_id, self.name = parent.info.run_id, str(parent.info.run_name)
        self.sweep_id: str = parent.data.tags[SWEEP_TAG]
        self._experiment_id = parent.info.experiment_id

    def children(self) -> Iterator["Run"]:
        return all_runs(self._client, [self._experiment_id], f"tags.`mlflow.parentRunId` = '{self.run_id}'")

    def json(self, name: str) -> Any:
        """Return the content of the parent's JSON artifact, or None if it has none of that name."""
        with _using_artifacts(), tempfile.TemporaryDirectory() as scratch:
            if name not in {file.path for file in self._client.list_artifacts(self.run_id)}:
                return None
            return json.loads(Path(self._client.download_artifacts(self.run_id, name, scratch)).read_bytes())

    def add_metrics(self, metrics: Mapping[str, float]) -> None:
        from mlflow.entities import Metric

        now = round(1000 * time.time())
        batch = [Metric(accepted_name(name), value, now, 0) for name, value in metrics.items()]
        self._client.log_batch(self.run_id, metrics=batch)

    def add_files(self, files: Mapping[str, bytes], folder: str | None = None) -> None:
        with _using_artifacts(), tempfile.TemporaryDirectory() as scratch:
            for name, content in files.items():
                Path(scratch, name).write_bytes(content)
            self._client.log_artifacts(self.run_id, scratch, folder)

    def register(self, name: str, model: Path, folder: str, tags: Mapping[str, str]) -> str:
        """Store a model under this run, and return its version in the registry."""
        from mlflow.exceptions import MlflowException

        with _using_artifacts():
            self._client.log_artifacts(self.run_id, str(model), folder)
        try:  # Unity Catalog cannot search for a name.
            self._client.create_registered_model(name)
        except MlflowException as error:
            if error.error_code not in ("RESOURCE_ALREADY_EXISTS", "ALREADY_EXISTS"):
                raise
        source = f"{self._client.get_run(self.run_id).info.artifact_uri}/{folder}"
        version = self._client.create_model_version(name, source, self.run_id, tags)
        return str(version.version)


def tracked_sweeps(uri: str, experiment: str, sweep_id: str | None = None) -> list[TrackedSweep]:
    """Return the sweep with this id, or without an id all the sweeps of the experiment."""
    client = Client(uri)
    _, experiment_id = find_experiment(client, experiment)
    if not experiment_id:
        return []
    condition = f"tags.`{KEY_TAG}` = '{PARENT}'"
    if sweep_id:
        condition += f" and {filter_for(sweep_id)}"
    return [TrackedSweep(client, run) for run in all_runs(client, [experiment_id], condition)]


@contextmanager
def asking_mlflow() -> Iterator[None]:
    from mlflow.exceptions import MlflowException
    from sqlalchemy.exc import SQLAlchemyError

    try:
        yield
    except (MlflowException, SQLAlchemyError, sqlite3.Error, OSError) as error:
        raise WorkFailed(f"MLflow failed: {cause_of(error)}.") from error


@contextmanager
def _using_artifacts() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each kind of store has a library of its own, with its own errors.
        raise WorkFailed(f"MLflow's artifacts are out of reach: {cause_of(error)}.") from error
