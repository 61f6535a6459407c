"""What `estimate` says of a sweep agrees with its figures, and explains its terms."""

import re

import pytest

from shiftsweep import sweeps
from shiftsweep.analysis.estimates.agreement import Agreement
from shiftsweep.sweeps.cli.target_text import print_estimates

pytestmark = pytest.mark.usefixtures("without_ray")


def test_a_warning_names_its_split_and_a_figure_below_its_limit(project, monkeypatch, capsys):
    accuracies = Agreement.accuracies
    monkeypatch.setattr(Agreement, "accuracies", lambda *arguments: (accuracies(*arguments)[0], 0.9497))
    params = {"learning_rate": {"choice": [1e-6, 1e-5, 1e-4, 0.003]}}
    search = {"sampler": "grid", "objective": "loss"}
    keys = project.keys_for("classification")
    sweeps.run(
        project.write(params | {"learning_rate": {"choice": [1e-6, 1e-5, 1e-4]}}, search=search, **keys)
    )

    print_estimates(sweeps.estimate(project.folder, embedding="none", resamples=0))

    shown = capsys.readouterr().out
    assert "an R² of 0.949, which is below 0.95" in shown
    assert re.search(r"\neffective rows: .*\nentropy: 1 of 6 ", shown)
    sweeps.run(project.write(params, search=search, **keys))
    report = (project.folder / "report.html").read_text()
    assert "<li>unlabelled/hotels: The trials" in report
    assert "is outdated: trial 3" in report
