"""A real Dask cluster on loopback, with no dashboard: a scheduler and workers, each a process of its own."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from .trees import wait_for

# The `dask` command would listen for HTTP on every interface.
_SERVER = """
import asyncio, json, pathlib, sys
import distributed

async def serve(kind, ready, options):
    async with getattr(distributed, kind)(host="127.0.0.1", dashboard=False, **options) as server:
        pathlib.Path(ready + ".new").write_text(server.address)
        pathlib.Path(ready + ".new").rename(ready)
        await server.finished()

asyncio.run(serve(sys.argv[1], sys.argv[2], json.loads(sys.argv[3]) | {"dashboard_address": "127.0.0.1:0"}))
"""
_QUIET = {"DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False", "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s"}


class Cluster:
    """with Cluster(folder, tree.env) as cluster: cluster.add_workers(4, threads=4); ... cluster.address"""

    def __init__(self, folder, env, protocol="tcp"):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self._env = env | _QUIET
        self._protocol = protocol
        self._processes = []

    def __enter__(self):
        try:
            self.scheduler = self._start("Scheduler", {}, port=0)
            self.address = self._address_of(self.scheduler)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        for process in self._processes:
            self.kill(process)

    def add_workers(self, count=1, *, threads=1, env=None):
        """Gives their processes, once they have joined. Each has a `name`, and an empty working folder."""
        options = {"scheduler_ip": self.address, "nthreads": threads, "memory_limit": 0}
        workers = [
            self._start("Worker", env or {}, name=f"worker-{len(self._processes)}", **options) for _ in range(count)
        ]
        for worker in workers:
            self._address_of(worker)
        return workers

    def kill(self, process):
        process.send_signal(signal.SIGKILL)
        process.wait()

    def _start(self, kind, env, **options):
        folder = self.folder / str(len(self._processes))
        folder.mkdir()
        arguments = kind, os.fspath(folder / "address"), json.dumps(options | {"protocol": self._protocol})
        with open(folder / "log", "wb") as log:
            process = subprocess.Popen(
                [sys.executable, "-c", _SERVER, *arguments],
                cwd=folder,
                env=self._env | {"TMPDIR": str(folder)} | env,
                stdout=log,
                stderr=log,
            )
        process.folder, process.name = folder, options.get("name")
        self._processes.append(process)
        return process

    def _address_of(self, process):
        wait_for(lambda: (process.folder / "address").exists() or process.poll() is not None, 120)
        assert process.poll() is None, (process.folder / "log").read_text()
        return (process.folder / "address").read_text()
