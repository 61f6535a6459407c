"""`select_on: unlabelled`: scoring the completed trials by their predictions on the targets' text."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from shiftsweep.analysis.agreement import Answers, guarded_agreements
from shiftsweep.analysis.predictions import stored_table
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.trainables.config import predictions_file

_MOST_ROWS = 10_000  # More rows of a domain would slow the driver, and hardly change a score.


class UnlabelledSelection:
    """`row_ids` has the rows of each target that selection may read."""

    def __init__(
        self, storage: Storage, row_ids: Mapping[str, NDArray[np.int64]], validation_rows: int
    ) -> None:
        self._storage, self._validation_rows = storage, validation_rows
        self._row_ids = {
            domain: np.random.default_rng(0).permutation(ids)[:_MOST_ROWS] for domain, ids in row_ids.items()
        }
        self._answers: dict[int, Answers] = {}
        self._codes: dict[object, int] = {}

    def update(self, ledger: Ledger) -> None:
        """Score every completed trial again, since each new one has a vote."""
        objectives = {
            number: record.objectives[0] for number, record in ledger.records.items() if record.objectives
        }
        for number in objectives.keys() - self._answers.keys():
            self._answers[number] = [self._read(number, domain) for domain in self._row_ids]
        ledger.record_agreements(guarded_agreements(self._answers, objectives, self._validation_rows))

    def _read(self, number: int, domain: str) -> NDArray[np.int64]:
        with self._storage.fetch(predictions_file(number, "unlabelled", domain)) as path:
            table = stored_table(path)
        is_read = np.isin(table["row_id"].to_numpy(), self._row_ids[domain])
        answers = table["prediction"].filter(is_read).to_pylist()
        return np.array([self._codes.setdefault(repr(answer), len(self._codes)) for answer in answers])
