"""The MLflow store that lives in a sweep's folder and needs no server."""

import sqlite3
import tempfile
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from shiftsweep.infra.files import replacing

if TYPE_CHECKING:
    from shiftsweep.infra.cache import Arrays

_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


@dataclass(frozen=True)
class EmbeddedStore:
    folder: Path

    @property
    def database(self) -> Path:
        return self.folder / "mlflow.db"

    @property
    def uri(self) -> str:
        return _sqlite_uri(self.database)

    @property
    def artifact_root(self) -> str:
        return (self.folder / "artifacts").as_uri()

    def create(self) -> None:
        """Build the schema aside: MLflow cannot open a database whose creation was cut short."""
        from shiftsweep.infra.cache import cached_arrays

        if not self.database.exists():
            empty = cached_arrays("mlflow", version("mlflow"), _empty_database)  # its migrations take seconds
            with replacing(self.database) as scratch:
                empty["bytes"].tofile(scratch)

    def follow_move(self) -> None:
        """MLflow stores absolute artifact paths and has no call to change them."""
        with closing(sqlite3.connect(self.database, timeout=30)) as connection, connection:
            stale = connection.execute(
                "SELECT artifact_location FROM experiments"
                " WHERE artifact_location LIKE 'file:%/artifacts' AND artifact_location != ?",
                (self.artifact_root,),
            ).fetchall()
            for (old,) in stale:
                for table, column in _PATH_COLUMNS:
                    connection.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1)"
                        f" WHERE substr({column}, 1, length(:old)) = :old",
                        {"old": old, "new": self.artifact_root},
                    )


def _empty_database() -> "Arrays":
    import numpy as np
    from mlflow.store.db.utils import _initialize_tables
    from sqlalchemy import NullPool, create_engine

    with tempfile.TemporaryDirectory() as scratch:
        _initialize_tables(create_engine(_sqlite_uri(file := Path(scratch, "db")), poolclass=NullPool))
        return {"bytes": np.fromfile(file, np.uint8)}


def _sqlite_uri(path: Path) -> str:
    return "sqlite:///" + str(path).replace("%", "%25").replace("?", "%3F")
