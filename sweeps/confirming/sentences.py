"""A confirmation's result in words and rows, for the terminal, the report and the model card."""

from collections.abc import Mapping
from typing import Any

from shiftsweep.sweeps.confirming.design import frozen
from shiftsweep.sweeps.wording import capitalised, counted, settings_line

Found = Mapping[str, Any]

_POINTS = {"accuracy": 100, "macro_f1": 100, "f1": 1, "exact_match": 1}  # in a unit of the metric
_NEEDS = {"seeds": "seeds", "test_data": "test data", None: ""}


def answer_of(result: Found) -> list[str]:
    """The primary comparison, what else was decided, and the search's luck."""
    primary = next((each for each in result["comparisons"] if each["primary"]), None)
    if primary is None:
        return [f"There is no verdict on {result['finalists'][0]['name']}: too few runs completed."]
    others = [each for each in distinct(result) if not each["primary"]]
    return [_verdict(result, primary), *_advice(result, primary), *_others(result, others), *_luck(result)]


def comparison_table(result: Found) -> tuple[list[str], list[list[str]]]:
    """Headings and rows. What matters most comes first, where a narrow screen shows it."""
    metric, rows = result["metric"], []
    for each in distinct(result):
        finalist = {"finalist": f"trial {each['trial']}"} if len(result["finalists"]) > 1 else {}
        rows.append(
            {
                **finalist,
                "test domain": scope_of(result, each) + " (primary)" * each["primary"],
                "verdict": each["verdict"],
                "difference": _amount(each["difference"], metric, "+"),
                "95% interval": " to ".join(_amount(each[end], metric, "+") for end in ("low", "high")),
                "p": "<0.001" if each["p_value"] < 0.001 else f"{each['p_value']:.3f}",
                "score": _amount(each["score"], metric),
                "baseline": _amount(each["baseline_score"], metric),
                "needs": _NEEDS[each["needs"]],
            }
        )
    headings = [name for name in next(iter(rows), {}) if any(row[name] for row in rows)]
    return headings, [[row[name] for name in headings] for row in rows]


def differences_of(result: Found) -> list[str]:
    """A line for each recipe, with the settings in which they differ."""
    recipes = [*result["finalists"], result["baseline"]]
    names = dict.fromkeys(name for recipe in recipes for name in recipe["params"])
    differing = [
        name for name in names if len({frozen(recipe["params"].get(name)) for recipe in recipes}) > 1
    ]
    return [
        f"{'Baseline' if recipe is recipes[-1] else 'Finalist'}, {recipe['name']}: "
        + (settings_line(recipe["params"], differing) or "no other settings")
        for recipe in recipes
    ]


def legend_of(result: Found) -> str:
    unit = ", in points" * (result["metric"] in _POINTS)
    return (
        f"Test {result['metric']}{unit}, as the mean of {counted(len(result['seeds']), 'fresh seed')}. "
        "An interval covers the luck of seeds and of test examples. The verdict goes by p, which is also "
        "corrected for the number of comparisons."
    )


def points_in(metric: str) -> int:
    return _POINTS.get(metric, 1)


def distinct(result: Found) -> list[Found]:
    """A lone domain is its own mean and worst."""
    return [each for each in result["comparisons"] if each["scope"] == "mean" or len(result["domains"]) > 1]


def scope_of(result: Found, comparison: Found) -> str:
    if len(result["domains"]) == 1:
        return str(result["domains"][0])
    return str(comparison["domain"] or {"mean": "the mean", "worst": "the worst domain"}[comparison["scope"]])


def _verdict(result: Found, primary: Found) -> str:
    metric, domains, verdict = result["metric"], result["domains"], primary["verdict"]
    finalist, baseline = result["finalists"][0]["name"], result["baseline"]["name"]
    where = f"on {domains[0]}" if len(domains) == 1 else f"over {len(domains)} test domains"
    ends = [primary["low"], primary["high"]]
    if verdict == "inconclusive":
        interval = " to ".join(_amount(end, metric, "+") for end in ends)
        return (
            f"Inconclusive: {finalist} differs from {baseline} by "
            f"{_sized(primary['difference'], metric, '+')} ({interval}) {where}."
        )
    sign = 1 if primary["difference"] > 0 else -1
    interval = " to ".join(_amount(end, metric) for end in sorted(sign * end for end in ends))
    return (
        f"{capitalised(finalist)} is {verdict} than {baseline}, by "
        f"{_sized(abs(primary['difference']), metric)} ({interval}) {where}."
    )


def _advice(result: Found, primary: Found) -> list[str]:
    if not primary["needs"]:
        return []
    margins = {**primary["margin_with_twice"], "now": primary["high"] - primary["difference"]}
    now, seeds, data = (_amount(margins[key], result["metric"]) for key in ("now", "seeds", "test_data"))
    what = "More seeds" if primary["needs"] == "seeds" else "More test data"
    return [
        f"{what} would help most: the margin of ±{now} would be about ±{seeds} with twice the seeds, and "
        f"±{data} with twice the test data."
    ]


def _others(result: Found, others: list[Found]) -> list[str]:
    decided = {
        verdict: [f"trial {c['trial']} on {scope_of(result, c)}" for c in others if c["verdict"] == verdict]
        for verdict in ("better", "worse")
    }
    if not any(decided.values()):
        return ["Every other comparison is inconclusive."] * bool(others)
    parts = [
        f"{len(own)} {'is' if len(own) == 1 else 'are'} {verdict}" + f" ({', '.join(own)})" * (len(own) <= 2)
        for verdict, own in decided.items()
        if own
    ]
    return [f"Of {counted(len(others), 'other comparison')}, {' and '.join(parts)}."]


def _luck(result: Found) -> list[str]:
    sentences = []
    for recipe in (result["finalists"][0], result["baseline"]):
        if recipe["luck"] is None or recipe["fresh_error"] is None:
            continue
        metric = result["objective"]
        before, after, error = (
            _amount(recipe[key], metric) for key in ("search_objective", "fresh_objective", "fresh_error")
        )
        was_lucky = recipe["luck"] * (1 if result["objective_direction"] == "maximize" else -1) > 0
        luck = f"about {_amount(abs(recipe['luck']), metric)} was luck" if was_lucky else "it was not lucky"
        sentences.append(
            f"{capitalised(recipe['name'])} had an objective of {before} in the search and "
            f"{after} ± {error} on fresh seeds, so {luck}."
        )
    return sentences


def _amount(value: float, metric: str, sign: str = "") -> str:
    if metric not in _POINTS:
        return f"{value:{sign}z.{2 if metric == 'perplexity' else 4}f}"
    points = value * _POINTS[metric]
    return f"{points:{sign}z.{2 if 0 < abs(points) < 0.1 else 1}f}"


def _sized(value: float, metric: str, sign: str = "") -> str:
    return f"{_amount(value, metric, sign)} {'points of' if metric in _POINTS else 'in'} {metric}"
