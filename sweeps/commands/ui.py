"""The `ui` command, which serves the MLflow UI for a sweep."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shiftsweep.infra.tracking.reading import asking_mlflow
from shiftsweep.infra.tracking.runs import PARENT
from shiftsweep.infra.tracking.server import serving
from shiftsweep.infra.tracking.table import RunTable
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.sweeps.tracking.tracked import open_embedded, trials_table


@contextmanager
def serve_ui(folder: Path, port: int | None) -> Iterator[tuple[str, subprocess.Popen[bytes] | None]]:
    """Yield the URL of the sweep's trials, and the server, unless the sweep is tracked on one."""
    sweep = Sweep.open(folder)
    paths, table = sweep.paths, _table(sweep)
    if paths.artifact_root is None:
        yield _shared_url(sweep, table), None
        return
    open_embedded(paths)
    try:
        with serving(paths.tracking_uri, port, table.browser_state if table else {}) as (url, server):
            yield url + (table.page if table else ""), server
    finally:
        if paths.embedded:  # The UI can change a registered model's aliases and tags.
            paths.embedded.save_registry()


def _shared_url(sweep: Sweep, table: RunTable | None) -> str:
    uri = sweep.paths.tracking_uri
    if not uri.startswith("databricks"):
        return f"{uri.rstrip('/')}/{table.shared_page(sweep.manifest.id) if table else ''}"
    from mlflow.utils.databricks_utils import get_databricks_host_creds

    with asking_mlflow():
        host = get_databricks_host_creds(uri).host
    return f"{host.rstrip('/')}/ml/experiments/{table.experiment_id if table else ''}"


def _table(sweep: Sweep) -> RunTable | None:
    experiment_id, run_ids = sweep.paths.run_ids()
    if not (experiment_id and PARENT in run_ids):
        return None
    return trials_table(sweep, experiment_id, run_ids[PARENT])
