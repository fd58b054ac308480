"""doit's threaded runner, handing out the ready task with the longest way still to go."""

import heapq
import itertools
import math
from collections.abc import Callable
from typing import Any

from doit.exceptions import TaskFailed
from doit.runner import JobHold, MThreadRunner
from doit.task import Task

from .doit_tasks import step_action
from .scheduler import Scheduler
from .slots import Slots
from .steps import Cancelled

SPARE_THREADS = 32  # beyond the job slots: for the cache's transfers, and so that the pool has a queue to choose from


class PriorityRunner(MThreadRunner):  # type: ignore[misc]
    free_proc: int

    def __init__(
        self,
        *arguments: Any,
        scheduler: Scheduler,
        slots: Slots,
        turn_away: Callable[[], None],
    ) -> None:
        super().__init__(*arguments)
        self._scheduler = scheduler
        self._slots = slots
        self._turn_away = turn_away
        self._ready: list[tuple[float, int, Any]] = []
        self._order = itertools.count()

    def get_next_job(self, completed: Any) -> Any:
        idle = self.free_proc
        while (job := super().get_next_job(completed)) is not None and not isinstance(job, JobHold):
            heapq.heappush(self._ready, (-self._scheduler.priorities.get(job.name, math.inf), next(self._order), job))
            completed = None
        if self._stop_running:
            self._turn_away()
            return None
        if self._ready:
            self.free_proc = idle  # the parent has counted this thread as idle
            rank, _, job = heapq.heappop(self._ready)
            if (step := self._scheduler.steps.get(job.name)) and step.counted:
                self._slots.expect(job.name, -rank)
        return job

    def execute_task(self, task: Task) -> Any:
        """Our steps take a slot when they need one. A user's task holds one throughout."""
        if step_action(task) or not task.actions:
            try:
                return super().execute_task(task)
            finally:
                self._slots.stop_expecting(task.name)
        try:
            with self._slots.hold(math.inf):
                return super().execute_task(task)
        except Cancelled:
            return TaskFailed("the build is stopping", report=False)
