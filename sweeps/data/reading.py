"""One split of the sweep file, read as it is written."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shiftsweep.infra.files import user_path
from shiftsweep.infra.names import fold
from shiftsweep.infra.tables import Layout, Table, read_dataset, read_table
from shiftsweep.infra.tables.table import checked_text
from shiftsweep.sweeps.config.spec import DomainSpec, SplitSpec
from shiftsweep.sweeps.data.columns import Picker, named_column
from shiftsweep.sweeps.data.nested import unpacked

if TYPE_CHECKING:
    from shiftsweep.sweeps.data.reader import Reader

CHOICE_ROLE = "choice "  # followed by its position, where each choice has a column


@dataclass(frozen=True)
class Reading:
    domain: str
    key: str  # a split's name, or "data"
    spec: SplitSpec
    table: Table
    columns: dict[str, str]  # role, then the table's name for it

    @property
    def is_labelled(self) -> bool:
        return self.key != "unlabelled"

    def cells(self, role: str) -> list[str]:
        return self.table.cells(self.columns[role])

    def labels(self) -> list[str]:
        """Each row's label as written, or the empty string if it has none or its annotator rejected it."""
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
        """The rows whose label was not accepted, in a file with the column `answer` that Prodigy writes."""
        has_labels = self.columns.keys() & {"label", "answers"}
        column = self.table.find("answer") if has_labels else None
        if not column or column in self.columns.values():
            return frozenset()
        decisions = [fold(str(value or "")) for value in self.table.values(column)]
        if not set(decisions) <= {"accept", "reject", "ignore", ""}:
            return frozenset()
        return frozenset(row for row, decision in enumerate(decisions) if decision in ("reject", "ignore"))

    def records(self) -> Iterator[dict[str, Any]]:
        """Each row's values by their roles, lists and objects included."""
        columns = map(self.table.values, self.columns.values())
        return (dict(zip(self.columns, values, strict=True)) for values in zip(*columns, strict=True))


def _one_label(value: object) -> str:
    """Annotation tools write a list of labels, which has one for each annotator who agrees."""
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


def read_split(
    name: str, domain: DomainSpec, key: str, base: Path, reader: "Reader", keeps_empty_records: bool = False
) -> Reading:
    spec = domain.splits()[key]
    given = _given_columns(spec, labelled=key != "unlabelled")
    if path := spec.path or _loose_files(spec):
        header = tuple(spec.header) if isinstance(spec.header, list) else spec.header
        layout = Layout(spec.delimiter, spec.encoding, header, spec.sheet, spec.quotes, keeps_empty_records)
        wanted = [*given.values(), *filter(None, [domain.domain_column]), *reader.usual_names]
        table = read_table(local_path(path, base), wanted, layout)
    else:
        table = _dataset(spec, key, base)
    picker = Picker(table, given)
    if domain.domain_column:
        picker.chosen["domain"] = named_column(table, domain.domain_column, "domain_column")
    reader.choose_columns(picker, labelled=key != "unlabelled")
    return Reading(name, key, spec, table, picker.chosen)


def _given_columns(spec: SplitSpec, labelled: bool) -> dict[str, str]:
    given = spec.columns.model_dump(exclude_none=True, exclude=None if labelled else {"label", "answers"})
    choices = given.pop("choices", [])
    if len(choices) == 1:
        return given | {"choices": choices[0]}
    return given | {f"{CHOICE_ROLE}{index}": name for index, name in enumerate(choices)}


def _loose_files(spec: SplitSpec) -> str | None:
    """Local CSV files are read here, since `datasets` would take a cell such as None or 007 for a value."""
    is_whole = "[" not in (spec.split or "")
    return (
        spec.data_files if spec.dataset == "csv" and is_whole and "://" not in str(spec.data_files) else None
    )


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
