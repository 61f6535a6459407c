"""One split of the sweep file, read as it is written."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shiftsweep.infra.files import user_path
from shiftsweep.infra.tables import Layout, Table, read_dataset, read_table
from shiftsweep.sweeps.data.columns import Picker, named_column
from shiftsweep.sweeps.file.spec import DomainSpec, SplitSpec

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

    def records(self) -> Iterator[dict[str, Any]]:
        """Each row's values by their roles, lists and objects included."""
        columns = map(self.table.values, self.columns.values())
        return (dict(zip(self.columns, values, strict=True)) for values in zip(*columns, strict=True))


def local_path(written: str, base: Path) -> Path:
    return base / user_path(written.replace("\\", "/"))


def read_split(name: str, domain: DomainSpec, key: str, base: Path, reader: "Reader") -> Reading:
    spec = domain.splits()[key]
    given = _given_columns(spec, labelled=key != "unlabelled")
    if path := spec.path or _loose_files(spec):
        header = tuple(spec.header) if isinstance(spec.header, list) else spec.header
        layout = Layout(spec.delimiter, spec.encoding, header, spec.sheet, spec.quotes)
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
