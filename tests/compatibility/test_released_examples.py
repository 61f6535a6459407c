"""Every example in a release's manual keeps working.

The examples run as written, but with few trials and seeds. Local folders stand in for the models and data
sets of the hub. Commands that need a cluster or the studies' data are only parsed.
"""

import json
import shlex
import shutil
from pathlib import Path

import datasets
import pandas as pd
import pytest
import typer
from ruamel.yaml import YAML
from typer.testing import CliRunner

from shiftsweep import sweeps
from shiftsweep.sweeps.cli.commands import app
from shiftsweep.sweeps.planning.planner import plan_sweep
from shiftsweep.sweeps.planning.request import from_file
from tests.support.project import DOMAINS
from tests.support.reviews import reviews, write_csv, write_jsonl

pytestmark = pytest.mark.usefixtures("without_ray")
EXAMPLES = json.loads((Path(__file__).with_name("format-1") / "examples.json").read_text())
HUB_MODELS = (
    "distilbert/distilbert-base-uncased",
    "FacebookAI/roberta-base",
    "google-bert/bert-base-uncased",
    "sentence-transformers/all-MiniLM-L6-v2",
)
QUICK = {"params.epochs": 0.2, "params.max_length": 16, "search.trials": 2}
SWEEP_FILES = ["README/2", "augmentation/0", "data/0", "data/1", "extending/1", "file-formats/0", "methods/0"]
SWEEP_FILES += ["methods/1", "search/0", "search/1", "sweep-file/0", "tasks/0"]
RUN = ["README/1", "calibration/0", "commands/0", "estimates/0", "estimates/1", "extending/0", "verdicts/0"]
RUN += ["report-and-export/0", "report-and-export/1", "similarity/0", "similarity/1"]
PARSED = ["README/0", "cluster/0", "cluster/1", "verdicts/1", *(f"studies/{n}" for n in range(5))]


def code(name):
    return "\n".join(EXAMPLES[name]) + "\n"


def commands(name):
    """Return the arguments of each `shiftsweep` command in a shell example."""
    lines = code(name).replace("&&", "\n").splitlines()
    words = [shlex.split(line, comments=True) for line in lines]
    return [line[1:] for line in words if line[:1] == ["shiftsweep"]]


