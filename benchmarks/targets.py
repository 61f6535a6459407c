"""How well a model's score on a target is estimated, and its source chosen. Usage: targets.py DIR [PART ...]

It runs the sweeps `targets-*.yaml` into DIR, unless they are there, and prints the figures of these parts:

    label-free   the estimators on files, with the target's own class shares and with skewed ones
    sweep        `estimate DIR`, where the other domains give a back-test
    labels       `ppi` on 1,000 samples of each target
    similarity   `correlate`
    sources      the regret of `rank-sources`
"""

import json
import sys
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from measuring import measured
from measuring import shiftsweep as command
from scipy import stats
from sklearn.metrics import f1_score

import shiftsweep
from shiftsweep.analysis.estimates import ppi
from shiftsweep.analysis.estimates.back_test import back_test
from shiftsweep.analysis.estimates.sampling import Strata
from shiftsweep.analysis.similarity.correlation import MEASURES, correlations
from shiftsweep.sweeps.formatting.similarity import CHOICE_HEADINGS, choice_rows
from shiftsweep.sweeps.store.sweep import Sweep

TASKS = ("sentiment", "nli")
# The margins, the combined estimator and the sampling design were set on these targets, and not measured.
DEVELOPMENT = ("apparel", "baby", "sports", "toys", "sst2", "yelp", "imdb", "tweets", "uci_amazon", "matched")
SKEW = 0.8
SKEWED_WEIGHT = 1 / 3  # This is the skewed targets' share of the cases, as it was in development.
DRAWS = 1000


class Case(NamedTuple):
    task: str
    trial: int
    model: str
    source: str
    target: str
    validation: pd.DataFrame
    test: pd.DataFrame
    others: list[pd.DataFrame]  # These are the predictions of the source's other two models.


def sweep_file(task):
    return Path(__file__).with_name(f"targets-{task}.yaml")


def is_held_out(domain):
    return domain.partition(".")[0] not in DEVELOPMENT


def model_of(record):
    return "MiniLM" if "MiniLM" in record.params["model"] else "BERT-tiny"


def cases(root):
    for task in TASKS:
        sweep = Sweep.open(root / task)
        targets = [part.domain for part in sweep.manifest.data.parts if part.split == "test"]
        for record, target in product(sweep.completed, targets):
            (source, *more) = record.trained_on
            if more or record.params["seed"] or source == target:
                continue
            others = [
                other for other in sweep.completed if other.trained_on == [source] and other is not record
            ]
            tests = [sweep.predictions(each.number, "test", target).to_pandas() for each in (record, *others)]
            validation = sweep.predictions(record.number, "validation", source).to_pandas()
            yield Case(task, record.number, model_of(record), source, target, validation, tests[0], tests[1:])


def skewed(test, label):
    others = test[test.label != label]
    count = round((len(test) - len(others)) * (1 - SKEW) / SKEW)
    return pd.concat([test[test.label == label], others.sample(count, random_state=0)])


def outcome(entry, truth, name=None):
    estimate = entry["estimates"][name or entry["lead"]]
    return {
        "error": 100 * abs(estimate["value"] - truth),
        "held": 100 * (estimate["low"] <= truth <= estimate["high"]),
        "half-width": 50 * (estimate["high"] - estimate["low"]),
    }


def summary(rows):
    median = float(np.quantile(rows["half-width"], 0.5, weights=rows.weight, method="inverted_cdf"))
    means = {name: np.average(rows[name], weights=rows.weight) for name in ("error", "held")}
    return pd.Series({"cases": len(rows), **means, "median half-width": median})


def print_summaries(rows, *groupings):
    for keys in groupings:
        print(pd.DataFrame(rows).groupby(keys).apply(summary).round(1).to_string(), end="\n\n")


