"""What a confirmation compares. It is stored before any of its runs starts, and its result after them."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, model_validator

from shiftsweep.sweeps.config.space import hashable, with_added_settings, without_seed
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.records import TrialRecord

CONFIRM = "confirm"  # This names the study in the ledger, and its folder in the storage.

MOST_SEEDS = 100
_KEY = "confirmations"


class Recipe(BaseModel):
    trial: int | None  # This is None for a baseline that the search never ran.
    name: str
    params: Annotated[dict[str, Any], AfterValidator(with_added_settings)]  # These lack the seed.

    @classmethod
    def of(cls, record: TrialRecord) -> "Recipe":
        return cls(trial=record.number, name=f"trial {record.number}", params=without_seed(record.params))

    def with_seed(self, seed: int) -> dict[str, Any]:
        return {**self.params, "seed": seed}


class Matchup(BaseModel):
    """A finalist and the recipes that it is compared with."""

    finalist: Recipe
    baseline: Recipe
    # A finalist with a method also meets itself trained plainly, and the best plain trial with its sources.
    control: Recipe | None = None
    plain: Recipe | None = None
    targets: list[str]  # Its mean covers these test domains.

    @property
    def recipes(self) -> list[Recipe]:
        return [recipe for recipe in (self.finalist, self.baseline, self.plain, self.control) if recipe]


class Design(BaseModel):
    matchups: list[Matchup]  # The first one's mean is the primary comparison.
    seeds: list[int]
    metric: str
    domains: list[str]
    split: Literal["test", "held_out"] = "test"  # With `held_out`, each source is scored when left out.

    @property
    def recipes(self) -> list[Recipe]:
        return [recipe for matchup in self.matchups for recipe in matchup.recipes]

    def runs(self) -> list[dict[str, Any]]:
        """Return the params of each distinct run, seed by seed."""
        runs = [recipe.with_seed(seed) for seed in self.seeds for recipe in self.recipes]
        return list({hashable(params): params for params in runs}.values())


def _complete_params(value: Any) -> Any:
    """Return a stored result in which every recipe has the settings that did not exist yet."""
    if isinstance(value, list):
        return [_complete_params(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: with_added_settings(inner) if key == "params" else _complete_params(inner)
        for key, inner in value.items()
    }


class Confirmation(BaseModel):
    design: Design
    notices: list[str]
    leaders: list[int] = []  # These trials led the search when it was designed.
    added_tests: list[str] = []  # `evaluate` had added these domains' test splits by then.
    # `confirm --json` prints this.
    result: Annotated[dict[str, Any] | None, AfterValidator(_complete_params)] = None
    is_migrated: bool = False  # A migrated design has no matched controls.

    @model_validator(mode="before")
    @classmethod
    def _from_stored(cls, stored: dict[str, Any]) -> dict[str, Any]:
        return _migrate(stored)


def runs_by_settings(ledger: Ledger) -> dict[object, TrialRecord]:
    return {hashable(record.params): record for record in ledger.records.values() if record.params}


def confirmations(ledger: Ledger | None) -> list[Confirmation]:
    """Return the confirmations in their study's ledger, with the current one last."""
    stored = ledger.study.user_attrs.get(_KEY, []) if ledger else []
    return list(map(Confirmation.model_validate, stored))


def make_current(ledger: Ledger, confirmation: Confirmation) -> None:
    others = [stored for stored in confirmations(ledger) if stored.design != confirmation.design]
    ledger.study.set_user_attr(_KEY, [stored.model_dump() for stored in (*others, confirmation)])


def first_runs(ledger: Ledger | None) -> dict[int, TrialRecord]:
    """Return each confirmed trial's completed run on the first fresh seed, which no score has chosen."""
    runs, firsts = runs_by_settings(ledger) if ledger else {}, {}
    for confirmation in confirmations(ledger):
        for recipe in confirmation.design.recipes:
            run = runs.get(hashable(recipe.with_seed(confirmation.design.seeds[0])))
            if recipe.trial is not None and run and run.outcome == "complete":
                firsts[recipe.trial] = run
    return firsts


def recipe_names(designs: Sequence[Design]) -> dict[object, str]:
    """Return each recipe's name. A control that has the params of a trial gets the trial's name."""
    recipes = [recipe for design in designs for recipe in design.recipes]
    recipes.sort(key=lambda recipe: recipe.trial is not None)
    return {hashable(recipe.params): recipe.name for recipe in recipes}


def _migrate(stored: dict[str, Any]) -> dict[str, Any]:
    """Return a stored confirmation in today's form. Its figures and verdicts stay as they are."""
    design = stored["design"]
    if not isinstance(design, dict) or "matchups" in design:
        return stored
    matchups = [
        {"finalist": finalist, "baseline": design["baseline"], "targets": design["domains"]}
        for finalist in design["finalists"]
    ]
    result = stored["result"] and _migrated_result(stored["result"])
    return stored | {"design": design | {"matchups": matchups}, "result": result, "is_migrated": True}


def _migrated_result(result: dict[str, Any]) -> dict[str, Any]:
    opponents = {"baseline": result["baseline"], "control": None, "plain": None, "targets": result["domains"]}
    return result | {
        "finalists": [finalist | opponents for finalist in result["finalists"]],
        "comparisons": [comparison | {"trained_on": None} for comparison in result["comparisons"]],
        "method_effects": [],
    }
