"""Listed trials, warm starts, patience, seeds and coupled settings, from the sweep file on."""

import re
import shutil
from pathlib import Path
from statistics import fmean

import pytest
from ruamel.yaml import YAML

from shiftsweep import sweeps
from shiftsweep.sweeps import InputError
from tests.support.project import DOMAINS
from tests.support.trials import Trial

pytestmark = pytest.mark.usefixtures("without_ray")

QUICK = {"learning_rate": {"log_uniform": [1e-4, 1e-1]}, "epochs": 0.3}
SPACE = QUICK | {
    "method": {"choice": ["erm", "vrex"]},
    "vrex": {"lambda": {"uniform": [0, 1]}},
    "lora": {"rank": {"choice": [0, 2]}},
}


def test_listed_trials_run_first_and_to_their_end(project):
    project.write(SPACE)
    first = "[{Method: ERM, learning_rate: 1e-1, lora.rank: 0}, {vrex: {lambda: 0.5}, learning_rate: 1e-4}]"
    trials = sweeps.run(project.file, overrides={"search.first": first, "search.trials": 3}).trials
    assert list(trials.loc[0, ["method", "learning_rate", "lora.rank"]]) == ["erm", 0.1, 0]
    assert list(trials.loc[1, ["method", "learning_rate", "vrex.lambda", "state"]]) == [
        "vrex",
        1e-4,
        0.5,
        "complete",
    ]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (
            {"learning_rte": 1},
            "first.learning_rte is not a setting of this sweep. Did you mean learning_rate?",
        ),
        (
            {"learning_rate": 1},
            'first.learning_rate is 1.0, but the sweep has {"log_uniform": [0.0001, 0.1]}',
        ),
        ({"batch_size": 4}, "first.batch_size is 4, but the sweep has 8"),
        ({"lora.rank": "many"}, 'first.lora.rank is "many", but must be a whole number'),
        ({"learning_rate": {"choice": [1]}}, "must be one value"),
        ({"method": "erm", "vrex.lambda": 0.5}, "no trial can have all these"),
    ],
)
def test_a_listed_trial_that_cannot_run_is_refused_with_its_line(project, entry, message):
    with pytest.raises(InputError, match=r"line \d+: search\..*" + re.escape(message)):
        project.plan(SPACE, search={"first": [entry]})


def test_a_warm_start_takes_settings_from_other_data_and_no_scores(project):
    earlier = sweeps.run(
        project.write(QUICK, name="earlier", search={"trials": 3, "pruner": "none", "objective": "loss"})
    ).trials.sort_values("rank")
    highest = float(earlier.learning_rate.median())
    params = QUICK | {"learning_rate": {"log_uniform": [1e-5, highest]}, "warmup": {"uniform": [0, 1]}}
    search = {"trials": 1, "warm_start": "runs/earlier"}
    other_data = {"hotels": {"train": "hotels/test.csv"}}
    assert len(sweeps.run(project.write(params, search=search, domains=other_data)).trials) == 1
    shutil.rmtree(project.root / "runs/earlier")
    results = sweeps.resume(project.folder, trials=2)
    assert list(results.trials.learning_rate) == list(
        dict.fromkeys(earlier.learning_rate.clip(upper=highest))
    )
    assert any("best settings of runs/earlier" in notice for notice in results.notices)
    with pytest.raises(InputError, match=r"search\.warm_start: .*holds no sweep"):
        sweeps.run(project.file, dir=project.root / "new")


def test_a_search_that_has_stopped_improving_is_complete_until_patience_is_raised(project):
    file = project.write({"weight_decay": {"uniform": [0, 1e-9]}, "epochs": 0.2}, search={"patience": 1})
    for results in (sweeps.run(file), sweeps.resume(project.folder)):
        assert (results.state, len(results.trials)) == ("complete", 2)
        assert any("stopped improving" in notice for notice in results.notices)
    assert len(sweeps.run(file, overrides={"search.patience": 2}).trials) == 3


