import gc
import os

# Set before the libraries load: idle threads would otherwise spin on the cores that other tests need.
os.environ.update(OMP_NUM_THREADS="1", OMP_WAIT_POLICY="PASSIVE")

from importlib.util import find_spec

import pytest

from shiftsweep.infra.tracking import NO_OUTSIDE_CALLS
from tests.support import models

os.environ.update(NO_OUTSIDE_CALLS)
if find_spec("hypothesis"):  # tests/gpu runs where little but torch, transformers and pytest is installed.
    from hypothesis import settings
    from hypothesis.internal.conjecture import providers

    settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
    settings.load_profile("seeded")
    # Hypothesis also draws the constants of the loaded modules, which depends on the order of the tests.
    providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["SHIFTSWEEP_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Gives the folder of a tiny model with random weights, by architecture."""
    return models.Shelf(tmp_path_factory.mktemp("models"))


@pytest.fixture
def project(tmp_path, tiny):
    from tests.support.project import Project

    return Project(tmp_path / "my project é", tiny("bert"))


@pytest.fixture
def without_ray(monkeypatch, request):
    """Make the in-process executor the default, also for the installed command."""
    from shiftsweep.analysis.report.page import Chart
    from shiftsweep.sweeps.reporting import analyses, report
    from shiftsweep.sweeps.tracking import run_views

    monkeypatch.setenv("SHIFTSWEEP_EXECUTOR", "in_process")
    # A launch survives a report that fails, but a test should not.
    monkeypatch.setattr(report.log, "exception", pytest.fail)
    # Drawing reliability diagrams and rendering charts would take over half of a tiny sweep's time.
    if not request.node.get_closest_marker("all_plots"):
        draw = run_views.trial_plots

        def all_but_reliability(*arguments):
            return {name: plot for name, plot in draw(*arguments).items() if "reliability/" not in name}

        monkeypatch.setattr(run_views, "trial_plots", all_but_reliability)
        monkeypatch.setattr(analyses, "_MOST_DIAGRAMS", 0)
        monkeypatch.setattr(Chart, "of", lambda _figure, caption: Chart("", caption, is_wide=False))


def pytest_collection_modifyitems(items):
    """Start the longest of the slow tests first, so that neither process ends with one of them alone."""
    items.sort(key=lambda item: not (item.get_closest_marker("slow") and "end_to_end" in item.path.parts))


def pytest_collection_finish():
    """Spare the collector the libraries' objects, and run it rarely, as the command does."""
    gc.freeze()
    gc.set_threshold(100_000)


def pytest_runtest_logfinish():
    """Freeze what a test has imported, so that a later trial's `gc.collect` is quick."""
    gc.collect()
    gc.freeze()


def pytest_make_parametrize_id(val, argname):
    """File content makes no id: gzip stamps it with the time, and xdist's workers must agree on ids."""
    return argname if isinstance(val, bytes) else None
