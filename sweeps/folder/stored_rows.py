"""The files in which a folder keeps its rows, by their fingerprints."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from shiftsweep.infra.errors import InputError, first_line
from shiftsweep.infra.files import replacing


def store_rows(folder: Path, fingerprint: str, rows: pa.Table) -> None:
    if not (path := _path(folder, fingerprint)).exists():
        with replacing(path) as scratch:
            pq.write_table(rows, scratch, compression="zstd")


def stored_rows(folder: Path, fingerprint: str) -> pa.Table:
    try:
        return pq.ParquetFile(_path(folder, fingerprint)).read()
    except (OSError, ValueError) as error:
        raise InputError(
            f"The sweep's copy of its rows is gone ({first_line(error)}). With the data files where the "
            "sweep file names them, `shiftsweep resume` makes it again."
        ) from error


def _path(folder: Path, fingerprint: str) -> Path:
    return folder / "data" / f"{fingerprint}.parquet"
