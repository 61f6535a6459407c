"""The rows of a file for `predict`, read as a sweep would read a domain's."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from shiftsweep.infra.errors import InputError, listed, suggest
from shiftsweep.infra.tables import SKIPPED
from shiftsweep.sweeps.data.preparing import refuse_unread_keys
from shiftsweep.sweeps.data.readers import READERS
from shiftsweep.sweeps.data.reading import Reading, read_split
from shiftsweep.sweeps.data.splitting import Row
from shiftsweep.sweeps.exporting.description import Description
from shiftsweep.sweeps.file.document import Document
from shiftsweep.sweeps.file.parsing import overridden
from shiftsweep.sweeps.file.spec import Spec
from shiftsweep.sweeps.file.validation import validated

_DOMAIN = "file"
_KEYS = ("columns", "label_map", "merge", "delimiter", "encoding", "header", "quotes", "sheet")


@dataclass(frozen=True)
class InputRows:
    rows: list[tuple[int, Row]]  # all, without their labels, each with its place in the table
    labelled: list[Row]
    merge: dict[str, list[str]]
    other_columns: dict[str, list[str]]
    notices: list[str]


def read_input(description: Description, file: Path, overrides: Mapping[str, str]) -> InputRows:
    try:
        return _read(*_as_a_sweep(description, file, overrides))
    except InputError as error:
        raise InputError(_reworded(error)) from None


def _as_a_sweep(description: Description, file: Path, overrides: Mapping[str, str]) -> tuple[Document, Spec]:
    for key in overrides:
        if (first := key.partition(".")[0].strip().lower()) not in _KEYS:
            raise InputError(f"--set {key} is no key for reading a file. {suggest(first, _KEYS)}")
    domain: dict[str, object] = dict.fromkeys(("test", "unlabelled"), str(file))
    # A model that knows only merged classes takes files in those.
    merges = [description.merges.get(source) for source in description.trained_on]
    if merges and merges[0] and all(merge == merges[0] for merge in merges):
        domain["merge"] = dict(merges[0])
    keys = {"name": _DOMAIN, "task": description.task, "model": "", "labels": description.labels or None}
    document = Document(str(file), keys | {"domains": {_DOMAIN: domain}})
    overridden(document, {f"domains.{_DOMAIN}.{key}": value for key, value in overrides.items()})
    return document, validated(document)


def _read(document: Document, spec: Spec) -> InputRows:
    reader = READERS[spec.task]()
    refuse_unread_keys(document, spec, reader)
    reading = read_split(_DOMAIN, spec.domains[_DOMAIN], "unlabelled", Path(), reader)
    merge = reader.settle_classes(document, spec, [reading], None).merges.get(_DOMAIN, {})
    notices = [] if reading.spec.encoding else reading.table.encoding_notices()
    found = list(reader.rows(reading, notices))
    rows = [(index, row) for index, row in found if not isinstance(row, str)]
    left_out = Counter(row for _, row in found if isinstance(row, str))
    left_out[SKIPPED] = reading.table.skipped
    counts = listed(f"{count:,} {why}" for why, count in left_out.items() if count)
    if not rows:
        raise InputError(f"every row of {reading.table.source} is left out: {counts}. Check `columns`.")
    notices += [f"Rows left out: {counts}."] * bool(counts)
    used, labelled = _labelled(document, spec, notices)
    others = _plain_columns(reading, {*reading.columns.values(), *used})
    return InputRows(rows, labelled, {name: list(own) for name, own in merge.items()}, others, notices)


def _labelled(document: Document, spec: Spec, notices: list[str]) -> tuple[list[str], list[Row]]:
    """The columns used, and the rows that have a label. The predictions need none, so a fault is a notice."""
    reader, domain = READERS[spec.task](), spec.domains[_DOMAIN]
    try:
        reading = read_split(_DOMAIN, domain, "test", Path(), reader)
    except InputError as error:
        if domain.columns.label or domain.columns.answers:
            raise
        notices += [f"No labels were read: {_reworded(error)}"] * ("by a usual name" not in str(error))
        return [], []
    try:
        reader.settle_classes(document, spec, [reading], None)
        rows = [row for _, row in reader.rows(reading, notices) if not isinstance(row, str)]
    except InputError as error:
        notices.append(f"No labels were read: {_reworded(error)}")
        return [], []
    return list(reading.columns.values()), rows


def _plain_columns(reading: Reading, used: set[str]) -> dict[str, list[str]]:
    columns = {}
    for name in (name for name in reading.table.names if name and name not in used):
        with suppress(InputError):  # lists and objects
            columns[name] = reading.table.cells(name)
    return columns


def _reworded(error: InputError) -> str:
    """The readers' advice is for a sweep file."""
    message = (
        str(error)
        .replace(f"domains.{_DOMAIN}.", "")
        .replace(", or list a file without labels under `unlabelled`", "")
    )
    is_advice = any(f"`{key}" in message for key in _KEYS)
    return message + " Give such a key with --set, as in --set columns.text=body." * is_advice
