"""This machine as a place to run jobs: a slot and a sandbox for each, and a second chance after a kill."""

import math
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from typing import Protocol

import msgspec

from .actions import Site
from .files import Files
from .jobserver import Jobserver
from .processes import Processes
from .sandbox import Job, Ran, Sandbox, scratch_parent
from .slots import Slots


class Workplace(Protocol):
    """Where jobs run."""

    jobs: int

    def run(self, name: str, job: Callable[[], Job], priority: float, memory: int) -> Ran:
        """The job is made only when its turn comes, because it holds all of its inputs."""

    def turn_away(self) -> None:
        """Let running jobs finish; the others raise Cancelled."""

    def close(self) -> None:
        """End running jobs too."""


class Machine:
    def __init__(
        self, site: Site, files: Files, warn: Callable[[str], None], *, jobs: int, memory: int, join_make: bool
    ) -> None:
        outer = Jobserver.inherited() if join_make else None
        outer_jobs = re.search(r"(?:^| )-j(\d+)", os.environ.get("MAKEFLAGS", "")) if outer else None
        self.jobs = int(outer_jobs[1]) if outer_jobs else jobs
        self.folder = tempfile.mkdtemp(prefix="opkiln-", dir=scratch_parent())
        self.running: dict[int, str] = {}  # by slot
        self._warn = warn
        self.slots = Slots(self.jobs, memory, outer)
        self._processes = Processes()
        self._sandbox = Sandbox(site, files, self._processes, self.folder)

    def run(self, name: str, job: Callable[[], Job], priority: float, memory: int) -> Ran:
        ran = self._run(name, job, priority, memory, alone=False)
        if ran.killed:
            self._warn(f"{name} {ran.failure}; trying it again with nothing else running")
            ran = self._run(name, job, math.inf, memory, alone=True)
        return ran

    def _run(self, name: str, job: Callable[[], Job], priority: float, memory: int, *, alone: bool) -> Ran:
        # The scratch root is removed only once the slot has been passed on.
        with ExitStack() as afterwards, self.slots.hold(priority, memory, alone=alone, name=name) as slot:
            self.running[slot] = name
            try:
                root = afterwards.enter_context(self._sandbox.new_root())
                ran = self._sandbox.run(root, job(), None if alone else self.slots.jobserver)
            finally:
                del self.running[slot]
            if ran.failure and not ran.failure.startswith("exited"):
                self.slots.tokens_may_be_lost()
        return msgspec.structs.replace(ran, slot=slot)

    def turn_away(self) -> None:
        self.slots.close()

    def close(self) -> None:
        self.slots.close()
        self._processes.stop()

    def clean_up(self) -> None:
        self.slots.close()
        self.slots.jobserver.close()
        shutil.rmtree(self.folder, ignore_errors=True)
