"""A Dask cluster and an S3 server, as processes that listen on loopback only."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.hooks import wait_until

HOST = "127.0.0.1"
KEY, SECRET = "test-key", "test-secret-7f3a"


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def is_listening(port):
    with suppress(OSError), socket.create_connection((HOST, port), 1):
        return True
    return False


class Processes(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = Path(folder)

    def start(self, *words):
        with (self.folder / "log").open("a") as log:
            process = subprocess.Popen([*map(str, words)], cwd=self.folder, stdout=log, stderr=log)
        self.callback(process.wait)
        self.callback(process.kill)
        return process


class Dask(Processes):
    """`dask scheduler`, and workers of one thread that nothing restarts."""

    def __init__(self, folder):
        super().__init__(folder)
        port, http = free_ports(2)
        self.address = f"tcp://{HOST}:{port}"
        self._dask("scheduler", "--port", port, "--dashboard-address", f"{HOST}:{http}")

    def add_worker(self):
        flags = "--nthreads 1 --no-nanny --memory-limit 4GiB --local-directory ."
        return self._dask(
            "worker", self.address, *flags.split(), "--dashboard-address", f"{HOST}:0"
        )

    def _dask(self, *words):
        return self.start(sys.executable, "-m", "dask", *words, "--host", HOST, "--no-dashboard")


class S3(Processes):
    """SeaweedFS, with its telemetry off. `environment` leads clients to it, and nowhere else."""

    def __init__(self, folder):
        super().__init__(folder)
        names = [
            f"{part}.port{kind}"
            for part in ("s3", "master", "volume", "filer")
            for kind in ("", ".grpc")
        ]
        self._ports = dict(zip(names, free_ports(len(names)), strict=True))
        identity = {"name": "tests", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
        identity["actions"] = ["Admin", "Read", "Write", "List"]
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://{HOST}:{self._ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "NO_PROXY": HOST,
            "no_proxy": HOST,
        }
        self.launch()

    def kill(self):
        self._server.kill()
        self._server.wait()

    def launch(self):
        flags = f"""-dir=. -ip={HOST} -ip.bind={HOST} -master.telemetry=false -master.peers=none
            -master.volumeSizeLimitMB=256 -volume.max=64 -s3 -s3.config=s3.json -s3.port.iceberg=0
            -filer.localSocket=filer.sock -s3.localSocket=s3.sock"""
        ports = (f"-{name}={port}" for name, port in self._ports.items())
        self._server = self.start("weed", "-logdir=.", "server", *flags.split(), *ports)
        wait_until(lambda: is_listening(self._ports["s3.port"]))
