"""Choosing finalists, baseline and seeds. It goes by objectives and settings, and reads no test score."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count, islice
from typing import Any

from shiftsweep.infra.errors import InputError, listed, suggest
from shiftsweep.infra.fingerprints import derived_seed
from shiftsweep.sweeps.confirming.baselines import default_recipe, is_plain, plain_version
from shiftsweep.sweeps.confirming.choices import MOST_FINALISTS, SEEDS, Choices
from shiftsweep.sweeps.confirming.design import Confirmation, Design, Recipe, frozen, without_seed
from shiftsweep.sweeps.confirming.judging import clusters_of
from shiftsweep.sweeps.folder.manifest import Manifest
from shiftsweep.sweeps.plan import Plan
from shiftsweep.sweeps.results import has_more
from shiftsweep.sweeps.search.ledger import Ledger
from shiftsweep.sweeps.search.records import TrialRecord, ranked


def choose(choices: Choices, plan: Plan, search: Ledger, manifest: Manifest) -> Confirmation:
    notices: list[str] = []
    records = {number: record for number, record in search.records.items() if record.params}
    domains = _test_domains(plan, notices)
    order = ranked(records.values(), search.directions)
    named = [_named(records, number, "--trial") for number in dict.fromkeys(choices.trials)]
    if not named and not any(record.objectives for record in order):
        raise InputError(
            "No completed trial has a validation score to choose finalists by. "
            "Resume the sweep, or name them with --trial."
        )
    if choices.against is None:
        baseline = _baseline(plan, list(records.values()), order, (named or order)[0], notices)
    else:
        baseline = Recipe.of(_named(records, choices.against, "--against"))
    if any(record.number == baseline.trial for record in named):
        raise InputError(
            f"Trial {baseline.trial} is the best plain trial, and so the baseline. Use --against."
        )
    finalists = [Recipe.of(record) for record in named or _best(choices, plan, order, baseline, notices)]
    if len(finalists) > MOST_FINALISTS:
        raise InputError(
            f"That makes {len(finalists)} finalists, over the limit of {MOST_FINALISTS}. Use --top."
        )
    if has_more(search, manifest):
        notices.append("The search was unfinished when the finalists were chosen.")

    used = {record.params["seed"] for record in records.values()}
    fresh = (
        seed for at in count() if (seed := derived_seed(plan.spec.search.seed, "confirm", at)) not in used
    )
    design = Design(
        finalists=finalists,
        baseline=baseline,
        seeds=list(islice(fresh, choices.seeds or SEEDS)),
        metric=_metric(plan, notices),
        domains=domains,
    )
    return Confirmation(design=design, notices=notices)


def _test_domains(plan: Plan, notices: list[str]) -> list[str]:
    units = {p.domain: len(set(clusters_of(p.rows))) for p in plan.corpus.parts if p.split == "test"}
    if lone := [domain for domain, own in units.items() if own < 2]:
        notices.append(f"Left out for having one test example or passage: {listed(lone)}.")
    if len(lone) == len(units):
        raise InputError(
            "A verdict needs a test split with two examples or passages, as the validation data has chosen "
            "the finalists. Give a domain a `test` split, in a new sweep."
        )
    return [domain for domain in units if domain not in lone]


def _metric(plan: Plan, notices: list[str]) -> str:
    metric = plan.spec.search.objective[0]
    if (plan.spec.task, metric) == ("extractive_qa", "loss"):
        notices.append("The verdict is on f1, as a question has no loss of its own.")
        return "f1"
    return metric


def _named(records: Mapping[int, TrialRecord], number: int, flag: str) -> TrialRecord:
    if number not in records:
        raise InputError(f"{flag} {number} is no trial of this sweep. `shiftsweep status` lists them.")
    return records[number]


def _baseline(
    plan: Plan,
    records: Sequence[TrialRecord],
    order: Sequence[TrialRecord],
    leader: TrialRecord,
    notices: list[str],
) -> Recipe:
    if all(is_plain(record.params) for record in records):
        return default_recipe(plan)
    if best := next((record for record in order if is_plain(record.params)), None):
        return Recipe.of(best)
    notices.append(
        "No plain trial has completed, so the baseline is not tuned, which flatters the finalists."
    )
    return plain_version(leader)


def _best(
    choices: Choices, plan: Plan, order: Sequence[TrialRecord], baseline: Recipe, notices: list[str]
) -> list[TrialRecord]:
    by = choices.by or ("method" if "method" in plan.space.searched and not choices.top else None)
    if by:
        order = _first_of_each(order, _searched_key(by, plan))
    recipes = _first_of_each(order, None)
    others = [record for record in recipes if without_seed(record.params) != baseline.params]
    if not others:
        raise InputError(
            f"No completed trial differs from the baseline, {baseline.name}, in more than its seed. "
            "Search more settings, or name two trials with --trial and --against."
        )
    if others[0] is not recipes[0]:
        notices.append(f"The search's best, trial {recipes[0].number}, has the baseline's settings.")
    return others[: choices.top or (None if by else 1)]


def _searched_key(written: str, plan: Plan) -> str:
    keys = [name for name in plan.space.searched if name != "seed"]
    given = written.strip().removeprefix("params.")
    key = next((name for name in (given, given.lower().replace("-", "_")) if name in keys), None)
    if key is None:
        hint = suggest(given, keys) if keys else "It has none."
        raise InputError(f"--by is {written}, which is no searched setting of this sweep. {hint}")
    if plan.space.dimensions[key].values is None:
        raise InputError(f"--by is {key}, a range in which every trial has its own value. Use --top.")
    return key


def _first_of_each(records: Iterable[TrialRecord], key: str | None) -> list[TrialRecord]:
    """For each value of a setting, or without a key for each recipe."""
    firsts: dict[Any, TrialRecord] = {}
    for record in records:
        firsts.setdefault(frozen(record.params.get(key) if key else without_seed(record.params)), record)
    return list(firsts.values())
