"""The popular architectures with their own kinds of tokeniser, from a hub to an export."""

import hashlib
import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from shiftsweep import sweeps
from shiftsweep.infra.models import find_model
from tests.support.hub_tokenizers import MODELS, save_popular_model
from tests.support.proxy import http_server
from tests.support.trials import LONG

_QUICK = ("DeBERTa-v3", "BERTweet")


@pytest.mark.parametrize(
    "name", [name if name in _QUICK else pytest.param(name, marks=LONG) for name in MODELS]
)
def test_a_staged_copy_trains_and_its_export_predicts_alike_with_transformers(project, without_ray, name):
    save_popular_model(original := project.root / "original", name)
    texts = pd.read_csv(project.root / "hotels/test.csv").iloc[:, 0].tolist()
    tokens = AutoTokenizer.from_pretrained(original)(texts)["input_ids"]
    assert len({token for row in tokens for token in row}) > 15
    (staged := project.root / "staged").mkdir()
    for file in find_model("original", project.root).files():  # A worker on a cluster gets only these.
        shutil.copy(file, staged)
    shutil.rmtree(original)

    results = sweeps.run(project.write({"epochs": 1}, model="staged"))
    assert not [notice for notice in results.notices if "padded" in notice or "fast paths" in notice]
    sweeps.export(project.folder, export := project.root / "export")
    tokenizer = AutoTokenizer.from_pretrained(export)
    assert tokenizer(texts)["input_ids"] == tokens
    with torch.no_grad():
        model = AutoModelForSequenceClassification.from_pretrained(export)
        logits = model(**tokenizer(texts, padding=True, return_tensors="pt")).logits
    trials_own = pd.read_parquet(project.folder / "trials/0/predictions/test/hotels.parquet")
    assert logits.softmax(dim=-1)[:, 1].tolist() == pytest.approx(trials_own.prob_positive.tolist(), abs=1e-4)


_DOWNLOAD = """
import pathlib, threading, transformers
from transformers import modeling_utils
from shiftsweep.infra.models import find_model

modeling_utils.auto_conversion = lambda *_, **__: print("posted")
print(*sorted(file.name for file in find_model("team/old", pathlib.Path()).files()))
print("without the guard:")
transformers.AutoModel.from_pretrained("team/old")
"""


@pytest.mark.slow
def test_a_model_with_only_bin_weights_is_not_posted_to_a_conversion_service(tmp_path):
    save_popular_model(folder := tmp_path / "old", "BERTweet")
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()

    def hub(request):
        file, commit = folder / request.path.rpartition("/")[2], {"X-Repo-Commit": "a" * 40}
        if "/resolve/" not in request.path or not file.is_file():
            return 404, commit | {"X-Error-Code": "EntryNotFound"}, b""
        return 200, commit | {"ETag": hashlib.sha256(file.read_bytes()).hexdigest()}, file.read_bytes()

    with http_server(hub) as url:
        variables = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        variables |= {"HF_ENDPOINT": url, "HF_HOME": str(tmp_path / "home"), "NO_PROXY": "127.0.0.1"}
        done = subprocess.run(
            [sys.executable, "-c", _DOWNLOAD], env=variables, capture_output=True, text=True
        )
    files = "bpe.codes config.json pytorch_model.bin tokenizer_config.json vocab.txt"
    assert done.stdout.splitlines() == [files, "without the guard:", "posted"], done.stderr
