"""The file of rows to label, and reading it when it comes back from a spreadsheet."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from shiftsweep.analysis.estimates.sampling import LEAST_SAMPLE, MOST_SAMPLE
from shiftsweep.analysis.predictions import UNLABELLED, labels_of, predictions_table
from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.names import tidy
from shiftsweep.infra.tables import Frame, Table
from shiftsweep.infra.tables.writing import inert, require_known_format, write_table
from shiftsweep.sweeps.result_types import SampleResult

RANDOM_ADVICE = "If you drew these rows yourself, each with the same chance, add --random-sample."

_LEAST_LABELS = 10
_COMPARED_LETTERS = 30


@dataclass(frozen=True)
class Budget:
    """The options of `estimate` that draw rows to label, and that read their labels."""

    sample: int | None = None
    out: Path | None = None
    labels: Sequence[Path | Frame] = ()
    is_random: bool = False

    def __post_init__(self) -> None:
        if (self.sample is None) != (self.out is None):
            raise InputError("--sample and --out go together, as in --sample 100 --out todo.csv.")
        if self.sample is not None and not LEAST_SAMPLE <= self.sample <= MOST_SAMPLE:
            raise InputError(
                f"--sample is {self.sample}, but must be from {LEAST_SAMPLE} to {MOST_SAMPLE:,}."
            )
        if self.is_random and not self.labels:
            raise InputError(
                "--random-sample says how the rows of --labels were drawn. Add that, or remove it."
            )
        if self.out:
            require_known_format(self.out)
            if self.out.exists():
                raise InputError(f"{self.out} exists already, and may hold labels. Name another file.")


@dataclass(frozen=True)
class Pool:
    """The target's rows. `columns` takes their positions, and gives what a labeller has to read."""

    name: str
    row_ids: Sequence[object]
    classes: Sequence[str]
    columns: Callable[[Sequence[int]], Mapping[str, list[str]]]
    advice: str = "one of"
    # A task whose labels are no classes reads a table's, given the positions of its rows.
    read: Callable[[Table, Sequence[int]], list[str | None]] | None = None

    def labels_in(self, table: Table, positions: Sequence[int]) -> list[str | None]:
        if self.read and table.find("label"):
            return self.read(table, positions)
        return [
            None if label == UNLABELLED else self.classes[label] for label in labels_of(table, self.classes)
        ]

    @cached_property
    def position_of(self) -> dict[str, int]:
        return {tidy(inert(str(row_id))): position for position, row_id in enumerate(self.row_ids)}


@dataclass(frozen=True)
class Returned:
    """A row of a labelled file."""

    label: str | None
    place: str


def write_rows(pool: Pool, rows: Sequence[int], budget: Budget, domain: str | None) -> SampleResult:
    """Write the rows in the target's order, which says nothing of the model's guess."""
    assert budget.out
    assert budget.sample
    if not rows:
        raise InputError(f"Every row of {pool.name} has been drawn already. Label those, and use --labels.")
    rows = sorted(rows)
    columns = {"row_id": [pool.row_ids[row] for row in rows], **pool.columns(rows), "label": [""] * len(rows)}
    write_table(columns, budget.out)
    warnings = [f"{pool.name} has only {len(rows):,} rows left to draw."] if len(rows) < budget.sample else []
    file, classes = str(budget.out.resolve()), list(pool.classes)
    return {
        "file": file,
        "domain": domain,
        "rows": len(rows),
        "classes": classes,
        "advice": pool.advice,
        "warnings": warnings,
    }


def read_labels(files: Sequence[Path | Frame], pool: Pool) -> dict[int, Returned]:
    """Return the files' rows, by their positions in the pool."""
    returned: dict[int, Returned] = {}
    for file in files:
        table = predictions_table(file, ("row_id", "text", "label"))
        if not table.find("row_id"):
            raise InputError(
                f"{table.source} has no column `row_id`, which says what row a label is for. It has "
                f"{listed(table.names)}. Fill in the file that --sample wrote."
            )
        positions = _positions(table, pool)
        _require_same_texts(table, positions, pool)
        labels = pool.labels_in(table, list(positions.values()))
        for index, position in positions.items():
            row = Returned(labels[index], table.place(index))
            earlier = returned.get(position)
            if earlier and earlier.label and row.label and earlier.label != row.label:
                raise InputError(
                    f"{row.place}: row_id {pool.row_ids[position]} is {row.label} here, but {earlier.label} "
                    f"in {earlier.place}. Correct one."
                )
            if not (earlier and earlier.label):
                returned[position] = row
    return returned


def require_sample_metric(metric: str, of_task: Sequence[str]) -> None:
    if metric not in (names := of_task or ("accuracy", "macro_f1")):
        raise InputError(f"--metric is {metric}, but --labels estimates {' and '.join(names)}. Remove one.")


def require_enough(labels: Mapping[int, str | None]) -> None:
    if (count := sum(label is not None for label in labels.values())) < _LEAST_LABELS:
        raise InputError(
            f"Only {count} rows have a label, and an estimate needs {_LEAST_LABELS}. Fill in the column "
            "`label`, and save the file."
        )


def _positions(table: Table, pool: Pool) -> dict[int, int]:
    positions = {}
    for index, written in enumerate(table.cells("row_id")):
        if (position := pool.position_of.get(tidy(inert(written)))) is None:
            raise InputError(
                f"{table.place(index)}: `row_id` is {written[:80]!r}, which is no row of {pool.name}. "
                "Restore it from the file that --sample wrote."
            )
        positions[index] = position
    return positions


def _require_same_texts(table: Table, positions: Mapping[int, int], pool: Pool) -> None:
    """Refuse ids that are another file's, or that were sorted without their rows."""
    expected = pool.columns(list(positions.values())).get("text") if table.find("text") else None
    if not expected:
        return
    pairs = zip(table.cells("text"), expected, strict=True)
    wrong = [index for index, (text, own) in enumerate(pairs) if text and _letters(text) != _letters(own)]
    if len(wrong) > len(expected) / 2:
        raise InputError(
            f"{table.place(wrong[0])}: the text is not that of its `row_id` in {pool.name}, as in "
            f"{len(wrong):,} of {len(expected):,} rows. Check that the file is for this target, and that no "
            "column was sorted alone."
        )


def _letters(text: str) -> str:
    """Return what is left of a text however a spreadsheet has cut, quoted or encoded it."""
    return re.sub("[^a-z0-9]", "", text.encode("ascii", "ignore").decode().lower())[:_COMPARED_LETTERS]
