"""Choosing the finalists, their opponents and the seeds. No test score is read."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count, islice
from typing import Any

from shiftsweep.infra.errors import InputError, listed, suggest
from shiftsweep.infra.fingerprints import derived_seed
from shiftsweep.sweeps.commands.confirm.options import MOST_FINALISTS, SEEDS, ConfirmOptions
from shiftsweep.sweeps.commands.confirm.scored_rows import left_out_by_all, scored_domains
from shiftsweep.sweeps.config.arms import PLAIN_SETTINGS, arm_of, has_class_weights, is_plain, shared_settings
from shiftsweep.sweeps.config.params import defaults_of
from shiftsweep.sweeps.config.space import hashable, without_seed
from shiftsweep.sweeps.planning.defaults import default_rate
from shiftsweep.sweeps.planning.fits import possible_sources, sources_of
from shiftsweep.sweeps.planning.models import longest_inputs
from shiftsweep.sweeps.planning.plan import Plan
from shiftsweep.sweeps.store.confirmations import Confirmation, Design, Matchup, Recipe
from shiftsweep.sweeps.store.ledger import Ledger
from shiftsweep.sweeps.store.manifest import Manifest
from shiftsweep.sweeps.store.records import TrialRecord, rank_trials
from shiftsweep.sweeps.store.results import has_more, target_domains
from shiftsweep.sweeps.store.verdicts import leading_trials
from shiftsweep.trainables.settings import BY_NAME, EarlyStoppingSettings, LoraSettings, TrainingSettings
from shiftsweep.trainables.tasks.classes import coarser


def design_confirmation(
    choices: ConfirmOptions, plan: Plan, search: Ledger, manifest: Manifest
) -> Confirmation:
    notices: list[str] = []
    records = {number: record for number, record in search.records.items() if record.params}
    metric = _metric(plan, notices)
    domains = scored_domains(plan, metric, notices)
    order = rank_trials(records.values(), search.directions)
    named = [_named(records, number, "--trial") for number in dict.fromkeys(choices.trials)]
    if not named and not any(record.objectives for record in order):
        raise InputError(
            "No completed trial has a validation score to choose finalists by. "
            "Resume the sweep, or name them with --trial."
        )
    against = None if choices.against is None else _named(records, choices.against, "--against")
    pairing = _Pairing(plan, list(records.values()), order, domains, against)
    if named:
        matchups = [pairing.matchup(record) for record in named]
    else:
        matchups = _best(choices, plan, order, pairing, notices)
    for matchup in matchups:
        if matchup.finalist.trial == matchup.baseline.trial:
            which = "the best plain trial" if matchup.baseline == matchup.finalist else "the default recipe"
            raise InputError(
                f"Trial {matchup.baseline.trial} is {which}, and so the baseline. Use --against."
            )
        if matchup.plain and matchup.plain.trial is None:
            notices.append(
                f"No plain trial with the sources of {matchup.finalist.name} has completed, so it is "
                "compared only with plain training at its own hyperparameters."
            )
    if len(matchups) > MOST_FINALISTS:
        raise InputError(
            f"That makes {len(matchups)} finalists, over the limit of {MOST_FINALISTS}. Use --top."
        )
    if plan.held_out:
        domains = left_out_by_all(plan, matchups, domains)
        for matchup in matchups:
            matchup.targets = domains
        notices.append(
            "There is no test split, so each source is left out in turn, and its training rows are scored. "
            "That measures transfer between these sources."
        )
    if apart := pairing.scored_on_other_classes(matchups):
        problem = f"On {listed(apart)}, `merge` has these recipes scored on different classes"
        domains = [domain for domain in domains if domain not in apart]
        for matchup in matchups:
            matchup.targets = [domain for domain in matchup.targets if domain in domains]
            if not matchup.targets:
                raise InputError(f"{problem}. Name trials with the same sources, with --trial and --against.")
        notices.append(f"{problem}, so that is left out.")
    if has_more(search, manifest):
        notices.append("The search was unfinished when the finalists were chosen.")

    used = {record.params["seed"] for record in records.values()}
    fresh = (
        seed
        for index in count()
        if (seed := derived_seed(plan.spec.search.seed, "confirm", index)) not in used
    )
    design = Design(
        matchups=matchups,
        seeds=list(islice(fresh, choices.seeds or SEEDS)),
        metric=metric,
        domains=domains,
        split="held_out" if plan.held_out else "test",
    )
    leaders = [record.number for record in leading_trials(design, search)]
    return Confirmation(design=design, notices=notices, leaders=leaders)


class _Pairing:
    """It finds a finalist's opponents. `order` has the completed trials, with the best first."""

    def __init__(
        self,
        plan: Plan,
        records: Sequence[TrialRecord],
        order: Sequence[TrialRecord],
        domains: Sequence[str],
        against: TrialRecord | None,
    ) -> None:
        self._plan, self._domains = plan, domains
        self._plain_trials = [record for record in order if is_plain(record.params)]
        self._all_sources = {domain for record in records for domain in self.sources(record.params)}
        self._against = Recipe.of(against) if against else None
        self._has_methods = not all(is_plain(record.params) for record in records)

    def sources(self, params: Mapping[str, Any]) -> frozenset[str]:
        return frozenset(sources_of(params["sources"], self._plan.corpus) if params["epochs"] else ())

    def matchup(self, record: TrialRecord) -> Matchup:
        finalist, sources = Recipe.of(record), self.sources(record.params)
        control = plain = None
        if is_plain(record.params):
            baseline = self._against or self._plain_baseline(record, sources)
        else:
            control = matched_control(finalist)
            plain = self._best_plain(sources) or control
            baseline = self._against or plain
        sources |= self.sources(baseline.params)
        targets = target_domains(self._domains, self._all_sources | sources, sources)
        return Matchup(finalist=finalist, baseline=baseline, control=control, plain=plain, targets=targets)

    def scored_on_other_classes(self, matchups: Sequence[Matchup]) -> list[str]:
        """Return the test domains on which the recipes' scores would not compare."""
        classes = self._plan.corpus.classes
        source_sets = {self.sources(recipe.params) for matchup in matchups for recipe in matchup.recipes}
        learnt = {classes.learnt_from(sorted(sources)) for sources in source_sets if sources}
        return [
            domain
            for domain in self._domains
            if len({coarser(grouping, classes.grouping(domain)) for grouping in learnt}) > 1
        ]

    def _plain_baseline(self, record: TrialRecord, sources: frozenset[str]) -> Recipe:
        """Return the opponent of a finalist without a method."""
        if has_class_weights(record.params):
            for other in self._plain_trials:
                if not has_class_weights(other.params) and self.sources(other.params) == sources:
                    return Recipe.of(other)
        return (self._best_plain(None) if self._has_methods else None) or self._default()

    def _default(self) -> Recipe:
        """Return the default settings, with the number of any trial that has them."""
        recipe = default_recipe(self._plan)
        matching = (
            record.number for record in self._plain_trials if record.recipe == hashable(recipe.params)
        )
        return recipe.model_copy(update={"trial": next(matching, None)})

    def _best_plain(self, sources: frozenset[str] | None) -> Recipe | None:
        for record in self._plain_trials:
            if sources is None or self.sources(record.params) == sources:
                return Recipe.of(record)
        return None


