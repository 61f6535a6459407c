"""Estimates of a target's score, as the terminal, the report and the model card show them."""

from collections.abc import Mapping, Sequence
from typing import Any

from shiftsweep.sweeps.wording import figure, with_interval

Json = Mapping[str, Any]

_WITHOUT_LABELS = (
    "Without labels, an interval allows for the shift and should hold 9 times in 10, but less often if the "
    "target's class shares are far from the sources'."
)
_WITH_LABELS = "With labels, an interval should hold 95 times in 100."
INTERVALS = f"{_WITHOUT_LABELS} {_WITH_LABELS}"
ERROR_HEADINGS = ("estimator", "mean", "largest", "interval held the truth", "cases")


def leading_targets(result: Json) -> list[Json]:
    """Return the entries of the best trial for each set of sources."""
    best = {tuple(entry["sources"]): entry["trial"] for entry in reversed(result["targets"])}
    return [entry for entry in result["targets"] if entry["trial"] in best.values()]


def estimators_of(entry: Json, result: Json) -> list[str]:
    """Return the names of an entry's estimators, with the most trusted first."""
    order = dict.fromkeys([entry["lead"], *result.get("errors", ()), *entry["estimates"]])
    return [name for name in order if name in entry["estimates"]]


def error_rows(result: Json) -> list[list[str]]:
    rows = []
    for name, errors in result["errors"].items():
        held = "-" if errors["held"] is None else f"{errors['held']:.0%}"
        rows.append([name, figure(errors["mean"]), figure(errors["max"]), held, str(errors["n"])])
    return rows


def metric_of(estimate: Json) -> str:
    return str(estimate.get("metric", "accuracy"))


def basis_of(estimate: Json) -> str:
    """Say what an estimate from `estimates_of` rests on."""
    labels = f"from {estimate['labels']:,} labels" if estimate["labels"] else "without labels"
    return f"{estimate['estimator']}, {labels}"


def interval_meaning(estimates: Sequence[Json]) -> str:
    """Explain those kinds of interval that these estimates from `estimates_of` have."""
    sentences = (_WITH_LABELS if estimate["labels"] else _WITHOUT_LABELS for estimate in estimates)
    return " ".join(dict.fromkeys(sentences))


def earlier_sentence(estimate: Json) -> str:
    """Say how an estimate has fared, now that its domain has a test split."""
    direction = "high" if estimate["error"] > 0 else "low"
    error = abs(estimate["error"])
    amount = figure(error) if "metric" in estimate else f"{100 * error:.1f} points"
    return (
        f"Before {estimate['domain']} had a test split, trial {estimate['trial']}'s {metric_of(estimate)} "
        f"there was estimated as {with_interval(estimate)}, by {basis_of(estimate)}. It is "
        f"{figure(estimate['truth'])}, so the estimate was {amount} too "
        f"{direction}, and its interval {'held' if estimate['held'] else 'missed'}."
    )


def label_sentences(summary: Json, metric: str) -> list[str]:
    """Return the headline of a label sample's table, and what follows it."""
    target = f" of {summary['domain']}" if summary["domain"] else ""
    sentences = [f"From {summary['labelled']:,} labels{target}, with 95% intervals."]
    if summary["differences"]:
        sentences.append("Differences are paired, and not corrected for their number.")
    metric = metric if summary["scores"][0].get(metric) else next(iter(summary["to_halve"]))
    if more := summary["to_halve"][metric]:
        sentences.append(f"About {more:,} more labels would halve the interval of {metric}.")
    else:
        sentences.append(f"The target has too few rows left to halve the interval of {metric}.")
    return sentences


def label_table(summary: Json) -> tuple[list[str], list[list[str]]]:
    metrics = list(summary["to_halve"])
    differences = {difference["trial"]: difference for difference in summary["differences"]}
    headings = ["trial", *metrics]
    if differences:
        headings += [f"{metric} less trial {summary['scores'][0]['trial']}'s" for metric in metrics]
    rows = []
    for scores in summary["scores"]:
        row = [
            str(scores["trial"]),
            *(with_interval(scores[name]) if scores[name] else "-" for name in metrics),
        ]
        for name in metrics if differences else ():
            gap = differences.get(scores["trial"], {}).get(name)
            row.append("{value:+.4f} ({low:+.4f} to {high:+.4f})".format(**gap) if gap else "")
        rows.append(row)
    if summary["domain"] is None:  # A file has one model, which is no trial.
        return headings[1:], [row[1:] for row in rows]
    return headings, rows
