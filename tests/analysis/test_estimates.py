import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.special import entr, ndtr, ndtri, softmax
from sklearn.metrics import f1_score

from shiftsweep import sweeps
from shiftsweep.analysis.estimates import confidence
from shiftsweep.analysis.estimates.agreement import Agreement
from shiftsweep.analysis.estimates.back_test import back_test
from shiftsweep.analysis.estimates.estimate import RANKING
from shiftsweep.analysis.estimates.mandoline import Mandoline
from shiftsweep.sweeps import InputError
from tests.support.commands import as_json, shiftsweep
from tests.support.reference import oracle


def equal(size):
    return np.full(size, 1 / size)


def signs(values):
    return np.array(values, np.int8)


@pytest.fixture
def estimate(tmp_path):
    def run(source, target, resamples=0, **options):
        for name, columns in (("source", source), ("target", target)):
            pd.DataFrame(columns).to_csv(tmp_path / f"{name}.csv", index=False)
        files = {name: tmp_path / f"{name}.csv" for name in ("source", "target")}
        found = sweeps.estimate(**files, resamples=resamples, **options)
        json.dumps(found, allow_nan=False)
        return found

    return run


def values(found):
    return {name: each["value"] for name, each in found["estimates"].items()}


def shifted(rows, hard_share, seed):
    """A calibrated model of three classes that is less sure of the hard rows."""
    chance = np.random.default_rng(seed)
    hard = chance.random(rows) < hard_share
    logits = chance.normal(size=(rows, 3)) * np.where(hard, 0.7, 5)[:, None]
    columns = {f"prob_{name}": p for name, p in zip("abc", softmax(logits, axis=1).T, strict=True)}
    labels = np.array(list("abc"))[(logits + chance.gumbel(size=logits.shape)).argmax(axis=1)]
    features = {f"feature_{at}": 2.0 * hard + chance.normal(size=rows) / 2 for at in range(2)}
    return columns | features | {"label": labels, "hard": hard}


def test_mandoline_matches_the_reference(estimate):
    reference = oracle("mandoline")
    for case in reference["cases"]:
        source, target = signs(case["source_slices"]), signs(case["target_slices"])
        edges, expected = [tuple(edge) for edge in case["edges"] or []], case["expected"]
        fit = Mandoline(source, target, edges).fit()
        assert fit.weights_N == pytest.approx(expected["weights"], abs=reference["atol"]["weights"])
        if "delta" in expected:
            assert fit.delta_F == pytest.approx(expected["delta"], abs=reference["atol"]["delta"])
        names = [f"s{at}" for at in range(source.shape[1])]
        known = {"correct": case["source_correct"], "loss": case["source_loss"]}
        for metric, key in (("accuracy", "correct"), ("loss", "loss")):
            found = estimate(
                dict(zip(names, source.T, strict=True)) | known,
                dict(zip(names, target.T, strict=True)),
                slices=names,
                edges=[f"s{a}:s{b}" for a, b in edges],
                metric=metric,
            )
            both = {
                "mandoline": expected["weighted_estimate"][key],
                "source": expected["source_estimate"][key],
            }
            assert values(found) == pytest.approx(both, abs=reference["atol"]["estimates"])
            size = found["estimates"]["mandoline"]["effective_sample_size"]
            assert size == pytest.approx(case["derived_separately"]["effective_sample_size"], abs=1e-3)


@given(st.integers(0, 10**6), st.integers(1, 5), st.booleans())
def test_weighted_source_slices_have_the_targets_means(seed, width, with_edge):
    chance = np.random.default_rng(seed)
    source = signs(chance.integers(-1, 2, (40, width + 1)))
    target = source[chance.integers(40, size=chance.integers(1, 30))]
    fit = Mandoline(source, target, [(0, 1)] * with_edge).fit()
    assert fit.converged
    assert fit.weights_N @ source == pytest.approx(target.mean(axis=0), abs=1e-5)
    if with_edge:
        assert fit.weights_N @ source[:, :2].prod(axis=1) == pytest.approx(
            target[:, :2].prod(axis=1).mean(), abs=1e-5
        )