def _metric(plan: Plan, notices: list[str]) -> str:
    metric = plan.spec.search.objective[0]
    if not plan.task.metric(metric).is_resamplable:
        default = plan.task.metrics[0].name
        notices.append(f"The verdict is on {default}, as a single row has no {metric} of its own.")
        return default
    return metric


def _named(records: Mapping[int, TrialRecord], number: int, flag: str) -> TrialRecord:
    if number not in records:
        raise InputError(f"{flag} {number} is no trial of this sweep. `shiftsweep status` lists them.")
    return records[number]


def _best(
    choices: ConfirmOptions, plan: Plan, order: Sequence[TrialRecord], pairing: _Pairing, notices: list[str]
) -> list[Matchup]:
    """Return the matchups of the best trials: by default, each method's best for each set of sources."""
    with_method = [record for record in order if not is_plain(record.params)]
    most = choices.top
    if choices.by:
        key = _searched_key(choices.by, plan)
        candidates = _first_of_each(order, lambda record: hashable(record.params.get(key)))
    elif with_method and not choices.top:
        # Against a trial that the user has named, plain training is a method like the others.
        rivals = with_method if choices.against is None else order
        candidates = _first_of_each(
            rivals, lambda record: (arm_of(record.params), pairing.sources(record.params))
        )
    else:
        candidates, most = _first_of_each(order, lambda record: record.recipe), choices.top or 1

    matchups: list[Matchup] = []
    for record in candidates:
        matchup = pairing.matchup(record)
        if matchup.finalist.params != matchup.baseline.params:
            matchups.append(matchup)
        elif record is order[0]:
            notices.append(f"The search's best, trial {record.number}, has the baseline's settings.")
        if len(matchups) == most:
            break
    if not matchups:
        raise InputError(
            f"No completed trial differs from the baseline, {matchup.baseline.name}, in more than its seed. "
            "Search more settings, or name two trials with --trial and --against."
        )
    return matchups


