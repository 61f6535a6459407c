"""`confirm` tells a method from its hyperparameters, and answers for the unseen domains."""

import re

import pytest

from shiftsweep import sweeps
from shiftsweep.sweeps.cli.leaderboard import print_leaderboard
from shiftsweep.sweeps.cli.verdict_text import print_verdict
from shiftsweep.sweeps.reporting.answer import answer
from shiftsweep.sweeps.reporting.data import ReportData
from shiftsweep.sweeps.store.sweep import Sweep
from tests.support.project import DOMAINS
from tests.support.reviews import reviews, write_csv
from tests.support.shortcut import plant_shortcut

pytestmark = pytest.mark.usefixtures("without_ray")
GRID = {"sampler": "grid"}


def with_tests_on_sources(project):
    for name in ("films", "food"):
        write_csv(project.root / name / "test.csv", reviews(name, 30, "test"))
    write_csv(project.root / "hotels/test.csv", reviews("hotels", 100, "test"))
    return DOMAINS | {name: DOMAINS[name] | {"test": f"{name}/test.csv"} for name in ("films", "food")}


def test_a_method_that_does_nothing_is_not_credited_with_its_learning_rate(project, capsys):
    groups = [
        {"learning_rate": 1e-7},
        {"learning_rate": 0.02, "method": "adversarial", "adversarial.lambda": 1e-9},
    ]
    domains = with_tests_on_sources(project)
    results = sweeps.run(project.write({"choice": groups, "epochs": 4}, search=GRID, domains=domains))

    found = sweeps.confirm(project.folder, seeds=4)

    (finalist,), (effect,) = found["finalists"], found["method_effects"]
    primary, *others = found["comparisons"]
    assert (primary["verdict"], effect["verdict"]) == ("better", "inconclusive")
    assert (effect["trial"], effect["method"], effect["against"]) == (1, "adversarial", "control")
    assert effect["low"] <= 0 == pytest.approx(effect["difference"], abs=0.01)
    assert effect["high"] >= 0
    assert effect["p_value"] > 0.5
    differing = {
        name for name, value in finalist["control"]["params"].items() if finalist["params"][name] != value
    }
    assert differing == {"method"}

    by_domain = {each["domain"]: each for each in others if each["domain"]}
    assert primary["difference"] == by_domain["hotels"]["difference"] != by_domain["films"]["difference"]
    assert {name: each["trained_on"] for name, each in by_domain.items()} == {
        "films": True,
        "food": True,
        "hotels": False,
    }
    assert list(results.trials.test) == list(results.trials["test/hotels/accuracy"])

    print_verdict(found)
    assert re.search(r"\nfilms +yes +\w+", capsys.readouterr().out)
    print_leaderboard(sweeps.status(project.folder), every_trial=False)
    assert "The method adversarial (trial 1) is not shown to help" in capsys.readouterr().out
    winner, method, next_step = sweeps.report(project.folder)["answer"]
    assert winner.startswith("The winner is trial 1, adversarial with learning_rate 0.02")
    assert winner.endswith(f"on the unseen domain is {100 * primary['score']:.1f}% on hotels.")
    assert "the method is not shown to be the cause" in method
    assert "shiftsweep export DIR model --trial 1" in next_step
    sweeps.export(project.folder, project.root / "export")
    assert "is not shown to help" in (project.root / "export/README.md").read_text()


@pytest.mark.slow
@pytest.mark.long
def test_group_dro_is_credited_where_a_planted_word_is_reversed(project):
    plant_shortcut(project.root)
    params = {"method": {"choice": ["erm", "group_dro"]}, "group_dro": {"step_size": 0.5}}
    sweeps.run(project.write(params | {"batch_size": 100, "epochs": 8}, search=GRID))

    (effect,) = sweeps.confirm(project.folder)["method_effects"]

    assert (effect["method"], effect["verdict"]) == ("group_dro", "better")
    assert "The method group_dro (trial 1) helped" in sweeps.report(project.folder)["answer"][1]


