"""Hand a build's steps to doit's runner, and see the run through to a tidy end, whatever stops it."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from doit.control import TaskControl
from doit.dependency import Dependency
from doit.reporter import ZeroReporter
from doit.runner import Runner
from doit.task import Stream, Task

from ..engine.doit_backend import Backend
from ..engine.outputs import write_file
from ..errors import KilnError
from .build import Build
lazy from ..cache.cache import Cache
lazy from ..cache.entries import Entry
lazy from ..engine.doit_runner import SPARE_THREADS, PriorityRunner
lazy from ..engine.doit_tasks import tasks_to_run
lazy from . import handouts, kernels, selection, tidying
lazy from .compiled import WHERE_KEYS_ARE, are_all_skipped, selected_count
lazy from .packages import packaging

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_LATE_WORKERS = 256  # slots that may join a cluster during a build
_COMPILING = ("compile", "kernel", "sim", "binary", "verify")


class Sealed(msgspec.Struct, frozen=True):
    """All that a run with nothing to do has to say."""

    total: int
    notices: tuple[str, ...]


class Run:
    def __init__(self, build: Build) -> None:
        self.build = build
        self._compiles = False
        self._planned = False

    def is_sealed(self) -> bool:
        """Whether the same command has succeeded before, and nothing that it rests on has been touched since."""
        build = self.build
        if build.request.always or build.request.ahead or "verify" in build.request.tasks or self._pushes:
            return False
        if (value := build.records.sealed(build.seal_key)) is None:
            return False
        sealed = msgspec.msgpack.decode(value, type=Sealed)
        build.journal.total = build.journal.up_to_date = sealed.total
        for notice in sealed.notices:
            build.warn(notice)
        return True

    def tasks(self, roots: Sequence[str]) -> list[Task]:
        """Refuse what cannot be built before anything starts; then a task for each step that has to run."""
        build, scheduler = self.build, self.build.scheduler
        selection.refuse_problems(build.selection)
        scheduler.asked |= scheduler.closure(roots)
        if "package" in scheduler.asked:
            packaging.prepare(build)
        self._compiles = not build.request.ahead and any(
            name.partition(":")[0] in _COMPILING for name in scheduler.asked
        )
        if any(name.startswith("compile:") for name in scheduler.asked):
            build.site.identity(build.toolchain.driver)
        for notice in build.project.notices:
            build.warn(notice)
        kernels.require_tools(build)
        if build.request.split:
            describe_ops(build)  # the parts are made of shards
        if self._pushes and build.cache:
            _void_what_no_cache_has(build, build.cache)
        kept = tidying.drop_what_is_gone(build) if self._compiles else []
        handouts.write_tool_paths(build)
        self._planned = True
        return tasks_to_run(scheduler, {root: kept if root == "binary" else () for root in roots})

    def finish(self, *, succeeded: bool) -> None:
        build = self.build
        build.stop()
        build.journal.ended, build.journal.succeeded = time.time(), succeeded
        if not self._planned:
            return
        self._count()
        if self._compiles:
            for warning in tidying.drop_what_is_unfinished(build):
                build.warn(warning)
        if build.request.ahead and not succeeded:
            tidying.drop_stale_groups(build)
        if any(event.work or event.outcome == "failed" for event in build.journal.events.values()):
            self._save_journal()
            self._report_edits()
        if self._pushes and build.cache:
            build.cache.push(entries_in_use(build))
        if succeeded and not build.request.ahead:
            self._refuse_empty_subset()
            sealed = Sealed(build.journal.total, build.project.notices)
            build.records.seal(build.seal_key, build.scheduler.settled(), msgspec.msgpack.encode(sealed))

    @property
    def _pushes(self) -> bool:
        cache = self.build.settings.cache
        return bool(cache.remote and cache.push and self.build.request.use_cache)

    def _save_journal(self) -> None:
        """With this machine's places, so that `explain --against` can read the records on another."""
        build, stage = self.build, self.build.project.stage
        build.journal.places = build.site.places | {"build": build.paths.build}
        build.journal.mounts = {
            place: folder for place, folder in build.mounts.items() if place in stage or folder.startswith(("/", ".."))
        }
        with contextlib.suppress(OSError):  # only reports read it
            write_file(build.paths.journal, msgspec.json.encode(build.journal))

    def _count(self) -> None:
        scheduler, journal = self.build.scheduler, self.build.journal
        for name in scheduler.asked_groups():
            if scheduler.opened(name) is None and not scheduler.why(name):
                journal.total += (count := selected_count(self.build, name))
                journal.up_to_date += count
        for name in [name for name in scheduler.asked if scheduler.steps[name].counted]:
            journal.total += 1
            journal.up_to_date += scheduler.is_settled(name) and name not in journal.events

    def _refuse_empty_subset(self) -> None:
        build, request = self.build, self.build.request
        if not self._compiles or request.split:
            return
        if request.dtypes and not build.journal.total:
            remedy = "`opkiln plan` lists the shards."
            raise KilnError(f"--dtype: no selected shard has a tensor of {' or '.join(request.dtypes)}", remedy=remedy)
        if request.variant.tiling_keys and are_all_skipped(build):
            raise KilnError("--tiling_key: no selected shard has any of these keys", remedy=WHERE_KEYS_ARE)

    def _report_edits(self) -> None:
        """What was built is true to the files as they were staged; their author should know that this is not now."""
        build = self.build
        records = filter(None, (build.records.get(name) for name, event in build.journal.events.items() if event.work))
        for path in sorted({path for record in records for path in record.facts}):
            if build.files.changed_since_seen(path):
                build.warn(f"{path} changed during the build; run it again to build the change")


