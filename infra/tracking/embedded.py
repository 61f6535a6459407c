"""The MLflow store that lives in a sweep's folder and needs no server."""

import json
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.files import atomic_write, write_json
from shiftsweep.infra.tracking.schema import empty_database, schema_age, sqlite_uri, upgrade

_REGISTRY = "mlflow-models.json"
_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)
_REGISTRY_TABLES = (
    "registered_models",
    "registered_model_tags",
    "model_versions",
    "model_version_tags",
    "registered_model_aliases",
)
_VERSION_PATH_COLUMNS = ("source", "storage_location")
_DELETED = "Deleted_Internal"


@dataclass(frozen=True)
class EmbeddedStore:
    folder: Path

    @property
    def database(self) -> Path:
        return self.folder / "mlflow.db"

    @property
    def uri(self) -> str:
        return sqlite_uri(self.database)

    @property
    def artifact_root(self) -> str:
        return (self.folder / "artifacts").as_uri()

    def is_sound(self) -> bool:
        """Return whether the database exists and is undamaged."""
        if not self.database.exists():
            return False
        try:
            with self._connect() as connection:
                is_whole = connection.execute("PRAGMA quick_check(1)").fetchone() == ("ok",)
                return is_whole and bool(connection.execute("PRAGMA table_info(experiments)").fetchall())
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                return False
            raise

    def prepare(self) -> list[str]:
        """Make the database one that the installed MLflow opens, and return notices of what was lost."""
        notices = []
        if not self.is_sound():
            if self.database.exists():
                notices.append(self._set_aside("damaged", "was damaged"))
        elif not self.catch_up():
            self.follow_move()
            self.save_registry()
            notices.append(self._set_aside("newer", "is of a newer MLflow"))
        if not self.database.exists():
            notices += self._create()
            self._drop_connections()
        self.follow_move()
        self.save_registry()
        return notices

    def catch_up(self) -> bool:
        """Upgrade the database of an older MLflow. Return False if it is of a newer one."""
        age = schema_age(self.database)
        if age == "older":
            if not os.access(self.folder, os.W_OK):
                raise InputError(
                    f"{self.database} is of an older MLflow and is read-only, so it cannot be upgraded. "
                    "Copy the sweep to a writable place, and name the copy."
                )
            upgrade(self.database)
            self._drop_connections()
        return age != "newer"

    def _set_aside(self, suffix: str, reason: str) -> str:
        kept = self.database.replace(self.folder / f"mlflow.db.{suffix}-{int(time.time())}")
        return f"MLflow's database {reason}, so it was rebuilt. The old one is {kept}."

    def save_registry(self) -> None:
        """Back up the model registry, which is the one part that the ledger cannot rebuild."""
        if os.access(self.folder, os.W_OK):
            with self._connect() as connection:
                _save_registry(connection, self.folder / _REGISTRY, self.artifact_root)

    def retag(self, tag: str, old: str, new: str) -> None:
        """Change a tag's value in all runs at once."""
        with self._connect() as connection:
            connection.execute("UPDATE tags SET value = ? WHERE key = ? AND value = ?", (new, tag, old))

    def _create(self) -> list[str]:
        """Create the database atomically, since MLflow cannot open one whose creation was cut short."""
        (self.folder / "mlflow.db-journal").unlink(missing_ok=True)  # SQLite would apply it to the new file.
        with atomic_write(self.database) as scratch:
            scratch.write_bytes(empty_database())
            with closing(sqlite3.connect(scratch)) as connection, connection:
                return _restore_registry(connection, self.folder / _REGISTRY, self.folder / "artifacts")

    def _drop_connections(self) -> None:
        """Close the connections to the old file, which MLflow keeps for the life of a process."""
        from mlflow.store.model_registry import sqlalchemy_store as registry
        from mlflow.store.tracking import sqlalchemy_store as tracking

        for store in (tracking.SqlAlchemyStore, registry.SqlAlchemyStore):
            if engine := getattr(store, "_engine_map", {}).get(self.uri):
                engine.dispose()

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self.database, timeout=30)) as connection, connection:
            yield connection

    def follow_move(self) -> None:
        """Update the absolute artifact paths after the folder has moved. MLflow has no call for this."""
        with self._connect() as connection:
            stale = connection.execute(
                "SELECT artifact_location FROM experiments"
                " WHERE artifact_location LIKE 'file:%/artifacts' AND artifact_location != ?",
                (self.artifact_root,),
            ).fetchall()
            if stale and not os.access(self.database, os.W_OK):
                raise InputError(
                    f"{self.folder} has moved and is read-only, so MLflow cannot find its files. "
                    "Copy it to a writable place, and name the copy."
                )
            for (old,) in stale:
                for table, column in _PATH_COLUMNS:
                    connection.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1)"
                        f" WHERE substr({column}, 1, length(:old)) = :old",
                        {"old": old, "new": self.artifact_root},
                    )


def _save_registry(connection: sqlite3.Connection, file: Path, artifact_root: str) -> None:
    """Write the registry's rows, with paths that are relative to the artifacts, as the folder may move."""
    connection.row_factory = sqlite3.Row
    tables = {
        table: list(map(dict, connection.execute(f"SELECT * FROM {table}"))) for table in _REGISTRY_TABLES
    }
    for version in tables["model_versions"]:
        for column in _VERSION_PATH_COLUMNS:
            if version[column]:
                version[column] = version[column].removeprefix(artifact_root)
    if tables["registered_models"] or file.exists():
        write_json(file, tables)


def _restore_registry(connection: sqlite3.Connection, file: Path, artifacts: Path) -> list[str]:
    """Put the saved rows into a new database. Return a notice for each model that does not come back."""
    tables: dict[str, list[dict[str, Any]]] = json.loads(file.read_bytes()) if file.exists() else {}
    notices, known = [], set()
    for version in tables.get("model_versions", []):
        version["run_id"] = None  # The rebuilt runs have new ids.
        if not version["source"].startswith("/"):
            continue
        folder = artifacts / unquote(version["source"]).lstrip("/")
        known.add(folder)
        for column in _VERSION_PATH_COLUMNS:
            version[column] = artifacts.as_uri() + (version[column] or "")
        if not folder.is_dir() and version["current_stage"] != _DELETED:
            version["current_stage"] = _DELETED
            notices.append(
                f"The registered model {version['name']}, version {version['version']}, is lost, as its "
                "files were deleted. `shiftsweep export --register` registers a new version."
            )
    for table in _REGISTRY_TABLES:
        # Another version of MLflow may have other columns.
        columns = {name for _, name, *_ in connection.execute(f"PRAGMA table_info({table})")}
        for row in tables.get(table, []):
            names = sorted(columns & row.keys())
            marks = ", ".join("?" for _ in names)
            quoted = ", ".join(f'"{name}"' for name in names)
            values = [row[name] for name in names]
            connection.execute(f"INSERT INTO {table} ({quoted}) VALUES ({marks})", values)
    for folder in sorted(set(artifacts.glob("*/artifacts/models/*")) - known):
        notices.append(
            f"MLflow's database was rebuilt, and no registered model names the files in {folder} any more. "
            "`shiftsweep export --register` registers a model again."
        )
    return notices