def _searched_key(written: str, plan: Plan) -> str:
    keys = [name for name in plan.space.searched if name != "seed"]
    given = written.strip().removeprefix("params.")
    key = given if given in keys else given.lower().replace("-", "_")
    if key not in keys:
        hint = suggest(given, keys) if keys else "It has none."
        raise InputError(f"--by is {written}, which is no searched setting of this sweep. {hint}")
    if plan.space.dimensions[key].values is None:
        raise InputError(f"--by is {key}, a range in which every trial has its own value. Use --top.")
    return key


def _first_of_each(records: Iterable[TrialRecord], key: Callable[[TrialRecord], object]) -> list[TrialRecord]:
    firsts: dict[object, TrialRecord] = {}
    for record in records:
        firsts.setdefault(key(record), record)
    return list(firsts.values())


def matched_control(finalist: Recipe) -> Recipe:
    """Return the finalist's own model, sources, mixture and hyperparameters, trained plainly."""
    params = shared_settings(finalist.params) | PLAIN_SETTINGS
    return Recipe(trial=None, name=f"{finalist.name} trained plainly", params=params)


def default_recipe(plan: Plan) -> Recipe:
    """Return the recipe in which each searched hyperparameter has its default.

    What the sweep file fixes stays. Of several models or groups, the first is taken.
    """
    space = plan.space.plain[0]
    model = space.candidates("model")[0]
    defaults = defaults_of(TrainingSettings)
    (longest,) = longest_inputs({model: plan.models[model]}, type(plan.task)).values()
    defaults |= {
        "sources": [part.domain for part in possible_sources(space, plan.corpus)],
        "max_length": min(defaults["max_length"], longest),
    }
    rank = space.candidates("lora.rank")[0] if space.dimensions["lora.rank"].is_fixed else 0
    defaults |= {f"lora.{key}": value for key, value in defaults_of(LoraSettings).items()}
    defaults |= {"lora.rank": rank, "learning_rate": default_rate(model, rank)}
    defaults |= {"early_stopping.every": 0.0, "early_stopping.patience": EarlyStoppingSettings.patience}
    sampled = space.sample(lambda name, distribution: defaults.get(name, distribution.extremes[0]))
    params = shared_settings(sampled)
    for key in BY_NAME:
        if any(name.startswith(f"{key}.") for name in space.searched):
            params = {name: value for name, value in params.items() if not name.startswith(f"{key}.")}
            params[key] = defaults[key]
    return Recipe(trial=None, name="the default settings", params=without_seed(params | PLAIN_SETTINGS))