def test_a_noise_table_recovers_the_true_shift():
    # Truly, 25% of the source and 75% of the target are in the slice. A fifth of the verdicts are wrong.
    source, target = signs([[1]] * 35 + [[-1]] * 65), signs([[1]] * 65 + [[-1]] * 35)
    noise = (0.05 / 0.65, 0.25, 0.2 / 0.35), (0.15 / 0.35, 0.75, 0.6 / 0.65)
    assert Mandoline(source, target).fit().delta_F == pytest.approx([0.619], abs=1e-3)
    assert Mandoline(source, target, noise={0: noise}).fit().delta_F == pytest.approx([np.log(3)])
    silent = np.vstack([source, signs([[0]] * 50)])
    assert Mandoline(silent, target, noise={0: noise}).fit().delta_F == pytest.approx([np.log(3)])


def test_exact_noise_tables_give_the_plain_fit():
    chance = np.random.default_rng(0)
    source, target = (
        signs(np.where(chance.random((200, 4)) < share, 1, -1)) for share in (0.4, [0.6, 0.3, 0.7, 0.5])
    )
    exact = ((0, 0.5, 1), (0, 0.5, 1))
    plain, noisy = (Mandoline(source, target, [(1, 3)], noise).fit() for noise in ({}, {1: exact, 2: exact}))
    assert noisy.weights_N == pytest.approx(plain.weights_N)


def test_a_target_without_support_gets_a_warning_and_no_number(estimate):
    source = {"correct": [1, 0, 1, 1] * 5, "genre": ["news", "Film "] * 10}
    target = {"genre": ["news", "film", "film", "poem"]}
    found = estimate(source, target, slices=["genre"], resamples=50)
    assert set(found["estimates"]["mandoline"].values()) == {None}
    assert (found["lead"], found["unsupported_share"]) == ("source", 0.25)
    assert "25.0% of the target has no support" in found["warnings"][0]
    assert 0.5 < values(estimate(source, target, slices=["genre"], ridge=0.1))["mandoline"] < 0.75


def test_support_that_rests_on_one_row_gives_no_confident_interval(estimate):
    source = {"correct": [1] * 90 + [0] * 10, "rare": [1] + [0] * 99}
    found = estimate(source, {"rare": [1, 0] * 20}, slices=["rare"], resamples=50)
    assert [found["estimates"]["mandoline"][end] for end in ("low", "high")] == [0, 1]
    assert "rest on under 50 rows" in found["warnings"][0]


@pytest.mark.parametrize("score", ["max_confidence", "negative_entropy"])
def test_atc_matches_the_reference(score):
    source, reference = oracle("calibration"), oracle("atc")
    p, q = (softmax(logits, axis=1) for logits in (source["logits"], reference["target_logits"]))
    sure, unseen = (
        each.max(axis=1) if score == "max_confidence" else -entr(each).sum(axis=1) for each in (p, q)
    )
    correct = (p.argmax(axis=1) == source["labels"]) * 1.0
    expected = reference["expected"][score]

    def share(target):
        return confidence.thresholded(sure, correct, np.array(target), equal(len(p)), equal(len(target)))

    assert share(unseen) == pytest.approx(expected["target_accuracy"])
    assert share([expected["threshold"] - 1e-7, expected["threshold"] + 1e-7]) == 0.5


def test_cot_is_the_best_assignment_of_the_sources_labels():
    chance = np.random.default_rng(0)
    p, labels = chance.dirichlet(np.ones(3), 30), chance.integers(3, size=30)
    best = p[:, labels][linear_sum_assignment(p[:, labels], maximize=True)].mean()
    assert confidence.transported(p, labels, equal(30), equal(30)) == pytest.approx(best)


def test_agreement_finds_accuracies_that_lie_on_the_line():
    chance, skills = np.random.default_rng(0), np.array([0.6, 0.9, 1.2, 1.5])[:, None]
    source, target = ((chance.normal(size=(4, 50_000)) < skills * slope) * 1 for slope in (1, 0.6))
    accuracies, fit = Agreement(source, target, source * 1.0).accuracies(equal(50_000), equal(50_000))
    assert fit > 0.95
    assert np.argsort(accuracies).tolist() == [0, 1, 2, 3]
    slope = np.polyfit(
        *(ndtri([np.mean(s[a] == s[b]) for a in range(4) for b in range(a)]) for s in (source, target)), 1
    )[0]
    assert accuracies == pytest.approx(ndtr(slope * skills[:, 0]), abs=0.05)
    alike = Agreement(source[[0, 0, 0]], target[[0, 0, 0]], source[:3] * 1.0)
    assert np.isnan(alike.accuracies(equal(50_000), equal(50_000))[0]).all()


