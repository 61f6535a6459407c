"""The reader of whatever the `datasets` library loads, from the Hugging Face Hub or a local folder."""

import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from shiftsweep.infra.errors import InputError, first_line, suggest
from shiftsweep.infra.tables.arrow import dataset_shard
from shiftsweep.infra.tables.table import Table

_ONE_SPLIT = re.compile(r"(?P<name>\w+)(?P<slice>\[(\d*:(?P<end>\d+)|[^]]*)\])?")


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
            dataset = _prepared_split(make_builder, split)
        shard = dataset_shard(source, dataset)
    except InputError:
        raise
    except Exception as error:  # The library and its many back ends share no base class.
        raise InputError(
            f"{source} cannot be loaded ({first_line(error.__cause__ or error)}). Check `dataset`, `split`, "
            "`config` and `revision`, and for a data set on the Hub the network and your login."
        ) from error
    return Table(source, [shard])


def _prepared_split(make_builder: Any, split: str) -> Any:
    """Return a split without fetching the others, as `load_dataset` would."""
    asked = _ONE_SPLIT.fullmatch(split)
    with suppress(ConnectionError):  # Without the Hub, the split alone may still be in the cache.
        builder = make_builder()
        if not asked or Path(builder.cache_dir).is_dir() or asked["name"] not in builder.config.data_files:
            builder.download_and_prepare()
            return builder.as_dataset(split)
    if not asked:
        return make_builder().as_dataset(split)
    if asked["end"]:
        with suppress(ConnectionError):
            builder = _prepare_files(make_builder, asked["name"], most=1)
            if builder.info.splits[asked["name"]].num_examples >= int(asked["end"]):
                return builder.as_dataset(split)
    return _prepare_files(make_builder, asked["name"], most=None).as_dataset(split)


def _prepare_files(make_builder: Any, split: str, most: int | None) -> Any:
    """Prepare a split's first files in a cache of their own, as the usual one is taken to have all splits."""
    import datasets

    builder = make_builder(cache_dir=str(Path(datasets.config.HF_DATASETS_CACHE, f"{split}-{most or 'all'}")))
    if builder.config.data_files:  # A builder that only reads the cache has none.
        builder.config.data_files = {split: builder.config.data_files[split][:most]}
    builder.download_and_prepare(verification_mode="no_checks")
    return builder


def is_saved_dataset(folder: Path) -> bool:
    """Return whether `save_to_disk` wrote this folder, which `load_dataset` then refuses."""
    return any((folder / mark).is_file() for mark in ("dataset_dict.json", "state.json"))


def _saved_split(folder: str, split: str) -> Any:
    import datasets

    saved = datasets.load_from_disk(folder)
    names = [part.partition("[")[0].strip() for part in split.split("+")]
    if not isinstance(saved, datasets.DatasetDict):
        saved = {names[0]: saved}
    for name in names:
        if name not in saved:
            raise InputError(f"{folder} has no split {name!r}. Correct `split`. {suggest(name, saved)}")
    if split in saved:
        return saved[split]
    lengths = {name: len(saved[name]) for name in names}
    parts = datasets.ReadInstruction.from_spec(split).to_absolute(lengths)
    return datasets.concatenate_datasets(
        [saved[part.splitname].select(range(part.from_, part.to)) for part in parts]
    )
