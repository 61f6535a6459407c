"""Reading sweeps back from MLflow, and adding results to them."""

import json
import sqlite3
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shiftsweep.infra.errors import WorkFailed, first_line
from shiftsweep.infra.tracking.names import accepted_name
from shiftsweep.infra.tracking.runs import KEY_TAG, PARENT, SWEEP_TAG, all_runs, filter_for

if TYPE_CHECKING:
    from mlflow.entities import Run


class TrackedSweep:
    """A parent run and its children."""

    def __init__(self, client: Any, parent: "Run") -> None:
        self._client, self.run_id, self.name = client, parent.info.run_id, str(parent.info.run_name)
        self.sweep_id: str = parent.data.tags[SWEEP_TAG]
        self._experiment_id = parent.info.experiment_id

    def children(self) -> Iterator["Run"]:
        return all_runs(self._client, [self._experiment_id], f"tags.`mlflow.parentRunId` = '{self.run_id}'")

    def json(self, name: str) -> Any:
        """None if the parent has no such artifact."""
        if name not in {file.path for file in self._client.list_artifacts(self.run_id)}:
            return None
        with tempfile.TemporaryDirectory() as scratch:
            return json.loads(Path(self._client.download_artifacts(self.run_id, name, scratch)).read_bytes())

    def add_metrics(self, metrics: Mapping[str, float]) -> None:
        self._client.log_batch(self.run_id, metrics=_metrics(metrics))

    def add_files(self, files: Mapping[str, bytes], folder: str | None = None) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            for name, content in files.items():
                Path(scratch, name).write_bytes(content)
            self._client.log_artifacts(self.run_id, scratch, folder)

    def register(self, name: str, model: Path, folder: str, tags: Mapping[str, str]) -> str:
        """Store a model under this run, and return its version in the registry."""
        if not self._client.search_registered_models(f"name = '{name}'"):
            self._client.create_registered_model(name)
        self._client.log_artifacts(self.run_id, str(model), folder)
        source = f"{self._client.get_run(self.run_id).info.artifact_uri}/{folder}"
        version = self._client.create_model_version(name, source, self.run_id, tags)
        return str(version.version)


def tracked_sweeps(uri: str, experiment: str, sweep_id: str | None = None) -> list[TrackedSweep]:
    """The one with this id, or else all that the experiment has."""
    from mlflow import MlflowClient

    client = MlflowClient(uri, registry_uri=uri)
    if not (found := client.get_experiment_by_name(experiment)):
        return []
    conditions = [f"tags.`{KEY_TAG}` = '{PARENT}'", *([filter_for(sweep_id)] if sweep_id else [])]
    return [
        TrackedSweep(client, run) for run in all_runs(client, [found.experiment_id], " and ".join(conditions))
    ]


@contextmanager
def asking_mlflow() -> Iterator[None]:
    from mlflow.exceptions import MlflowException
    from sqlalchemy.exc import SQLAlchemyError

    try:
        yield
    except (MlflowException, SQLAlchemyError, sqlite3.Error, OSError) as error:
        raise WorkFailed(
            f"MLflow failed ({first_line(error)}). Check its address and your access."
        ) from error


def _metrics(values: Mapping[str, float]) -> Sequence[Any]:
    from mlflow.entities import Metric

    now = round(1000 * time.time())
    return [Metric(accepted_name(name), value, now, 0) for name, value in values.items()]
