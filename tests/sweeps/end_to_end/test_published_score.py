import os
from pathlib import Path

import pytest

from shiftsweep import sweeps

pytestmark = pytest.mark.skipif("SHIFTSWEEP_DATA" not in os.environ, reason="SHIFTSWEEP_DATA is not set")


def test_distilbert_scores_its_published_accuracy_on_sst2(project, without_ray):
    dev = Path(os.environ["SHIFTSWEEP_DATA"], "sentiment/sst2/dev.tsv").resolve()
    file = project.write(
        {"epochs": 0, "precision": "fp32"},
        model="distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        domains={"sst2": {"test": str(dev)}},
    )
    assert round(sweeps.run(file).trials.loc[0, "test/sst2/accuracy"], 4) == 0.9106
