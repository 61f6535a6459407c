"""The commands for a sweep whose driver is a job. Its folder is on the cluster's head."""

import json
import re
import shlex
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from shiftsweep.infra.errors import InputError, WorkFailed
from shiftsweep.infra.passwords import without_passwords
from shiftsweep.infra.ray_jobs import Jobs, jobs_at
from shiftsweep.sweeps.result_types import JobResult

if TYPE_CHECKING:
    from ray.job_submission import JobDetails

    from shiftsweep.sweeps.store.results import Results

_HEADLINE = re.compile(r"^(Running \d|Resuming, with)", re.MULTILINE)
_PATIENCE_SECONDS = 300
_PAUSE_SECONDS = 1


def submit(file: Path, folder: str | None, overrides: Mapping[str, str], url: str) -> JobResult:
    from shiftsweep.sweeps.commands.submit.packing import pack
    from shiftsweep.sweeps.planning.request import from_file

    if folder and "://" in folder:
        raise InputError(f"--dir is {folder}, but must be a folder on the head. A URI goes in `storage`.")
    request = from_file(file, None, overrides, None)
    folder = folder or f"runs/{request.spec.name}"
    with jobs_at(url) as jobs:
        _refuse_second(jobs, folder)
    with tempfile.TemporaryDirectory() as packed:
        notices = pack(request, Path(packed))
        with jobs_at(url) as jobs:
            job = jobs.start(["receive", _on_head(folder)], _on_head(folder), Path(packed))
            return _started(jobs, job, folder, url, notices)


def launch_again(command: str, folder: str, flags: Sequence[str], url: str) -> JobResult:
    with jobs_at(url) as jobs:
        _refuse_second(jobs, folder)
        job = jobs.start([command, _on_head(folder), "--address", "auto", *flags], _on_head(folder))
        return _started(jobs, job, folder, url, [])


def status(folder: str, url: str) -> "Results":
    from shiftsweep.sweeps.store.results import Results

    with jobs_at(url) as jobs:
        job = jobs.start(["status", _on_head(folder), "--json"])
        if not _has_ended(jobs, job):
            jobs.stop(job)
            raise WorkFailed(f"The head at {url} did not answer in {_PATIENCE_SECONDS} s.")
        details, log = jobs.details(job), jobs.log(job)
        jobs.forget(job)
    _raise_failure(details, log)
    fields = json.loads(next(line for line in reversed(log.splitlines()) if line.startswith("{")))
    return Results(_trials=fields.pop("trials"), **fields)


def logs(folder: str, url: str) -> dict[str, Any]:
    with jobs_at(url) as jobs:
        details = _latest(jobs, folder, url)
        return {**_summary(details, folder, url), "log": without_passwords(jobs.log(_id(details)))}


def stop(folder: str, url: str) -> JobResult:
    with jobs_at(url) as jobs:
        jobs.stop(job := _id(_latest(jobs, folder, url)))
        _has_ended(jobs, job)
        return _summary(jobs.details(job), folder, url)


def _on_head(folder: str) -> str:
    """Return a folder's path on the head. A relative one goes under `~`, as a job's own folder is deleted."""
    if "://" in folder:
        return without_passwords(folder)
    return str(PurePosixPath("" if folder.startswith("~/") else "~", folder))


def _latest(jobs: Jobs, folder: str, url: str) -> "JobDetails":
    if not (details := jobs.latest(_on_head(folder))):
        raise InputError(f"{url} has had no job for {folder}. Name the folder that `submit` printed.")
    return details


def _refuse_second(jobs: Jobs, folder: str) -> None:
    if (details := jobs.latest(_on_head(folder))) and not details.status.is_terminal():
        raise InputError(f"{folder} is running there already. Watch it with `status`, or `stop` it first.")


def _started(jobs: Jobs, job: str, folder: str, url: str, notices: list[str]) -> JobResult:
    """Wait for the first trial, so that the user sees a mistake before closing the laptop."""
    _has_ended(jobs, job, unless=_HEADLINE)
    details, log = jobs.details(job), jobs.log(job)
    _raise_failure(details, log)
    theirs = re.findall(r"^Note: (.*)", log, re.MULTILINE)
    if not (details.status.is_terminal() or _HEADLINE.search(log)):
        theirs.append(
            f"No trial has begun after {_PATIENCE_SECONDS} s, so the sweep may yet fail. "
            f"See `shiftsweep logs {shlex.quote(folder)}` with this --address."
        )
    return {**_summary(details, folder, url), "notices": [*notices, *theirs]}


def _has_ended(jobs: Jobs, job: str, unless: re.Pattern[str] | None = None) -> bool:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not jobs.details(job).status.is_terminal():
        if time.monotonic() > deadline or (unless and unless.search(jobs.log(job))):
            return False
        time.sleep(_PAUSE_SECONDS)
    return True


def _raise_failure(details: "JobDetails", log: str) -> None:
    if details.status == "FAILED":
        _, marker, message = log.partition("\nError: ")
        kind = InputError if details.driver_exit_code == 2 else WorkFailed
        raise kind(f"On the cluster: {(message if marker else str(details.message)).strip()}")


def _summary(details: "JobDetails", folder: str, url: str) -> JobResult:
    return {
        "job": _id(details),
        "job_state": details.status.value.lower(),
        "folder": without_passwords(folder),
        "address": without_passwords(url),
    }


def _id(details: "JobDetails") -> str:
    return str(details.submission_id)