def invoke(arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def write_table(path, rows, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(rows).to_csv(path, index=False, **options)


def records(domain, seed, count=40):
    return [{"text": text, "label": label} for text, label in reviews(domain, count, seed)]


@pytest.fixture
def home(project, monkeypatch):
    """The working folder, with the files that the examples name."""
    root = project.root
    monkeypatch.chdir(root)
    for name in HUB_MODELS:
        shutil.copytree(root / "model", root / name)
    hub = {
        "fancyzhx/yelp_polarity": "food",
        "fancyzhx/amazon_polarity": "hotels",
        "stanfordnlp/sst2": "films",
    }
    for name, domain in (hub | {"stanfordnlp/imdb": "hotels"}).items():
        splits = {}
        for split in ("train", "validation", "test"):
            texts = [text for text, _ in reviews(domain, 40, f"{name} {split}")]
            splits[split] = datasets.Dataset.from_dict({"text": texts, "label": [0, 1] * 20})
        datasets.DatasetDict(splits).save_to_disk(root / name)
    for split in ("train", "dev", "test"):
        write_table(root / f"films/{split}.tsv", records("films", split), sep="\t")
    write_table(root / "films.csv", records("films", "all"))
    write_table(root / "hotels.csv", records("hotels", "all"))
    write_jsonl(root / "food.jsonl", records("food", "all"))
    write_jsonl(root / "tickets.jsonl", [{"text": row["text"]} for row in records("hotels", "tickets")])
    (root / "decoupling.py").write_text(code("extending/0"))
    return root


def prepare_sweep_file(name, project):
    """Write what this example alone needs, and return the keys that it leaves to its reader."""
    root = project.root
    if name == "data/0":
        write_table(root / "shop.csv", [row | {"product": "toys"} for row in records("food", "shop")])
    if name == "data/1":
        classes = ["entailment", "neutral", "contradiction"]
        write_csv(root / "nli.csv", [(f"films{n % 12} food{n // 12}", classes[n % 3]) for n in range(60)])
        rows = [{"text": f"hotels{n}", "label": ["entailment", "not_entailment"][n % 2]} for n in range(10)]
        write_table(root / "rte/dev.tsv", rows, sep="\t")
        return {"domains": {"nli": {"train": "nli.csv"}}}
    if name == "file-formats/0":
        write_table(root / "shop.csv", records("food", "shop"), sep=";", encoding="cp1251")
        pd.DataFrame(records("films", "phones")).to_excel("phones.xlsx", sheet_name="Reviews", index=False)
        write_table(root / "a.txt", records("films", "a"), sep="\t", header=False)
    if name == "methods/0":
        hotels = {"train": "hotels.csv"}
        return {
            "domains": {"squad": DOMAINS["films"], "natural_questions": DOMAINS["food"], "hotels": hotels}
        }
    if name == "search/0":
        params = {"learning_rate": {"log_uniform": [1e-5, 1e-3]}, "lora": {"rank": {"choice": [0, 2]}}}
        sweeps.run(project.write(params), dir="runs/last-month", overrides=QUICK)
        return {"params": params, "domains": DOMAINS}
    if name == "sweep-file/0":
        write_csv(root / "hotels.csv", reviews("hotels", 20, "all"), header=("text", "polarity"))
    if name == "tasks/0":
        return {"task": "language_model", "labels": None, "domains": DOMAINS}
    return {} if "domains:" in code(name) else {"domains": DOMAINS}


def test_every_example_is_covered():
    assert sorted([*SWEEP_FILES, *RUN, *PARSED]) == sorted(EXAMPLES)


@pytest.mark.parametrize("name", SWEEP_FILES)
def test_a_sweep_file_runs(home, project, name):
    if name == "augmentation/0" and not Path("/usr/share/wordnet").is_dir():
        pytest.skip("needs WordNet")
    content = {"model": "model", "labels": ["negative", "positive"]} | prepare_sweep_file(name, project)
    example = YAML(typ="safe").load(code(name))
    domains = content.get("domains", {}) | example.get("domains", {})
    YAML().dump(content | example | {"domains": domains}, home / "example.yaml")

    results = sweeps.run("example.yaml", overrides=QUICK | {"search.pruner": "none"})

    assert set(results.trials.state) == {"complete"}
    if name == "extending/1":
        assert results.trials["train/logit_size"].max() > 0


def test_the_readmes_commands_run(home, project):
    extra = {"run": [f"--set={key}={value}" for key, value in QUICK.items()], "confirm": ["--seeds=2"]}
    extra["check"] = extra["run"]
    shutil.rmtree("model")
    for arguments in commands("README/1"):
        if arguments[0] != "ui":  # which serves until it is stopped
            invoke([*arguments, *extra.get(arguments[0], [])])
    assert json.loads(Path("model/config.json").read_text())["shiftsweep"]["sweep"] == "fine-tuning"


def test_the_python_example_runs(home, project):
    project.write({"learning_rate": {"log_uniform": [1e-3, 1e-2]}, "epochs": 0.2})
    prompts = []
    exec(code("commands/0"), scope := {"input": prompts.append})
    assert len(scope["results"].trials) == 8
    assert list(scope["results"].scores) == ["trial", "split", "domain", "metric", "value"]
    assert prompts[0].startswith("MLflow is at http://127.0.0.1:")


def test_the_commands_on_a_finished_sweep_run(home, project):
    params = {"learning_rate": {"log_uniform": [1e-3, 1e-2]}, "epochs": 0.2}
    sweeps.run(project.write(params, search={"trials": 13, "pruner": "none"}))
    for arguments in commands("verdicts/0"):
        assert "interval" in invoke([*arguments, "--seeds=2"])

    shutil.move("model", "original")
    usage = commands("report-and-export/0")[0]
    invoke([*usage[: usage.index("[--trial")], "--trial", str(sweeps.status("runs/reviews").best)])
    rows = records("hotels", "tickets")
    write_table(home / "tickets.csv", [{"body": row["text"]} for row in rows])
    invoke(commands("report-and-export/1")[0])
    assert len(pd.read_csv("scored.csv")) == len(rows)

    for name, file in (("dev.csv", "films.csv"), ("tickets.csv", "hotels.csv")):
        sweeps.predict("model", file, "predictions.csv")
        slices = {"negated": [0, 0, 1, 1] * 10, "long": [0, 1] * 20}
        pd.read_csv("predictions.csv").assign(**slices).to_csv(name, index=False)
        Path("predictions.csv").unlink()
    on_sweep, on_files = commands("estimates/0")
    Path("noise.json").write_text(code("estimates/1"))
    for arguments in (on_sweep, on_files, [*on_files, "--noise", "noise.json"]):
        assert "mandoline" in invoke([*arguments, "--resamples=0"])

    shutil.copy("dev.csv", "predictions.csv")
    shutil.copytree("runs/reviews", "runs/augmentation-calibration")
    for arguments in commands("calibration/0"):
        invoke(arguments)
    assert Path("reliability.png").is_file()
    assert list(Path("pictures").rglob("*.png"))


def test_the_similarity_commands_run(home):
    Path("tickets.txt").write_text("\n".join(text for text, _ in reviews("hotels", 30, "tickets")))
    assert "wasserstein" in invoke(commands("similarity/0")[0])

    init, run, correlate = commands("similarity/1")
    invoke(init)
    invoke([*run, "--set=params.epochs=0.2", "--set=params.max_length=16"])
    assert "Kendall" in invoke(correlate)
    assert list(Path("maps").glob("*.png"))


def test_the_clusters_sweep_file_is_valid(project):
    keys = YAML(typ="safe").load(code("cluster/0"))
    assert plan_sweep(from_file(project.write(**keys), None, {}, None), None).spec.resources.gpus == 1


@pytest.mark.parametrize("name", [name for name in ("README/1", *PARSED) if commands(name)])
def test_a_commands_arguments_are_accepted(name):
    group = typer.main.get_command(app)
    for command, *arguments in commands(name):
        assert group.commands[command].make_context(command, arguments).params
