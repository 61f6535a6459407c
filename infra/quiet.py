"""Keeping the libraries off the user's terminal, and MLflow off the network."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shiftsweep.infra.environment import environment
from shiftsweep.infra.log_redirection import announcing_death, redirect_logs
from shiftsweep.infra.tracking import NO_OUTSIDE_CALLS

_SETTINGS = {
    **NO_OUTSIDE_CALLS,
    # The mirror tries again by itself; MLflow's own retries would hold up the end of a sweep for minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "0",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


@contextmanager
def quietly(log: Path) -> Iterator[None]:
    with environment(_SETTINGS), announcing_death(log), redirect_logs(log):
        yield
