import json

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from shiftsweep import sweeps
from shiftsweep.sweeps import InputError
from shiftsweep.sweeps.commands.soup import greedy_soup
from tests.support.commands import shiftsweep
from tests.support.project import DOMAINS

pytestmark = pytest.mark.usefixtures("without_ray")

SEARCH = {"sampler": "grid", "objective": "loss"}


def test_an_ingredient_joins_the_even_mean_unless_it_does_harm():
    ingredients = ({"w": torch.tensor(value), "ids": torch.tensor(7)} for value in (2.0, 9.0, -3.0, 1.0))
    soup, tried = greedy_soup(ingredients, lambda weights: abs(float(weights["w"])))
    assert tried == [(2, True), (5.5, False), (0.5, True), (pytest.approx(0, abs=1e-6), True)]
    assert (float(soup["w"]), int(soup["ids"])) == (pytest.approx(0, abs=1e-6), 7)


def test_a_soup_is_the_mean_of_trials_with_one_start_and_is_scored_and_exported(project):
    # Noisy labels and small batches, so that a mean of runs is better than each.
    films = project.root / "films/train.csv"
    rows = pd.read_csv(films)
    rows.loc[::5, "label"] = rows.label[::5].map({"positive": "negative", "negative": "positive"})
    rows.to_csv(films, index=False)
    groups = [{"batch_size": {"choice": [4, 5, 6]}}, {"seed": 1, "learning_rate": 1e-6}]
    results = sweeps.run(project.write({"choice": groups, "schedule": "constant"}, search=SEARCH, keep=4))
    with pytest.raises(InputError, match="has no soup"):
        sweeps.export(project.folder, out := project.root / "export", soup=True)

    soup = sweeps.soup(project.folder)
    assert {each["trial"] for each in soup["candidates"]} == {0, 1, 2}
    assert "Left out for another model, seed or sources: trial 3." in soup["notices"]
    assert soup["trials"][0] == results.best
    assert len(soup["trials"]) > 1
    assert soup["candidates"][0]["objective"] == pytest.approx(results.trials.objective.min(), rel=1e-4)
    assert soup["metrics"]["objective"] < results.trials.objective.min()

    assert sweeps.export(project.folder, out, soup=True)["soup"] == soup["trials"]
    parts = [load_file(project.folder / f"trials/{n}/model/model.safetensors") for n in soup["trials"]]
    for name, tensor in load_file(out / "model.safetensors").items():
        torch.testing.assert_close(tensor, torch.stack([part[name] for part in parts]).mean(dim=0))
    found = sweeps.predict(out, project.root / "hotels/test.csv", project.root / "out.csv")
    assert found["metrics"]["loss"] == pytest.approx(soup["metrics"]["test/hotels/loss"], rel=1e-4)
    described = json.loads((out / "config.json").read_text())["shiftsweep"]
    assert described["temperature"] == soup["metrics"]["test/hotels/temperature"]
    assert "It is the mean of trials" in (out / "README.md").read_text()
    assert len(pd.read_parquet(f"{soup['predictions']}/test/hotels.parquet")) == 20
    assert "The soup is the mean of trials" in shiftsweep("soup", project.folder).stdout
    sweeps.report(project.folder)
    assert "The soup is the mean of trials" in (project.folder / "report.html").read_text()


@pytest.mark.parametrize("task", ["extractive_qa", "language_model"])
def test_adapters_and_whole_weights_go_into_one_soup(project, tiny, task):
    keys = project.keys_for(task) | {"model": str(tiny("gpt2"))}
    params = {"lora": {"rank": {"choice": [0, 2]}}, "epochs": 0.5}
    results = sweeps.run(project.write(params, search=SEARCH, **keys))
    soup = sweeps.soup(project.folder)
    assert len(soup["candidates"]) == 2
    assert soup["metrics"]["objective"] <= results.trials.objective.min() * 1.0001
    assert "test/hotels/loss" in soup["metrics"]


def test_trials_with_different_seeds_make_no_soup(project):
    sweeps.run(project.write({"seed": {"choice": [0, 1]}, "epochs": 0.2}, domains=DOMAINS))
    with pytest.raises(InputError, match="same model, seed and sources"):
        sweeps.soup(project.folder)
