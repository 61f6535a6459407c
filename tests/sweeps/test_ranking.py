"""Trials are ranked on the same data and in the same unit, and the right ones keep their weights."""

import re
from statistics import fmean

import pytest

from shiftsweep import sweeps
from shiftsweep.sweeps import InputError
from shiftsweep.sweeps.cli.leaderboard import print_leaderboard
from shiftsweep.sweeps.config.arms import PLAIN_SETTINGS
from shiftsweep.sweeps.config.distributions import Choice
from shiftsweep.sweeps.config.space import Space
from shiftsweep.sweeps.config.spec import SearchSpec
from shiftsweep.sweeps.execution.supervisor import Supervisor
from shiftsweep.sweeps.search.searcher import Searcher
from shiftsweep.sweeps.store.ledger import Ledger
from tests.support.project import DOMAINS, PARAMS
from tests.support.reviews import reviews, write_csv
from tests.support.trials import Trial

pytestmark = pytest.mark.usefixtures("without_ray")
GRID = {"sampler": "grid", "objective": "loss"}


def kept_after_search(journal, dimensions, directions, objectives_of, keep):
    """Run a grid whose trials need no training, and return the settings of those that keep weights."""
    Ledger.create(journal, "id", directions)
    ledger = Ledger.open(journal, "id", writing=True)
    space = Space(
        {**{name: Choice([off]) for name, off in PLAIN_SETTINGS.items()}, **dimensions}, {"erm": "erm"}, {}
    )
    searcher = Searcher(ledger, space, SearchSpec(sampler="grid", trials=space.size(), pruner="none"), keep)
    kept = []
    while searcher.has_next:
        number = searcher.next_trial()
        ledger.finish(number, "complete", objectives_of(ledger.records[number].params))
        kept = searcher.keeping_weights([*kept, ledger.records[number]])
    return [record.params for record in kept]


def test_trials_on_other_sources_are_ranked_on_the_same_domains_also_after_a_choice_is_added(project):
    alone = sweeps.run(project.write({"sources": ["films"]}, search=GRID)).trials
    assert alone.objective[0] == alone["validation/films/loss"][0]

    results = sweeps.run(project.write({"sources": {"choice": [["films"], ["food"]]}}, search=GRID))

    trials = results.trials
    on_both = trials[["validation/films/loss", "validation/food/loss"]].mean(axis=1)
    assert list(trials.objective) == pytest.approx(list(on_both))
    assert results.best == on_both.idxmin()
    assert trials["test/hotels/loss"][0] == alone["test/hotels/loss"][0]
    assert not [notice for notice in results.notices if "on one seed" in notice]


def test_leaving_one_out_scores_every_candidate_source_with_a_fit_that_has_not_seen_it(project):
    for split in ("train", "validation"):
        write_csv(project.root / f"inns-{split}.csv", reviews("hotels", 20, f"inns {split}"))
    domains = DOMAINS | {
        name: {s: f"inns-{s}.csv" for s in ("train", "validation")} for name in ("inns", "pubs")
    }
    params = {"sources": {"choice": [["films", "food"], ["inns", "pubs"]]}, "epochs": 0.5}

    trial = Trial(project, params, domains=domains, search=GRID | {"select_on": "leave_one_out"})
    history = {name: value for point in trial.run().history for name, value in point["metrics"].items()}
    names = ["held_out/films", "held_out/food", "validation/inns", "validation/pubs"]
    assert history["objective"] == pytest.approx(fmean(history[f"{name}/loss"] for name in names))


def test_language_models_with_other_tokenisers_are_ranked_and_confirmed_in_bits_per_byte(project):
    keys = project.keys_for("language_model")
    small, large = ({"layers": 1, "width": 16, "vocabulary": size} for size in (260, 300))
    first = sweeps.run(project.write({"epochs": 0.5}, **keys | {"model": small}, search={"sampler": "grid"}))
    assert first.objectives == ["perplexity"]
    keys["model"] = {"choice": [small, large]}

    results = sweeps.run(project.write({"epochs": 0.5}, **keys, search={"sampler": "grid"}))

    assert results.objectives == ["bits_per_byte"]
    in_bits = results.trials[["validation/films/bits_per_byte", "validation/food/bits_per_byte"]].mean(axis=1)
    assert list(results.trials.objective) == pytest.approx(list(in_bits))
    assert sweeps.confirm(project.folder, trials=[1], against=0, seeds=2)["metric"] == "bits_per_byte"


def test_seeds_are_ranked_and_shown_by_their_mean(project, monkeypatch, capsys):
    def with_set_objective(supervisor, number, report):
        if report.finished:
            point = report.history[-1]
            point["metrics"]["objective"] = report.objectives[0] = [0.9, 0.1, 0.6, 0.7][number]
        return on_report(supervisor, number, report)

    on_report = Supervisor.on_report
    monkeypatch.setattr(Supervisor, "on_report", with_set_objective)
    params = {"seed": {"choice": [0, 1]}, "method": {"choice": ["erm", "vrex"]}, "epochs": 0.2}

    results = sweeps.run(project.write(params, search={"sampler": "grid"}, keep=1))

    assert list(results.trials.method) == ["erm", "erm", "vrex", "vrex"]
    assert results.best == 3
    assert list(results.trials.weights.notna()) == [False, False, False, True]
    print_leaderboard(results, every_trial=False)
    shown = capsys.readouterr().out
    assert re.search(r"\n2, 3 +complete +0.6500 .*\n0, 1 +complete +0.5000", shown)
    assert "the best of 2 recipes with 2 seeds each" in shown
    methods = re.search(r'(?s)id="methods".*?</table>', (project.folder / "report.html").read_text())[0]
    assert "0.6500" in methods
    assert "0.9000" not in methods


