"""A model's own code runs only when it is asked for."""

import json

import pytest

from shiftsweep import sweeps
from shiftsweep.sweeps import InputError

CODE = """
import os
from pathlib import Path

from transformers import BertConfig, BertForSequenceClassification

Path(os.environ["RAN"]).touch()


class OwnConfig(BertConfig):
    model_type = "own"


class Own(BertForSequenceClassification):
    config_class = OwnConfig
"""


def test_it_needs_the_sweep_files_key_and_then_the_flag_of_predict(
    project, without_ray, monkeypatch, tmp_path
):
    monkeypatch.setenv("RAN", str(ran := tmp_path / "ran"))
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    (project.root / "model/own.py").write_text(CODE)
    classes = {"AutoConfig": "own.OwnConfig", "AutoModelForSequenceClassification": "own.Own"}
    config = project.root / "model/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"model_type": "own", "auto_map": classes}))
    with pytest.raises(InputError, match="add `trust_remote_code: true`"):
        sweeps.run(project.write())
    assert not ran.exists()

    results = sweeps.run(project.write(trust_remote_code=True))
    assert ran.exists()
    sweeps.export(project.folder, out := project.root / "export")
    files = project.root / "hotels/test.csv", project.root / "out.csv"
    with pytest.raises(InputError, match="add --trust-remote-code"):
        sweeps.predict(out, *files)
    loss = sweeps.predict(out, *files, trust_remote_code=True)["metrics"]["loss"]
    assert loss == pytest.approx(results.trials["test/hotels/loss"][0], rel=1e-4)
    with pytest.raises(InputError, match="add `trust_remote_code: true`"):
        sweeps.check(project.write())