def entries_in_use(build: Build) -> list[Entry]:
    return list(set(_entries_by_step(build).values()))


def _entries_by_step(build: Build) -> dict[str, Entry]:
    records = {name: build.records.get(name) for name in build.records.names()}
    return {name: Entry(*record.entry) for name, record in records.items() if record and record.entry}


def _void_what_no_cache_has(build: Build, cache: Cache) -> None:
    """An output in the build folder is not a whole result, so a pusher has to make it again."""
    entries = {name: entry for name, entry in _entries_by_step(build).items() if _is_asked(build, name)}
    lost = set(cache.lost(entries.values()))
    names = {each for name, entry in entries.items() if entry in lost for each in (name, tidying.group_of(name))}
    build.scheduler.void(names, "no cache has its result")


def _is_asked(build: Build, name: str) -> bool:
    return not {name, build.scheduler.group_of(name)}.isdisjoint(build.scheduler.asked)


def execute(
    build: Build, control: TaskControl, reporter: Any, *, keep_going: bool, stream: Stream, dependency: Dependency
) -> int:
    arguments = dependency, reporter, keep_going, build.request.always, stream
    if not any(task.actions or task.loader for task in control.tasks.values()):
        return int(Runner(*arguments).run_all(control.task_dispatcher()))
    if build.scheduler.pending:
        build.executor  # noqa: B018  # made here, because the threads would each make their own
    machine, workplace = build.machine, build.workplace
    build.journal.jobs = workplace.jobs

    def turn_away() -> None:
        machine.turn_away()
        workplace.turn_away()

    threads = workplace.jobs + SPARE_THREADS + (_LATE_WORKERS if build.request.cluster else 0)
    runner = PriorityRunner(*arguments, threads, scheduler=build.scheduler, slots=machine.slots, turn_away=turn_away)
    return int(runner.run_all(control.task_dispatcher()))


def execute_alone(build: Build, tasks: list[Task], name: str, reporter: Any) -> int:
    """For commands other than `run`, which have none of the user's tasks and none of doit's options."""
    control = TaskControl(tasks)
    control.process([name])
    dependency = Dependency(Backend, build.paths.state)
    return execute(build, control, reporter, keep_going=False, stream=Stream(0), dependency=dependency)


def describe_ops(build: Build) -> None:
    """Bring the selected ops' descriptions up to date, quietly: without them, nobody knows the shards."""
    scheduler = build.scheduler
    selection.refuse_problems(build.selection)
    if "op_info" not in scheduler.steps or not scheduler.why("op_info"):
        return
    with stopping_on_signals():
        execute_alone(build, tasks_to_run(scheduler, {"op_info": ()}), "op_info", ZeroReporter(None, {}))
    for event in build.journal.events.values():
        if event.outcome == "failed":
            raise KilnError(f"{event.error}\n{event.diagnostic}".strip())


class Interrupted(SystemExit):
    pass


@contextlib.contextmanager
def stopping_on_signals() -> Iterator[list[int]]:
    """The first signal raises Interrupted, with the exit status 128+N. Later ones must not cut the tidying short."""

    caught: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        caught.append(number)
        for each in _SIGNALS:
            signal.signal(each, lambda number, frame: None)
        raise Interrupted(128 + number)

    on_main_thread = threading.current_thread() is threading.main_thread()
    # nohup has us ignore SIGHUP.
    numbers = [n for n in _SIGNALS if on_main_thread and (n, signal.getsignal(n)) != (signal.SIGHUP, signal.SIG_IGN)]
    previous = {number: signal.signal(number, interrupt) for number in numbers}
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            if signal.getsignal(number) is interrupt:
                signal.signal(number, handler)
