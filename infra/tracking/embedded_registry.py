"""A backup of the embedded store's model registry, which is the one part that the ledger cannot rebuild."""

import json
import sqlite3
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from shiftsweep.infra.files import write_json

_TABLES = (
    "registered_models",
    "registered_model_tags",
    "model_versions",
    "model_version_tags",
    "registered_model_aliases",
)
_PATH_COLUMNS = ("source", "storage_location")
_DELETED = "Deleted_Internal"


def save_registry(connection: sqlite3.Connection, file: Path, artifact_root: str) -> None:
    """Write the registry's rows, with paths that are relative to the artifacts, as the folder may move."""
    connection.row_factory = sqlite3.Row
    tables = {table: list(map(dict, connection.execute(f"SELECT * FROM {table}"))) for table in _TABLES}
    for version in tables["model_versions"]:
        for column in _PATH_COLUMNS:
            if version[column]:
                version[column] = version[column].removeprefix(artifact_root)
    if tables["registered_models"] or file.exists():
        write_json(file, tables)


def restore_registry(connection: sqlite3.Connection, file: Path, artifacts: Path) -> list[str]:
    """Put the saved rows into a new database. Return a notice for each model that does not come back."""
    tables: dict[str, list[dict[str, Any]]] = json.loads(file.read_bytes()) if file.exists() else {}
    notices, known = [], set()
    for version in tables.get("model_versions", []):
        version["run_id"] = None  # The rebuilt runs have new ids.
        if not version["source"].startswith("/"):
            continue
        folder = artifacts / unquote(version["source"]).lstrip("/")
        known.add(folder)
        for column in _PATH_COLUMNS:
            version[column] = artifacts.as_uri() + (version[column] or "")
        if not folder.is_dir() and version["current_stage"] != _DELETED:
            version["current_stage"] = _DELETED
            notices.append(
                f"The registered model {version['name']}, version {version['version']}, is lost, as its "
                "files were deleted. `shiftsweep export --register` registers a new version."
            )
    for table in _TABLES:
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
