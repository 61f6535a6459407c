"""The top of the report: which recipe won, how it scores, whether its method helped, and what to do."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from shiftsweep.infra.errors import listed
from shiftsweep.sweeps.config.arms import PLAIN_SETTINGS, is_plain, method_name
from shiftsweep.sweeps.config.space import hashable
from shiftsweep.sweeps.formatting import verdict_sentences
from shiftsweep.sweeps.formatting.leaderboard import luck_text, rivals_of
from shiftsweep.sweeps.formatting.points import Unit, verdict_unit
from shiftsweep.sweeps.formatting.verdict_sentences import Json
from shiftsweep.sweeps.reporting.data import ReportData
from shiftsweep.sweeps.store.confirmations import MOST_SEEDS
from shiftsweep.sweeps.wording import counted, joined, value_text

_MOST_DOMAINS = 6
_MOST_SETTINGS = 4
_MOST_METHODS = 3


def answer(sweep: ReportData) -> tuple[list[str], str]:
    """Return the sentences, and the verdict that colours them if there is one."""
    results, verdict = sweep.results, sweep.verdict
    status = []
    if results.state in ("running", "interrupted"):
        done, planned = sum(bool(record.outcome) for record in sweep.trials), results.planned_trials
        status.append(f"The sweep is {results.state}: {done} of {counted(planned, 'trial')} have ended.")
    if verdict and verdict["comparisons"] and not verdict["outdated"]:
        sentences, tone = _after_confirmation(sweep, verdict)
        return status + sentences, tone
    if not sweep.best:
        why = "there is no validation data to rank them by" if sweep.completed else "none has completed"
        return [*status, f"No trial is best, as {why}."], ""
    return status + _before_confirmation(sweep), ""


def _before_confirmation(sweep: ReportData) -> list[str]:
    best = sweep.entries[0]
    trial = best.first
    scores = {domain: sweep.test_score(best, domain) for domain in trial["targets"]}
    first = f"The search's best is {_recipe(sweep, trial['params'], trial['number'])}"
    if known := {domain: score for domain, score in scores.items() if score is not None}:
        unit = Unit(sweep.metric, sweep.manifest.metric(sweep.metric).points)
        first += f": {_scores(sweep, known, unit, sweep.higher_is_better)}"

    if len(rivals_of(sweep.entries)) < 2:
        seeds = counted(sweep.results.seeds * len(best.trials), "seed")
        return [f"{first}.", f"That is one recipe with {seeds}, and nothing to compare it with."]
    second = f"It is {luck_text(sweep.results, sweep.entries)}, so its lead is partly luck"
    if not all(is_plain(record.params) for record in sweep.trials):
        second += ", and whether any method helped is not known yet"

    confirmation = sweep.results.confirmation
    third = "Next, run “shiftsweep confirm” for a verdict on fresh seeds."
    if sweep.verdict and sweep.verdict["outdated"]:
        third = "The verdict below is outdated, so run “shiftsweep confirm” again."
    elif confirmation and confirmation["state"] == "running":
        third = "There is no verdict yet, as the confirmation is running."
    elif confirmation:
        third = f"The confirmation is {confirmation['state']}, so run “shiftsweep confirm --retry-failed”."
    elif not sweep.test_domains and len(trial["trained_on"]) < 2:
        third = "For a verdict, give a domain a test split in a new sweep."
    return [f"{first}.", f"{second}.", third]


def _after_confirmation(sweep: ReportData, result: Json) -> tuple[list[str], str]:
    finalists = _contenders(result)
    finalist = min(finalists, key=lambda finalist: _rank(result, finalist))
    mean, baseline = verdict_sentences.mean_comparison(result, finalist), finalist["baseline"]
    assert mean
    # A recipe that is not shown to be better gives way to the baseline, if that is a trial to export.
    wins = mean["verdict"] == "better" or (mean["verdict"] == "inconclusive" and baseline["trial"] is None)
    winner, side = (finalist, "score") if wins else (baseline, "baseline_score")
    scores = {
        comparison["domain"]: comparison[side]
        for comparison in result["comparisons"]
        if comparison["trial"] == finalist["trial"] and comparison["domain"] in finalist["targets"]
    }
    recipe = _recipe(sweep, winner["params"], winner["trial"])
    if mean["verdict"] != "inconclusive":
        first = f"The winner is {recipe}"
    elif wins:
        first = f"The finalist, though no proven winner, is {recipe}"
    else:
        first = f"The recipe to use is {recipe}, as no other is shown to beat it"
    on_targets = _scores(
        sweep, scores, verdict_unit(result), result["direction"] == "maximize", result["split"]
    )
    sentences = [
        f"{first}: over {counted(mean['seeds'], 'fresh seed')}, {on_targets}.",
        _whether_it_helped(result, finalist, mean, finalists),
        _next_step(result, winner, mean),
    ]
    compared = [*result["finalists"], *(entry["baseline"] for entry in result["finalists"])]
    if sweep.best and all(hashable(recipe["params"]) != sweep.best.recipe for recipe in compared):
        sentences.append(f"The search's best, trial {sweep.best.number}, was not part of that comparison.")
    return sentences, mean["verdict"]


def _contenders(result: Json) -> list[Json]:
    """Return the finalists that share the baseline of the search's leading recipe.

    Each set of sources has its own baseline, and beating a weak one does not make a winner.
    """
    sign = -1 if result["objective_direction"] == "maximize" else 1

    def cost_in_search(finalist: Json) -> float:
        objectives = [recipe["search_objective"] for recipe in (finalist, finalist["baseline"])]
        return float(min((sign * value for value in objectives if value is not None), default=math.inf))

    judged = [
        finalist for finalist in result["finalists"] if verdict_sentences.mean_comparison(result, finalist)
    ]
    baseline = min(judged, key=cost_in_search)["baseline"]
    return [finalist for finalist in judged if finalist["baseline"]["params"] == baseline["params"]]


def _rank(result: Json, finalist: Json) -> tuple[int, bool]:
    """Return a sort key, where lower is better. The search's order breaks ties, and no test score does."""
    mean = verdict_sentences.mean_comparison(result, finalist)
    effect = verdict_sentences.method_effect(result, finalist)
    assert mean
    has_helped = bool(effect and effect["verdict"] == "better")
    return ("better", "inconclusive", "worse").index(mean["verdict"]), not has_helped