def label_free(root):
    rows, entries = [], []
    for case in cases(root):
        labels = sorted(set(case.test.label)) if is_held_out(case.target) else []
        for label, metric in product([None, *labels], ("accuracy", "macro_f1")):
            test = case.test if label is None else skewed(case.test, label)
            entry = shiftsweep.estimate(source=case.validation, target=test, metric=metric, resamples=0)
            weight = 1 - SKEWED_WEIGHT if label is None else SKEWED_WEIGHT / len(labels)
            about = {"task": case.task, "model": case.model, "skewed": label is not None, "weight": weight}
            if labels:
                names = [name for name, each in entry["estimates"].items() if each["value"] is not None]
                rows += [
                    about | {"metric": metric, "by": name} | outcome(entry, entry["truth"], name)
                    for name in names
                ]
            if metric == "accuracy":  # A back-test knows only the domains as they are.
                known = {"truth": entry["truth"] if label is None else None, "hidden": entry["truth"]}
                entries.append(
                    entry | known | {"trial": (case.task, case.trial), "domain": case.target, "about": about}
                )
    pairs = {(entry["trial"], entry["domain"]) for entry in entries if is_held_out(entry["domain"])}
    print(f"{len(pairs) // 2} pairs, with two models each")
    accuracy = [row for row in rows if row["metric"] == "accuracy"]
    print_summaries(accuracy, ["task", "by"], ["task", "skewed", "by"])
    leading = [row for row in rows if row["by"] == "combined"]
    print_summaries(
        leading, "metric", ["metric", "skewed"], ["metric", "task", "skewed"], ["metric", "model"]
    )
    back_test(entries)
    tested = [
        entry["about"] | outcome(entry, entry["hidden"]) for entry in entries if is_held_out(entry["domain"])
    ]
    print("With a back-test")
    print_summaries([row | {"all": ""} for row in tested], "all", "task", "skewed", ["task", "skewed"])


def whole_sweep(root):
    rows = []
    for task in TASKS:
        result = json.loads(
            measured(
                *command("estimate", root / task, "--top=50", "--resamples=0", "--embedding=none", "--json")
            ).output
        )
        records = Sweep.open(root / task).ledger.records
        for entry in (entry for entry in result["targets"] if entry["split"] == "test"):
            if (
                is_held_out(entry["domain"])
                and len(entry["sources"]) == 1
                and not records[entry["trial"]].params["seed"]
            ):
                names = [name for name, each in entry["estimates"].items() if each["value"] is not None]
                for name in (None, *names):
                    rows.append(
                        {"task": task, "by": name or "the lead", "weight": 1}
                        | outcome(entry, entry["truth"], name)
                    )
    print_summaries(rows, ["task", "by"])


def at_97_percent(test):
    is_right = test.prediction == test.label
    parts = [(test[is_right], 970), (test[~is_right], 30)]
    return pd.concat([rows.sample(count, replace=True, random_state=0) for rows, count in parts])


def draws_on(test, others):
    """Yield the outcome of each draw. With `others`, they join the proxy, as a sweep's other trials do."""
    p_NC = test.filter(like="prob_").to_numpy()
    others_KNC = np.array([other.filter(like="prob_").loc[test.index] for other in others])
    labels_N = np.array([list(test.filter(like="prob_")).index(f"prob_{label}") for label in test.label])
    proxy_NC, strata = np.mean([p_NC, *others_KNC], axis=0), Strata.of(p_NC, by_class=True)
    is_right_N, accuracy = p_NC.argmax(axis=1) == labels_N, ppi.accuracy(p_NC)
    truth, other_truth = is_right_N.mean(), np.mean(others_KNC[0].argmax(axis=1) == labels_N)
    extras = {
        "ppi, one model": (accuracy, p_NC, truth),
        "macro-F1": (ppi.macro_f1(p_NC), proxy_NC, f1_score(labels_N, p_NC.argmax(axis=1), average="macro")),
        "difference": (ppi.difference(ppi.accuracy(others_KNC[0]), accuracy), proxy_NC, other_truth - truth),
    }
    for seed in range(DRAWS):
        order = np.array(strata.draw(200, seed=seed))
        for size in (50, 100, 200):
            sample = ppi.Sample(strata.of_row_N, order[:size], labels_N[order[:size]])
            measures = {"ppi": (accuracy, proxy_NC, truth)} | (
                extras if size == 100 and seed % 5 == 0 else {}
            )
            for name, (statistic, proxy, expected) in measures.items():
                if estimate := ppi.estimate(statistic, proxy, sample, is_difference=name == "difference"):
                    yield name, size, *outcome({"estimates": {name: estimate}}, expected, name).values()
    for size in (50, 100, 200):
        shares = (
            stats.hypergeom.rvs(len(test), is_right_N.sum(), min(size, len(test)), size=DRAWS, random_state=0)
            / size
        )
        pull = 1.96**2 / size
        margins = np.sqrt(pull * shares * (1 - shares) + pull**2 / 4) / (1 + pull)
        for share, margin in zip(shares, margins, strict=True):
            held = abs((share + pull / 2) / (1 + pull) - truth) <= margin
            yield "Wilson", size, 100 * abs(share - truth), 100 * held, 100 * margin


