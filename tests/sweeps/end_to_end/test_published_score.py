import pytest

from shiftsweep import sweeps
from tests.support.reference import DATA, needs_data


@needs_data
@pytest.mark.slow
def test_distilbert_scores_its_published_accuracy_on_sst2(project, without_ray):
    dev = DATA / "sentiment/sst2/dev.tsv"
    file = project.write(
        {"epochs": 0, "precision": "fp32"},
        model="distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        domains={"sst2": {"test": str(dev)}},
    )
    assert round(sweeps.run(file).trials.loc[0, "test/sst2/accuracy"], 4) == 0.9106


@needs_data
@pytest.mark.slow
@pytest.mark.long
def test_bert_scores_its_published_f1_on_conll_2003(project, without_ray):
    types = {"person": "PER", "location": "LOC", "organisation": "ORG"}
    test = {"test": str(DATA.parent / "more-data/ner/conll2003/test.txt.gz"), "label_map": types}
    keys = {"task": "token_classification", "model": "dslim/bert-base-NER", "labels": None}
    file = project.write({"epochs": 0, "precision": "fp32"}, domains={"conll": test}, **keys)
    assert sweeps.run(file).trials.loc[0, "test/conll/f1"] == pytest.approx(0.913, abs=0.005)
