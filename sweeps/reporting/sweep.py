"""A sweep as the report's sections see it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from shiftsweep.analysis.report.page import Cell
from shiftsweep.sweeps.folder.manifest import Manifest
from shiftsweep.sweeps.folder.places import Places
from shiftsweep.sweeps.results import Results
from shiftsweep.sweeps.search.ledger import Ledger
from shiftsweep.sweeps.search.records import TrialRecord, ranked
from shiftsweep.sweeps.wording import score_text, settings_line


@dataclass(frozen=True)
class Sweep:
    manifest: Manifest
    places: Places
    ledger: Ledger
    results: Results

    @cached_property
    def trials(self) -> list[TrialRecord]:
        return [record for record in self.ledger.records.values() if record.params]

    @cached_property
    def completed(self) -> list[TrialRecord]:
        """The best first."""
        return ranked(self.trials, self.results.directions)

    @cached_property
    def scored(self) -> list[TrialRecord]:
        """The completed and pruned trials that have an objective."""
        return [record for record in self.trials if record.outcome and "objective" in record.metrics]

    @property
    def best(self) -> TrialRecord | None:
        return None if self.results.best is None else self.ledger.records[self.results.best]

    @property
    def metric(self) -> str:
        return self.results.objectives[0]

    @property
    def higher_is_better(self) -> bool:
        return self.results.directions[0] == "maximize"

    @cached_property
    def test_domains(self) -> list[str]:
        return [part.domain for part in self.manifest.data.parts if part.split == "test"]

    def test_score(self, record: TrialRecord, domain: str) -> float | None:
        return record.metrics.get(f"test/{domain}/{self.metric}")

    def mean_test_score(self, record: TrialRecord, domains: Sequence[str] | None = None) -> float | None:
        scores = [self.test_score(record, d) for d in (self.test_domains if domains is None else domains)]
        known = [score for score in scores if score is not None]
        return fmean(known) if known else None

    def unseen_by(self, record: TrialRecord) -> list[str]:
        return [domain for domain in self.test_domains if domain not in record.trained_on]

    def settings(self, record: TrialRecord) -> str:
        return settings_line(record.params, self.results.searched)


def score_cell(value: float | None) -> Cell:
    return Cell(score_text(value), value)


def count_cell(value: int | None) -> Cell:
    return Cell("" if value is None else str(value), value)
