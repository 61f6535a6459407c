import json
import re

import jsonschema
import pytest
from ruamel.yaml import YAML

from shiftsweep.infra.machine import Machine
from shiftsweep.sweeps import InputError, recipes
from shiftsweep.sweeps.commands.schema import sweep_schema
from shiftsweep.sweeps.config.params import read_space
from shiftsweep.sweeps.planning.allocation import allocate
from shiftsweep.sweeps.planning.planner import plan_sweep
from shiftsweep.sweeps.planning.request import from_file

CLEAN = """\
name: reviews
model: model
labels: [negative, positive]
domains:
  films: {train: films/train.csv}
  food: {train: food/train.csv}
  hotels: {test: hotels/test.csv}
params:
  learning_rate: {log_uniform: [1e-5, 1e-3]}
  optimizer: adamw
search:
  trials: 4
"""
LAPTOP = Machine(cpus=4, gpus=0, memory=32e9)


def planned(project, content, **overrides):
    project.file.write_bytes(content if isinstance(content, bytes) else content.encode())
    request = from_file(project.file, None, overrides, None)
    plan = plan_sweep(request, None)
    allocate(request.document, plan, [LAPTOP])
    return plan


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
        ("# café\n" + CLEAN).encode("cp1252"),
        CLEAN.replace("films/train", "films\\train"),
        CLEAN.replace("adamw", "AdamW")
        .replace("search:", "Search:")
        .replace("learning_rate", "learning-rate"),
        CLEAN.replace("1e-5", "0.00001") + "resources:\n",
        CLEAN.replace("films: {", "films: &usual {").replace("food: {", "food: {<<: *usual, "),
    ],
)
def test_a_file_as_people_save_it_means_what_the_clean_one_does(project, content):
    def meaning(plan):
        return plan.space, plan.spec.search, [part.fingerprint for part in plan.corpus.parts]

    assert meaning(planned(project, content)) == meaning(planned(project, CLEAN))


def test_names_stay_as_written(tmp_path):
    (file := tmp_path / "2024.yaml").write_text(
        "model: m\nlabels: [no, true, 007, 1.10, null]\ndomains: {1e3: {test: a, label_map: {01: no, x: ~}}}"
    )
    spec = from_file(file, None, {}, None).spec
    assert (spec.name, spec.labels) == ("2024", ["no", "true", "007", "1.10", "null"])
    assert spec.domains["1e3"].label_map == {"01": "no", "x": None}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "learning_rate",
            "lerning_rate",
            "line 9: params.lerning_rate is not a setting. Did you mean learning_rate?",
        ),
        ("search:", "epochs: 2\nsearch:", "line 11: epochs is not a setting here. It goes under `params`."),
        (
            "{train: films",
            "{trian: films",
            "line 5: domains.films.trian is not a setting. Did you mean train?",
        ),
        ("model: model\n", "", "model is missing"),
        ("adamw", "adam", 'line 10: params.optimizer is "adam", but must be adamw or sgd.'),
        (
            "[1e-5, 1e-3]",
            "[1e-3, 1e-5]",
            "line 9: params.learning_rate is {log_uniform: [0.001, 1e-05]}, but the low",
        ),
        ("[1e-5, 1e-3]", "[0, 1]", "a log scale needs a low end above 0"),
        ("log_uniform", "loguniform", "is not a distribution. Did you mean log_uniform?"),
        ("{log_uniform: [1e-5, 1e-3]}", "[1, 2]", "To search its values, write {choice: [1, 2]}."),
        (
            "{log_uniform: [1e-5, 1e-3]}",
            "{choice: [1, -1]}",
            "learning_rate is -1, but must be greater than 0.",
        ),
        ("{log_uniform: [1e-5, 1e-3]}", "{choice: [1, 1.0]}", "has the choice 1.0 twice"),
        ("{log_uniform: [1e-5, 1e-3]}", ".nan", "must be a finite number"),
        ("{log_uniform: [1e-5, 1e-3]}", "0,001", 'is "0,001", but must be a number, such as 0.5'),
        ("optimizer: adamw", "batch_size: {uniform: [8, 32]}", "is a whole number. Use int or choice."),
        ("optimizer: adamw", "epochs: true", "params.epochs is true, but must be a number."),
        ("optimizer: adamw", "epochs: 0", "line 2: model is model, but it has no classification head"),
        (
            "optimizer: adamw",
            "max_length: 65",
            "line 10: params.max_length is 65, but model takes at most 64",
        ),
        ("optimizer: adamw", "method: emr", "line 10: params.method: emr is not a method. Did you mean erm?"),
        ("optimizer: adamw", "method: absent:Method", "does not import"),
        (
            "optimizer: adamw",
            "sources: [flims]",
            "params.sources: flims is not a domain. Did you mean films?",
        ),
        ("optimizer: adamw", "sources: [hotels]", "hotels has no train split"),
        ("optimizer: adamw", "mixture: {films: 10}", "params.mixture.films has the share 10"),
        ("optimizer: adamw", "mixture: {films: 0.2, food: 0.2}", "can add up to 0.4, not 1"),
        ("optimizer: adamw", "mixture: {films: {uniform: [0, 1]}, food: 0.5}", "can add up to"),
        ("optimizer: adamw", "learning_rate: 1", "line 10: params.learning_rate is already set on line 9."),
        ("  optimizer", "\toptimizer", "line 10: YAML does not allow this tab."),
        ("[negative, positive]", "[negative, positive", "in what starts on line 3"),
        (
            "[negative, positive]",
            "[negative, Negative]",
            "line 3: labels has 'Negative', which is blank or there twice",
        ),
        ("films/train.csv", '"films\\cut.csv"', "line 5: in double quotes a backslash starts an escape"),
        ("films/train.csv", "films/trian.csv", "films/trian.csv does not exist. Did you mean"),
        ("model: model", "model: ./absent", "holds no config.json"),
        ("name: reviews", "name: ../out", "line 1: name is '../out', but names a folder."),
        ("trials: 4", "trials: 0", "line 12: search.trials is 0, but must be greater than or equal to 1."),
        ("trials: 4", "sampler: grid", "line 9: params.learning_rate is a continuous range"),
        ("trials: 4", "objective: acuracy", "Did you mean accuracy?"),
        ("trials: 4", "objective: [accuracy, loss]\n  pruner: asha", "several objectives cannot be pruned"),
        ("trials: 4", "select_on: [hotels]", "line 12: search.select_on: hotels has no validation split"),
        ("search:", "tracking: ./mlruns\nsearch:", "must be the URL of a server or database"),
        ("search:", "resources: {gpus: 1}\nsearch:", "line 11: resources.gpus is 1, but no GPU was found."),
        ("search:", "resources: {cpus: 5}\nsearch:", "resources.cpus is 5, but no machine"),
        ("search:", "keep: &a [*a]\nsearch:", "over the limit"),
        (CLEAN, "", "holds no keys"),
    ],
)
def test_a_mistake_gets_one_message_with_its_place(project, old, new, message):
    assert old in CLEAN
    with pytest.raises(InputError, match=re.escape(message)) as caught:
        planned(project, CLEAN.replace(old, new))
    assert str(caught.value).startswith(str(project.file))
    assert "\n" not in str(caught.value)


