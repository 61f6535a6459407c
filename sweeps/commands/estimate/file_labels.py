"""A label budget for a target's file. Nothing is stored, since its predictions decide the rows to draw."""

from collections.abc import Mapping, Sequence

import numpy as np

from shiftsweep.analysis.estimates.sampling import Strata
from shiftsweep.analysis.estimates.sides import Side
from shiftsweep.infra.errors import InputError
from shiftsweep.infra.names import tidy
from shiftsweep.sweeps.commands.estimate.label_files import (
    RANDOM_ADVICE,
    Budget,
    Pool,
    Returned,
    read_labels,
    require_enough,
    write_rows,
)
from shiftsweep.sweeps.estimating.with_labels import Json, as_sample, summary
from shiftsweep.sweeps.result_types import SampleResult
from shiftsweep.sweeps.store.label_samples import LabelSample

_LEAST_RETURNED = 0.8  # Up to a fifth of a sample's rows may have been deleted, and then count as blank.


class TargetFile:
    def __init__(self, target: Side, budget: Budget) -> None:
        self._table, self._budget = target.table, budget
        if not target.classes:
            raise InputError(
                f"{self._table.source} needs a `prob_<class>` for each class, for --sample and --labels."
            )
        # Rows are taken in the order of their ids, so that the file's own order does not matter.
        ids = self._row_ids()
        self._order = sorted(range(len(ids)), key=lambda row: (len(str(ids[row])), str(ids[row])))
        self._p_NC = target.p_NC[self._order]
        self._pool = Pool(self._table.source, [ids[row] for row in self._order], target.classes, self._texts)
        self._strata = Strata.of(self._p_NC, by_class=True)
        self._sample = LabelSample(strata=self._strata.of_row_N.tolist(), shares=[])
        if budget.labels:
            self._add_labels(read_labels(budget.labels, self._pool))

    def draw(self) -> SampleResult:
        assert self._budget.sample
        if not self._table.find("text"):
            raise InputError(f"{self._table.source} has no column `text` to label. Add or rename one.")
        drawn = self._strata.draw(self._budget.sample, self._sample.counted)
        return write_rows(self._pool, drawn, self._budget, None)

    def summary(self) -> Json:
        sample = as_sample(self._sample, self._pool.classes)
        return {"domain": None} | summary({None: self._p_NC}, sample, by_class=True)

    def _row_ids(self) -> list[object]:
        if not self._table.find("row_id"):
            return list(range(len(self._table)))
        ids: dict[str, object] = {}
        for row, written in enumerate(self._table.cells("row_id")):
            if not (key := tidy(written)) or key in ids:
                raise InputError(
                    f"{self._table.place(row)}: `row_id` is {written[:80]!r}, but each row needs one of its "
                    "own. Correct it, or remove the column."
                )
            ids[key] = int(key) if key.isascii() and key.isdigit() else written
        return list(ids.values())

    def _texts(self, positions: Sequence[int]) -> Mapping[str, list[str]]:
        texts = {name: self._table.cells(name) for name in ("text", "text_pair") if self._table.find(name)}
        return {
            name: [cells[self._order[position]] for position in positions] for name, cells in texts.items()
        }

    def _add_labels(self, returned: Mapping[int, Returned]) -> None:
        self._sample.labels = {position: row.label for position, row in returned.items()}
        require_enough(self._sample.labels)
        if self._budget.is_random:
            self._sample.random_rows = sorted(returned)
            return
        order = self._strata.draw(len(self._p_NC))
        drawn = order[: np.flatnonzero(np.isin(order, list(returned)))[-1] + 1]
        if len(returned) < _LEAST_RETURNED * len(drawn):
            raise InputError(
                f"{returned[drawn[-1]].place}: row_id {self._pool.row_ids[drawn[-1]]} is not among the first "
                f"{len(returned):,} rows that --sample draws from {self._pool.name}. Give the file of every "
                f"round, each with --labels, and leave in any rows without a label. {RANDOM_ADVICE}"
            )
        self._sample.rounds = [drawn]
