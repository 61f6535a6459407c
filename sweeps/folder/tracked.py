"""A folder's sweep in MLflow."""

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.tracking.reading import TrackedSweep, tracked_sweeps
from shiftsweep.sweeps.folder.manifest import Manifest
from shiftsweep.sweeps.folder.places import Places


def tracked_sweep(manifest: Manifest, places: Places) -> TrackedSweep:
    missing = InputError(
        f"MLflow has no runs of {places.folder}. `shiftsweep resume` builds them from the ledger."
    )
    if places.embedded:
        if not places.embedded.database.exists():
            raise missing
        places.embedded.follow_move()
    if not (found := tracked_sweeps(places.tracking_uri, manifest.sweep["name"], manifest.id)):
        raise missing
    return found[0]
