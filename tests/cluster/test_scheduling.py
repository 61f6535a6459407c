"""Ray's real autoscaler, with nodes that it starts on one machine, and a real Slurm of two nodes."""

import json
import secrets
import shutil
import socket
import time
from pathlib import Path

import pytest
from ray.autoscaler._private.fake_multi_node import node_provider
from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID

from shiftsweep import sweeps
from shiftsweep.infra.tracking import NO_OUTSIDE_CALLS
from tests.cluster.lab import RAY_VARIABLES
from tests.cluster.machines import Machine
from tests.support.commands import mlflow_runs, wait_until

SBATCH = Path(__file__).parents[2] / "infra/deploy/sweep.sbatch"
_PROVIDER_FLAGS = ("use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check")
_COMMAND_KEYS = ("initialization_commands", "setup_commands", "head_setup_commands", "worker_setup_commands")
_COMMAND_KEYS += ("head_start_ray_commands", "worker_start_ray_commands")
GRID = {"learning_rate": {"choice": [0.01, 0.003]}}


@pytest.fixture
def switch_on(network, tmp_path):
    machines = []

    def start(number, **variables):
        usual = NO_OUTSIDE_CALLS | RAY_VARIABLES | {"RAY_AUTH_TOKEN": "a" * 32, "HF_HUB_OFFLINE": "1"}
        machines.append(Machine(number, tmp_path / str(number), usual | variables))
        return machines[-1]

    yield start
    for machine in machines:
        machine.pull_plug()


def start_autoscaler(switch_on, tmp_path, resources):
    """Return a head without CPUs, whose autoscaler can add one node with these resources."""
    config = {"cluster_name": "lab", "max_workers": 1, "head_node_type": "ray.head.default", "auth": {}}
    config["provider"] = {
        "type": "fake_multinode",
        "launch_multiple": True,
        "head_node_id": FAKE_HEAD_NODE_ID,
    }
    config["provider"] |= dict.fromkeys(_PROVIDER_FLAGS, True)
    config["available_node_types"] = {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "worker": {"resources": resources, "node_config": {}, "min_workers": 0, "max_workers": 1},
    }
    (file := tmp_path / "autoscaler.json").write_text(json.dumps(config))
    head, provider = switch_on(30), Path(node_provider.__file__).parent
    # Ray's wheel lacks this provider's file of defaults, so the head sees a copy of its folder that has one.
    defaults = dict.fromkeys(_COMMAND_KEYS, ()) | {"file_mounts": {}, "cluster_synced_files": []}
    (shutil.copytree(provider, tmp_path / "provider") / "example.yaml").write_text(
        json.dumps(config | defaults)
    )
    head.run("mount", "--bind", tmp_path / "provider", provider)
    variables = dict.fromkeys(
        ("RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"), FAKE_HEAD_NODE_ID
    )
    variables |= {
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": "1",
        "RAY_NODE_TYPE_NAME": "ray.head.default",
    }
    flags = ["--head", "--num-cpus=0", "--include-dashboard=false", f"--autoscaling-config={file}"]
    head.run("ray", "start", *flags, **variables)
    return head


def launch(head, *arguments):
    process = head.start("shiftsweep", *arguments, "--address", f"{head.address}:6379", "--json")
    output, errors = process.communicate(timeout=120)
    assert "Traceback" not in errors
    return process.returncode, output, errors


def test_auto_takes_the_gpu_that_an_autoscaler_can_add(switch_on, project, tmp_path):
    head = start_autoscaler(switch_on, tmp_path, {"CPU": 2, "GPU": 1})
    status, output, errors = launch(head, "run", project.write(GRID))
    assert status == 0, errors
    assert "each on 1 CPU and 1 GPU" in errors
    assert [trial["state"] for trial in json.loads(output)["trials"]] == ["complete"] * 2


def test_what_an_autoscaler_can_never_add_is_refused_within_a_minute(switch_on, project, tmp_path):
    head, began = start_autoscaler(switch_on, tmp_path, {"CPU": 2}), time.monotonic()
    status, _, errors = launch(head, "run", project.write(GRID, resources={"gpus": 1}))
    assert status == 2, errors
    assert "1 CPU and 1 GPU for each trial, but the autoscaler can start no node with that" in errors
    assert time.monotonic() - began < 60
    status, _, errors = launch(head, "run", project.write(GRID | {"precision": "fp16"}))
    assert (status, "is fp16, which needs a GPU" in errors) == (2, True), errors
    status, _, errors = launch(head, "run", project.write(GRID))
    assert status == 0, errors
    assert "each on 1 CPU, in" in errors


def test_a_cluster_with_node_groups_but_no_autoscaler_refuses_what_it_lacks(switch_on, project):
    """KubeRay sets these variables in each pod, whether or not the cluster can grow."""
    head, variables = switch_on(30), {"RAY_NODE_TYPE_NAME": "head", "RAY_CLOUD_INSTANCE_ID": "pod"}
    variables["RAY_USAGE_STATS_KUBERAY_IN_USE"] = "1"
    head.run("ray", "start", "--head", "--num-cpus=1", "--include-dashboard=false", **variables)
    status, _, errors = launch(head, "run", project.write(GRID, resources={"gpus": 1}))
    assert (status, "1 GPU" in errors) == (2, True), errors


