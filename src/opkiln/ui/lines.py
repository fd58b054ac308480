"""The reporter for logs: one plain line for each piece of real work, and each failure once."""

import sys
import threading
from collections.abc import Callable
from typing import Any

from doit.reporter import ConsoleReporter
from doit.task import Task

from ..engine.journal import Event
from .text import printable
lazy from ..engine.doit_tasks import step_action


class LineReporter(ConsoleReporter):  # type: ignore[misc]
    """Users' own tasks are reported as doit reports them."""

    def __init__(self, outstream: Any, options: dict[str, Any], warn: Callable[[str], None]) -> None:
        super().__init__(outstream, options)
        self._warn = warn
        self._errors = sys.stderr
        self._mutex = threading.Lock()
        self._shown: set[str] = set()

    def write(self, text: str) -> None:
        with self._mutex:
            self.outstream.write(text)
            self.outstream.flush()

    def execute_task(self, task: Task) -> None:
        if not step_action(task):
            super().execute_task(task)

    def skip_uptodate(self, task: Task) -> None:
        if task.actions and not step_action(task):
            super().skip_uptodate(task)

    def add_success(self, task: Task) -> None:
        if (action := step_action(task)) and (event := action.event):
            if task.verbosity == 2:
                self.write(printable(f"{event.outcome:<9}{event.name}  ({event.reason})\n"))
            elif event.counted and event.work and event.outcome == "compiled":
                self.show_compiled(event.name, event.work.seconds)
            for warning in event.warnings:
                self._warn(warning)

    def add_failure(self, task: Task, fail: Any) -> None:
        action = step_action(task)
        if action and action.event and action.event.outcome == "failed":
            shared = action.event.diagnostic or action.event.error
            (self.show_repeat if shared in self._shown else self.show_failure)(action.event)
            self._shown.add(shared)
        elif task.actions and not action:
            super().add_failure(task, fail)

    def show_compiled(self, name: str, seconds: float) -> None:
        self.write(printable(f"compiled {name}  {seconds:.1f} s\n"))

    def show_failure(self, event: Event) -> None:
        print(printable(f"FAILED   {event.name}\nerror: {failure_text(event)}"), file=self._errors, flush=True)

    def show_repeat(self, event: Event) -> None:
        log = f"; log: {event.log_file}" if event.log_file else ""
        print(printable(f"FAILED   {event.name}: as above{log}"), file=self._errors, flush=True)


def failure_text(event: Event) -> str:
    """The cause, the first real diagnostic, the log, and how to repeat it by hand."""
    cause, _, remedy = event.error.partition("\n")
    return "\n".join(filter(None, (cause, event.diagnostic, event.log_file and f"  Log: {event.log_file}", remedy)))