def test_each_set_of_sources_has_its_own_finalist_and_baseline(project):
    params = {
        "sources": {"choice": [["films"], ["food"]]},
        "augment": {"ratio": {"choice": [0, 1]}, "kind": "swap"},
    }
    sweeps.run(project.write(params | {"epochs": 0.5}, search=GRID, domains=with_tests_on_sources(project)))

    found = sweeps.confirm(project.folder, seeds=2)

    assert sorted(finalist["params"]["sources"] for finalist in found["finalists"]) == [["films"], ["food"]]
    for finalist in found["finalists"]:
        assert finalist["baseline"]["params"]["sources"] == finalist["params"]["sources"]
        assert finalist["baseline"]["params"]["augment.ratio"] == 0
        assert finalist["targets"] == ["hotels"]
    assert [effect["method"] for effect in found["method_effects"]] == ["erm + swap"] * 2
    assert "--against" not in (project.folder / "report.html").read_text()

    # Beating the baseline of the weaker sources does not make a finalist the winner.
    results = sweeps.status(project.folder)
    best_sources = results.trials.sources[results.best]
    for comparison in results.confirmation["comparisons"]:
        is_weaker = results.trials.sources[comparison["trial"]] != best_sources
        comparison["verdict"] = "better" if is_weaker else "inconclusive"
    stored = Sweep.open(project.folder)
    sweep = ReportData(stored, results)
    assert f"plain training (erm) with sources {best_sources[0]}, as no other" in answer(sweep)[0][0]


def test_a_best_trial_with_the_default_settings_is_the_one_to_export(project):
    params = {"epochs": {"choice": [3, 0.1]}, "learning_rate": 0.005}
    results = sweeps.run(
        project.write(params, search=GRID | {"objective": "loss"}, domains=with_tests_on_sources(project))
    )
    assert results.best == 0

    assert sweeps.confirm(project.folder, seeds=2)["baseline"]["trial"] == 0

    first, _, next_step = sweeps.report(project.folder)["answer"]
    assert "trial 0, plain training (erm) with epochs 3" in first
    assert "--trial 0" in next_step
    calibration = sweeps.calibration(project.folder, resamples=0)
    assert calibration["ece"] == pytest.approx(results.trials["test/hotels/ece"][0])


def test_a_lead_over_a_named_weak_trial_is_not_the_methods_and_intervals_stay_in_range(project):
    params = {"method": {"choice": ["erm", "vrex"]}, "learning_rate": {"choice": [1e-7, 0.02]}, "epochs": 1}
    trials = sweeps.run(project.write(params, search=GRID)).trials
    weak, tuned = trials.query("method == 'erm'").sort_values("rank", ascending=False).index
    rival = trials.query("method == 'vrex'")["rank"].idxmin()

    found = sweeps.confirm(project.folder, trials=[int(rival)], against=int(weak), seeds=2)

    assert (found["baseline"]["trial"], found["finalists"][0]["plain"]["trial"]) == (weak, tuned)
    assert found["method_effects"][0]["verdict"] == "inconclusive"
    assert max(each["high"] - each["low"] for each in found["comparisons"]) > 1
    for comparison in (*found["comparisons"], *found["method_effects"]):
        assert -1 <= comparison["low"] <= comparison["difference"] <= comparison["high"] <= 1


def test_a_new_best_trial_outdates_the_verdict_and_the_soup_everywhere(project, capsys):
    search = GRID | {"objective": "loss"}
    sweeps.run(project.write({"learning_rate": {"choice": [1e-6, 1e-4]}}, search=search))
    assert not sweeps.confirm(project.folder, seeds=2)["outdated"]
    sweeps.confirm(project.folder, trials=[0], against=1, seeds=2)
    assert sweeps.soup(project.folder)["trials"] == [1]
    sweeps.export(project.folder, project.root / "before")
    assert "served 2 confirmations" in (project.root / "before/README.md").read_text()

    results = sweeps.run(project.write({"learning_rate": {"choice": [1e-6, 1e-4, 0.003]}}, search=search))

    assert (results.best, results.confirmation["outdated"]) == (2, True)
    print_leaderboard(results, every_trial=False)
    assert re.search(r"(?s)\nOutdated: .*served 2 confirmations", capsys.readouterr().out)
    first, *_, last = sweeps.report(project.folder)["answer"]
    assert first.startswith("The search's best is trial 2")
    assert "outdated" in last
    assert "This soup is outdated" in (project.folder / "report.html").read_text()
    sweeps.export(project.folder, project.root / "old", trial=1)
    assert "This verdict is outdated" in (project.root / "old/README.md").read_text()
    sweeps.export(project.folder, project.root / "soup", soup=True)
    assert "It is trial 1 of" in (project.root / "soup/README.md").read_text()
    assert not sweeps.confirm(project.folder, seeds=2)["outdated"]
