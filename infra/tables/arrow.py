"""Arrow tables as shards: those of Parquet files, and of the `datasets` library."""

import json
from pathlib import Path
from typing import Any

from shiftsweep.infra.errors import InputError, first_line
from shiftsweep.infra.tables import limits
from shiftsweep.infra.tables.table import ArrowColumn, Shard


def read_parquet(path: Path) -> Shard:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as file, pq.ParquetFile(file) as parquet:
            groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
            limits.check_unpacked_size(str(path), sum(group.total_byte_size for group in groups))
            table = parquet.read()
        info = json.loads((table.schema.metadata or {}).get(b"huggingface", b"{}")).get("info", {})
        return arrow_shard(str(path), "Parquet", table, _class_names(info.get("features") or {}))
    except MemoryError:  # Arrow's memory error is an ArrowException too.
        raise
    except (pa.ArrowException, ValueError) as error:
        raise InputError(
            f"{path} is not a whole Parquet file ({first_line(error)}). Copy or save it again."
        ) from None


def text_array(texts: list[str]) -> Any:
    import pyarrow as pa

    # The array is copied, since a newly built one has up to twice the room that it needs.
    return pa.concat_arrays([pa.array(texts, pa.large_string())])


def arrow_shard(source: str, how: str, table: Any, class_names: dict[str, list[str]]) -> Shard:
    return Shard(
        source,
        how,
        names=[name.strip() for name in table.column_names],
        columns=[ArrowColumn(column) for column in table.columns],
        unit="row",
        numbers=range(1, table.num_rows + 1),
        class_names={name.strip(): list(map(str, names)) for name, names in class_names.items()},
    )


def _class_names(features: dict[str, Any]) -> dict[str, list[str]]:
    names = {}
    for column, feature in features.items():
        # A list of labels or tags has its names one level down.
        feature = feature.get("feature", feature) if isinstance(feature, dict) else None
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel" and feature.get("names"):
            names[column] = feature["names"]
    return names


def dataset_shard(source: str, dataset: Any) -> Shard:
    class_names = _class_names(dataset.features.to_dict())
    return arrow_shard(source, "Hugging Face data set", dataset.with_format("arrow")[:], class_names)