@pytest.mark.parametrize("select_on", ["sources", "leave_one_out"])
def test_with_several_seeds_the_objective_is_their_mean_and_the_weights_are_the_trials_own(
    project, select_on
):
    search, params = {"objective": "loss", "select_on": select_on}, {"epochs": 0.5}
    trial = Trial(project, params, search=search | {"seeds": 3})
    seeds = list(dict.fromkeys(trial.job.of_fit(fit).settings.seed for fit in trial.job.fits))
    singles = [Trial(project, params | {"seed": seed}, search=search).metrics() for seed in seeds]
    assert (len(seeds), seeds[-1]) == (3, 0)
    mean = fmean(single["objective"] for single in singles)
    assert trial.metrics() == singles[-1] | {"objective": pytest.approx(mean)}


def test_coupled_settings_stay_together_through_resume_and_report(project, tiny):
    slow = {"model": "model", "learning_rate": {"log_uniform": [1e-4, 1e-3]}, "max_length": 16}
    fast = {"model": str(tiny("gpt2")), "learning_rate": {"uniform": [0.01, 0.02]}, "method": "vrex"}
    fast |= {"vrex.delay": {"choice": [0, 0.5]}, "mixture": {"films": 0.3}}
    params = {"epochs": 0.2, "vrex": {"lambda": 2}}
    keys = {"model": None, "search": {"trials": 8, "pruner": "none"}}
    sweeps.run(project.write(params | {"choice": [slow, fast]}, **keys))
    wider = [slow | {"learning_rate": {"log_uniform": [1e-5, 1e-3]}}, fast, {"model": "model"}]
    sweeps.run(project.write(params | {"choice": wider}, **keys))
    trials = sweeps.resume(project.folder, trials=9).trials
    first, second = (trials[trials.choice == at] for at in (0, 1))
    assert min(len(first), len(second)) >= 2
    assert first.eval("model == 'model' and learning_rate <= 1e-3 and max_length == 16").all()
    assert first["vrex.lambda"].isna().all()
    assert second.eval("learning_rate >= 0.01 and max_length == 64 and `vrex.lambda` == 2").all()
    with pytest.raises(InputError, match=r"params\.choice changed from 3 groups to 2"):
        sweeps.run(project.write(params | {"choice": wider[:2]}, **keys))


def test_a_group_may_score_its_own_model_as_it_is_and_is_not_confirmed_against_itself(project, tiny):
    groups = [{"epochs": 0.2}, {"model": str(tiny("bert", ["negative", "positive"])), "epochs": 0}]
    assert len(sweeps.run(project.write({"choice": groups})).trials) == 2
    assert [each["trial"] for each in sweeps.confirm(project.folder, top=2, seeds=2)["finalists"]] == [1]


def test_a_grid_has_each_groups_own_points(project):
    groups = [{"optimizer": "sgd", "clip": {"choice": [0, 1, 2]}}, {"warmup": {"choice": [0, 1]}}]
    plan = project.plan({"choice": groups, "seed": {"int": [0, 1]}}, search={"sampler": "grid"})
    assert [point["optimizer"] for point in plan.space.grid()] == ["sgd"] * 6 + ["adamw"] * 4
    assert plan.trials == 10


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"choice": ["a", "b"]}, "must list groups of settings"),
        ({"choice": [{"batch_size": 8}, {}]}, "has this group twice"),
        ({"choice": [{}, {"warmup": 2}]}, "params.warmup is 2"),
        ({"recipe": {"choice": [{"model": "a"}]}}, "listed under `params.choice`"),
        ({"method": {"choice": [{"method": "erm"}]}}, "listed under `params.choice`"),
    ],
)
def test_a_mistake_in_coupled_settings_is_named(project, params, message):
    with pytest.raises(InputError, match=re.escape(message)):
        project.plan(params)


def test_the_manuals_own_method_runs_as_written(project):
    page = (Path(__file__).parents[2] / "docs/guides/custom-methods.md").read_text()
    code, settings = (re.search(f"```{kind}\n(.*?)```", page, re.DOTALL)[1] for kind in ("python", "yaml"))
    (project.root / code.splitlines()[0].removeprefix("# ")).write_text(code)
    params = YAML(typ="safe").load(settings)["params"]
    trials = sweeps.run(project.write(params, search={"trials": 2}, domains=DOMAINS)).trials
    assert list(trials.state) == ["complete"] * 2
    assert trials["train/logit_size"][1] > 0
    assert trials["test/hotels/loss"][0] != trials["test/hotels/loss"][1]
