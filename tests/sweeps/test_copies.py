"""Copies of a sweep's folder, and weights that are not the trial's."""

import json
import shutil

import pytest

from shiftsweep import sweeps
from shiftsweep.sweeps import InputError
from tests.support.commands import mlflow_runs

pytestmark = pytest.mark.usefixtures("without_ray")

SEARCH = {"sampler": "grid", "trials": 1, "objective": "loss"}


def write(project, *rates, **keys):
    search = SEARCH | {"trials": len(rates)}
    return project.write({"learning_rate": {"choice": list(rates)}}, search=search, keep=1, **keys)


def assert_exports_its_best_trial(project, folder, out):
    results = sweeps.status(folder)
    sweeps.export(folder, out)
    scored = sweeps.predict(out, project.root / "hotels/test.csv", out.with_suffix(".csv"))
    assert scored["metrics"]["loss"] == pytest.approx(results.trials["test/hotels/loss"][results.best])


@pytest.mark.parametrize(("place", "first"), [("runs/copy", "original"), ("elsewhere/copy", "copy")])
def test_a_copy_that_shares_storage_and_mlflow_becomes_its_own_sweep(project, tmp_path, place, first):
    shared = (
        {"storage": "store", "tracking": "sqlite:///shared.db"} if first == "copy" else {"storage": "store"}
    )
    sweeps.run(write(project, 1e-4, **shared))
    folders = {"original": project.folder, "copy": shutil.copytree(project.folder, project.root / place)}
    folders = [folders.pop(first), *folders.values()]

    # The first finds a better trial and drops trial 0, which stays the second's best.
    results = [
        sweeps.run(write(project, 1e-4, rate, **shared), dir=folder)
        for folder, rate in zip(folders, (1e-2, 1e-7), strict=True)
    ]

    assert [each.best for each in results] == [1, 0]
    for index, (folder, own) in enumerate(zip(folders, results, strict=True)):
        assert_exports_its_best_trial(project, folder, tmp_path / f"export{index}")
        client = mlflow_client(own)
        logged = [client.get_run(run_id).data.metrics["objective"] for run_id in own.trials.run_id]
        assert logged == list(own.trials.objective)
    assert len(mlflow_client(results[0]).search_runs([results[0].experiment_id])) == (
        6 if first == "copy" else 3
    )


def mlflow_client(results):
    from mlflow import MlflowClient

    return MlflowClient(results.tracking_uri)


def test_a_moved_sweep_stays_itself_and_a_restored_backup_does_not_touch_its_files(project, tmp_path):
    def sweep_id(folder):
        return json.loads((folder / "sweep.json").read_text())["id"]

    sweeps.run(write(project, 1e-4, storage="store"))
    archive, before = (
        shutil.make_archive(tmp_path / "backup", "tar", project.folder),
        sweep_id(project.folder),
    )
    moved = project.folder.rename(tmp_path / "moved")
    assert sweeps.run(write(project, 1e-4, 1e-2, storage="store"), dir=moved).best == 1
    assert sweep_id(moved) == before

    shutil.unpack_archive(archive, project.folder)
    assert sweeps.run(write(project, 1e-4, 3e-3, storage="store")).best == 1
    assert_exports_its_best_trial(project, moved, tmp_path / "export")


def test_a_copy_that_shares_its_ledger_is_refused_with_advice_that_works(project):
    params = {"learning_rate": {"log_uniform": [1e-3, 1e-2]}, "epochs": 0.2}
    original = sweeps.run(project.write(params, search={"trials": 1}, ledger="sqlite:///ledger.db"))
    copy = shutil.copytree(project.folder, project.root / "copy")
    with pytest.raises(InputError, match=r"is a copy of .*move it here.*search\.warm_start"):
        sweeps.resume(copy, trials=2)

    second = sweeps.run(
        project.file, dir=project.root / "new", overrides={"search.warm_start": project.folder}
    )
    assert second.trials.learning_rate[0] == original.trials.learning_rate[0]
    shutil.rmtree(copy)
    assert len(mlflow_runs(sweeps.resume(project.folder.rename(copy), trials=2).to_dict())[2]) == 2


def test_export_and_soup_refuse_weights_that_another_trial_saved(project, tmp_path):
    rates = {"learning_rate": {"choice": [1e-2, 1e-7]}}
    assert sweeps.run(project.write(rates, search={"sampler": "grid"})).best == 0
    trials = project.folder / "trials"
    shutil.copy(trials / "1/model/model.safetensors", trials / "0/model")
    with pytest.raises(InputError, match="are not those that trial 0 saved"):
        sweeps.soup(project.folder)
    with pytest.raises(InputError, match=r"not those that it saved.*confirm --trial 0"):
        sweeps.export(project.folder, tmp_path / "export")

    # Older trials have no stamp, and another copy's trial replaced their predictions with their weights.
    shutil.copytree(trials / "1", trials / "0", dirs_exist_ok=True)
    for stamp in trials.glob("*/model/stamp.json"):
        stamp.unlink()
    assert sweeps.export(project.folder, tmp_path / "other", trial=1)["trial"] == 1
    with pytest.raises(InputError, match="not those that it saved"):
        sweeps.export(project.folder, tmp_path / "export")

    sweeps.confirm(project.folder, trials=[0], against=1, seeds=2)
    assert sweeps.export(project.folder, tmp_path / "export")["trial"] == 0
