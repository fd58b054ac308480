"""Child processes, each in a group of its own: timed, measured, and all stoppable at once."""

import contextlib
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from typing import IO

from msgspec import Struct
lazy import psutil

from .steps import Cancelled

_SAMPLE_SECONDS = 0.5
_GRACE_SECONDS = 1.0  # between SIGTERM, on which make hands back its tokens, and SIGKILL
_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Child(Struct):
    deadline: float
    status: int = 0  # negative for a signal
    memory: int = 0  # the peak, of its whole group
    timed_out: bool = False


class Processes:
    def __init__(self) -> None:
        self._children: dict[int, Child] = {}
        self._changed = threading.Condition()
        self._stopping = False
        self._watcher: threading.Thread | None = None

    def run(
        self,
        argv: Sequence[str],
        folder: str,
        env: Mapping[str, str],
        log: IO[bytes],
        timeout: float,
        fds: Sequence[int],
    ) -> Child:
        child = Child(time.monotonic() + timeout)
        with self._changed:
            if self._stopping:
                raise Cancelled
            process = subprocess.Popen(
                argv,
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=fds,
                process_group=0,
            )
            self._children[process.pid] = child
            if self._watcher is None:
                self._watcher = threading.Thread(target=self._watch, daemon=True)
                self._watcher.start()
        _, status, usage = os.wait4(process.pid, 0)
        child.status = process.returncode = os.waitstatus_to_exitcode(status)
        _signal_group(process.pid, signal.SIGKILL)  # a killed driver leaves its compilers behind
        # A child's peak starts from ours, so it says something only when it is higher.
        if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
            child.memory = max(child.memory, usage.ru_maxrss * _MAXRSS_UNIT)
        with self._changed:
            del self._children[process.pid]
            self._changed.notify_all()
            if self._stopping and child.status:
                raise Cancelled
        return child

    def stop(self) -> None:
        """End every child, and start no other."""
        with self._changed:
            self._stopping = True
            for number in (signal.SIGTERM, signal.SIGKILL):
                for group in self._children:
                    _signal_group(group, number)
                self._changed.wait_for(lambda: not self._children, _GRACE_SECONDS)

    def _watch(self) -> None:
        while not self._stopping:
            time.sleep(_SAMPLE_SECONDS)
            with self._changed:
                children = dict(self._children)
            now, memory = time.monotonic(), dict.fromkeys(children, 0)
            for pid in psutil.pids() if children else ():
                with contextlib.suppress(OSError, psutil.Error):
                    if (group := os.getpgid(pid)) in memory:
                        memory[group] += psutil.Process(pid).memory_info().rss
            for group, child in children.items():
                child.memory = max(child.memory, memory[group])
                if now > child.deadline:
                    child.timed_out = True
                    _signal_group(group, signal.SIGKILL if now > child.deadline + _GRACE_SECONDS else signal.SIGTERM)


def _signal_group(group: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
