"""A Ray cluster with its servers, and a user's sweep for it."""

import json
import time
from collections import Counter
from contextlib import suppress

import psutil
from pyarrow import fs

from shiftsweep.infra.tracking import NO_OUTSIDE_CALLS
from tests.cluster.machines import HOME, Machine
from tests.support.commands import PATIENCE_SECONDS, mlflow_runs, wait_until

HEAD = "10.77.0.10:6379"
DASHBOARD = "http://10.77.0.10:8265"
WORKERS = {"10.77.0.11", "10.77.0.12"}
_NUMBERS = {"head": 10, "first": 11, "second": 12, "third": 13, "laptop": 20}
RAY_VARIABLES = {
    "RAY_AUTH_MODE": "token",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "RAY_health_check_period_ms": "1000",
    "RAY_health_check_timeout_ms": "5000",
    "RAY_health_check_failure_threshold": "3",
}
_GRID = {"learning_rate": {"choice": [0.01, 0.003]}, "optimizer": {"choice": ["adamw", "sgd"]}}


class Lab:
    def __init__(self, folder, servers, project):
        self.folder, self.servers, self.project, self.machines = folder, servers, project, {}

    def machine(self, name):
        """Switched on. Only the head and the laptop see the user's files."""
        if name not in self.machines or not self.machines[name].is_on:
            variables = {**NO_OUTSIDE_CALLS, **RAY_VARIABLES, **self.servers.variables, "HF_HUB_OFFLINE": "1"}
            variables["RAY_AUTH_TOKEN"] = self.servers.passwords["ray"]
            hidden = None if name in ("head", "laptop") else self.project.root
            self.machines[name] = Machine(_NUMBERS[name], self.folder / name, variables, hidden)
        return self.machines[name]

    def start_cluster(self):
        off = [
            name
            for name in ("head", "first", "second")
            if name not in self.machines or not self.machines[name].is_on
        ]
        for name in off:
            if name == "head":
                self._start_ray(name, "--head", "--num-cpus=0", "--dashboard-host=0.0.0.0")
            else:
                self.join(name, "--num-cpus=1")

    def join(self, name, *flags, **variables):
        self._start_ray(name, f"--address={HEAD}", *flags, **variables)

    def lose_cluster(self, with_disk=False):
        """Workers do not outlive their head."""
        for name in ("head", "first", "second"):
            self.machines[name].pull_plug(with_disk)

    def _start_ray(self, name, *flags, **variables):
        machine = self.machine(name)
        sizes = ["--object-store-memory=200000000", "--memory=8000000000"]
        machine.run("ray", "start", f"--node-ip-address={machine.address}", *sizes, *flags, **variables)

    def write(self, name, pause=0.1, params=None, **keys):
        """Four trials of 24 steps, each of which takes `pause` seconds more."""
        slow = {} if pause is None else {"method": "plugins:Slow", "slow": {"pause": pause}}
        own = slow | (_GRID if params is None else params)
        usual = {
            "name": name,
            "search": {"sampler": "grid"},
            "resources": {"checkpoint_seconds": 0, "gpus": 0},
            "storage": "s3://sweeps/all",
            "ledger": self.servers.ledger,
            "tracking": self.servers.tracking,
        }
        self.project.write(own, **usual | keys)
        return name

    def run(self, name, **variables):
        return self.on_head("run", self.project.file, "--dir", f"{HOME}/runs/{name}", **variables)

    def on_head(self, *arguments, **variables):
        return self.machine("head").start("shiftsweep", *arguments, "--address", HEAD, "--json", **variables)

    def on_laptop(self, *arguments, **variables):
        return self.machine("laptop").start("shiftsweep", *arguments, "--json", **variables)

    def results(self, process, says=""):
        output, errors = process.communicate(timeout=PATIENCE_SECONDS)
        assert process.returncode == 0, errors
        assert says in errors
        return json.loads(output)

    def refusal(self, process, status=2):
        _, errors = process.communicate(timeout=PATIENCE_SECONDS)
        assert (process.returncode, "Traceback" in errors) == (status, False), errors
        return errors

    def kill_driver(self, driver):
        for process in psutil.Process(driver.pid).children():
            process.kill()
        driver.wait()

    def checkpoints(self, name):
        found = self.servers.store.get_file_info(fs.FileSelector("sweeps/all", True, recursive=True))
        return sorted(each.path for each in found if f"/{name}/" in each.path and "/fit-" in each.path)

    def wait_for_training(self, name, driver):
        """Until two trials are some steps in."""

        def has_come():
            time.sleep(0.2)
            steps = {
                path.split("/")[-3]: int(path.split("-")[-1].split(".")[0]) for path in self.checkpoints(name)
            }
            return sum(step > 3 for step in steps.values()) >= 2

        wait_until(has_come, driver)

    def nodes_of(self, results):
        return Counter(run.data.tags["node"] for run in mlflow_runs(results)[2])

    def assert_as(self, results, undisturbed):
        """No trial is lost, doubled or left running, in the ledger, in MLflow or on a worker."""
        assert (results["state"], results["best"]) == ("complete", undisturbed["best"])
        for key in ("number", "state", "metrics"):
            assert [trial[key] for trial in results["trials"]] == [
                trial[key] for trial in undisturbed["trials"]
            ]
        assert _curves(results) == _curves(undisturbed)
        assert self.checkpoints(results["name"]) == []
        deadline = time.monotonic() + 30
        while busy := [
            n for m in self.machines.values() if m.is_on for n in m.process_names() if "TuneTrial" in n
        ]:
            assert time.monotonic() < deadline, busy

    def leaks(self):
        """The files, MLflow's among them, and the stored objects that hold a password."""
        store, secrets = self.servers.store, [each.encode() for each in self.servers.passwords.values()]
        contents = {str(file): file.read_bytes for file in self.folder.rglob("*") if file.is_file()}
        for each in store.get_file_info(fs.FileSelector("sweeps", recursive=True)):
            if each.is_file:
                contents[each.path] = lambda path=each.path: store.open_input_stream(path, None).read()
        found = []
        for name, read in contents.items():
            with suppress(FileNotFoundError):
                content = read()
                found += [name for secret in secrets if secret in content]
        return found


def _curves(results):
    client, parent, runs = mlflow_runs(results)
    assert [run.info.run_id for run in runs] == [trial["run_id"] for trial in results["trials"]]
    assert {run.info.status for run in (parent, *runs)} == {"FINISHED"}
    histories = (client.get_metric_history(run.info.run_id, "train/loss") for run in runs)
    return [sorted((point.step, point.value) for point in history) for history in histories]
