"""What a confirmation compares. It is stored before any of its runs starts, and its result after them."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, model_validator

from shiftsweep.sweeps.config.space import frozen, without_seed
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.migration import migrated
from shiftsweep.sweeps.store.records import TrialRecord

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


class Matchup(BaseModel):
    """A finalist and the recipes that it is compared with."""

    finalist: Recipe
    baseline: Recipe
    # For a finalist that is not plain: itself trained plainly, and the best plain trial with its sources.
    control: Recipe | None = None
    plain: Recipe | None = None
    targets: list[str]  # the test domains that its mean covers

    @property
    def recipes(self) -> list[Recipe]:
        return [recipe for recipe in (self.finalist, self.baseline, self.plain, self.control) if recipe]


class Design(BaseModel):
    matchups: list[Matchup]  # the first one's mean is the primary comparison
    seeds: list[int]
    metric: str
    domains: list[str]

    @property
    def recipes(self) -> list[Recipe]:
        return [recipe for matchup in self.matchups for recipe in matchup.recipes]

    def runs(self) -> list[dict[str, Any]]:
        """Their settings, seed by seed, and each once."""
        distinct = {frozen(r.with_seed(s)): r.with_seed(s) for s in self.seeds for r in self.recipes}
        return list(distinct.values())


class Confirmation(BaseModel):
    design: Design
    notices: list[str]
    leaders: list[int] = []  # the search's leading trials when it was designed
    result: dict[str, Any] | None = None  # what `confirm --json` prints
    is_migrated: bool = False  # from a design that had no matched controls

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, stored: dict[str, Any]) -> dict[str, Any]:
        return migrated(stored)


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
    """A control that has the settings of a trial goes by the trial's name."""
    recipes = [recipe for design in designs for recipe in design.recipes]
    recipes.sort(key=lambda recipe: recipe.trial is not None)
    return {frozen(recipe.params): recipe.name for recipe in recipes}
