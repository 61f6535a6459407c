"""The metrics of entities, label sets and numbers, against seqeval, scikit-learn and SciPy."""

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats
from seqeval import metrics as seqeval
from sklearn import metrics as sklearn

from shiftsweep.analysis.entities import chunks_of
from shiftsweep.analysis.metrics.base import Predictions
from shiftsweep.analysis.metrics.classes import per_class_scores
from shiftsweep.analysis.metrics.regression import REGRESSION_METRICS
from shiftsweep.analysis.metrics.rows import Resamples, WeightedRows
from shiftsweep.analysis.metrics.sets import ENTITY_METRICS, MULTI_LABEL_METRICS
from shiftsweep.analysis.thresholds import fit_thresholds
from shiftsweep.sweeps.estimating.simple_sample import interval

NAMES = np.array(list("abcd"))


def values(metrics, table):
    return {metric.name: metric.value(Predictions(table)) for metric in metrics}


def random_tags(rng, prefixes, rows=40):
    tags = np.array(["O"] * 4 + [f"{prefix}-{kind}" for prefix in prefixes for kind in ("x", "y-z")])
    true = [rng.choice(tags, rng.integers(1, 12)) for _ in range(rows)]
    predicted = [np.where(rng.random(len(row)) < 0.8, row, rng.choice(tags, len(row))) for row in true]
    return [row.tolist() for row in true], [row.tolist() for row in predicted]


def entity_table(true, predicted):
    def entities(tags):
        chunks = chunks_of([(tag[0], tag[2:]) for tag in tags])
        return [{"type": kind, "start": first, "end": last} for kind, first, last in chunks]

    return pa.table({"label": list(map(entities, true)), "prediction": list(map(entities, predicted))})


def random_labels(rng, rows=60):
    true = rng.random((rows, 4)) < 0.3
    return true, np.round(0.3 * true + 0.7 * rng.random((rows, 4)), 1)


def label_table(true, p, masked=()):
    columns = {"label": true, "prediction": p > 0.5}
    columns = {name: [NAMES[row].tolist() for row in flags] for name, flags in columns.items()}
    columns |= {f"prob_{name}": column for name, column in zip(NAMES, p.T, strict=True)}
    return pa.table(columns | {"masked": [list(masked)] * len(p)})


def number_table(rng, rows=60):
    true = rng.integers(5, size=rows) + 1e6
    return pa.table({"label": true, "prediction": np.round(true + rng.normal(size=rows), 1)})


@pytest.mark.parametrize("prefixes", ["BI", "I", "BIES"])
@pytest.mark.parametrize("seed", range(5))
def test_entity_scores_match_seqeval(seed, prefixes):
    true, predicted = random_tags(np.random.default_rng(seed), prefixes)
    table, report = (
        entity_table(true, predicted),
        seqeval.classification_report(true, predicted, output_dict=True),
    )
    found = values(ENTITY_METRICS, table) | per_class_scores(Predictions(table))
    for row, suffix in {"micro avg": "", "x": ".x", "y-z": ".y-z"}.items():
        for theirs, ours in {"f1-score": "f1", "precision": "precision", "recall": "recall"}.items():
            assert found[ours + suffix] == pytest.approx(report[row][theirs])


@pytest.mark.parametrize("masked", ["", "d"])
@pytest.mark.parametrize("seed", range(5))
def test_label_scores_match_scikit_learn_without_the_masked_labels(seed, masked):
    true, p = random_labels(np.random.default_rng(seed))
    found = values(MULTI_LABEL_METRICS, label_table(true, p, masked))
    true, p = true[:, : 4 - len(masked)], p[:, : 4 - len(masked)]
    assert found == pytest.approx(
        {
            "micro_f1": sklearn.f1_score(true, p > 0.5, average="micro"),
            "macro_f1": sklearn.f1_score(true, p > 0.5, average="macro"),
            "average_precision": sklearn.average_precision_score(true, p),
            "exact_match": sklearn.accuracy_score(true, p > 0.5),
        }
    )


@pytest.mark.parametrize("seed", range(5))
def test_regression_scores_match_scipy(seed):
    table = number_table(np.random.default_rng(seed))
    pair = table["label"].to_numpy(), table["prediction"].to_numpy()
    assert values(REGRESSION_METRICS, table) == pytest.approx(
        {
            "pearson": stats.pearsonr(*pair).statistic,
            "spearman": stats.spearmanr(*pair).statistic,
            "rmse": sklearn.root_mean_squared_error(*pair),
            "mae": sklearn.mean_absolute_error(*pair),
        }
    )


def cases(rng, rows):
    return [
        (ENTITY_METRICS, entity_table(*random_tags(rng, "BI", rows))),
        (MULTI_LABEL_METRICS, label_table(*random_labels(rng, rows))),
        (REGRESSION_METRICS, number_table(rng, rows)),
    ]


def test_a_weight_counts_as_that_many_copies_of_a_row():
    weights = np.random.default_rng(0).integers(3, size=(4, 40))
    for metrics, table in cases(np.random.default_rng(1), 40):
        for metric in metrics:
            expected = [metric.value(Predictions(table.take(np.arange(40).repeat(row)))) for row in weights]
            found = metric.scores(Predictions(table), WeightedRows(np.arange(40), weights.astype(float)))
            assert found == pytest.approx(expected)


def test_a_samples_interval_holds_the_whole_targets_score():
    rng, resamples = np.random.default_rng(0), Resamples(np.arange(100), seed=0)
    for (metric, *_), table in cases(rng, 3000):
        truth, held = metric.value(Predictions(table)), 0
        for _ in range(40):
            sample = Predictions(table.take(rng.permutation(3000)[:100]))
            found = interval(metric.scores(sample, resamples), 100, metric.bounds)
            held += found["low"] <= truth <= found["high"]
            assert found["high"] - found["low"] < 0.25
        assert held >= 35


def test_a_common_label_gets_its_own_threshold_and_masked_cells_count_for_nothing():
    true = np.arange(100)[:, None] < [50, 10, 0]
    p = np.where(true, [0.9, 0.3, 0.0], [0.7, 0.1, 0.99])
    is_known = np.ones_like(true) & [True, True, False]
    own, shared, _ = fit_thresholds(p, true, is_known)
    assert own == pytest.approx(0.8)
    assert shared == pytest.approx(0.8)
    assert fit_thresholds(p[:, 1:], true[:, 1:], is_known[:, 1:]).tolist() == pytest.approx([0.2, 0.2])
