"""`correlate` and `estimate` on sweeps."""

import json
import shutil

import pytest

from shiftsweep import sweeps
from shiftsweep.sweeps import InputError
from shiftsweep.sweeps.cli.analysis_text import print_correlations, print_source_ranking
from shiftsweep.sweeps.cli.target_text import print_estimates
from tests.support.commands import mlflow_runs
from tests.support.project import DOMAINS
from tests.support.reviews import reviews, write_csv, write_vectors

pytestmark = pytest.mark.usefixtures("without_ray")

TESTED = {name: splits | {"test": f"{name}/test.csv"} for name, splits in DOMAINS.items()}


def test_correlate_needs_mlflow_alone_and_writes_back(project, capsys):
    for name in ("films", "food"):
        write_csv(project.root / name / "test.csv", reviews(name, 20, "test"))
    params = {"sources": {"choice": [["films"], ["food"]]}, "seed": {"choice": [0, 1]}, "epochs": 1}
    domains = TESTED | {"$new$ (é)": {"unlabelled": "hotels/test.csv"}}
    keys = {
        "search": {"sampler": "grid", "objective": "loss"},
        "domains": domains,
        "tracking": "sqlite:///shared.db",
    }
    results = sweeps.run(project.write(params, **keys, text_sample=500))
    vectors = write_vectors(project.root)
    found = sweeps.correlate(project.folder, embedding=vectors, plot=project.root / "maps")

    pairs = {(pair["source"], pair["target"]): pair for pair in found["pairs"]}
    assert pairs["films", "hotels"]["score"] == pytest.approx(results.trials["test/hotels/loss"][:2].mean())
    assert (found["pooled"]["wasserstein"]["n"], found["out_of_domain"]["pooled"]["wasserstein"]["n"]) == (
        6,
        4,
    )
    assert found["by_source"].keys() == {"films", "food"}
    nearest = {entry["target"]: entry["sources"][0]["source"] for entry in found["rankings"]}
    assert nearest == {"films": "films", "food": "food", "hotels": "food", "$new$ (é)": "food"}
    assert len(list(project.root.glob("maps/*.png"))) == 2
    print_correlations(found)
    assert "no source's Kendall can reach p < 0.05" in capsys.readouterr().out

    client, parent, _ = mlflow_runs(results.to_dict())
    assert parent.data.metrics["correlate/all/jsd/pearson"] == found["pooled"]["jsd"]["pearson"]
    assert len(client.list_artifacts(parent.info.run_id, "correlate")) == 3

    private = sweeps.run(project.write(params | {"seed": 0}, **keys, name="private"))
    assert [file.path for file in client.list_artifacts(mlflow_runs(private.to_dict())[1].info.run_id)] == [
        "report.html",
        "sweep.json",
    ]
    shutil.rmtree(project.folder)
    both = sweeps.correlate("reviews", private.folder, tracking=results.tracking_uri, embedding=vectors)
    assert both["by_source"]["reviews/films"] == found["by_source"]["films"]
    assert both["pooled"]["cosine"]["n"] == 12
    with pytest.raises(InputError, match=r"typo\.db, which does not exist"):
        sweeps.correlate("reviews", tracking=f"sqlite:///{project.root}/typo.db", embedding=vectors)
    with pytest.raises(InputError, match=r"logged no texts.*set `text_sample: 500`"):
        sweeps.correlate("private", tracking=results.tracking_uri, embedding=vectors)
    sweeps.run(project.file, overrides={"text_sample": 500})
    assert sweeps.correlate("private", tracking=results.tracking_uri, embedding=vectors)["pairs"]


@pytest.mark.parametrize("task", ["classification", "multiple_choice", "extractive_qa"])
def test_estimate_covers_unlabelled_domains_and_scores_itself_on_the_others(project, task, capsys):
    params = {"seed": {"choice": [0, 1, 2]}, "epochs": 0.5}
    keys = project.keys_for(task)
    keys["domains"]["hotels"]["unlabelled"] = keys["domains"]["hotels"]["test"]
    results = sweeps.run(project.write(params, **keys, search={"sampler": "grid"}))
    found = sweeps.estimate(project.folder, embedding=write_vectors(project.root), resamples=0)
    json.dumps(found, allow_nan=False)

    unlabelled, hidden = found["targets"][:2]
    assert (unlabelled["trial"], unlabelled["split"], unlabelled["truth"]) == (
        results.best,
        "unlabelled",
        None,
    )
    assert hidden["estimates"] == unlabelled["estimates"] == found["estimates"], "the labels were hidden"
    assert {"mandoline", "agreement", "kmm", "atc"} <= hidden["estimates"].keys()
    assert ("cot" in hidden["estimates"]) == (task == "classification")
    metric, unit = ("exact_match", 100) if task == "extractive_qa" else ("accuracy", 1)
    scores = results.trials.filter(like=f"/{metric}") / unit
    misses = (scores.filter(regex="^validation").mean(axis=1) - scores[f"test/hotels/{metric}"]).abs()
    errors = [found["errors"]["source"][key] for key in ("mean", "max", "n")]
    assert errors == pytest.approx([misses.mean(), misses.max(), 3])
    assert found["lead"] == "combined"
    print_estimates(found)
    assert f"by {found['lead']}" in capsys.readouterr().out


def test_rank_sources_needs_only_the_targets_text(project, capsys):
    write_csv(project.root / "menus.csv", reviews("food", 30, "menus"))
    file = project.write(domains=DOMAINS | {"menus": {"unlabelled": "menus.csv"}}, model="not/needed")
    vectors = write_vectors(project.root)

    result = sweeps.rank_sources(file, target="Menus", embedding=vectors)

    assert [entry["source"] for entry in result["sources"]] == ["food", "films"]
    assert (result["split"], result["recommended"]) == ("unlabelled", ["films", "food"])
    print_source_ranking(result)
    assert "all sources" in capsys.readouterr().out
    assert not project.folder.exists()
    for target, message in [
        ("menu", "Did you mean menus"),
        ("food", "needs two domains with a `train` split"),
    ]:
        with pytest.raises(InputError, match=message):
            sweeps.rank_sources(file, target=target, embedding=vectors)
