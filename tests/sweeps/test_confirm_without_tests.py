"""Verdicts from leaving out one source at a time, and on rare classes."""

import pandas as pd
import pytest

from shiftsweep import sweeps
from shiftsweep.sweeps import InputError
from shiftsweep.sweeps.cli.verdict_text import print_verdict
from shiftsweep.trainables.loop import Loop
from tests.support.project import DOMAINS
from tests.support.reviews import reviews, write_csv
from tests.support.trials import LONG

pytestmark = pytest.mark.usefixtures("without_ray")

GRID = {"sampler": "grid"}
SOURCES = {name: DOMAINS[name] for name in ("films", "food")}


@pytest.mark.parametrize("select_on", ["sources", pytest.param("leave_one_out", marks=LONG)])
def test_each_source_is_scored_by_a_model_that_has_not_seen_it(project, monkeypatch, capsys, select_on):
    shared = reviews("hotels", 6, "shared")
    for name in SOURCES:
        write_csv(project.root / name / "train.csv", reviews(name, 120, "train") + shared)
    params = {"learning_rate": {"choice": [1e-7, 0.01]}, "epochs": 4, "early_stopping": {"patience": None}}
    results = sweeps.run(project.write(params, search=GRID | {"select_on": select_on}, domains=SOURCES))
    assert "Next, run “shiftsweep confirm”" in sweeps.report(project.folder)["answer"][-1]
    scored_by, evaluate = set(), Loop.evaluate

    def noting(loop, split, domain):
        if split == "held_out":
            scored_by.add((domain, *loop.trained_on))
        return evaluate(loop, split, domain)

    monkeypatch.setattr(Loop, "evaluate", noting)
    found = sweeps.confirm(project.folder, against=1 - results.best, seeds=2)

    assert scored_by == {("films", "food"), ("food", "films")}
    assert (found["split"], found["domains"]) == ("held_out", ["films", "food"])
    by_metric = {comparison["metric"]: comparison for comparison in found["comparisons"]}
    assert by_metric["mean/accuracy"]["difference"] > 0.1
    assert not any(comparison["trained_on"] for comparison in found["comparisons"])
    tables = [
        pd.read_parquet(project.folder / f"confirm/trials/{run}/predictions/held_out/food.parquet")
        for run in found["finalists"][0]["runs"]
    ]
    assert list(tables[0].row_id) == list(range(120)), "texts that both sources have are not scored"
    rows = pd.concat(tables)
    assert by_metric["held_out/food/accuracy"]["score"] == pytest.approx(
        (rows.label == rows.prediction).mean()
    )
    print_verdict(found)
    assert "when left out of training" in " ".join(capsys.readouterr().out.split())
    assert "on a source that is left out of training" in sweeps.report(project.folder)["answer"][0]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"method": {"choice": ["erm", "group_dro"]}}, "cannot be trained with a source left out"),
        ({"mixture": {"films": {"choice": [0.2, 0.5]}}}, "only in `mixture`"),
        ({"mixture": {"films": {"choice": [0.5, 1]}}}, "draws only from films"),
    ],
    ids=["method", "mixtures", "share"],
)
def test_recipes_that_need_both_sources_are_refused_before_any_run(project, params, message):
    sweeps.run(project.write(params | {"epochs": 0.1}, search=GRID, domains=SOURCES))
    with pytest.raises(InputError, match=f"{message}.* `data: FILE`"):
        sweeps.confirm(project.folder, trials=[1], against=0)
    assert not (project.folder / "confirm/trials").exists()


def test_weighted_classes_meet_the_best_unweighted_trial_on_the_domains_that_have_both_classes(project):
    rows = reviews("hotels", 80, "test")
    write_csv(project.root / "hotels/test.csv", [row for at, row in enumerate(rows) if at < 8 or at % 2 == 0])
    write_csv(project.root / "films/test.csv", reviews("films", 20, "test")[::2])
    domains = DOMAINS | {"films": DOMAINS["films"] | {"test": "films/test.csv"}}
    params = {"class_weights": {"choice": ["none", "balanced"]}, "epochs": 0.5}
    trials = sweeps.run(project.write(params, search=GRID | {"objective": "auroc"}, domains=domains)).trials
    number_of = {value: number for number, value in trials.class_weights.items()}

    found = sweeps.confirm(project.folder, trials=[number_of["balanced"]], seeds=2)

    assert found["baseline"]["trial"] == number_of["none"]
    assert found["domains"] == ["hotels"]
    assert "films is left out, as auroc is undefined there" in found["notices"][0]
    assert found["comparisons"][0]["low"] <= found["comparisons"][0]["high"]
