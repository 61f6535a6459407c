"""A confirmation's result in words, for the terminal, the report and the model card."""

from collections.abc import Mapping
from typing import Any

from shiftsweep.sweeps.config.space import hashable
from shiftsweep.sweeps.formatting.points import Unit, verdict_unit
from shiftsweep.sweeps.wording import capitalised, counted, joined, settings_line

Json = Mapping[str, Any]
OPPONENTS = {"control": "plain training with the same hyperparameters", "plain": "the best plain trial"}
_ROLES = {"baseline": "Baseline", "plain": "Best plain trial", "control": "Matched control"}
_MOST_NAMED_DOMAINS = 3


def verdict_summary(result: Json) -> list[str]:
    """Return the primary comparison, each method's effect, what else was decided, and the search's luck."""
    first = result["finalists"][0]
    primary = mean_comparison(result, first)
    if primary is None:
        return verdicts_on(result, first)
    sentences = [recipe_sentence(result, first)]
    sentences += [method_sentence(result, effect) for effect in result["method_effects"]]
    return [*sentences, *_advice(result, primary), *_others(result), *_luck(result)]


def verdicts_on(result: Json, finalist: Json) -> list[str]:
    """Return both answers for one finalist. A recipe's lead is never quoted without its method's effect."""
    effect = method_effect(result, finalist)
    if not mean_comparison(result, finalist):
        return [f"There is no verdict on {finalist['name']}: too few runs completed."]
    return [recipe_sentence(result, finalist), *([method_sentence(result, effect)] if effect else [])]


def finalist_of(result: Json, comparison: Json) -> Json:
    return _of_trial(result["finalists"], comparison)[0]


def mean_comparison(result: Json, finalist: Json) -> Json | None:
    means = [entry for entry in _of_trial(result["comparisons"], finalist) if entry["scope"] == "mean"]
    return means[0] if means else None


def method_effect(result: Json, finalist: Json) -> Json | None:
    effects = _of_trial(result["method_effects"], finalist)
    return effects[0] if effects else None


def _of_trial(entries: list[Json], like: Json) -> list[Json]:
    return [entry for entry in entries if entry["trial"] == like["trial"]]


def distinct_comparisons(result: Json) -> list[Json]:
    """Return each finalist's comparisons, with the targets first. A lone one is its own mean and worst."""
    comparisons = []
    for finalist in result["finalists"]:
        targets = finalist["targets"]
        entries = _of_trial(result["comparisons"], finalist)
        on_targets = [entry for entry in entries if entry["domain"] in (None, *targets)]
        comparisons += on_targets if len(targets) > 1 else on_targets[:1]
        comparisons += [entry for entry in entries if entry not in on_targets]
    return comparisons


def scope_of(result: Json, comparison: Json) -> str:
    targets = finalist_of(result, comparison)["targets"]
    if comparison["domain"] or len(targets) == 1:
        return str(comparison["domain"] or targets[0])
    unseen = " unseen" if comparison["trained_on"] is False else ""
    return f"{comparison['scope']} of {len(targets)}{unseen}"


def interval(comparison: Json, metric: Unit) -> str:
    return f"{metric.amount(comparison['low'], '+')} to {metric.amount(comparison['high'], '+')}"


def differences_of(result: Json) -> list[str]:
    """Return a line for each recipe, with the settings in which they differ."""
    roles: dict[object, tuple[str, Json]] = {}
    for finalist in result["finalists"]:
        roles[hashable(finalist["params"])] = "Finalist", finalist
    for key, role in _ROLES.items():
        for recipe in filter(None, (finalist[key] for finalist in result["finalists"])):
            roles.setdefault(hashable(recipe["params"]), (role, recipe))
    settings = [recipe["params"] for _, recipe in roles.values()]
    names = dict.fromkeys(name for params in settings for name in params)
    differing = [name for name in names if len({hashable(params.get(name)) for params in settings}) > 1]
    return [
        f"{role}, {recipe['name']}: {settings_line(recipe['params'], differing) or 'no other settings'}"
        for role, recipe in roles.values()
    ]