def test_a_recipe_keeps_its_weights_until_its_last_seed_has_run(tmp_path):
    scores = {(0, "lucky"): 0.9, (0, "steady"): 0.7, (1, "lucky"): 0.1, (1, "steady"): 0.6}
    dimensions = {"seed": Choice([0, 1]), "name": Choice(["lucky", "steady"])}

    (kept,) = kept_after_search(
        tmp_path / "a", dimensions, ["maximize"], lambda it: [scores[it["seed"], it["name"]]], 1
    )

    assert (kept["name"], kept["seed"]) == ("steady", 0)


def test_a_lucky_first_seed_does_not_take_a_finished_recipes_weights(tmp_path):
    scores = {("steady", 0): 0.8, ("steady", 1): 0.8, ("lucky", 0): 0.82, ("lucky", 1): 0.6}
    dimensions = {"name": Choice(["steady", "lucky"]), "seed": Choice([0, 1])}

    (kept,) = kept_after_search(
        tmp_path / "a", dimensions, ["maximize"], lambda it: [scores[it["name"], it["seed"]]], 1
    )

    assert kept["name"] == "steady"


def test_a_small_source_has_a_say_if_it_is_a_choice_of_sources_or_is_selected_on(project):
    sizes = {"films": 400, "food": 120}
    for name, size in sizes.items():
        write_csv(
            project.root / f"{name}.csv",
            [(f"{text} row{n}", label) for n, (text, label) in enumerate(reviews(name, size, 0))],
        )
    domains = {name: {"train": f"{name}.csv"} for name in sizes}

    searched = project.plan({"sources": {"choice": [["films"], ["food"]]}}, domains=domains)
    selected_on = project.plan(domains=domains, search={"select_on": ["food"]})

    assert searched.common_validation == ["films", "food"]
    assert (
        searched.corpus.sizes("validation")
        == selected_on.corpus.sizes("validation")
        == {"films": 50, "food": 30}
    )
    assert project.plan(domains=domains).corpus.sizes("validation") == {"films": 50}


def test_the_pareto_front_keeps_its_weights_before_any_beaten_trial(tmp_path):
    scores = {"calibrated": [0.7, 0.01], "accurate": [0.9, 0.1], "beaten": [0.89, 0.2]}
    dimensions = {"name": Choice(list(scores))}

    kept = kept_after_search(
        tmp_path / "a", dimensions, ["maximize", "minimize"], lambda it: scores[it["name"]], 2
    )

    assert [params["name"] for params in kept] == ["accurate", "calibrated"]


def test_an_unfinished_sweeps_card_counts_the_trials_that_were_ranked_and_their_seeds(
    project, monkeypatch, capsys
):
    def stop_at_the_third(supervisor):
        record = start_next(supervisor)
        if record.number == 2:
            raise KeyboardInterrupt
        return record

    start_next = Supervisor.start_next
    monkeypatch.setattr(Supervisor, "start_next", stop_at_the_third)
    params = {"learning_rate": {"log_uniform": [1e-3, 1e-2]}, "epochs": 0.2, "sources": ["films"]}
    with pytest.raises(KeyboardInterrupt):
        sweeps.run(
            project.write(params, search={"trials": 6, "seeds": 2, "pruner": "none", "select_on": ["food"]})
        )

    sweeps.export(project.folder, project.root / "export")

    card = (project.root / "export/README.md").read_text()
    assert "ranked 2 trials" in card
    assert "The sweep was unfinished" in card
    assert "The target food was used for selection" in card
    print_leaderboard(sweeps.status(project.folder), every_trial=False)
    assert "the best of 2 recipes with 2 seeds each" in capsys.readouterr().out


def test_each_trial_gets_the_default_rate_that_suits_its_lora_rank(project):
    params = {name: value for name, value in PARAMS.items() if name != "learning_rate"}
    params |= {"lora": {"rank": {"choice": [0, 2, 4]}}, "epochs": 0.2}
    project.write(search={"sampler": "grid", "trials": 2})
    sweeps.run(project.file, overrides={"params": params})

    trials = sweeps.resume(project.folder, trials=3).trials.sort_values("lora.rank")

    assert list(trials.learning_rate) == [5e-5, 5e-4, 5e-4]


@pytest.mark.parametrize("metric", ["kappa", "rouge"])
def test_an_unknown_objective_gets_the_choices_and_no_far_fetched_guess(project, metric):
    with pytest.raises(InputError, match="Use one of: accuracy, macro_f1, balanced_accuracy") as refusal:
        project.plan(search={"objective": metric})
    assert "Did you mean" not in str(refusal.value)
