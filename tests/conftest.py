import os

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

from shiftsweep.infra.tracking import NO_OUTSIDE_CALLS
from tests.support import models
from tests.support.project import Project

os.environ.update(NO_OUTSIDE_CALLS)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")
# Hypothesis also draws the constants of whatever modules are loaded, which depends on the order of the tests.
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
    return Project(tmp_path / "my project é", tiny("bert"))


@pytest.fixture
def without_ray(monkeypatch):
    """Sweeps run their trials one by one in this process. All else is real."""
    from shiftsweep.sweeps.reporting import report

    monkeypatch.setenv("SHIFTSWEEP_EXECUTOR", "in_process")
    # A launch survives a report that fails, but a test should not.
    monkeypatch.setattr(report.log, "exception", pytest.fail)


def pytest_make_parametrize_id(val, argname):
    """File content makes no id: gzip stamps it with the time, and xdist's workers must agree on ids."""
    return argname if isinstance(val, bytes) else None
