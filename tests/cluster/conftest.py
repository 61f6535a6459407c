import shutil

import pytest

from tests.cluster.lab import Lab
from tests.cluster.machines import make_network
from tests.cluster.servers import Servers
from tests.support.project import Project


@pytest.fixture(scope="session")
def _lab(tmp_path_factory, tiny):
    assert all(map(shutil.which, ("postgres", "weed", "ip"))), "needs PostgreSQL, SeaweedFS and iproute2"
    make_network()
    folder = tmp_path_factory.mktemp("lab")
    servers = Servers(folder)
    lab = Lab(folder, servers, Project(tmp_path_factory.mktemp("user") / "my project é", tiny("bert")))
    try:
        lab.start_cluster()
        servers.wait()
        yield lab
    finally:
        for machine in lab.machines.values():
            machine.pull_plug()
        servers.stop()


@pytest.fixture
def lab(_lab):
    """A head and two workers. Afterwards, no password may have been written anywhere."""
    _lab.start_cluster()
    yield _lab
    assert _lab.leaks() == []


@pytest.fixture(scope="session")
def undisturbed(_lab):
    _lab.start_cluster()
    return _lab.results(_lab.run(_lab.write("undisturbed")))
