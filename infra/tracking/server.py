"""A server of MLflow's UI that listens on loopback and admits one user."""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from shiftsweep.infra.errors import InputError, WorkFailed
from shiftsweep.infra.tracking import NO_OUTSIDE_CALLS

HOST = "127.0.0.1"
# The environment variables of the server's process.
STORE, TOKEN, BROWSER_STATE = "SHIFTSWEEP_UI_STORE", "SHIFTSWEEP_UI_TOKEN", "SHIFTSWEEP_UI_STATE"
_USUAL_PORT = 5000


@contextmanager
def serving(
    store_uri: str, port: int | None, browser_state: Mapping[str, str]
) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """Yield the server's URL, with the token that admits its user, and its process.

    `browser_state` goes into the local storage of the browser that opens the URL.
    """
    port, token = _free_port(port), secrets.token_urlsafe(24)
    # `mlflow server` only runs applications that are installed as its plug-ins.
    command = [sys.executable, "-P", "-m", "uvicorn", "--factory", f"{__package__}.gate:gated_app"]
    command += ["--host", HOST, "--port", str(port), "--no-access-log"]
    # Other users can read a process's arguments, but not its environment.
    variables = {
        **os.environ,
        **NO_OUTSIDE_CALLS,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        STORE: store_uri,
        TOKEN: token,
        BROWSER_STATE: json.dumps(dict(browser_state)),
    }
    with tempfile.TemporaryFile("w+") as output:
        server = subprocess.Popen(command, env=variables, stdout=output, stderr=output)
        try:
            while not _accepts(port):
                if server.poll() is not None:
                    output.seek(0)
                    raise WorkFailed(f"MLflow did not start:\n{output.read()[-2000:]}")
                time.sleep(0.2)
            yield f"http://{HOST}:{port}/?token={token}", server
        finally:
            server.terminate()
            server.wait()


def _free_port(asked: int | None) -> int:
    if not _accepts(asked or _USUAL_PORT):
        return asked or _USUAL_PORT
    if asked:
        raise InputError(f"--port {asked} is in use. Give another, or leave it out to get a free one.")
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def _accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
