import pytest

from shiftsweep.infra.errors import suggest

METRICS = ["accuracy", "macro_f1", "loss", "ece", "mce"]


@pytest.mark.parametrize("given", ["mcc", "auroc", "f1"])
def test_another_word_gets_the_list_of_choices(given):
    assert suggest(given, METRICS) == "Use one of: accuracy, macro_f1, loss, ece, mce."


@pytest.mark.parametrize(
    ("given", "meant"), [("Acuracy", "accuracy"), ("lsos", "loss"), ("macrof1", "macro_f1")]
)
def test_a_misspelling_gets_the_word_that_was_meant(given, meant):
    assert suggest(given, METRICS) == f"Did you mean {meant}?"