def label_budget(root):
    means = []
    held_out = [case for case in cases(root) if is_held_out(case.target)]
    pairs = sorted({(case.source, case.target) for case in held_out})
    for case in held_out:
        turn = pairs.index((case.source, case.target))
        if (turn % 2 == 0) != (case.model == "MiniLM"):  # The two models take turns.
            continue
        pools = {"as it is": case.test}
        if turn % 3 == 0:
            pools |= {"skewed": skewed(case.test, case.test.label[turn]), "97%": at_97_percent(case.test)}
        for pool, test in pools.items():
            draws = pd.DataFrame(
                draws_on(test, case.others), columns=["by", "labels", "error", "held", "half-width"]
            )
            means.append(
                draws.groupby(["by", "labels"]).mean().reset_index().assign(pool=pool, task=case.task)
            )
    means = pd.concat(means)
    columns = {"error": "mean", "held": ["mean", "min", "count"], "half-width": "mean"}
    for keys in (["by", "labels"], ["pool", "by", "labels"], ["task", "pool", "by", "labels"]):
        print(means.groupby(keys).agg(columns).round(2).to_string(), end="\n\n")


def similarity(root):
    result = json.loads(measured(*command("correlate", root / "sentiment", "--json")).output)
    single = [pair for pair in result["pairs"] if "+" not in pair["source"] and not pair["in_domain"]]
    print(pd.DataFrame(choice_rows(correlations(single, True)), columns=CHOICE_HEADINGS).to_string())


def sources(root):
    sweep = Sweep.open(root / "sentiment")
    trained = {domain for record in sweep.completed for domain in record.trained_on}
    scores = pd.DataFrame(
        (
            model_of(record),
            "all" if len(record.trained_on) > 1 else record.trained_on[0],
            name.split("/")[1],
            100 * value,
        )
        for record in sweep.completed
        for name, value in record.metrics.items()
        if name.startswith("test/") and name.endswith("/accuracy")
    ).pivot_table(index=[0, 1], columns=2, values=3)
    regrets = []
    for target in sorted(set(scores.columns) - trained):
        ranked = shiftsweep.rank_sources(sweep_file("sentiment"), target=target)["sources"]
        for model in ("BERT-tiny", "MiniLM"):
            alone = scores.loc[model].drop(index="all")
            on_others = alone.drop(columns=[target, *trained]).mean(axis=1)
            chosen = {
                "rank-sources": alone[target][ranked[0]["source"]],
                "a random source": alone[target].mean(),
                "the best source overall": alone[target][on_others.idxmax()],
                "all sources": scores.loc[model][target]["all"],
            }
            for measure in ranked[0]["similarity"]:
                values = {entry["source"]: entry["similarity"][measure]["value"] for entry in ranked}
                chosen[measure] = alone[target][(max if MEASURES[measure] else min)(values, key=values.get)]
            regrets += [(name, model, target, alone[target].max() - score) for name, score in chosen.items()]
    regrets = pd.DataFrame(regrets, columns=["choice", "model", "target", "regret"])
    print(regrets.pivot_table(index="choice", columns="model", values="regret").round(1).to_string())
    by_target = regrets.pivot_table(index="target", columns="choice", values="regret")
    for name, values in by_target.items():
        low, high = stats.ttest_1samp(values, 0).confidence_interval()
        print(f"{name}: {values.mean():.1f} ({low:.1f} to {high:.1f})")


PARTS = {
    "label-free": label_free,
    "sweep": whole_sweep,
    "labels": label_budget,
    "similarity": similarity,
    "sources": sources,
}


def main(root, *parts):
    for task in TASKS:
        if not Path(root, task, "report.html").exists():
            measured(*command("run", sweep_file(task), "--dir", Path(root, task), "--executor=in-process"))
    for part in parts or PARTS:
        print(f"\n# {part}")
        PARTS[part](Path(root))


if __name__ == "__main__":
    main(*sys.argv[1:])
