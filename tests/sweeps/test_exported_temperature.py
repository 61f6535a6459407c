"""The temperature of an export, for a trial that was stored with one fitted on hardly any errors."""

import pytest

from shiftsweep import sweeps
from shiftsweep.analysis.calibration import temperature


@pytest.mark.parametrize(("rate", "is_kept"), [(0.01, False), (1e-7, True)])
def test_a_stored_temperature_is_exported_only_if_it_rests_on_errors(
    project, without_ray, monkeypatch, tmp_path, rate, is_kept
):
    with monkeypatch.context() as patch:
        patch.setattr(temperature, "LEAST_ERRORS", 0, raising=False)
        trials = sweeps.run(project.write({"learning_rate": rate, "epochs": 1 if is_kept else 8})).trials
    stored = trials["test/hotels/temperature"][0]
    assert stored != 1
    assert sweeps.export(project.folder, tmp_path / "export")["temperature"] == (stored if is_kept else 1)
