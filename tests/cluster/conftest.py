import shutil

import pytest

from tests.cluster.lab import Lab
from tests.cluster.machines import make_network
from tests.cluster.servers import Servers
from tests.support.project import Project


@pytest.fixture(scope="session")
def network():
    assert shutil.which("ip"), "needs iproute2"
    make_network()


@pytest.fixture(scope="session")
def servers(network, tmp_path_factory):
    assert all(map(shutil.which, ("postgres", "weed"))), "needs PostgreSQL and SeaweedFS"
    servers = Servers(tmp_path_factory.mktemp("lab"))
    try:
        servers.wait()
        yield servers
    finally:
        servers.stop()


@pytest.fixture(scope="session")
def _lab(servers, tmp_path_factory, tiny):
    lab = Lab(
        servers.folder, servers, Project(tmp_path_factory.mktemp("user") / "my project é", tiny("bert"))
    )
    try:
        lab.start_cluster()
        yield lab
    finally:
        for machine in lab.machines.values():
            machine.pull_plug()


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
