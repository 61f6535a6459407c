"""The paths of a sweep's folder, ledger, storage and MLflow runs, and the lock on the folder."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from shiftsweep.infra.database import SQLITE, DatabaseLock, is_postgresql
from shiftsweep.infra.errors import InputError
from shiftsweep.infra.files import make_private_folder, user_path, write_json
from shiftsweep.infra.lock import driver_lock, is_held
from shiftsweep.infra.passwords import for_sqlalchemy, without_passwords
from shiftsweep.infra.storage import Storage
from shiftsweep.infra.tracking.embedded import EmbeddedStore
from shiftsweep.sweeps.config.resolved import ResolvedConfig
from shiftsweep.sweeps.store.manifest import NAME, Manifest, holds_sweep

LOCK = "driver.lock"
LOG = "driver.log"
REPORT = "report.html"
URL_KEYS = ("tracking", "ledger", "storage")
RUN_IDS = "mlflow-runs.json"
MODULES, MODELS = "modules", "models"  # These folders hold copies of the user's plug-ins and models.


@dataclass(frozen=True)
class Paths:
    folder: Path
    ledger: Path | str
    storage: Storage
    tracking_uri: str
    artifact_root: str | None  # If this is None, the server decides.
    embedded: EmbeddedStore | None
    shared_lock: DatabaseLock | None

    @classmethod
    def of(cls, folder: Path, manifest: Manifest, config: ResolvedConfig | None = None) -> "Paths":
        """Pass `config` to use the sweep file's URLs, which have the passwords that the manifest lacks."""
        base = manifest.sweep_file(folder).parent
        config = config or manifest.config
        tracking, ledger, storage = config.tracking, config.ledger, config.storage
        embedded = EmbeddedStore(folder)
        if not tracking:
            tracking_uri, artifact_root = embedded.uri, embedded.artifact_root
        elif tracking.startswith(("http", "databricks")):
            tracking_uri, artifact_root = tracking, None
        else:
            tracking_uri = for_sqlalchemy(anchor_url(tracking, base))
            # A cluster's head does not have the folder of a file that was submitted to it.
            artifact_root = ((base if base.is_dir() else folder) / "mlartifacts").as_uri()
        return cls(
            folder=folder,
            ledger=anchor_url(ledger, base) if ledger else folder / "ledger.jsonl",
            storage=storage_at(storage, base, manifest.home or manifest.id, folder),
            tracking_uri=tracking_uri,
            artifact_root=artifact_root,
            embedded=None if tracking else embedded,
            shared_lock=shared_lock(ledger, storage, manifest.home)
            if ledger and storage and manifest.home
            else None,
        )

    def has_driver(self) -> bool:
        return is_held(self.folder / LOCK) or bool(self.shared_lock and self.shared_lock.is_held())

    def save_run_ids(self, experiment_id: str, run_ids: Mapping[str, str]) -> None:
        """Store the ids in the folder, so that `status` need not import or reach MLflow."""
        content = {"store": self._store, "experiment_id": experiment_id, "runs": dict(run_ids)}
        write_json(self.folder / RUN_IDS, content)

    def run_ids(self) -> tuple[str | None, dict[str, str]]:
        try:
            content = json.loads((self.folder / RUN_IDS).read_bytes())
        except (FileNotFoundError, ValueError):
            return None, {}
        return (content["experiment_id"], content["runs"]) if content["store"] == self._store else (None, {})

    @property
    def _store(self) -> str:
        return "embedded" if self.embedded else without_passwords(self.tracking_uri)


def model_copy(fingerprint: str) -> str:
    return f"{MODELS}/{fingerprint}"


def anchor_url(url: str, base: Path) -> str:
    """Make the path of an SQLite file relative to the sweep file, like every other path."""
    return f"{SQLITE}{base / url.removeprefix(SQLITE)}" if url.startswith(SQLITE) else url


def home_of(ledger: str | None, storage: str | None, folder: Path) -> str | None:
    """Return the name of a new sweep in its storage, if it is portable: it has a PostgreSQL ledger too."""
    return folder.name if storage and is_postgresql(ledger) else None


def shared_lock(ledger: str, storage: str, home: str) -> DatabaseLock:
    return DatabaseLock(ledger, f"{without_passwords(storage).partition('?')[0].rstrip('/')}/{home}")


def storage_at(written: str | None, base: Path, subfolder: str, folder: Path) -> Storage:
    if not written:
        return Storage(str(folder))
    # Sweeps may share a storage, so each has a folder of its own there.
    if "://" not in written:
        return Storage(str(base / user_path(written) / subfolder))
    location, mark, query = written.partition("?")
    return Storage(f"{location.rstrip('/')}/{quote(subfolder)}{mark}{query}")


@contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Create and lock the folder. If the input turns out to be wrong, no empty folder is left behind."""
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    is_sweep = holds_sweep(folder)
    refuse_foreign(folder)
    try:
        make_private_folder(folder)
        (folder / LOCK).touch()
    except OSError as error:
        fix = "Copy it to a writable place, and name the copy." if is_sweep else "Name another with --dir."
        raise InputError(f"{folder} cannot be written: {error.strerror}. {fix}") from None
    with driver_lock(folder / LOCK):
        try:
            yield
        except InputError:
            if {path.name for path in folder.iterdir()} <= {LOCK, LOG}:
                for name in (LOG, LOCK):
                    (folder / name).unlink(missing_ok=True)
                for path in created:
                    with suppress(OSError):
                        path.rmdir()
            raise


def refuse_foreign(folder: Path) -> None:
    if not folder.is_dir() or holds_sweep(folder):
        return
    names = {path.name for path in folder.iterdir() if not path.name.startswith(".")}
    # With a lock and no trials, it is what a launch that was killed at its very start left.
    if names and (LOCK not in names or "trials" in names):
        raise InputError(f"{folder} is not empty and has no {NAME}. Name a new or empty folder with --dir.")