@pytest.fixture
def slurm(switch_on, tmp_path):
    """The first of two nodes, which also runs the controller."""
    if not shutil.which("slurmctld"):
        pytest.skip("needs Slurm")
    name, folder = socket.gethostname(), tmp_path / "slurm"
    folder.mkdir()
    nodes = [switch_on(number, SLURM_CONF=str(folder / "slurm.conf")) for number in (41, 42)]
    settings = [
        f"ClusterName=lab\nSlurmctldHost={name}({nodes[0].address})\nAuthInfo=socket={folder}/munge,cred_expire=10",
        f"StateSaveLocation={folder}/state\nSlurmdSpoolDir={folder}/%n\nSlurmdLogFile={folder}/%n.log",
        f"SlurmctldPidFile={folder}/controller.pid\nSlurmdPidFile={folder}/%n.pid",
        f"SlurmctldLogFile={folder}/controller.log\nProctrackType=proctrack/linuxproc\nMailProg=/bin/true",
        "SelectType=select/cons_tres\nSelectTypeParameters=CR_CPU_Memory\nGresTypes=gpu\nKillWait=5",
        "SlurmdParameters=config_overrides\nReturnToService=2\nSchedulerParameters=sched_interval=2",
        *(
            f"NodeName=n{n} NodeAddr={node.address} CPUs=2 RealMemory=9000 Gres=gpu:1"
            for n, node in enumerate(nodes)
        ),
        "PartitionName=all Nodes=ALL Default=YES\n",
    ]
    (folder / "slurm.conf").write_text("\n".join(settings))
    (folder / "gres.conf").write_text("Name=gpu File=/dev/zero\n")
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # The other version needs systemd.
    (folder / "key").write_bytes(secrets.token_bytes(64))
    files = [f"--{kind}={folder}/{kind}" for kind in ("pid-file", "log-file", "seed-file")]
    nodes[0].run("munged", "--force", f"--key-file={folder}/key", f"--socket={folder}/munge", *files)
    nodes[0].run("slurmctld")
    for number, node in enumerate(nodes):
        (hosts := node.folder / "hosts").write_text(f"127.0.0.1 localhost\n{node.address} {name}\n")
        node.run("mount", "--bind", hosts, "/etc/hosts")
        node.run("slurmd", "-N", f"n{number}")
    return nodes[0]


def submit(slurm, project):
    flags = ["--parsable", "--cpus-per-task=1", "--mem=6G", f"--output={project.root}/job.log"]
    return slurm.run("sbatch", *flags, SBATCH, project.file).strip()


def wait_for_end(slurm, job):
    def has_ended():
        time.sleep(1)
        return not slurm.run("squeue", "--noheader", "--jobs", job).strip()

    wait_until(has_ended, None)
    return slurm.run("scontrol", "show", "job", job)


def test_a_slurm_job_carries_on_after_a_requeue(slurm, project, without_ray):
    keys = {"resources": {"checkpoint_seconds": 0, "gpus": 0}, "search": {"sampler": "grid"}}
    project.write(GRID | {"method": "plugins:Slow", "slow": {"pause": 0.5}}, **keys)
    job, log = submit(slurm, project), project.root / "job.log"

    def is_under_way():
        assert slurm.run("squeue", "--noheader", "--jobs", job).strip(), log.read_text()
        time.sleep(0.5)
        return len({file.parent for file in project.folder.glob("trials/*/checkpoints/fit-*")}) == 2

    wait_until(is_under_way, None)
    slurm.run("scancel", "--batch", "--signal=USR1", job)  # Slurm sends this shortly before the time is up.
    described = wait_for_end(slurm, job)
    assert "JobState=COMPLETED" in described, log.read_text()
    assert "Restarts=1" in described
    assert "Resuming" in log.read_text()
    results = sweeps.status(project.folder)
    assert {run.data.tags["node"] for run in mlflow_runs(results.to_dict())[2]} == {
        "10.77.0.41",
        "10.77.0.42",
    }
    undisturbed = sweeps.run(project.file, dir=project.root / "undisturbed")
    for trial, expected in zip(results.to_dict()["trials"], undisturbed.to_dict()["trials"], strict=True):
        assert trial["metrics"] == expected["metrics"]


def test_a_slurm_job_that_asks_for_too_much_fails_at_once(slurm, project):
    project.write(GRID, resources={"cpus": 4, "gpus": 0})
    described = wait_for_end(slurm, submit(slurm, project))
    assert ("ExitCode=2:0" in described, "Restarts=0" in described) == (True, True)
    assert "no machine that could run a trial has more than 1" in (project.root / "job.log").read_text()