def _whether_it_helped(result: Json, finalist: Json, mean: Json, contenders: Sequence[Json]) -> str:
    metric, effect = verdict_unit(result), verdict_sentences.method_effect(result, finalist)
    if not effect:
        return verdict_sentences.recipe_sentence(result, finalist)
    if effect["verdict"] == "better":
        return verdict_sentences.method_sentence(result, effect)
    if mean["verdict"] == "better":
        is_plain_trial = finalist["baseline"] == finalist["plain"]
        baseline = verdict_sentences.OPPONENTS["plain"] if is_plain_trial else finalist["baseline"]["name"]
        return (
            f"It beats {baseline} by {verdict_sentences.size_of(mean, metric)}, but the method "
            f"is not shown to be the cause: it differs from "
            f"{verdict_sentences.OPPONENTS[effect['against']]} by "
            f"{metric.amount(effect['difference'], '+')} ({verdict_sentences.interval(effect, metric)})."
        )
    numbers = [contender["trial"] for contender in contenders]
    effects = [effect for effect in result["method_effects"] if effect["trial"] in numbers]
    figures: list[str] = []
    for effect in effects[:_MOST_METHODS]:
        difference, ends = (
            metric.amount(effect["difference"], "+"),
            verdict_sentences.interval(effect, metric),
        )
        if not figures:  # Only the first figure spells out its unit and its interval.
            difference, ends = metric.difference(effect["difference"], "+"), f"95% interval {ends}"
        harm = ", which is worse" if effect["verdict"] == "worse" else ""
        figures.append(f"{difference} for {effect['method']} ({ends}{harm})")
    opening = "No method is shown to help: against plain training"
    if any(effect["verdict"] == "better" for effect in result["method_effects"]):
        opening = "Against plain training on its sources"
    return f"{opening}, the difference is {joined(figures)}."


def _next_step(result: Json, winner: Json, mean: Json) -> str:
    if winner["trial"] is None:
        return "Next, search nearer to those settings, which no trial of this sweep has."
    step = f"Next, export that recipe's model with “shiftsweep export DIR model --trial {winner['trial']}”"
    if mean["needs"] == "seeds":
        seeds = min(2 * len(result["seeds"]), MOST_SEEDS)
        step += f", or narrow the interval with “shiftsweep confirm DIR --seeds {seeds}”"
    elif mean["needs"]:
        step += "; to find a smaller difference, you need more test data"
    return f"{step}."


def _recipe(sweep: ReportData, params: Mapping[str, Any], trial: int | None) -> str:
    """Describe a recipe by its method and its searched settings."""
    method = "plain training (erm)" if is_plain(params) else method_name(params)
    if not params["epochs"]:
        method = "the model as it is"
    named_already = ["method", "augment.kind", "seed", "choice"]
    named_already += [name for name, off in PLAIN_SETTINGS.items() if params[name] == off]
    names = [name for name in sweep.results.searched if name in params and name not in named_already]
    settings = [f"{name} {value_text(params[name])}" for name in names[:_MOST_SETTINGS]]
    if len(names) > _MOST_SETTINGS:
        settings.append(counted(len(names) - _MOST_SETTINGS, "other setting"))
    described = f"{method} with {joined(settings)}" if settings else method
    return described if trial is None else f"trial {trial}, {described}"


def _scores(
    sweep: ReportData, scores: Mapping[str, float], metric: Unit, higher_is_better: bool, split: str = "test"
) -> str:
    if len(scores) > _MOST_DOMAINS:
        worst = (min if higher_is_better else max)(scores, key=lambda domain: scores[domain])
        mean = metric.score(fmean(scores.values()))
        figures = f"{mean} on average, and {metric.score(scores[worst])} on the worst, {worst}"
    else:
        figures = joined([f"{metric.score(score)} on {domain}" for domain, score in scores.items()])
    if split != "test":
        return f"its {metric} on a source that is left out of training is {figures}"
    if seen := [domain for domain in scores if domain not in sweep.unseen_domains]:
        caveat = f"though the sweep trained or selected on {listed(seen, most=3)}"
        return f"its test {metric} is {figures}, {caveat}"
    if read := [domain for domain in scores if domain in sweep.read_unlabelled]:
        caveat = f"The sweep used the unlabelled text of {joined(read)}, but none of its labels"
        return f"its test {metric} is {figures}. {caveat}"
    return f"its test {metric} on the unseen {'domain' if len(scores) == 1 else 'domains'} is {figures}"
