import math
import shutil

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from shiftsweep.infra.errors import InputError
from shiftsweep.sweeps.planning.planner import plan_sweep
from shiftsweep.sweeps.planning.request import from_file
from shiftsweep.trainables.tasks.language_model import task
from tests.support.reviews import chants, write_jsonl
from tests.support.trials import Trial

_SMALL = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
_GATED = {"intermediate_size": 32, "num_key_value_heads": 2, "bos_token_id": 1, "eos_token_id": 2}
ARCHITECTURES = {
    "gpt2": {"bos_token_id": 1, "eos_token_id": 2},
    "gemma2": _GATED | {"head_dim": 8, "final_logit_softcapping": 0.5},
    "cohere": _GATED,
    "opt": {"ffn_dim": 32, "word_embed_proj_dim": 8},
    "bert": {"intermediate_size": 32, "is_decoder": True},
}


def token_loss(logits, targets):
    return torch.nn.functional.cross_entropy(logits, targets, reduction="none")


@pytest.fixture
def keys(project):
    return project.keys_for("language_model")


def causal(kind, **changes):
    torch.manual_seed(0)
    options = _SMALL | ARCHITECTURES[kind] | {"initializer_range": 0.3} | changes
    return AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **options)).eval()


@pytest.mark.parametrize("kind", ARCHITECTURES)
def test_chunks_give_the_models_own_loss_and_gradients_and_keep_few_logits(kind, monkeypatch):
    for name, value in {"_CHUNK_ON_CPU": 1, "_KEPT": 1, "_MIN_TOKENS": 7}.items():
        monkeypatch.setattr(task, name, value)
    model, ids = causal(kind), torch.randint(3, 50, (4, 11))
    expected = torch.nn.functional.cross_entropy(model(ids[:, :-1]).logits.mT, ids[:, 1:])
    split, kept = task.Head(model), []

    def keep(tensor):
        kept.append(tensor.shape)
        return tensor

    hidden = split.inputs_for(input_ids=ids[:, :-1]).flatten(0, 1)
    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        loss = split.per_token(token_loss, hidden, ids[:, 1:].flatten()).mean()
    torch.testing.assert_close(loss, expected)
    gradients = (torch.autograd.grad(each, list(model.parameters())) for each in (loss, expected))
    torch.testing.assert_close(*gradients)
    assert {shape[-2] for shape in kept if shape[-1:] == (50,)} - {split.width} == {40 % 7}


def test_a_model_that_looks_ahead_is_refused():
    with pytest.raises(InputError, match="sees the tokens"):
        task.Head(causal("bert", is_decoder=False))


def test_scores_are_those_of_plain_transformers_on_the_saved_model(project, keys):
    texts = ["films1 films2", "naïve 😀 <|endoftext|> x", "hotels3"]
    write_jsonl(project.root / "hotels/test.jsonl", [{"text": text} for text in texts])
    trial = Trial(project, **keys)
    metrics = trial.metrics()
    model, tokenizer = (
        kind.from_pretrained(trial.folder / "model") for kind in (AutoModelForCausalLM, AutoTokenizer)
    )
    ids = [torch.tensor([[0, *tokenizer.encode(text, split_special_tokens=True), 0]]) for text in texts]
    nll = np.array([model(own, labels=own).loss.item() * (own.shape[1] - 1) for own in ids])
    predictions = trial.predictions("test/hotels")
    assert predictions.nll.to_numpy() == pytest.approx(nll, rel=1e-4)
    assert predictions.bytes.tolist() == [14, 28, 8]
    assert metrics["test/hotels/perplexity"] == pytest.approx(
        math.exp(nll.sum() / predictions.tokens.sum()), rel=1e-4
    )
    assert metrics["test/hotels/bits_per_byte"] == pytest.approx(nll.sum() / 50 / math.log(2), rel=1e-4)
    assert not any("hotels" in token for token in tokenizer.get_vocab()), "it has seen the test text"


def test_every_token_of_a_long_text_is_predicted_once(project, keys):
    write_jsonl(
        project.root / "hotels/test.jsonl", [{"text": "x" * count} for count in (6, 7, 8, 15, 16, 40)]
    )
    trial = Trial(project, {"max_length": 8, "epochs": 0.2}, **keys)
    trial.run()
    assert trial.predictions("test/hotels").tokens.tolist() == [7, 8, 9, 16, 17, 41]
    assert trial.splits["test"]["hotels"].lengths.max() == 9


def test_the_tokeniser_is_made_again_alike_and_from_the_sources_alone(project, keys, tmp_path, monkeypatch):
    monkeypatch.setenv("SHIFTSWEEP_CACHE", str(tmp_path / "cache"))

    def model(params=None):
        (found,) = project.plan(params, **keys).models.values()
        return found

    first = model({"sources": ["films"]})
    shutil.rmtree(tmp_path / "cache")
    write_jsonl(project.root / "food/train.jsonl", chants("hotels", 48, 0))
    write_jsonl(project.root / "films/validation.jsonl", chants("hotels", 48, "validation"))
    assert model({"sources": ["films"]}) == first
    assert model().fingerprint != first.fingerprint


def test_a_model_from_scratch_has_a_learning_rate_that_suits_it(project, keys):
    project.write(**keys | {"model": {"width": 256}})
    project.file.write_text(project.file.read_text().replace("learning_rate: 0.01", "clip: 1"))
    plan = plan_sweep(from_file(project.file, None, {}, None), None)
    assert plan.space.candidates("learning_rate") == [0.0015]
    assert plan.space.candidates("model") == ["layers=2,width=256,vocabulary=4000"]


@pytest.mark.parametrize(
    ("params", "changes", "message"),
    [
        ({}, {"model": {"layer": 2}}, "model has layer, which is not a setting. Did you mean layers"),
        ({}, {"model": {"vocabulary": 100}}, "model has vocabulary, which is .*100.*257"),
        ({}, {"model": {"width": {"choice": [8, 16]}}}, "choice of whole models"),
        ({}, {"task": "classification"}, "only a language model starts from scratch"),
        ({}, {"labels": ["a", "b"]}, "labels means nothing for the task language_model"),
        ({"epochs": 0}, {}, "would score random weights"),
        ({"ece_penalty": 1}, {}, "ece_penalty means nothing for the task language_model"),
        ({"method": "group_dro", "group_dro": {"by": "domain_class"}}, {}, "only classification has classes"),
        ({"method": "group_dro", "sources": ["films"]}, {}, "needs two sources"),
    ],
)
def test_refusals(project, keys, params, changes, message):
    with pytest.raises(InputError, match=rf"line \d+: .*{message}"):
        project.plan(params, **keys | changes)
