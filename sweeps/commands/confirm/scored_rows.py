"""The rows on which a confirmation is scored: the test splits, or else each source when it is left out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shiftsweep.infra.errors import InputError, listed
from shiftsweep.infra.fingerprints import derived_seed
from shiftsweep.infra.storage import Storage
from shiftsweep.sweeps.config.space import nest
from shiftsweep.sweeps.data.corpus import Part
from shiftsweep.sweeps.planning.dry_run import set_up_method
from shiftsweep.sweeps.planning.fits import sources_of
from shiftsweep.sweeps.planning.objectives import lack_of
from shiftsweep.sweeps.planning.plan import Plan
from shiftsweep.sweeps.planning.setting_checks import require_validation
from shiftsweep.sweeps.store.confirmations import Matchup, Recipe

_MOST_HELD_OUT_ROWS = 20_000
_HOW_TO_TEST = (
    "To hold out a test split, start a new sweep in which a domain has `data: FILE` in place of `train` and "
    "`validation`, which splits that file 80/10/10. Or add labelled rows with `shiftsweep evaluate`."
)


def with_held_out_rows(plan: Plan) -> Plan:
    """Return the plan, or if it has no test data, one that leaves out each source in turn.

    A left-out source is scored on its training rows, since its validation rows have chosen the finalists.
    """
    if any(units(plan, part) > 1 for part in plan.corpus.parts if part.split == "test"):
        return plan
    training = [part for part in plan.corpus.parts if part.split == "train"]
    if len(training) < 2:
        raise InputError(
            "A verdict needs a test split with two examples or passages, as the validation data has chosen "
            f"the finalists, or else two sources, to leave out one at a time. {_HOW_TO_TEST}"
        )
    keys = [list(part.example_keys(plan.task_spec.row_class)) for part in training]
    sources_with = Counter(key for of_part in keys for key in set(of_part))
    held_out = []
    for part, of_part in zip(training, keys, strict=True):
        unshared = np.flatnonzero([sources_with[key] == 1 for key in of_part])
        generator = np.random.default_rng(derived_seed("held out", part.domain))
        chosen = np.sort(generator.permutation(unshared)[:_MOST_HELD_OUT_ROWS])
        if len(chosen):
            held_out.append(replace(part, split="test", rows=part.rows.take(chosen)))
    if not held_out:
        raise InputError(f"The sources have the same texts, so none can be left out. {_HOW_TO_TEST}")
    return replace(plan, held_out=held_out)


def scored_parts(plan: Plan) -> Sequence[Part]:
    return plan.held_out or [part for part in plan.corpus.parts if part.split == "test"]


def units(plan: Plan, part: Part) -> int:
    """Return the number of examples or passages that a resample draws."""
    return len(set(plan.task_spec.clusters(part.rows)))


def scored_domains(plan: Plan, metric: str, notices: list[str]) -> list[str]:
    """Return the domains that have enough rows for a verdict, and the classes that the metric needs."""
    domains = []
    for part in scored_parts(plan):
        if units(plan, part) < 2:
            notices.append(f"{part.domain} is left out for having one test example or passage.")
        elif lack := lack_of(plan.task.metric(metric), part, plan.corpus.classes):
            notices.append(f"{part.domain} is left out, as {metric} is undefined there: it has {lack}.")
        else:
            domains.append(part.domain)
    if not domains:
        raise InputError(f"No domain is left for a verdict. {' '.join(notices)}")
    return domains


def left_out_by_all(plan: Plan, matchups: Sequence[Matchup], domains: Sequence[str]) -> list[str]:
    """Return the domains that every recipe leaves out in turn. Refuse a recipe that cannot spare one."""
    common = list(domains)
    for matchup in matchups:
        for recipe in matchup.recipes:
            sources = sources_of(recipe.params["sources"], plan.corpus)
            _refuse_adaptation(plan, recipe)
            try:
                _check_fits(plan, recipe, sources)
            except InputError as error:
                raise InputError(
                    f"There is no test split, and {recipe.name} cannot be trained with a source left out: "
                    f"{error} {_HOW_TO_TEST}"
                ) from error
            common = [domain for domain in common if domain in sources]
        finalist, baseline = (nest(recipe.params) | {"mixture": None} for recipe in matchup.recipes[:2])
        if finalist == baseline and len(sources_of(finalist["sources"], plan.corpus)) == 2:
            raise InputError(
                f"There is no test split, and {matchup.finalist.name} differs from its baseline only in "
                f"`mixture`, which means nothing once one of two sources is left out. {_HOW_TO_TEST}"
            )
    if not common:
        raise InputError(f"There is no test split, and these recipes share no source. {_HOW_TO_TEST}")
    return common


def _refuse_adaptation(plan: Plan, recipe: Recipe) -> None:
    config = replace(plan, held_out=()).trial_config(0, recipe.with_seed(0), Storage(""))
    if config.adapted_to(config.fits[-1]) or config.settings.class_shares != "none":
        raise InputError(
            f"There is no test split, and {recipe.name} adapts to a target, which scores on a left-out "
            "source cannot judge. Label a few hundred of the target's texts, and add them with "
            "`shiftsweep evaluate`. Or name other trials with --trial."
        )


def _check_fits(plan: Plan, recipe: Recipe, sources: Sequence[str]) -> None:
    shares = plan.fits(recipe.params)[-1].shares or [1] * len(sources)
    if len(drawn := [source for source, share in zip(sources, shares, strict=True) if share]) < 2:
        raise InputError(f"it draws only from {listed(drawn)}.")
    config = plan.trial_config(0, recipe.with_seed(0), Storage(""))
    set_up_method(config, plan.corpus.sizes("train"))
    for fit in config.fits:
        plan.task.check_domains(fit.sources, fit.tested_on)
        if config.early_stopping.every:
            require_validation(fit)
            metric = plan.task.metric(config.objectives[0])
            for part in plan.corpus.parts_of("validation", fit.stopped_on):
                if lack := lack_of(metric, part, plan.corpus.classes, fit.sources):
                    raise InputError(f"it would stop by {metric.name} on {part.name}, which has {lack}.")