def test_every_estimator_follows_a_covariate_shift_without_the_targets_labels(estimate):
    source, target = shifted(800, 0.3, 0), shifted(800, 0.8, 1)
    found = estimate(source, target, resamples=50)
    drop = found["estimates"]["source"]["value"] - found["truth"]
    assert drop > 0.12
    assert found["estimates"].keys() == set(RANKING) - {"agreement"}
    for name, each in found["estimates"].items():
        # ATC takes every unsure row for wrong, and so overshoots here.
        assert abs(each["value"] - found["truth"]) <= (drop if name in ("source", "atc") else drop / 2), name
        assert each["sampling_low"] < each["value"] < each["sampling_high"] < each["sampling_low"] + 0.25
        assert each["low"] <= min(found["truth"], each["sampling_low"])
        assert each["high"] >= max(found["truth"], each["sampling_high"])
    assert values(found)[found["lead"]] == pytest.approx((values(found)["cot"] + values(found)["doc"]) / 2)
    assert found["margin"] > estimate(source, shifted(800, 0.3, 1))["margin"] + 0.03
    assert found["slices"][0]["name"].startswith("entropy")
    del target["label"]
    assert estimate(source, target, resamples=50) == found | {"truth": None}


@pytest.mark.parametrize("metric", ["accuracy", "macro_f1", "log_loss", "brier"])
def test_an_interval_allows_for_errors_that_confidence_does_not_show(estimate, metric):
    source, target = shifted(3000, 0.3, 0), shifted(3000, 0.3, 1)
    target["label"][:300] = np.roll(target["label"][:300], 1)
    without_features = [
        {name: side[name] for name in side if "feature" not in name} for side in (source, target)
    ]
    found = estimate(*without_features, metric=metric, resamples=50)
    lead = found["estimates"][found["lead"]]
    assert not lead["sampling_low"] <= found["truth"] <= lead["sampling_high"]
    assert lead["low"] <= found["truth"] <= lead["high"]


def entries_with_errors(errors_DE):
    entries = []
    for domain, errors in enumerate(errors_DE):
        blank = dict.fromkeys(("sampling_low", "sampling_high"))
        estimates = {
            name: blank | {"value": 0.5 + error} for name, error in zip(RANKING, errors, strict=True)
        }
        usual = {
            "trial": 0,
            "truth": 0.5,
            "margin": 0.1,
            "bounds": [0, 1],
            "back_tested_on": 0,
            "lead": "combined",
        }
        entries.append(usual | {"domain": str(domain), "estimates": estimates})
    back_test(entries)
    return entries


def test_a_back_test_holds_although_it_chooses_among_many_estimators():
    chance = np.random.default_rng(0)
    firsts = [entries_with_errors(chance.normal(0, 0.04, (7, len(RANKING))))[0] for _ in range(400)]
    leads = [entry["estimates"][entry["lead"]] for entry in firsts]
    assert 0.93 <= np.mean([lead["low"] <= 0.5 <= lead["high"] for lead in leads]) <= 0.99


def test_a_back_test_finds_the_best_estimator_and_never_reads_a_domains_own_labels():
    errors = np.random.default_rng(0).normal(0.1, 0.02, (6, len(RANKING)))
    errors[:, RANKING.index("cot")] = errors[:, RANKING.index("doc")]
    errors[:, RANKING.index("atc")] = [0.3, 0.01, -0.01, 0.01, -0.01, 0.01]
    first = entries_with_errors(errors)[0]
    assert (first["lead"], first["back_tested_on"]) == ("atc", 5)
    assert first["margin"] == pytest.approx(0.01 * 2.7764 * 1.2**0.5, rel=1e-3)
    assert entries_with_errors(errors[:5])[0]["back_tested_on"] == 0
    errors[0, RANKING.index("cot")] -= 0.2  # No labelled domain has this sign of other class shares.
    first = entries_with_errors(errors)[0]
    assert (first["lead"], first["margin"]) == ("combined", 0.1)


