"""PostgreSQL, SeaweedFS and MLflow, as real servers."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from pyarrow import fs

from tests.cluster.machines import HERE
from tests.support.commands import wait_until


class Server:
    def __init__(self, command, port, log, **options):
        self._command, self.port, self._log, self._options = list(map(str, command)), port, log, options
        self._process = None

    def start(self):
        with self._log.open("a") as log:
            self._process = subprocess.Popen(
                self._command, stdout=log, stderr=log, start_new_session=True, **self._options
            )
        return self

    def wait(self):
        def answers():
            with socket.socket() as probe:
                return probe.connect_ex((HERE, self.port)) == 0

        wait_until(answers, self._process)

    def stop(self, how=signal.SIGKILL):
        if self._process.poll() is None:
            os.killpg(self._process.pid, how)
            self._process.wait()


class Servers:
    def __init__(self, folder):
        self.folder = folder
        self.passwords = {name: secrets.token_hex(12) for name in ("database", "s3", "ray")}
        self.tracking = f"http://{HERE}:5000"
        self.ledger = f"postgresql://sweeps:{self.passwords['database']}@{HERE}/postgres"
        self.variables = {
            "PGPASSWORD": self.passwords["database"],
            "AWS_ACCESS_KEY_ID": "sweeps",
            "AWS_SECRET_ACCESS_KEY": self.passwords["s3"],
            "AWS_ENDPOINT_URL": f"http://{HERE}:8333",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self._secret = Path(tempfile.mkdtemp())  # what the servers themselves must know
        self._secret.chmod(0o777)
        self.mlflow = self._mlflow(folder).start()
        self.s3 = self._seaweed(folder).start()
        self.database = self._postgresql(folder).start()
        self.store = fs.S3FileSystem(
            access_key="sweeps",
            secret_key=self.passwords["s3"],
            region="us-east-1",
            endpoint_override=self.variables["AWS_ENDPOINT_URL"],
            allow_bucket_creation=True,
        )

    def wait(self):
        for server in (self.database, self.s3, self.mlflow):
            server.wait()
        self.store.create_dir("sweeps")

    def stop(self):
        self.database.stop(signal.SIGQUIT)
        for server in (self.s3, self.mlflow):
            server.stop()
        shutil.rmtree(self._secret)

    def _postgresql(self, folder):
        (password := self._secret / "password").write_text(self.passwords["database"])
        data, as_user = self._secret / "data", {"user": "nobody", "cwd": "/"}  # it refuses root
        login = ["--username=sweeps", "--auth=scram-sha-256", f"--pwfile={password}"]
        subprocess.run(["initdb", "--no-sync", *login, data], check=True, capture_output=True, **as_user)
        with (data / "pg_hba.conf").open("a") as rules:
            rules.write(f"host all all {HERE}/24 scram-sha-256\n")
        command = ["postgres", "-D", data, "-h", HERE, "-k", self._secret]
        return Server(command, 5432, folder / "postgresql.log", **as_user)

    def _seaweed(self, folder):
        keys = [{"accessKey": "sweeps", "secretKey": self.passwords["s3"]}]
        identities = [{"name": "sweeps", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}]
        (config := self._secret / "s3.json").write_text(json.dumps({"identities": identities}))
        (data := folder / "seaweed").mkdir()
        flags = [f"-dir={data}", f"-ip={HERE}", "-master.volumeSizeLimitMB=100", "-volume.max=50"]
        flags += ["-master.telemetry=false", "-s3", f"-s3.config={config}"]
        return Server(["weed", "server", *flags], 8333, folder / "seaweed.log", cwd=data)

    def _mlflow(self, folder):
        stores = [
            f"--backend-store-uri=sqlite:///{folder}/mlflow.db",
            f"--artifacts-destination={folder}/artifacts",
        ]
        command = [sys.executable, "-m", "mlflow", "server", f"--host={HERE}", "--workers=1", *stores]
        variables = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        return Server(command, 5000, folder / "mlflow.log", env=variables)
