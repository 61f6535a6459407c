"""The MLflow UI for a sweep."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.tracking.runs import page_of
from shiftsweep.infra.tracking.server import serving
from shiftsweep.sweeps.folder.manifest import read_manifest
from shiftsweep.sweeps.folder.places import Places


@contextmanager
def viewing(folder: Path, port: int | None) -> Iterator[tuple[str, subprocess.Popen[bytes] | None]]:
    """Yield the URL of the sweep's runs, and the server, unless the sweep is tracked on one."""
    manifest = read_manifest(folder)
    places = Places.of(folder, manifest)
    experiment_id, _ = places.run_ids()
    page = page_of(experiment_id, manifest.id) if experiment_id else "/"
    if places.artifact_root is None:
        yield places.tracking_uri.rstrip("/") + page, None
        return
    if places.embedded:
        if not places.embedded.database.exists():
            raise InputError(
                f"{folder} has no MLflow database yet. `shiftsweep resume` builds it from the ledger."
            )
        places.embedded.follow_move()
    with serving(places.tracking_uri, port) as (url, server):
        yield url + page, server
