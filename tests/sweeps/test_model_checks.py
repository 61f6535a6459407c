"""What a model cannot do with a sweep's data is found before any trial starts."""

import shutil

import pytest
from safetensors.torch import load_file, save_file
from transformers import AutoModel, AutoTokenizer

from shiftsweep.analysis.embedding import Embedding
from shiftsweep.sweeps import InputError
from tests.support.project import DOMAINS
from tests.support.reviews import reviews, write_csv, write_jsonl
from tests.support.trials import Trial


def rewrite_weights(folder, rewrite):
    file = folder / "model.safetensors"
    save_file(
        rewrite({name: tensor.clone() for name, tensor in load_file(file).items()}), file, {"format": "pt"}
    )


def compiled(weights):
    return {f"_orig_mod.{name}": tensor for name, tensor in weights.items()}


@pytest.mark.parametrize("task", ["classification", "multiple_choice", "extractive_qa", "language_model"])
def test_a_model_whose_weights_have_other_names_is_refused(project, tiny, task):
    folder = shutil.copytree(tiny("gpt2" if task == "language_model" else "bert"), project.root / "compiled")
    rewrite_weights(folder, compiled)
    with pytest.raises(
        InputError, match=r"weights are missing, .* random\. It has names such as _orig_mod\."
    ):
        project.plan(**project.keys_for(task) | {"model": "compiled"})


def test_an_embedding_whose_weights_have_other_names_is_refused(project):
    rewrite_weights(project.root / "model", compiled)
    with pytest.raises(InputError, match="It has names such as _orig_mod"):
        Embedding(str(project.root / "model"))(["good"])


def test_a_weight_of_another_size_is_refused_and_a_missing_pooler_is_not(project):
    rewrite_weights(project.root / "model", lambda old: {n: t for n, t in old.items() if "pooler" not in n})
    assert project.plan().notices == []
    name = "embeddings.word_embeddings.weight"
    rewrite_weights(project.root / "model", lambda old: old | {name: old[name][:-1]})
    with pytest.raises(InputError, match=f"{name} has the shape"):
        project.plan()


def test_a_head_that_only_the_configuration_has_is_not_scored(project, tiny):
    folder = shutil.copytree(tiny("bert", ["negative", "positive"]), project.root / "tuned")
    rewrite_weights(folder, lambda old: {n: t for n, t in old.items() if "classifier" not in n})
    with pytest.raises(InputError, match=r"lacks the weights classifier\.bias.*`epochs: 0`"):
        project.plan({"epochs": 0}, model="tuned")


def test_a_token_without_an_embedding_is_refused_until_the_model_is_resized(project):
    tokenizer = AutoTokenizer.from_pretrained(folder := project.root / "model")
    tokenizer.add_tokens(["brandnew"])
    tokenizer.save_pretrained(folder)
    assert project.plan().notices == []
    write_csv(project.root / "hotels/test.csv", [("brandnew and good", "positive")])
    with pytest.raises(InputError, match=r"test/hotels: .*'brandnew'.*resize_token_embeddings"):
        project.plan()
    model = AutoModel.from_pretrained(folder)
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model.save_pretrained(folder)
    assert Trial(project, {"epochs": 0.1}).run().finished


def test_the_share_of_texts_that_are_cut_is_given_for_each_split_and_length(project):
    rows = [(" ".join(["good"] * words), "positive") for words in [20] * 12 + [14] * 28]
    write_csv(project.root / "hotels/test.csv", rows)
    notices = project.plan({"max_length": {"choice": [12, 16, 32]}}).notices
    assert notices == [
        "test/hotels has 40 of its 40 texts (100%) cut at max_length 12.",
        "test/hotels has 12 of its 40 texts (30%) cut at max_length 16.",
    ]


def test_a_question_is_cut_if_any_of_its_choices_is(project):
    keys = project.keys_for("multiple_choice")
    records = [{"question": "which", "choices": ["bad", "good " * n], "label": "B"} for n in (1, 2, 3, 30)]
    write_jsonl(project.root / "hotels/test.jsonl", records)
    notices = project.plan({"max_length": 16}, **keys).notices
    assert "test/hotels has 1 of its 4 questions (25%) cut at max_length 16." in notices


def test_a_model_that_predicts_one_class_is_pointed_out(project):
    write_csv(project.root / "x.csv", [(text, "positive") for text, _ in reviews("films", 40, "x")])
    domains = DOMAINS | {"films": DOMAINS["films"] | {"train": "x.csv"}}
    notices = Trial(project, {"sources": ["films"]}, domains=domains).run().notices
    assert any(
        notice.startswith("test/hotels gets the prediction positive for every row") for notice in notices
    )
