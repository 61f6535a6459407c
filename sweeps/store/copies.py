"""Keeping a copy of a sweep's folder apart from the original, where both name one storage, ledger or MLflow.

The ledger records the folder that last launched the sweep, and each claim that it has made on the storage.
The storage holds the latest claim, so a ledger that does not know it belongs to a copy that was left behind.
"""

import shlex
import uuid
from contextlib import suppress
from pathlib import Path

import optuna

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.storage import Storage
from shiftsweep.infra.tracking.runs import SWEEP_TAG
from shiftsweep.sweeps.config.resolved import ResolvedConfig
from shiftsweep.sweeps.store.confirmations import CONFIRM
from shiftsweep.sweeps.store.journal import open_storage
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.manifest import NAME, Manifest, read_manifest
from shiftsweep.sweeps.store.paths import MODELS, RUN_IDS, URL_KEYS, Paths
from shiftsweep.sweeps.store.provenance import is_own_soup
from shiftsweep.sweeps.store.soup import SOUP, load_soup
from shiftsweep.trainables.config import trial_folder

_OWNER, _CLAIMS = "folder", "claims"  # These are attributes of the search's study.
_CLAIM = "claim"  # This is a file in the storage.
_CLAIMS_KEPT = 10  # A launch may die between recording a claim and storing it.


def record_owner(ledger: Ledger, paths: Paths, storage: Storage) -> None:
    """Record that this folder has launched the sweep. `storage` is the handle that it has claimed."""
    attributes = ledger.study.user_attrs
    if attributes.get(_OWNER) != str(paths.folder):
        ledger.study.set_user_attr(_OWNER, str(paths.folder))
    if _has_own_ledger(paths) and storage.root != str(paths.folder):
        ledger.study.set_user_attr(_CLAIMS, [storage.token, *attributes.get(_CLAIMS, [])][:_CLAIMS_KEPT])
        with storage.commit(_CLAIM) as path:
            path.write_text(storage.token)


def separate_copy(folder: Path, config: ResolvedConfig | None = None) -> list[str]:
    """If the folder is a copy that shares a place with another, make it a sweep of its own. Return notices.

    The caller holds the folder's lock. `config` is as for `Places.of`.
    """
    manifest = read_manifest(folder)
    paths = Paths.of(folder, manifest, config)
    # A portable sweep lives in its storage and ledger, and every folder of it is a cache.
    if manifest.home or not any(getattr(manifest.config, key) for key in URL_KEYS):
        return []
    ledger = Ledger.open(paths.ledger, manifest.id, writing=False)
    owner = _twin(Path(ledger.study.user_attrs.get(_OWNER, folder)), folder, manifest)
    recorded = Paths.of(folder, manifest)  # Like the other folder's, these have no passwords.
    if owner and owner.ledger == recorded.ledger:
        raise InputError(
            f"{folder} is a copy of {owner.folder}, and both would record their trials in the ledger "
            f"{recorded.ledger}. Continue the original, or move it here in place of the copy. For a second "
            f"sweep that starts from its best settings, `run` the sweep file with a new --dir and "
            f"--set {shlex.quote(f'search.warm_start={owner.folder}')}."
        )
    shares_tracking = owner and owner.tracking_uri == recorded.tracking_uri
    if not (_has_own_ledger(paths) and (shares_tracking or _shares_storage(manifest, paths, ledger, owner))):
        return []
    _fork(manifest, paths, ledger, config)
    return [
        "Another copy of this sweep uses the same storage or MLflow runs, so this folder now gets its own. "
        "It keeps its trials, and neither copy can change the other's."
    ]


def _has_own_ledger(paths: Paths) -> bool:
    return isinstance(paths.ledger, Path)


def _twin(other: Path, folder: Path, manifest: Manifest) -> Paths | None:
    """Return the paths of another folder, if it holds the same sweep."""
    with suppress(InputError, OSError):
        if not other.samefile(folder) and (theirs := read_manifest(other)).id == manifest.id:
            return Paths.of(other, theirs)
    return None


def _shares_storage(manifest: Manifest, paths: Paths, ledger: Ledger, owner: Paths | None) -> bool:
    if not manifest.config.storage:
        return False
    claims = ledger.study.user_attrs.get(_CLAIMS, [])
    if paths.storage.has(_CLAIM) and paths.storage.read(_CLAIM).decode() not in claims:
        return True
    # The original gives way to a copy beside it too, whose weights it would otherwise delete.
    beside = [_twin(file.parent, paths.folder, manifest) for file in paths.folder.parent.glob(f"*/{NAME}")]
    root = Paths.of(paths.folder, manifest).storage.root
    return any(twin and twin.storage.root == root for twin in (owner, *beside))


def _fork(manifest: Manifest, paths: Paths, ledger: Ledger, config: ResolvedConfig | None) -> None:
    """Give the sweep a new id. The manifest is written last, so a fork that is cut short changes nothing."""
    forked = manifest.model_copy(update={"id": uuid.uuid4().hex})
    if manifest.config.storage:
        _copy_files(ledger, paths.storage, Paths.of(paths.folder, forked, config).storage.claim())
    journal = open_storage(paths.ledger, writing=True)
    for study in filter(None, (ledger, ledger.sibling(CONFIRM))):
        name = study.study.study_name
        optuna.copy_study(
            from_study_name=name,
            from_storage=journal,
            to_storage=journal,
            to_study_name=f"{forked.id}/{name.split('/')[1]}/0",
        )
    if not paths.embedded:
        (paths.folder / RUN_IDS).unlink(missing_ok=True)
    forked.write(paths.folder)
    if paths.embedded and paths.embedded.is_sound():
        paths.embedded.retag(SWEEP_TAG, manifest.id, forked.id)


def _copy_files(ledger: Ledger, old: Storage, new: Storage) -> None:
    """Copy what this ledger's trials have made. The other copy's later trials have the same numbers."""
    folders = []
    for prefix, study in (("", ledger), (f"{CONFIRM}/", ledger.sibling(CONFIRM))):
        for record in study.records.values() if study else ():
            if record.outcome in ("complete", "failed"):
                folders.append(prefix + trial_folder(record.number))
            elif record.params and not record.outcome:
                folders.append(prefix + trial_folder(record.number, "checkpoints"))
    if (soup := load_soup(old)) and is_own_soup(soup, ledger):
        folders.append(SOUP)
    for name in (name for folder in [*folders, MODELS] for name in old.files(folder)):
        with old.fetch(name) as path:
            new.put(name, path)
