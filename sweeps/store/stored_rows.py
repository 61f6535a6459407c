"""The files in which a folder keeps its rows, by their fingerprints."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from shiftsweep.infra.errors import InputError, first_line
from shiftsweep.infra.files import replacing


def store_rows(folder: Path, fingerprint: str, rows: pa.Table) -> None:
    if not (path := folder / rows_file(fingerprint)).exists():
        with replacing(path) as scratch:
            pq.write_table(rows, scratch, compression="zstd")


def stored_rows(folder: Path, fingerprint: str) -> pa.Table:
    try:
        return pq.ParquetFile(folder / rows_file(fingerprint)).read()
    except (OSError, ValueError) as error:
        raise InputError(
            f"The sweep's copy of its rows is gone ({first_line(error)}). With the data files where the "
            "sweep file names them, `shiftsweep resume` makes it again."
        ) from error


def rows_file(fingerprint: str) -> str:
    return f"data/{fingerprint}.parquet"
