import inspect
import os
import re
import subprocess
import sys
from importlib.metadata import version
from importlib.resources import files
from typing import get_type_hints

import pytest

import shiftsweep
from shiftsweep import sweeps
from shiftsweep.sweeps import result_types


def test_importing_the_package_loads_no_large_library():
    code = "import sys; from shiftsweep import run, InputError; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pydantic", "optuna", "torch", "ray", "mlflow", "pandas", "pyarrow"} & set(loaded)


@pytest.mark.slow
@pytest.mark.long
def test_the_gpu_tests_need_none_of_the_drivers_libraries():
    missing = ["ray", "mlflow", "optuna", "pydantic", "ruamel", "hypothesis", "sklearn"]
    code = f"import sys, pytest; sys.modules.update(dict.fromkeys({missing})); sys.exit(pytest.main())"
    arguments = ["tests/gpu", "-k", "packed_graphs and classification", "--disable-plugin-autoload"]
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.slow
def test_check_gpu_needs_only_torch_and_transformers():
    missing = ["pyarrow", "scipy", "pandas", "sklearn", "ray", "mlflow", "optuna", "pydantic", "ruamel"]
    code = f"""
import sys, tempfile
sys.modules.update(dict.fromkeys({missing}))
import gpu, gpu_checks
with tempfile.TemporaryDirectory() as folder:
    gpu_checks.save_model(folder, "bert")
    assert len(gpu_checks.losses(folder)[0]) == gpu_checks.STEPS
"""
    done = subprocess.run([sys.executable, "-c", code], cwd="benchmarks", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs GNU's OpenMP")
def test_a_workers_idle_threads_hardly_spin():
    variables = {name: value for name, value in os.environ.items() if name != "OMP_WAIT_POLICY"}
    command = [sys.executable, "-c", "import shiftsweep.trainables.preload"]
    done = subprocess.run(
        command, env=variables | {"OMP_DISPLAY_ENV": "verbose"}, capture_output=True, text=True
    )
    assert set(re.findall(r"GOMP_SPINCOUNT = '(\d+)'", done.stderr)) == {"1000"}


def test_the_package_has_the_names_of_sweeps_a_version_and_types():
    import shiftsweep.sweeps.reporting.report  # A module must not hide the function of its name.

    for name in sweeps.__all__:
        assert getattr(shiftsweep, name) is getattr(sweeps, name)
        assert name in dir(shiftsweep)
        assert callable(getattr(sweeps, name))
    assert shiftsweep.__version__ == version("shiftsweep")
    assert files("shiftsweep").joinpath("py.typed").is_file()


def test_every_public_function_documents_its_arguments_and_has_an_example():
    for name in sweeps.__all__:
        if inspect.isfunction(function := getattr(sweeps, name)):
            assert f"shiftsweep.{name}(" in function.__doc__
            text = function.__doc__ + (sweeps.run.__doc__ if name == "check" else "")
            for argument in inspect.signature(function).parameters:
                assert f"{argument}: " in text or f"`{argument}`" in text, f"{name} lacks {argument}"


def test_results_have_the_keys_of_their_types(project, without_ray):
    results = shiftsweep.run(project.write({"learning_rate": {"choice": [0.01, 0.003]}}), quiet=True)
    folder, root, texts = results.folder, project.root, project.root / "hotels/test.csv"
    returned = [
        (result_types.ConfirmResult, shiftsweep.confirm(folder, seeds=2, quiet=True)),
        (result_types.ReportResult, shiftsweep.report(folder)),
        (result_types.SoupResult, shiftsweep.soup(folder)),
        (result_types.ExportResult, shiftsweep.export(folder, root / "export")),
        (result_types.PredictResult, shiftsweep.predict(root / "export", texts, out := root / "out.csv")),
        (result_types.CalibrationResult, shiftsweep.calibration(folder, resamples=0)),
        (result_types.CalibrationResult, shiftsweep.calibration(out, resamples=0)),
        (result_types.SimilarityResult, shiftsweep.similarity(texts, texts, embedding=root / "model")),
        (result_types.CorrelateResult, shiftsweep.correlate(folder, embedding=root / "model")),
        (result_types.EstimateResult, shiftsweep.estimate(folder, embedding="none", resamples=0)),
        (
            result_types.EstimateResult,
            shiftsweep.estimate(source=out, target=out, embedding="none", resamples=0),
        ),
    ]
    for kind, result in returned:
        assert kind.__required_keys__ <= result.keys() <= get_type_hints(kind).keys(), kind.__name__