def recipe_sentence(result: Json, finalist: Json) -> str:
    comparison, metric, targets = mean_comparison(result, finalist), verdict_unit(result), finalist["targets"]
    assert comparison
    name, baseline = finalist["name"], finalist["baseline"]["name"]
    where = f"on {joined(targets)}"
    if len(targets) > _MOST_NAMED_DOMAINS:
        where = f"over {len(targets)} {'unseen' if comparison['trained_on'] is False else 'test'} domains"
    if result["split"] != "test":
        where += ", when left out of training"
    if comparison["verdict"] == "inconclusive":
        difference = metric.difference(comparison["difference"], "+")
        return (
            f"Inconclusive: {name} differs from {baseline} by {difference} "
            f"({interval(comparison, metric)}) {where}."
        )
    size = size_of(comparison, metric)
    return f"{capitalised(name)} is {comparison['verdict']} than {baseline}, by {size} {where}."


def method_sentence(result: Json, effect: Json) -> str:
    method, metric = f"The method {effect['method']} (trial {effect['trial']})", verdict_unit(result)
    opponent = OPPONENTS[effect["against"]]
    if effect["verdict"] == "better":
        sentence = f"{method} helped: it beats {opponent} by {size_of(effect, metric)}"
        finalist = finalist_of(result, effect)
        if finalist["plain"]["params"] != finalist["control"]["params"]:
            other = "plain" if effect["against"] == "control" else "control"
            sentence += f", and {OPPONENTS[other]} by at least as much"
        return f"{sentence}."
    if effect["verdict"] == "worse":
        return f"{method} did harm: it trails {opponent} by {size_of(effect, metric)}."
    return (
        f"{method} is not shown to help: it differs from {opponent} by "
        f"{metric.difference(effect['difference'], '+')} ({interval(effect, metric)})."
    )


def size_of(comparison: Json, metric: Unit) -> str:
    """Return a difference and its interval without their sign, for a sentence that gives the direction."""
    sign = 1 if comparison["difference"] > 0 else -1
    low, high = sorted([sign * comparison["low"], sign * comparison["high"]])
    size = metric.difference(abs(comparison["difference"]))
    return f"{size} ({metric.amount(low)} to {metric.amount(high)})"


def _advice(result: Json, primary: Json) -> list[str]:
    if not primary["needs"]:
        return []
    now = max(primary["high"] - primary["difference"], primary["difference"] - primary["low"])
    margins = (now, primary["margin_with_twice"]["seeds"], primary["margin_with_twice"]["test_data"])
    now, seeds, data = (verdict_unit(result).amount(margin) for margin in margins)
    what = "More seeds" if primary["needs"] == "seeds" else "More test data"
    return [
        f"{what} would help most: the primary interval's margin of ±{now} would be about ±{seeds} with twice "
        f"the seeds, and ±{data} with twice the test data."
    ]


def _others(result: Json) -> list[str]:
    others = [comparison for comparison in distinct_comparisons(result) if not comparison["primary"]]
    parts = []
    for verdict in ("better", "worse"):
        decided = [
            f"trial {other['trial']} on {scope_of(result, other)}"
            for other in others
            if other["verdict"] == verdict
        ]
        if decided:
            names = f" ({', '.join(decided)})" if len(decided) <= 2 else ""
            parts.append(f"{len(decided)} {'is' if len(decided) == 1 else 'are'} {verdict}{names}")
    if parts:
        return [f"Of {counted(len(others), 'other comparison')}, {' and '.join(parts)}."]
    return ["Every other comparison of recipes is inconclusive."] if others else []


def _luck(result: Json) -> list[str]:
    sentences = []
    for recipe in (result["finalists"][0], result["baseline"]):
        if recipe["luck"] is None or recipe["fresh_error"] is None:
            continue
        metric = verdict_unit(result, "objective")
        before, after, error = (
            metric.amount(recipe[key]) for key in ("search_objective", "fresh_objective", "fresh_error")
        )
        was_lucky = recipe["luck"] * (1 if result["objective_direction"] == "maximize" else -1) > 0
        luck = f"about {metric.amount(abs(recipe['luck']))} was luck" if was_lucky else "it was not lucky"
        sentences.append(
            f"{capitalised(recipe['name'])} had an objective of {before} in the search and {after} on fresh "
            f"seeds (standard error {error}), so {luck}."
        )
    return sentences
