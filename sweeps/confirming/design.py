"""What a confirmation compares. It is stored before any of its runs starts, and its result after them."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from shiftsweep.sweeps.search.ledger import Ledger
from shiftsweep.sweeps.search.records import TrialRecord
from shiftsweep.sweeps.search.space import CHOICE

CONFIRM = "confirm"  # names the study in the ledger, and its part of the storage

_KEY = "confirmations"


class Recipe(BaseModel):
    trial: int | None  # None for a baseline that the search never ran
    name: str
    params: dict[str, Any]  # all but the seed

    @classmethod
    def of(cls, record: TrialRecord) -> "Recipe":
        return cls(trial=record.number, name=f"trial {record.number}", params=without_seed(record.params))

    def with_seed(self, seed: int) -> dict[str, Any]:
        return {**self.params, "seed": seed}


class Design(BaseModel):
    finalists: list[Recipe]  # the first one's mean over the domains is the primary comparison
    baseline: Recipe
    seeds: list[int]
    metric: str
    domains: list[str]

    @property
    def recipes(self) -> list[Recipe]:
        return [*self.finalists, self.baseline]

    def runs(self) -> list[dict[str, Any]]:
        """Their settings, seed by seed, and each once."""
        distinct = {frozen(r.with_seed(s)): r.with_seed(s) for s in self.seeds for r in self.recipes}
        return list(distinct.values())


class Confirmation(BaseModel):
    design: Design
    notices: list[str]
    result: dict[str, Any] | None = None  # what `confirm --json` prints


def without_seed(params: Mapping[str, Any]) -> dict[str, Any]:
    """Nor with the number of its group, which changes nothing of a run."""
    return {name: value for name, value in params.items() if name not in ("seed", CHOICE)}


def frozen(value: object) -> object:
    """A hashable form, in which 3 equals 3.0."""
    if isinstance(value, Mapping):
        return frozenset((key, frozen(inner)) for key, inner in value.items())
    return tuple(map(frozen, value)) if isinstance(value, list) else value


def runs_by_settings(ledger: Ledger) -> dict[object, TrialRecord]:
    return {frozen(record.params): record for record in ledger.records.values() if record.params}


def confirmations(ledger: Ledger | None) -> list[Confirmation]:
    """Of the confirmation study, the current one last."""
    stored = ledger.study.user_attrs.get(_KEY, []) if ledger else []
    return list(map(Confirmation.model_validate, stored))


def make_current(ledger: Ledger, confirmation: Confirmation) -> None:
    others = [each for each in confirmations(ledger) if each.design != confirmation.design]
    ledger.study.set_user_attr(_KEY, [each.model_dump() for each in (*others, confirmation)])


def first_runs(ledger: Ledger | None) -> dict[int, TrialRecord]:
    """For each confirmed trial, its completed run on the first fresh seed, which no score has chosen."""
    runs = runs_by_settings(ledger) if ledger else {}
    return {
        recipe.trial: run
        for each in confirmations(ledger)
        for recipe in each.design.recipes
        if recipe.trial is not None
        and (run := runs.get(frozen(recipe.with_seed(each.design.seeds[0]))))
        and run.outcome == "complete"
    }


def recipe_names(designs: Sequence[Design]) -> dict[object, str]:
    return {frozen(recipe.params): recipe.name for design in designs for recipe in design.recipes}
