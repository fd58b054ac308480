"""Steps as doit tasks. Only those that have to run become tasks, and a group's members only when it is reached."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from doit.action import BaseAction
from doit.exceptions import TaskFailed
from doit.task import DelayedLoader, Task

from ..errors import KilnError
from .journal import Event
from .scheduler import Scheduler
lazy from . import graph


class StepAction(BaseAction):  # type: ignore[misc]
    """Not a PythonAction, which would swap the process's stdout under the other threads."""

    def __init__(self, scheduler: Scheduler, name: str) -> None:
        self._perform = partial(scheduler.perform, name)
        self.event: Event | None = None
        self.out = self.err = self.result = None
        self.values: dict[str, Any] = {}

    def execute(self, out: object = None, err: object = None) -> TaskFailed | None:
        self.event = event = self._perform()
        if event.outcome in ("failed", "cancelled"):
            return TaskFailed(f"{event.error}\n{event.diagnostic}".strip(), report=event.outcome == "failed")
        return None


class Verdict:
    """An `uptodate` item. `doit info` prints it as the reason."""

    def __init__(self, scheduler: Scheduler, name: str) -> None:
        self._why = partial(scheduler.why, name)

    def __call__(self) -> bool:
        return not self._why()

    def __repr__(self) -> str:
        return self._why()


def step_action(task: Task) -> StepAction | None:
    return task.actions[0] if task.actions and isinstance(task.actions[0], StepAction) else None


def task_for(scheduler: Scheduler, name: str, waits: Iterable[str], **more: Any) -> Task:
    actions = [StepAction(scheduler, name)] if scheduler.steps[name].run else None
    return Task(name, actions, task_dep=list(waits), uptodate=[Verdict(scheduler, name)], **more)


def tasks_to_run(scheduler: Scheduler, roots: Mapping[str, Sequence[str]]) -> list[Task]:
    """A task for each root, and for each stale step that it, or one of the further steps listed for it, leads to."""
    closures = {root: scheduler.closure([root, *further]) for root, further in roots.items()}
    wanted = set().union(*closures.values())
    scheduler.pending = pending = {name: step for name, step in scheduler.steps.items() if name in wanted}
    for name in [name for name in pending if not scheduler.why(name)]:
        del pending[name]
    waits = {
        name: [early for early in (*step.needs, *step.after) if early in pending] for name, step in pending.items()
    }
    scheduler.journal.waits |= waits
    if pending:
        scheduler.priorities |= graph.remaining_seconds(graph.of(waits), scheduler.expected_seconds)
    # A step that is itself up to date does not wait for what comes before it, but whoever names it expects all of that.
    waits |= {
        root: [name for name in pending if name in closure and name != root] for root, closure in closures.items()
    }
    return [
        Task(name, None, task_dep=names, loader=DelayedLoader(partial(_open, scheduler, name, names)))
        if name in pending and pending[name].members
        else task_for(scheduler, name, names)
        for name, names in waits.items()
    ]


def _open(scheduler: Scheduler, group: str, waits: list[str]) -> Iterator[Task]:
    """doit calls this even if what the group waits for has failed, so that is checked here."""
    stale: list[str] = []
    if not any(map(scheduler.why, waits)) and scheduler.why(group):
        try:
            stale = scheduler.open(group)
        except KilnError:
            stale = []  # the group's own action meets the same error, and reports it
    for name in stale:
        yield task_for(scheduler, name, (), subtask_of=group)
    yield task_for(scheduler, group, [*waits, *stale], has_subtask=True)
