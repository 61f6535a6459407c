"""Commands that run on a cluster's head, through Ray's Jobs API."""

import logging
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shiftsweep.infra.environment import environment
from shiftsweep.infra.errors import InputError, first_line

if TYPE_CHECKING:
    from ray.job_submission import JobDetails

_TAG = "shiftsweep.dir"


def is_jobs_url(address: str | None) -> bool:
    return bool(address and address.lower().startswith(("http://", "https://")))


class Jobs:
    def __init__(self, client: Any) -> None:
        self._client = client

    def start(self, arguments: Sequence[str], folder: str | None = None, files: Path | None = None) -> str:
        """Start a job in the working directory `files`, and return its id. `latest` finds it by `folder`."""
        # Ray's default of three seconds is too short for an orderly stop.
        runtime: dict[str, Any] = {"env_vars": {"RAY_JOB_STOP_WAIT_TIME_S": "90"}}
        if files:
            runtime["working_dir"] = str(files)
        entrypoint = shlex.join(["exec", "shiftsweep", *arguments])
        tags = {_TAG: folder} if folder else {}
        return str(self._client.submit_job(entrypoint=entrypoint, runtime_env=runtime, metadata=tags))

    def latest(self, folder: str) -> "JobDetails | None":
        """Return the folder's latest job. One that is running comes before any that was refused beside it."""
        jobs = [job for job in self._client.list_jobs() if (job.metadata or {}).get(_TAG) == folder]
        return max(jobs, key=lambda job: (not job.status.is_terminal(), job.start_time), default=None)

    def details(self, job: str) -> "JobDetails":
        return self._client.get_job_info(job)  # type: ignore[no-any-return]

    def log(self, job: str) -> str:
        return str(self._client.get_job_logs(job))

    def stop(self, job: str) -> None:
        self._client.stop_job(job)

    def forget(self, job: str) -> None:
        self._client.delete_job(job)


@contextmanager
def jobs_at(url: str) -> Iterator[Jobs]:
    if not is_jobs_url(url):
        raise InputError(
            f"--address is {url}, but must be the URL of Ray's dashboard, as http://127.0.0.1:8265."
        )
    from ray.exceptions import RayError
    from ray.job_submission import JobSubmissionClient

    for name in ("ray.dashboard.modules.dashboard_sdk", "ray._private.runtime_env.packaging"):
        logging.getLogger(name).setLevel(logging.ERROR)
    try:
        # Without this variable, RAY_ADDRESS would override the URL.
        with environment({"RAY_API_SERVER_ADDRESS": url}):
            yield Jobs(JobSubmissionClient(url))
    except (OSError, RuntimeError, ValueError, RayError) as error:
        raise InputError(
            f"--address {url}: Ray's Jobs API failed ({first_line(error)}). Check the URL. For a cluster "
            "with a token, set RAY_AUTH_MODE=token and RAY_AUTH_TOKEN."
        ) from error
