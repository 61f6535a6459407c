"""Machines on a network of their own: each has its own address, processes and home folder."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import psutil

from tests.support.commands import wait_until

HERE = "10.77.0.1"  # the tests' own address, where the servers are
_BRIDGE = "sweeps"
OWN = "/tmp/shiftsweep-node"  # where each machine sees its own folder
HOME = f"{OWN}/home"
_INHERITED = ("PYTHONPATH", "LANG")


def ip(*commands, prefix=()):
    subprocess.run([*prefix, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def make_network():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run these through `make test-cluster`"
    Path(OWN).mkdir(exist_ok=True)
    ip(
        "link set lo up",
        f"link add {_BRIDGE} type bridge",
        f"address add {HERE}/24 dev {_BRIDGE}",
        f"link set {_BRIDGE} up",
    )


class Machine:
    def __init__(self, number, folder, variables, hidden=None):
        self.address, self.folder, self._link = f"10.77.0.{number}", folder, f"to{number}"
        for name in ("home", "tmp"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / "home" / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray asks the clouds where it is
        self.variables = {
            **{name: os.environ[name] for name in _INHERITED if name in os.environ},
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": HOME,
            "RAY_TMPDIR": f"{OWN}/tmp",
            **variables,
        }
        isolated = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
        # A shell, as the first process must reap orphans.
        self._outer = subprocess.Popen([*isolated, "bash", "-c", "while true; do sleep 1000; done"])
        wait_until(psutil.Process(self._outer.pid).children, self._outer)
        (self._first,) = psutil.Process(self._outer.pid).children()
        wait_until(lambda: self._first.name() == "bash", self._outer)
        self.prefix = ["nsenter", f"--target={self._first.pid}", "--net", "--mount", "--pid"]
        ip(
            f"link add {self._link} address 02:00:00:00:01:{number} type veth"
            f" peer name eth0 address 02:00:00:00:00:{number} netns {self._first.pid}",
            f"link set {self._link} master {_BRIDGE} up",
        )
        own = ["link set lo up", f"address add {self.address}/24 dev eth0", "link set eth0 up"]
        ip(*own, f"route add default via {HERE}", prefix=self.prefix)
        self.run("mount", "--bind", folder, OWN)
        if hidden:
            self.run("mount", "-t", "tmpfs", "none", hidden)

    def run(self, *command, **variables):
        done = subprocess.run(
            [*self.prefix, *map(str, command)], env=self.variables | variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def start(self, *command, **variables):
        return subprocess.Popen(
            [*self.prefix, *map(str, command)],
            env=self.variables | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def process_names(self):
        return [
            " ".join(each.info["cmdline"] or ())
            for each in psutil.process_iter(["cmdline"])
            if self._has(each)
        ]

    def _has(self, process):
        try:
            return (
                Path(f"/proc/{process.pid}/ns/pid").readlink()
                == Path(f"/proc/{self._first.pid}/ns/pid").readlink()
            )
        except OSError:
            return False

    @property
    def is_on(self):
        return self._outer.poll() is None

    def pull_plug(self, with_disk=False):
        """The network goes first, so that no connection is closed in good order."""
        if self.is_on:
            ip(f"link delete {self._link}")
            self._first.kill()
            self._outer.wait()
        if with_disk:
            shutil.rmtree(self.folder)
