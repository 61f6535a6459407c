"""The reader of whatever the `datasets` library loads, from the Hugging Face Hub or a local folder."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from shiftsweep.infra import fingerprints
from shiftsweep.infra.errors import InputError, first_line, suggest
from shiftsweep.infra.tables.arrow import dataset_shard
from shiftsweep.infra.tables.table import Table

_FIRST_ROWS = re.compile(r"\w+\[\d*:(?P<end>\d+)\]")
_NOT_CACHED = (ConnectionError, ValueError)  # Offline, `datasets` raises either. A real fault comes again.


def read_dataset(
    name: str,
    *,
    split: str,
    config: str | None = None,
    revision: str | None = None,
    data_files: str | None = None,
) -> Table:
    import datasets

    source = f"{name} ({config}), split {split}" if config else f"{name}, split {split}"
    try:
        if is_saved_dataset(Path(name)):
            dataset = _saved_split(name, split)
        else:
            # Without this key, loose files would always be the split "train".
            files = {split.partition("[")[0]: data_files} if data_files else None
            make_builder = partial(
                datasets.load_dataset_builder, name, config, revision=revision, data_files=files
            )
            version = _local_version(make_builder()) if Path(name).is_dir() else revision
            dataset = _prepared_split(name, make_builder, split, version)
        shard = dataset_shard(source, dataset)
    except InputError:
        raise
    except Exception as error:  # The library and its many back ends share no base class.
        raise InputError(
            f"{source} cannot be loaded ({first_line(error.__cause__ or error)}). Check `dataset`, `split`, "
            "`config` and `revision`, and for a data set on the Hub the network and your login."
        ) from error
    return Table(source, [shard])


def _local_version(builder: Any) -> str:
    """For a folder that has a card, `datasets` ignores both where its files are and when they changed."""
    splits = builder.config.data_files
    return fingerprints.of_value([[list(files), files.origin_metadata] for files in splits.values()])


def _prepared_split(name: str, make_builder: Any, split: str, version: str | None) -> Any:
    """Return a split without fetching the others, as `load_dataset` would."""
    import datasets

    with suppress(*_NOT_CACHED):
        builder = make_builder()
        # Offline, `datasets` offers the latest revision that it has, whichever was asked for.
        if Path(builder.cache_dir).is_dir() and (builder.hash or "").startswith(version or ""):
            return builder.as_dataset(split)
    names = _split_names(split)

    def prepare(most_files: int | None) -> Any:
        # This cache is our own, as the usual one is taken to have all splits.
        key = fingerprints.of_value([names, most_files, version])
        builder = make_builder(cache_dir=str(Path(datasets.config.HF_DATASETS_CACHE, f"shiftsweep-{key}")))
        if (files := builder.config.data_files) and names != ["all"]:  # One that reads the cache has none.
            _require_splits(name, names, files)
            builder.config.data_files = {part: files[part][:most_files] for part in names}
        builder.download_and_prepare(verification_mode="no_checks")
        return builder

    if first_rows := _FIRST_ROWS.fullmatch(split):
        with suppress(*_NOT_CACHED):
            builder = prepare(most_files=1)
            if builder.info.splits[names[0]].num_examples >= int(first_rows["end"]):
                return builder.as_dataset(split)
    return prepare(most_files=None).as_dataset(split)


def _split_names(split: str) -> list[str]:
    return [part.partition("[")[0].strip() for part in split.split("+")]


def _require_splits(dataset: str, names: Sequence[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(
                f"{dataset} has no split {name!r}. Correct `split`. {suggest(name, map(str, known))}"
            )


def is_saved_dataset(folder: Path) -> bool:
    """Return whether `save_to_disk` wrote this folder, which `load_dataset` then refuses."""
    return any((folder / mark).is_file() for mark in ("dataset_dict.json", "state.json"))


def _saved_split(folder: str, split: str) -> Any:
    import datasets

    saved = datasets.load_from_disk(folder)
    names = _split_names(split)
    if not isinstance(saved, datasets.DatasetDict):
        saved = {names[0]: saved}
    _require_splits(folder, names, saved)
    if split in saved:
        return saved[split]
    lengths = {name: len(saved[name]) for name in names}
    parts = datasets.ReadInstruction.from_spec(split).to_absolute(lengths)
    return datasets.concatenate_datasets(
        [saved[part.splitname].select(range(part.from_, part.to)) for part in parts]
    )
