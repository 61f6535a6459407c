"""A sweep file with every default filled in, as a sweep's folder stores it."""

from typing import Any

from pydantic import BaseModel

from shiftsweep.sweeps.config.distributions import Choice, Distribution, from_written, spanning
from shiftsweep.sweeps.config.space import ADDED_SETTINGS, CHOICE
from shiftsweep.sweeps.config.spec import PrunerName, Resources, SearchSpec


class ResolvedSearch(SearchSpec):
    trials: int
    pruner: PrunerName


class ResolvedConfig(BaseModel, frozen=True):
    """It has the keys of `Spec` without their rules, so that a stricter rule never locks a stored sweep."""

    name: str
    task: str
    model: Any
    trust_remote_code: bool
    labels: list[str] | None
    metrics: list[str] = []
    domains: dict[str, dict[str, Any]]
    params: dict[str, Any]
    search: ResolvedSearch
    resources: Resources
    keep: int
    text_sample: int | None
    tracking: str | None
    experiment: str | None = None
    ledger: str | None
    storage: str | None

    @property
    def experiment_name(self) -> str:
        return self.experiment or self.name

    def distribution(self, name: str) -> Distribution:
        """Return the distribution of a hyperparameter, without importing the sweep's methods."""
        groups = self.params.get(CHOICE, [])
        if name == CHOICE:
            return Choice(list(range(len(groups))))
        if in_groups := [from_written(group[name]) for group in groups if name in group]:
            return spanning(in_groups)
        block, dot, key = name.partition(".")
        if name in ADDED_SETTINGS and block not in self.params:
            return Choice([ADDED_SETTINGS[name]])
        written = self.model if name == "model" else self.params[block]
        return from_written(written[key] if dot else written)
