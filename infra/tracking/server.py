"""MLflow's own server, on loopback."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager

from shiftsweep.infra.errors import InputError, WorkFailed
from shiftsweep.infra.tracking import NO_OUTSIDE_CALLS

HOST = "127.0.0.1"
_USUAL_PORT = 5000


@contextmanager
def serving(store_uri: str, port: int | None) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """Yield the server's URL once it accepts connections, and its process."""
    port = _free_port(port)
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--host",
        HOST,
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    variables = {
        **os.environ,
        **NO_OUTSIDE_CALLS,
        "MLFLOW_BACKEND_STORE_URI": store_uri,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    with tempfile.TemporaryFile("w+") as output:
        server = subprocess.Popen(command, env=variables, stdout=output, stderr=output)
        try:
            while not _accepts(port):
                if server.poll() is not None:
                    output.seek(0)
                    raise WorkFailed(f"MLflow did not start:\n{output.read()[-2000:]}")
                time.sleep(0.2)
            yield f"http://{HOST}:{port}", server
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
