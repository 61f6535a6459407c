"""One split of the sweep file, read as it is written."""

from dataclasses import dataclass
from pathlib import Path

from shiftsweep.infra.tables import Layout, Table, read_dataset, read_table
from shiftsweep.sweeps.data.columns import choose_columns, named_column, wanted_names
from shiftsweep.sweeps.file.spec import DomainSpec, SplitSpec


@dataclass(frozen=True)
class Reading:
    domain: str
    key: str  # a split's name, or "data"
    spec: SplitSpec
    table: Table
    columns: dict[str, str]  # role, then the table's name for it


def local_path(written: str, base: Path) -> Path:
    return base / Path(written.replace("\\", "/")).expanduser()


def read_split(name: str, domain: DomainSpec, key: str, base: Path) -> Reading:
    spec = domain.splits()[key]
    if spec.path:
        header = tuple(spec.header) if isinstance(spec.header, list) else spec.header
        layout = Layout(spec.delimiter, spec.encoding, header, spec.sheet)
        wanted = wanted_names(spec.columns, domain.domain_column)
        table = read_table(local_path(spec.path, base), wanted, layout)
    else:
        table = _dataset(spec, key, base)
    columns = choose_columns(table, spec.columns, labelled=key != "unlabelled")
    if domain.domain_column:
        columns["domain"] = named_column(table, domain.domain_column, "domain_column")
    return Reading(name, key, spec, table, columns)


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
