"""A stand-in for Ray Tune, for the many tests that are not about it: starting Ray takes 20 seconds."""

import traceback

import pytest


def install(monkeypatch):
    import torch

    from shiftsweep.infra.errors import first_line
    from shiftsweep.sweeps.execution.driver import Driver
    from shiftsweep.sweeps.reporting import report
    from shiftsweep.trainables.examples import with_training
    from shiftsweep.trainables.trial import run_trial
    from shiftsweep.trainables.worker import Worker

    def run_trials(driver, supervisor, storage, _allocation, _progress):
        worker = Worker(torch.device("cpu"))
        while not supervisor.is_done:
            supervisor.clocks.tick()
            record = supervisor.start_next()
            job = driver.plan.job(record.number, record.params, storage)
            splits = with_training(driver.plan.splits(record.params), driver.plan.augmented(record.params))
            reports = run_trial(job, splits, worker)
            try:
                while supervisor.on_report(record.number, next(reports)):
                    pass
            except ValueError as error:
                supervisor.on_error(record.number, first_line(error), False, traceback.format_exc())

    torch.set_num_threads(1)
    # A launch survives a report that fails, but a test should not.
    monkeypatch.setattr(report.log, "exception", pytest.fail)
    monkeypatch.setattr(Driver, "_connect", lambda _driver: None)
    monkeypatch.setattr(Driver, "_start_workers", lambda _driver, _allocation: None)
    monkeypatch.setattr(Driver, "_run_trials", run_trials)
