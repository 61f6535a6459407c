"""Lookup of a folder's sweep in MLflow."""

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.tracking.reading import TrackedSweep, tracked_sweeps
from shiftsweep.infra.tracking.table import RunTable
from shiftsweep.sweeps.store.paths import Paths
from shiftsweep.sweeps.store.sweep import Sweep


def tracked_sweep(sweep: Sweep) -> TrackedSweep:
    open_embedded(sweep.paths)
    sweeps = tracked_sweeps(sweep.paths.tracking_uri, sweep.config.experiment_name, sweep.manifest.id)
    if not sweeps:
        advice = "`shiftsweep resume` builds them from the ledger."
        raise InputError(f"MLflow has no runs of {sweep.folder}. {advice}")
    return sweeps[0]


def open_embedded(paths: Paths) -> None:
    """Make the folder's own store ready to be read, if the sweep uses it."""
    if not (store := paths.embedded):
        return
    if not store.is_sound():
        state = "is damaged" if store.database.exists() else "does not exist"
        raise InputError(f"{store.database} {state}. `shiftsweep resume` builds it from the ledger.")
    if not store.catch_up():
        raise InputError(
            f"{store.database} is of a newer MLflow. Upgrade MLflow, or let `shiftsweep resume` build it "
            "again from the ledger."
        )
    store.follow_move()


def trials_table(sweep: Sweep, experiment_id: str, parent_id: str) -> RunTable:
    """Return the table of the search's trials, best first. A confirmation's runs have another parent."""
    manifest, metric = sweep.manifest, sweep.config.search.objective[0]
    tests = [("metrics", f"{part.name}/{metric}") for part in manifest.data.parts if part.split == "test"]
    settings = [("params", name) for name in manifest.searched]
    columns = [("tags", "state"), ("metrics", "objective"), *settings, *tests]
    return RunTable(experiment_id, parent_id, columns, "objective", sweep.ledger.directions[0] == "minimize")