def test_aliases_and_grids_past_their_limits_are_refused(project):
    bomb = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
    with pytest.raises(InputError, match="over the limit of 100,000 values"):
        planned(project, bomb)
    huge = {"params.seed": "{int: [0, 1000000000]}", "params.learning_rate": "1", "search.sampler": "grid"}
    with pytest.raises(InputError, match="grid of 1,000,000,001 points"):
        planned(project, CLEAN, **huge)


def test_set_replaces_a_value_and_takes_the_blame(project):
    plan = planned(project, CLEAN, **{"params.learning_rate": "1e-4", "domains.films.train.limit": "10"})
    assert plan.space.candidates("learning_rate") == [1e-4]
    assert plan.corpus.sizes("train")["films"] == 10
    with pytest.raises(InputError, match=r"^--set search\.trails: .* Did you mean trials\?"):
        planned(project, CLEAN, **{"search.trails": "3"})


@pytest.mark.parametrize(
    ("overrides", "trials", "pruner"),
    [
        ({}, 20, "asha"),
        ({"params.learning_rate": "1"}, 1, "asha"),
        ({"params.learning_rate": "{choice: [1, 2, 3]}", "search.sampler": "grid"}, 3, "none"),
        ({"params.sources": "{choice: [[films], [food]]}"}, 20, "none"),
        ({"search.objective": "[accuracy, loss]"}, 20, "none"),
    ],
)
def test_defaults(project, overrides, trials, pruner):
    search = planned(project, CLEAN.replace("  trials: 4\n", ""), **overrides).spec.search
    assert (search.trials, search.pruner) == (trials, pruner)


@pytest.mark.parametrize(
    ("machine", "resources", "expected"),
    [
        (LAPTOP, {}, (0, 4)),
        (LAPTOP, {"cpus": 2}, (0, 2)),
        (Machine(64, 0, 8e9), {}, (0, 3)),
        (Machine(16, 2, 64e9), {}, (1, 2)),
        (Machine(16, 2, 64e9), {"gpus": 0.4}, (0.4, 4)),
        (Machine(16, 2, 64e9), {"gpus": 0, "parallel": 5}, (0, 5)),
    ],
)
def test_as_many_trials_run_as_fit(project, monkeypatch, machine, resources, expected):
    monkeypatch.setattr("shiftsweep.sweeps.planning.allocation.probe_gpu", lambda: (None, True))
    plan = project.plan(resources=resources, search={"trials": 50})
    allocation = allocate(None, plan, [machine])
    assert (allocation.gpus, allocation.parallel) == expected


@pytest.mark.parametrize(
    ("machine", "resources", "trials", "expected"),
    [
        (LAPTOP, {}, 50, (4, 1)),
        (LAPTOP, {}, 2, (2, 2)),
        (LAPTOP, {"cpus": 1}, 2, (2, 1)),
        (LAPTOP, {"parallel": 1}, 2, (1, 1)),
        (Machine(16, 0, 8e9), {}, 50, (3, 5)),
        (Machine(64, 0, 8e9), {}, 1, (1, 8)),
    ],
)
def test_cores_that_would_be_idle_become_threads(project, machine, resources, trials, expected):
    allocation = allocate(None, project.plan(resources=resources), [machine]).for_at_most(trials)
    assert (allocation.parallel, allocation.threads) == expected


def test_the_shipped_schema_is_current():
    assert json.loads(recipes.SCHEMA.read_text()) == sweep_schema(), "run `make schema`"


@pytest.mark.parametrize("name", recipes.recipe_names())
def test_recipes_satisfy_the_schema_and_the_reader(tmp_path, name):
    file = recipes.write_recipe(name, tmp_path)
    content = YAML(typ="safe").load(file)
    jsonschema.validate(json.loads(json.dumps(content)), sweep_schema())
    request = from_file(file, None, {}, None)
    assert read_space(request.document, request.spec, tmp_path).searched
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(content | {"params": {"epochs": {"choise": [1]}}}, sweep_schema())
    with pytest.raises(InputError, match="exists already"):
        recipes.write_recipe(name, tmp_path)
