"""Methods of a user's own: the manual's example, a loss that is not finite, and an edited module."""

import math
import re
from pathlib import Path

import pytest

from shiftsweep.infra.errors import InputError
from tests.support.project import Project
from tests.support.trials import Trial

MANUAL = Path(__file__).parents[2] / "docs/guides/custom-methods.md"
METHOD = """
from shiftsweep.trainables import Method
from own_factor import FACTOR

class Own(Method):
    name = "own"
    factor = FACTOR * {factor}

    def loss(self, step):
        return {loss}
"""


def write_method(project, factor=1, loss="step.losses_B.mean()"):
    (project.root / "own.py").write_text(METHOD.format(factor=factor, loss=loss))
    (project.root / "own_factor.py").write_text("FACTOR = 1")


@pytest.mark.parametrize("task", ["classification", "multiple_choice", "extractive_qa", "language_model"])
def test_the_manuals_method_works_on_every_task(project, task):
    (project.root / "decoupling.py").write_text(
        re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.S)[1]
    )
    params = {"method": "decoupling:Decoupling", "epochs": 0.5}
    *_, report = Trial(project, params, **project.keys_for(task)).reports()
    assert report.finished
    sizes = [point["metrics"].get("train/logit_size") for point in report.history]
    assert 0 < next(filter(None, sizes)) < math.inf


def test_a_trial_fails_if_only_the_methods_loss_is_not_finite(project):
    write_method(project, loss="step.losses_B.mean() + float('inf')")
    *_, report = Trial(project, {"method": "own:Own"}).reports()
    assert report.failure.startswith("Diverged: the loss of the method own is not finite by step 1.")


def test_a_method_is_read_as_its_files_are_now(project, tmp_path, tiny):
    def factor(project):
        return Trial(project, {"method": "own:Own"}).job.method.factor

    write_method(project, factor=2)
    assert factor(project) == 2
    write_method(project, factor=3)
    assert factor(project) == 3
    (project.root / "own_factor.py").write_text("FACTOR = 5")
    assert factor(project) == 15

    other = Project(tmp_path / "other", tiny("bert"))
    write_method(other, factor=7)
    assert factor(other) == 7
    assert factor(project) == 15


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("FACTOR * 1", "1 / 0", r"ZeroDivisionError: division by zero \(own\.py, line 7\)\. Correct"),
        ("FACTOR * 1", "FACTOR *", r"SyntaxError: invalid syntax \(own\.py, line 7\)\. Correct"),
        ("FACTOR * 1", "__import__('sys').exit(3)", r"SystemExit: 3 \(own\.py, line 7\)"),
        ("own_factor", "absent", r"No module named 'absent' \(own\.py, line 3\)"),
        ("Own(Method)", "Own", r"own:Own \(own\.py, line 5\) must be a subclass of shiftsweep's Method"),
        ("def loss", "def lost", r"own:Own \(own\.py, line 5\) must define `loss`"),
        ('name = "own"', "pass", r"own:Own \(own\.py, line 5\) must define `name`"),
    ],
)
def test_a_broken_plugin_gets_one_message_with_its_file_and_line(project, old, new, message):
    write_method(project)
    module = project.root / "own.py"
    module.write_text(module.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        project.plan({"method": "own:Own"})
    write_method(project)
    assert project.plan({"method": "own:Own"}).space.blocks == {"own:Own": "own"}
