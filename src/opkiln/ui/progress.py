"""The reporter for terminals: a few live lines at the bottom, with warnings and failures printed above them."""

import contextlib
import sys
import threading
import time
from collections import Counter
from typing import Any

from doit.task import Task
from doit.tools import Interactive, LongRunning, PythonInteractiveAction
from rich.console import Console, Group, RenderableType
from rich.constrain import Constrain
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from ..engine.doit_tasks import step_action
from ..engine.journal import Event
from ..pipeline.build import Build
from .lines import LineReporter, failure_text
from .tally import Tally
from .text import counted, duration, printable

_FRAME_SECONDS = 0.125
_MAX_ROWS = 12
_WORTH_SAYING_SECONDS = 10  # as a lower bound, while some shards are still unknown
_STYLES = {"compiled": "green", "restored": "cyan", "failed": "bold red"}


class ProgressReporter(LineReporter):
    def __init__(self, outstream: Any, options: dict[str, Any], build: Build) -> None:
        super().__init__(outstream, options, build.warn)
        self._build = build
        self._console = Console(file=outstream, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._errors_here = sys.stderr.isatty()
        self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stderr=self._errors_here)
        self._ended = threading.Event()
        self._drawing = threading.RLock()
        self._tally = Tally()
        self._unopened = {name for name, step in build.scheduler.pending.items() if step.members}
        self._since: dict[str, float] = {}  # when each running job was first seen
        self._theirs: dict[str, bool] = {}  # users' running tasks, and whether each needs the terminal to itself
        self._repeats: Counter[str] = Counter()
        self._first_to_fail: dict[str, str] = {}

    def initialize(self, tasks: object, selected_tasks: object) -> None:
        self._live.start()
        self._console.show_cursor()  # Ctrl-Z or a kill would leave it hidden
        threading.Thread(target=self._animate, daemon=True).start()

    def complete_run(self) -> None:
        self.close()
        for shared, count in self._repeats.items():
            self._console.print(
                Text.assemble(("FAILED   ", _STYLES["failed"]), f"{count} more, like {self._first_to_fail[shared]}")
            )
        super().complete_run()

    def close(self) -> None:
        with self._drawing, contextlib.suppress(OSError):  # after SIGHUP there is no terminal
            self._ended.set()
            self._live.stop()

    def write(self, text: str) -> None:
        self._console.print(text, end="")

    def get_status(self, task: Task) -> None:
        scheduler = self._build.scheduler
        with self._drawing:
            self._unopened -= {task.name, task.subtask_of}
            if step_action(task) and scheduler.steps[task.name].counted:
                self._tally.add(task.name, scheduler.past_cost(task.name).seconds)

    def execute_task(self, task: Task) -> None:
        super().execute_task(task)
        if task.actions and not step_action(task):
            direct = (Interactive, LongRunning, PythonInteractiveAction)
            with self._drawing:
                self._theirs[task.name] = not task.io.capture or any(isinstance(each, direct) for each in task.actions)
                if self._theirs[task.name]:
                    self._live.update(Group(), refresh=True)

    def skip_uptodate(self, task: Task) -> None:
        self._finish(task)
        super().skip_uptodate(task)

    def add_success(self, task: Task) -> None:
        self._finish(task)
        super().add_success(task)

    def add_failure(self, task: Task, fail: Any) -> None:
        self._finish(task)
        super().add_failure(task, fail)

    def show_compiled(self, name: str, seconds: float) -> None:
        """The counts say it, and leave the screen to what needs reading."""

    def show_failure(self, event: Event) -> None:
        if not self._errors_here:
            super().show_failure(event)
            return
        self._first_to_fail[event.diagnostic or event.error] = name = printable(event.name)
        text = Text.assemble(
            ("FAILED   ", _STYLES["failed"]), (name, "bold"), printable(f"\nerror: {failure_text(event)}")
        )
        text.highlight_regex(r"\berror:", _STYLES["failed"])
        self._console.print(text)

    def show_repeat(self, event: Event) -> None:
        if self._errors_here:
            self._repeats[event.diagnostic or event.error] += 1
        else:
            super().show_repeat(event)

    def _finish(self, task: Task) -> None:
        with self._drawing:
            self._theirs.pop(task.name, None)
            if task.name in self._tally.left:
                self._tally.finish(self._build.journal.events.get(task.name) or Event(task.name, "cancelled", "", 0, 0))

    def _animate(self) -> None:
        with contextlib.suppress(OSError):
            while not self._ended.wait(_FRAME_SECONDS):
                with self._drawing:
                    if not self._ended.is_set() and not any(self._theirs.values()):
                        self._live.update(self._frame(), refresh=True)

    def _frame(self) -> RenderableType:
        now = time.monotonic()
        names = [*self._build.machine.running.copy().values(), *self._theirs]
        self._since = {name: self._since.get(name, now) for name in names}
        running = {name: now - since for name, since in sorted(self._since.items(), key=lambda item: item[1])}
        rows = Table.grid(Column(justify="right", min_width=7), Column(ratio=1), padding=(0, 2), expand=True)
        room = max(1, min(_MAX_ROWS, self._console.height - 4))
        for name, seconds in list(running.items())[:room]:
            rows.add_row(
                Text(duration(seconds), "dim", no_wrap=True), Text(printable(name), no_wrap=True, overflow="ellipsis")
            )
        if len(running) > room:
            rows.add_row("", Text(f"and {len(running) - room} more", "dim"))
        # The terminal's echo of ^C must not wrap, or the lines to erase are miscounted.
        return Constrain(Group(rows, self._status(running)), self._console.width - 5)

    def _status(self, running: dict[str, float]) -> RenderableType:
        tally, jobs = self._tally, self._build.journal.jobs
        done = tally.outcomes.total() - tally.outcomes["cancelled"]
        parts = [
            Text(f"{tally.outcomes[name]} {name}", style) for name, style in _STYLES.items() if tally.outcomes[name]
        ]
        if tally.left:
            parts.append(Text(f"{len(tally.left)} left"))
        if self._unopened:
            parts.append(Text(f"{counted(len(self._unopened), 'kernel')} to check"))
        if self._build.request.cluster:
            parts.append(Text(counted(jobs, "cluster slot")))
        seconds = tally.seconds_left(running, jobs)
        if seconds is not None and (not self._unopened or seconds >= _WORTH_SAYING_SECONDS):
            parts.append(Text(f"{'over' if self._unopened else 'about'} {duration(max(seconds, 1))} to go", "bold"))
        total = done + len(tally.left)
        width = self._console.width // 5
        bar = ProgressBar(total or None, done, width, complete_style="green", pulse_style="green")
        line = Table.grid(Column(width=width), Column(ratio=1, overflow="fold"), padding=(0, 2), expand=True)
        line.add_row(bar, Text(", ").join(parts))
        return line
