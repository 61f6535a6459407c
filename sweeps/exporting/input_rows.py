"""The rows of a file or a frame for `predict`, read as a sweep would read a domain's."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shiftsweep.infra.errors import InputError, listed, suggest
from shiftsweep.infra.tables import SKIPPED, Frame
from shiftsweep.sweeps.config.document import Document
from shiftsweep.sweeps.config.parsing import apply_overrides
from shiftsweep.sweeps.config.spec import Spec
from shiftsweep.sweeps.config.validation import validate
from shiftsweep.sweeps.data.preparing import check_task_keys
from shiftsweep.sweeps.data.reading import REJECTED, Reading, read_split, split_of
from shiftsweep.sweeps.data.splitting import Row
from shiftsweep.sweeps.exporting.description import Description
from shiftsweep.sweeps.tasks.base import TaskSpec
from shiftsweep.sweeps.tasks.registry import find_task

_DOMAIN = "file"
_KEYS = (
    "columns",
    "label_map",
    "merge",
    "annotates",
    "separator",
    "delimiter",
    "encoding",
    "header",
    "quotes",
    "sheet",
)


@dataclass(frozen=True)
class InputRows:
    """A row's id is its position in `table_indices`. In SQuAD's and MRQA's files, a row is a question."""

    table_indices: list[int]  # This has each row's index in the table, whether it is usable or not.
    rows: list[Row]  # The model can read these. They have no labels.
    labelled: list[Row]
    merge: dict[str, list[str]]
    columns: dict[str, Any]  # These are the file's own, with a value for each of `table_indices`.
    label_column: str | None
    notices: list[str]


def read_input(description: Description, file: Path | Frame, overrides: Mapping[str, str]) -> InputRows:
    try:
        return _read(*_as_a_sweep(description, file, overrides))
    except InputError as error:
        raise InputError(_reworded(error, isinstance(file, Frame))) from None


def _as_a_sweep(
    description: Description, file: Path | Frame, overrides: Mapping[str, str]
) -> tuple[Document, Spec]:
    require_reading_keys(overrides, _KEYS)
    domain: dict[str, object] = dict.fromkeys(("test", "unlabelled"), split_of(file))
    # A model that knows only merged classes takes files in those.
    merges = [description.merges.get(source) for source in description.trained_on]
    if merges and merges[0] and all(merge == merges[0] for merge in merges):
        domain["merge"] = dict(merges[0])
    keys = {"name": _DOMAIN, "task": description.task, "model": "", "labels": description.labels or None}
    document = Document(str(file), keys | {"domains": {_DOMAIN: domain}})
    apply_overrides(document, {f"domains.{_DOMAIN}.{key}": value for key, value in overrides.items()})
    return document, validate(document)


def _read(document: Document, spec: Spec) -> InputRows:
    reader = find_task(spec.task)
    check_task_keys(document, spec, reader)
    reading = read_split(
        _DOMAIN, spec.domains[_DOMAIN], "unlabelled", Path(), reader, keeps_empty_records=True
    )
    merge = reader.settle_classes(document, spec, [reading], None).merges.get(_DOMAIN, {})
    notices = list(reading.table.notices)
    outcomes = list(reader.rows(reading, notices))
    if unusable := Counter(row for _, row in outcomes if isinstance(row, str)):
        counts = listed(f"{count:,} {why}" for why, count in unusable.items())
        notices.append(f"Rows that get no prediction: {counts}.")
    if reading.table.skipped:
        notices.append(f"Lines left out as {SKIPPED}: {reading.table.skipped:,}.")
    table_indices = [index for index, _ in outcomes]
    label_column, labelled = _labelled(document, spec, notices)
    return InputRows(
        table_indices,
        [row for _, row in outcomes if not isinstance(row, str)],
        labelled,
        {name: list(members) for name, members in merge.items()},
        _own_columns(reading, reader, table_indices),
        label_column,
        list(dict.fromkeys(notices)),
    )


def _labelled(document: Document, spec: Spec, notices: list[str]) -> tuple[str | None, list[Row]]:
    """Return the label's column, and the rows that have a label. A fault is only a notice here."""
    reader, domain = find_task(spec.task), spec.domains[_DOMAIN]
    is_frame = domain.splits()["test"].rows is not None
    try:
        reading = read_split(_DOMAIN, domain, "test", Path(), reader, keeps_empty_records=True)
    except InputError as error:
        if getattr(domain.columns, reader.label_role, None):
            raise
        if not any(absence in str(error) for absence in ("by a usual name", "one text a line")):
            notices.append(f"No labels were read: {_reworded(error, is_frame)}")
        return None, []
    of_labels: list[str] = []
    try:
        reader.settle_classes(document, spec, [reading], None)
        rows = [row for _, row in reader.rows(reading, of_labels) if not isinstance(row, str)]
    except InputError as error:
        notices.append(f"No labels were read: {_reworded(error, is_frame)}")
        return None, []
    for notice in of_labels:
        text = notice.removeprefix(f"test/{_DOMAIN}: ")
        if not any(earlier.endswith(text) for earlier in notices):
            notices.append(text[0].upper() + text[1:])
    if reading.rejected:
        notices.append(f"Rows whose labels are not scored: {len(reading.rejected):,} {REJECTED}.")
    return reading.columns.get(reader.label_role), rows


def _own_columns(reading: Reading, reader: TaskSpec, table_indices: list[int]) -> dict[str, Any]:
    columns = reading.table.columns()
    for role in reader.nested_roles:  # These hold the other rows too.
        columns.pop(reading.columns.get(role, ""), None)
    if table_indices == list(range(len(reading.table))):
        return columns
    return {
        name: [cells[place] for place in table_indices]
        if isinstance(cells, list)
        else cells.take(table_indices)
        for name, cells in columns.items()
    }


def _reworded(error: InputError, is_frame: bool) -> str:
    """Return an error's message with the readers' advice, which is for a sweep file, adapted to `predict`."""
    message = (
        str(error)
        .replace(f"domains.{_DOMAIN}.", "")
        .replace(", or list a file without labels under `unlabelled`", "")
    )
    is_advice = any(f"`{key}" in message for key in _KEYS)
    return f"{message} Give such a key {how_to_set(is_frame)}." if is_advice else message


def require_reading_keys(overrides: Mapping[str, str], allowed: Sequence[str]) -> None:
    for key in overrides:
        if (first := key.partition(".")[0].strip().lower()) not in allowed:
            raise InputError(f"--set {key} is no key for reading a file. {suggest(first, allowed)}")


def how_to_set(is_frame: bool) -> str:
    if is_frame:
        return 'in `overrides`, as in {"columns.text": "body"}'
    return "with --set, as in --set columns.text=body"
