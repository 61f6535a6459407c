"""A sweep as the report's sections see it."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from shiftsweep.analysis.report.page import Cell
from shiftsweep.infra.names import domains_named
from shiftsweep.sweeps.config.arms import PLAIN, method_name
from shiftsweep.sweeps.estimating.latest import estimates_of
from shiftsweep.sweeps.formatting.leaderboard import Entry, leaderboard_entries
from shiftsweep.sweeps.store.records import TrialRecord
from shiftsweep.sweeps.store.results import Results
from shiftsweep.sweeps.store.sweep import Sweep
from shiftsweep.sweeps.wording import score_text, settings_line


class ReportData(Sweep):
    """A sweep with its results, and the views of them that several sections share."""

    def __init__(self, sweep: Sweep, results: Results, is_redacted: bool = False) -> None:
        super().__init__(sweep.manifest, sweep.paths)
        self.ledger, self.results = sweep.ledger, results
        self.is_redacted = is_redacted  # If true, the report is for a shared server, and may show no row.

    @cached_property
    def trials(self) -> list[TrialRecord]:
        return [record for record in self.ledger.records.values() if record.params]

    @cached_property
    def scored(self) -> list[TrialRecord]:
        """The completed and pruned trials that have an objective."""
        return [record for record in self.trials if record.outcome and "objective" in record.metrics]

    @cached_property
    def entries(self) -> list[Entry]:
        """The leaderboard's rows."""
        return leaderboard_entries(self.results)

    @cached_property
    def completed_entries(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.first["state"] == "complete"]

    @cached_property
    def methods(self) -> list[str]:
        """The methods, in the order that gives each the same colour in every chart."""
        names = {method_name(record.params) for record in self.trials}
        return sorted(names, key=lambda name: (name != PLAIN, name))

    @property
    def best(self) -> TrialRecord | None:
        return None if self.results.best is None else self.ledger.records[self.results.best]

    @property
    def verdict(self) -> Mapping[str, Any] | None:
        """The result of the latest confirmation, if that has finished."""
        confirmation = self.results.confirmation
        return confirmation if confirmation and "comparisons" in confirmation else None

    @property
    def metric(self) -> str:
        return self.results.objectives[0]

    @property
    def higher_is_better(self) -> bool:
        return self.results.directions[0] == "maximize"

    @cached_property
    def test_domains(self) -> list[str]:
        return [part.domain for part in self.manifest.data.parts if part.split == "test"]

    @cached_property
    def sources(self) -> frozenset[str]:
        """The domains that any completed trial was trained on."""
        return frozenset(domain for record in self.completed for domain in record.trained_on)

    @cached_property
    def unseen_domains(self) -> set[str]:
        """The test domains that no trial was trained on, and whose labels chose none."""
        seen = set(self.sources)
        if not isinstance(self.results.select_on, str):
            all_domains = [part.domain for part in self.manifest.data.parts]
            for name in self.results.select_on:
                seen.update(domains_named(name, all_domains))
        return set(self.test_domains) - seen

    @cached_property
    def read_unlabelled(self) -> list[str]:
        """The test domains whose unlabelled text a trial, or the choice between trials, has read."""
        read = {domain for record in self.trials for domain in record.adapted_to}
        if self.results.select_on == "unlabelled":
            with_text = {part.domain for part in self.manifest.data.parts if part.split == "unlabelled"}
            read |= with_text - set(self.sources) or with_text
        return [domain for domain in self.test_domains if domain in read]

    @cached_property
    def estimates(self) -> list[dict[str, Any]]:
        """The best trial's estimated accuracy on each unlabelled target."""
        return estimates_of(self, self.best) if self.best else []

    def test_score(self, entry: Entry, domain: str) -> float | None:
        return entry.metric(f"test/{domain}/{self.metric}")

    def settings(self, record: TrialRecord) -> str:
        return settings_line(record.params, self.results.searched)


def score_cell(value: float | None) -> Cell:
    return Cell(score_text(value), value)


def count_cell(value: int | None) -> Cell:
    return Cell("" if value is None else str(value), value)
