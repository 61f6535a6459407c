"""After each fault, a sweep ends as an undisturbed one."""

import signal
import time

import pytest

from tests.cluster.lab import WORKERS
from tests.cluster.machines import HOME
from tests.support.commands import wait_until


def under_way(lab, name, pause=0.3, **keys):
    driver = lab.run(lab.write(name, pause, **keys))
    lab.wait_for_training(name, driver)
    return driver


@pytest.mark.short
def test_a_worker_is_lost(lab, undisturbed):
    driver = under_way(lab, "worker-lost")
    lab.machines["second"].pull_plug(with_disk=True)
    results = lab.results(driver)
    lab.assert_as(results, undisturbed)
    assert lab.nodes_of(results)["10.77.0.11"] >= 3


def test_the_head_is_lost_with_the_drivers_folder(lab, undisturbed):
    under_way(lab, "head-lost")
    place = "s3://sweeps/all/head-lost"
    rival = lab.on_laptop("run", lab.project.file, "--dir", f"{HOME}/head-lost")
    assert "another driver" in lab.refusal(rival)
    lab.lose_cluster(with_disk=True)
    lab.start_cluster()
    while lab.results(lab.on_laptop("status", place))["state"] == "running":
        time.sleep(2)  # until the database gives the lost machine up
    head = lab.machine("head")
    head.run("mount", "-t", "tmpfs", "none", lab.project.root)
    try:
        results = lab.results(lab.on_head("resume", place), says="Resuming")
    finally:
        head.run("umount", lab.project.root)
    lab.assert_as(results, undisturbed)
    assert set(lab.nodes_of(results)) <= WORKERS


def test_the_folder_is_lost_and_the_newest_checkpoints_are_cut_short(lab, undisturbed):
    lab.kill_driver(under_way(lab, "cut"))
    wait_until(
        lambda: (
            not any("TuneTrial" in name for each in lab.machines.values() for name in each.process_names())
        ),
        None,
    )
    lab.machine("head").run("rm", "-r", f"{HOME}/runs/cut")
    store = lab.servers.store
    for path in {path.split("/")[-3]: path for path in lab.checkpoints("cut")}.values():
        content = store.open_input_stream(path).read()
        with store.open_output_stream(path) as stream:
            stream.write(content[: len(content) // 2])
    lab.assert_as(lab.results(lab.run("cut"), says="Carrying on the sweep"), undisturbed)
    log = (lab.machine("head").folder / "home/runs/cut/driver.log").read_text()
    assert "Passing over the damaged checkpoint" in log


def test_mlflow_is_down_for_a_minute(lab, undisturbed):
    driver = under_way(lab, "untracked", pause=1.9)
    lab.servers.mlflow.stop()
    time.sleep(60)
    lab.servers.mlflow.start().wait()
    lab.assert_as(lab.results(driver), undisturbed)


def test_postgresql_restarts(lab, undisturbed):
    driver = under_way(lab, "ledger-restarted")
    lab.servers.database.stop(signal.SIGQUIT)
    time.sleep(3)
    lab.servers.database.start().wait()
    lab.assert_as(lab.results(driver, says="Waiting for it"), undisturbed)


def test_the_store_is_down_during_checkpoints(lab, undisturbed):
    driver = under_way(lab, "store-down")
    lab.servers.s3.stop()
    time.sleep(15)
    lab.servers.s3.start().wait()
    lab.assert_as(lab.results(driver, says="Waiting for it"), undisturbed)


def test_the_disk_with_the_ledger_is_full(lab, undisturbed):
    head, folder = lab.machine("head"), f"{HOME}/runs/full"
    head.run("sh", "-c", f"mkdir -p {folder} && mount -t tmpfs -o size=20m none {folder}")
    driver = lab.run(lab.write("full", 0.3, ledger=None))
    wait_until(
        lambda: (
            head.run("sh", "-c", f"grep -sc point/ {folder}/ledger.jsonl || true").strip() not in ("", "0")
        ),
        driver,
    )
    head.run("sh", "-c", f"cat /dev/zero > {folder}/filler || true")
    assert "No space left on device" in lab.refusal(driver, status=1)
    head.run("rm", f"{folder}/filler")
    lab.assert_as(lab.results(lab.run("full"), says="Resuming"), undisturbed)
