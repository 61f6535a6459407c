"""Reading one split of the sweep file, as it is written."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.files import user_path
from shiftsweep.infra.names import fold
from shiftsweep.infra.tables import Frame, Layout, Table, read_dataset, read_table
from shiftsweep.infra.tables.table import checked_text
from shiftsweep.sweeps.config.document import Document
from shiftsweep.sweeps.config.spec import DomainSpec, Spec, SplitSpec
from shiftsweep.sweeps.data.columns import LABEL_STUDIO_TEXTS, USUAL_TEXTS, ColumnPicker, named_column
from shiftsweep.sweeps.data.nested import unpacked
from shiftsweep.sweeps.data.splitting import Row
from shiftsweep.trainables.tasks.classes import Classes

NO_TEXT, NO_LABEL = "without text", "without a label"
REJECTED = "rejected or ignored by their annotator"

# This is the index of a row in the table, and the row itself or the reason why it is left out.
ReadRow = tuple[int, Row | str]


@dataclass(frozen=True)
class Reading:
    """One split's table, with the column that was chosen for each role."""

    domain: str
    key: str  # This is a split's name, or "data".
    spec: SplitSpec
    table: Table
    columns: dict[str, str]  # This maps a role to the table's name for it.
    label_role: str

    @property
    def is_labelled(self) -> bool:
        return self.key != "unlabelled"

    def cells(self, role: str) -> list[str]:
        return self.table.cells(self.columns[role])

    def labels(self) -> list[str]:
        """Return each row's label as written, or an empty text if it is missing or was rejected."""
        labels, column = [], self.columns["label"]
        for row, value in enumerate(self.table.values(column)):
            try:
                labels.append("" if row in self.rejected else _one_label(value))
            except ValueError as error:
                fix = "Keep one label in each row, or choose another column with `columns`."
                raise self.table.cell_error(row, column, value, str(error), fix) from None
        return labels

    @cached_property
    def rejected(self) -> frozenset[int]:
        """Return the rows whose label was not accepted, in a file with Prodigy's column `answer`."""
        has_labels = self.label_role in self.columns
        column = self.table.find("answer") if has_labels else None
        if not column or column in self.columns.values():
            return frozenset()
        decisions = [fold(str(value or "")) for value in self.table.values(column)]
        if not set(decisions) <= {"accept", "reject", "ignore", ""}:
            return frozenset()
        return frozenset(row for row, decision in enumerate(decisions) if decision in ("reject", "ignore"))

    def records(self) -> Iterator[dict[str, Any]]:
        """Return each row's values by their roles, lists and objects included."""
        columns = map(self.table.values, self.columns.values())
        return (dict(zip(self.columns, values, strict=True)) for values in zip(*columns, strict=True))


class Reader:
    """How a task reads its data. By default, it reads texts without labels.

    Attributes:
        roles: The keys that the sweep file may give under `columns`.
        label_role: The role that an unlabelled split lacks.
        list_roles: The roles of columns in which a cell is a list of texts.
        nested_roles: The roles of columns in which one cell holds several rows.
        usual_names: The column names by which a header row is recognised.
        refused_keys: The keys of the sweep file that mean nothing for this task.
        own_keys: Those of `annotates` and `separator` that it reads. Other tasks refuse them.
        reads_conll: Whether a text file may have a word on each line.
        row_class: The class of the rows, which decides which of them count as the same.
    """

    roles: ClassVar[Sequence[str]] = ("text",)
    label_role: ClassVar[str] = "label"
    list_roles: ClassVar[Sequence[str]] = ()
    nested_roles: ClassVar[Sequence[str]] = ()
    usual_names: ClassVar[Sequence[str]] = USUAL_TEXTS
    refused_keys: ClassVar[Sequence[str]] = ("labels", "label_map", "merge", "balance")
    own_keys: ClassVar[Sequence[str]] = ()
    reads_conll: ClassVar[bool] = False
    row_class: ClassVar[type[Row]] = Row

    def choose_columns(self, picker: ColumnPicker, labelled: bool) -> None:
        """Choose a column for each role that the sweep file leaves open."""
        picker.require("text", USUAL_TEXTS, LABEL_STUDIO_TEXTS)

    def settle_classes(
        self, document: Document, spec: Spec, readings: Sequence[Reading], head_classes: list[str] | None
    ) -> Classes:
        """Return the task's classes. This is called once every file has been read, and before `rows`."""
        return Classes([])

    def rows(self, reading: Reading, notices: list[str]) -> Iterator[ReadRow]:
        """Yield a `Row` for each row of the table, or the reason why it is left out, with its index."""
        for index, text in enumerate(reading.cells("text")):
            yield index, Row(index, (text,), None) if text.strip() else NO_TEXT


