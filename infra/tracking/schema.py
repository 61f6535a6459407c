"""The schema of an MLflow database in SQLite. MLflow opens only the exact one of its own version."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Literal

from shiftsweep.infra.files import atomic_write


def sqlite_uri(path: Path) -> str:
    return "sqlite:///" + str(path).replace("%", "%25").replace("?", "%3F")


def empty_database() -> bytes:
    """Return an empty database of the installed MLflow. It is cached, since its migrations take seconds."""
    import numpy as np

    from shiftsweep.infra.cache import Arrays, cached_arrays

    def make() -> Arrays:
        from mlflow.store.db.utils import _initialize_tables
        from sqlalchemy import NullPool, create_engine

        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, "db")
            _initialize_tables(create_engine(sqlite_uri(file), poolclass=NullPool))
            return {"bytes": np.fromfile(file, np.uint8)}

    return cached_arrays("mlflow", metadata.version("mlflow"), make)["bytes"].tobytes()


def schema_age(database: Path) -> Literal["current", "older", "newer"]:
    """Compare a database's schema with that of the installed MLflow."""
    with closing(sqlite3.connect(database, timeout=30)) as connection:
        (revision,) = connection.execute("SELECT version_num FROM alembic_version").fetchone()
    latest, *earlier = _known_revisions()
    if revision == latest:
        return "current"
    return "older" if revision in earlier else "newer"


@cache
def _known_revisions() -> list[str]:
    """Return the revisions of the installed MLflow's schema, the latest first."""
    from alembic.script import ScriptDirectory
    from mlflow.store.db.utils import _get_alembic_config

    scripts = ScriptDirectory.from_config(_get_alembic_config(db_url=""))
    return [script.revision for script in scripts.walk_revisions()]


def upgrade(database: Path) -> None:
    """Migrate a copy, and then put it in place, since MLflow's migrations are not atomic."""
    from mlflow.store.db.utils import _upgrade_db
    from sqlalchemy import NullPool, create_engine

    with atomic_write(database) as copy:
        shutil.copyfile(database, copy)
        _upgrade_db(create_engine(sqlite_uri(copy), poolclass=NullPool))