def test_coarse_probabilities_do_not_mislead_atc_or_cot(estimate):
    rows = shifted(2000, 0.3, 0)
    sharp = softmax(3 * np.log([rows[f"prob_{name}"] for name in "abc"]), axis=0).round(2)
    rows = {f"prob_{name}": p for name, p in zip("abc", sharp, strict=True)} | {"label": rows["label"]}
    found = estimate(rows, rows)
    assert values(found)["atc"] == pytest.approx(found["truth"])
    assert values(found)["cot"] == pytest.approx(found["truth"], abs=0.03)


def test_numbers_and_features_far_from_the_sources_have_no_support(estimate):
    source = {"correct": [1, 0] * 25, "words": [*range(49), "NaN"], "feature_0": range(50)}
    target = {"words": range(300, 350), "feature_0": range(300, 350), "correct": [1] + [None] * 49}
    found = estimate(source, target, slices=["words"])
    assert (values(found)["mandoline"], found["unsupported_share"], found["truth"]) == (None, 1, None)
    assert any("By its features, 100% of the target has no support" in line for line in found["warnings"])


def test_a_source_without_errors_gives_no_certainty(estimate):
    found = estimate({"correct": [1] * 30, "a": [0, 1] * 15}, {"a": [0, 1, 1]}, slices=["a"], resamples=50)
    assert found["estimates"]["source"]["sampling_low"] == pytest.approx(0.9)


def test_macro_f1_comes_from_weighted_counts(estimate):
    source, target = shifted(300, 0.3, 0), shifted(300, 0.8, 1)
    for columns in (source, target):
        del columns["feature_0"], columns["feature_1"]
    hard, wanted = source["hard"], target["hard"].mean()
    weights = np.where(hard, wanted / hard.mean(), (1 - wanted) / (1 - hard.mean()))
    predicted = np.array(list("abc"))[np.argmax([source[f"prob_{name}"] for name in "abc"], axis=0)]
    expected = f1_score(source["label"], predicted, average="macro", sample_weight=weights)
    assert values(estimate(source, target, slices=["hard"], metric="macro_f1"))["mandoline"] == pytest.approx(
        expected
    )


def test_slices_from_patterns_functions_and_numbers_agree_through_the_command(estimate, tmp_path):
    source = {
        "correct": [0, 1, 1, 1, 1, 1],
        "text": ["not a", "not b", "c", "d", "e", "f"],
        "n": [1, 1, 0, 0, 0, 0],
    }
    target = {"text": ["not a", "not b", "not c", "d"], "n": ["TRUE", "yes", "1.0", "no"]}
    assert values(estimate(source, target, slices=["N"], embedding="none"))["mandoline"] == pytest.approx(
        0.625
    )
    (tmp_path / "own.py").write_text(
        "from os.path import join\nimport functools\n"
        "@functools.cache\ndef negated(text):\n    return 'not' in text\n"
    )
    files = ["--source", tmp_path / "source.csv", "--target", tmp_path / "target.csv", "--embedding", "none"]
    found = as_json("estimate", *files, "--functions", tmp_path / "own.py", "--regex", r"again=\bnot\b")
    assert values(found)["mandoline"] == pytest.approx(0.625)
    assert "accuracy 0.6250" in shiftsweep("estimate", *files, "--slices", "n").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"slices": ["hrd"]}, "no column 'hrd' to slice by. Did you mean hard"),
        ({"slices": ["hard"], "edges": ["hard:soft"]}, "--edges names soft"),
        ({"slices": ["hard"], "edges": ["hard:hard"]}, "joins two slices"),
        ({"slices": ["hard"], "noise": {"hard": {"source": [[1, 0]]}}}, "--noise: hard needs"),
        ({"rules": {"long": lambda text: len(text)}}, "no column `text`"),
        ({"metric": "auc"}, "--metric is auc"),
        ({"ridge": -1}, "--ridge is -1"),
    ],
)
def test_refusals(estimate, options, message):
    with pytest.raises(InputError, match=message):
        estimate(shifted(9, 0.5, 0), shifted(9, 0.5, 1), **options)


def test_files_of_other_classes_or_without_labels_are_refused(estimate):
    source = shifted(9, 0.5, 0)
    with pytest.raises(InputError, match="has the classes a, b, c, but"):
        estimate(source, {"prob_a": [0.5], "prob_b": [0.5]})
    with pytest.raises(InputError, match="is the source, so for accuracy it needs `label`"):
        estimate({name: source[name] for name in source if name != "label"}, source)