def _one_label(value: object) -> str:
    """Return a cell's label. Annotation tools write a list, with one for each annotator who agrees."""
    with suppress(ValueError):
        value = unpacked(value)
    if not isinstance(value, list):
        return checked_text(value)
    labels = set(map(checked_text, value))
    if len(labels) > 1:
        raise ValueError("but a row can have only one label")
    return labels.pop() if labels else ""


def local_path(written: str, base: Path) -> Path:
    return base / user_path(written.replace("\\", "/"))


def split_of(rows: Path | Frame) -> dict[str, object]:
    """Return the keys of a split that is made of a file or a frame."""
    return {"rows": rows} if isinstance(rows, Frame) else {"path": str(rows)}


def read_split(
    name: str, domain: DomainSpec, key: str, base: Path, reader: Reader, keeps_empty_records: bool = False
) -> Reading:
    spec = domain.splits()[key]
    given = _given_columns(spec, skipped=reader.label_role if key == "unlabelled" else None)
    if isinstance(spec.rows, Frame):
        table = spec.rows.table()
    elif spec.rows is not None:
        raise InputError("`rows` takes a data frame or a data set, from Python. Name a file with `path`.")
    elif path := spec.path or _local_csv_files(spec):
        header = tuple(spec.header) if isinstance(spec.header, list) else spec.header
        layout = Layout(
            spec.delimiter,
            spec.encoding,
            header,
            spec.sheet,
            spec.quotes,
            keeps_empty_records,
            reader.reads_conll,
        )
        domain_columns = [domain.domain_column] if domain.domain_column else []
        wanted = [*given.values(), *domain_columns, *reader.usual_names]
        table = read_table(local_path(path, base), wanted, layout)
    else:
        table = _dataset(spec, key, base)
    picker = ColumnPicker(table, given, reader.label_role)
    if domain.domain_column:
        picker.chosen["domain"] = named_column(table, domain.domain_column, "domain_column")
    reader.choose_columns(picker, labelled=key != "unlabelled")
    return Reading(name, key, spec, table, picker.chosen, reader.label_role)


def _given_columns(spec: SplitSpec, skipped: str | None) -> dict[str, str]:
    """Return the column that the sweep file gives each role. Several columns get numbered roles."""
    given: dict[str, str] = {}
    for role, columns in spec.columns.model_dump(exclude_none=True).items():
        if role == skipped:
            continue
        if isinstance(columns, list) and len(columns) > 1:
            given |= {f"{role} {index}": name for index, name in enumerate(columns)}
        else:
            given[role] = columns[0] if isinstance(columns, list) else columns
    return given


def _local_csv_files(spec: SplitSpec) -> str | None:
    """Return local CSV files, which are read here since `datasets` would convert cells such as 007."""
    is_whole = "[" not in (spec.split or "")
    is_local = "://" not in str(spec.data_files)
    return spec.data_files if spec.dataset == "csv" and is_whole and is_local else None


def _dataset(spec: SplitSpec, key: str, base: Path) -> Table:
    assert spec.dataset
    folder = local_path(spec.dataset, base)
    is_local = folder.is_dir()
    files = spec.data_files
    # With a loader's name, such as `csv`, the files are the user's own and not a repository's.
    if files and not is_local and "/" not in spec.dataset and "://" not in files:
        files = str(local_path(files, base))
    return read_dataset(
        str(folder) if is_local else spec.dataset,
        split=spec.split or (key if key in ("validation", "test") else "train"),
        config=spec.config,
        revision=spec.revision,
        data_files=files,
    )
