"""A local run and its UI listen and connect on loopback alone."""

import ipaddress
import os
import re
import shutil
import subprocess

import pytest

from tests.support.commands import COMMAND, as_json
from tests.support.reference import SYSTEM_WORDNET

pytestmark = pytest.mark.slow

# A network of its own, with an address and a default route that could be chosen, and lead nowhere.
NETWORK = (
    "ip link set lo up && ip link add out type veth peer name nowhere && ip link set out up"
    " && ip link set nowhere up && ip address add 10.9.8.7/24 dev out && ip route add default via 10.9.8.1"
)
ISOLATED = ["unshare", "--net", "--map-root-user", "sh", "-c", f'{NETWORK} && exec "$@"', "-"]
_ADDRESS = re.compile(r'inet_addr\("([^"]+)"\)|inet_pton\(AF_INET6, "([^"]+)"')
_OUR_SETTINGS = ("RAY_", "MLFLOW_", "HF_HUB_OFFLINE", "DO_NOT_TRACK", "PYTEST_", "CI")


@pytest.fixture
def traced(tmp_path):
    has_tools = all(map(shutil.which, ("strace", "unshare", "ip")))
    if not has_tools or subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("needs strace, iproute2 and network namespaces")
    (home := tmp_path / "home").mkdir()
    variables = {name: value for name, value in os.environ.items() if not name.startswith(_OUR_SETTINGS)}
    trace = [
        "strace",
        "-f",
        "--seccomp-bpf",
        "-e",
        "trace=bind,connect,sendto",
        "-o",
        str(tmp_path / "trace"),
    ]
    return {"prefix": [*ISOLATED, *trace], "env": variables | {"HOME": str(home)}}


def calls_beyond_loopback(trace):
    calls = [
        (line, "".join(found)) for line in trace.read_text().splitlines() for found in _ADDRESS.findall(line)
    ]
    assert any(" bind(" in line for line, _ in calls)
    assert any(" connect(" in line for line, _ in calls)
    addresses = ((line, ipaddress.ip_address(address.removeprefix("::ffff:"))) for line, address in calls)
    return [line for line, address in addresses if not address.is_loopback]


def test_run_and_ui_stay_on_loopback(project, tmp_path, traced):
    # nlpaug's synonyms would call out too.
    project.write({"augment": {"kind": "wordnet" if SYSTEM_WORDNET.exists() else "swap", "ratio": 0.5}})
    assert as_json("run", project.file, **traced)["state"] == "complete"
    ledger = (project.folder / "ledger.jsonl").read_text()
    assert max(map(int, re.findall(r'"step": ?(\d+), ?"progress"', ledger))) == 36, "half as many steps again"
    assert {path.name for path in project.folder.glob("trials/0/*")} == {"model", "predictions"}
    assert calls_beyond_loopback(tmp_path / "trace") == []
    assert not list((tmp_path / "home").glob("*ray*")), "the user's home is left alone"

    browse = (
        "import sys, urllib.request; from shiftsweep import sweeps\n"
        "with sweeps.ui(sys.argv[1]) as url: urllib.request.urlopen(url).read()"
    )
    python = COMMAND.removesuffix("shiftsweep") + "python"
    subprocess.run([*traced["prefix"], python, "-c", browse, project.folder], env=traced["env"], check=True)
    assert calls_beyond_loopback(tmp_path / "trace") == []
