"""The reader of whatever the `datasets` library loads."""

from pathlib import Path
from typing import Any

from shiftsweep.infra.errors import InputError, first_line, suggest
from shiftsweep.infra.tables.arrow import arrow_shard
from shiftsweep.infra.tables.table import Table


def read_dataset(
    name: str,
    *,
    split: str,
    config: str | None = None,
    revision: str | None = None,
    data_files: str | None = None,
) -> Table:
    """Read one split of a data set on the Hugging Face Hub or in a local folder."""
    import datasets

    source = f"{name} ({config}), split {split}" if config else f"{name}, split {split}"
    try:
        if is_saved_dataset(Path(name)):
            dataset = _saved_split(name, split)
        else:
            # Without this key, loose files would always be the split "train".
            files = {split.partition("[")[0]: data_files} if data_files else None
            dataset = datasets.load_dataset(name, config, split=split, revision=revision, data_files=files)
        table = dataset.with_format("arrow")[:]
    except InputError:
        raise
    except Exception as error:  # The library and its many back ends share no base class.
        raise InputError(
            f"{source} cannot be loaded ({first_line(error.__cause__ or error)}). Check `dataset`, `split`, "
            "`config` and `revision`, and for a data set on the Hub the network and your login."
        ) from error
    class_names = {
        column: feature.names
        for column, feature in dataset.features.items()
        if isinstance(feature, datasets.ClassLabel)
    }
    return Table(source, [arrow_shard(source, "Hugging Face data set", table, class_names)])


def is_saved_dataset(folder: Path) -> bool:
    """Return whether `save_to_disk` wrote this folder, which `load_dataset` then refuses."""
    return any((folder / mark).is_file() for mark in ("dataset_dict.json", "state.json"))


def _saved_split(folder: str, split: str) -> Any:
    import datasets

    saved = datasets.load_from_disk(folder)
    if not isinstance(saved, datasets.DatasetDict):
        return saved
    if split not in saved:
        raise InputError(f"{folder} has no split {split!r}. Correct `split`. {suggest(split, saved)}")
    return saved[split]
