"""Why each step ran, will run or missed the cache. It only gathers: the scheduler and the cache give the reasons."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from ...engine import journal
from ...engine.journal import Event
from ...errors import KilnError, nearest
from .. import compiling, kernels
from ..build import Build
from . import planning

_WAITS = "it waits for "


class Last(Struct, frozen=True):
    outcome: str  # as in the journal, or "built" if a later build has replaced that
    reason: str
    miss: str = ""
    error: str = ""


class Explained(Struct, frozen=True):
    name: str
    state: str  # up_to_date, restore or compile; `run` for a step that is no shard
    reason: str
    miss: str
    last: Last | None


def is_under(name: str, step: str) -> bool:
    return f"{name}:".startswith(f"{step}:")


def narrow(build: Build, subjects: list[str]) -> tuple[str, ...]:
    """Select only the ops asked about, not even those that they depend on. Gives the tasks to declare steps for."""
    # Ops and units are selected by the later parts of a task's name.
    tasks = ("binary", *(word if ":" in word else f"op_info:{word}" for word in subjects))
    tasks = tuple(":".join(task.split(":")[:3]) for task in tasks)
    build.with_tasks(tasks)
    known = {*build.project.ops, *build.settings.kernel}
    named = [known & {*word.split(":")[":" in word :]} for word in subjects]
    if named and all(named):
        build.request = msgspec.structs.replace(build.request, only=frozenset().union(*named))
    return tasks


def steps_meant(build: Build, word: str) -> list[str]:
    """An op stands for its compiles on the selected units."""
    scheduler = build.scheduler
    if word in build.project.ops:
        return [f"compile:{unit}:{word}" for unit in build.selection.units]
    if word in build.settings.kernel:
        return [kernels.step_name(kernel) for kernel in kernels.kernels_of(build) if kernel.table == word]
    if word == "binary":
        return ["compile", "kernel"]
    if word in scheduler.steps or scheduler.group_of(word):
        step = scheduler.steps.get(word)
        return [word, *(step.needs if step and not step.run and not step.selected else ())]  # a template's kernels
    choices = [*build.project.ops, *build.settings.kernel, *scheduler.steps]
    raise KilnError(f"there is no operator or step {word!r}", remedy=nearest(word, choices))


def explain(build: Build, steps: list[str]) -> Iterator[Explained]:
    scheduler = build.scheduler
    last_build = journal.load(build.paths.journal)
    events = last_build.events if last_build else {}

    def is_asked(name: str) -> bool:
        return any(is_under(name, step) for step in steps)

    scheduler.asked |= scheduler.closure(["binary"])
    others = [
        name
        for name, step in scheduler.steps.items()
        if step.run and not step.members and (step.selected or name in steps) and is_asked(name)
    ]
    direct = {kernels.step_name(kernel): kernel for kernel in kernels.kernels_of(build)}
    # Asked first, because planning brings the ops' descriptions up to date.
    for name in others:
        reason = _root_reason(build, scheduler.why(name))
        state, miss = "run" if reason else "up_to_date", ""
        if reason and name in direct:
            planned = planning.plan_direct(build, direct[name])
            state, miss = planned.state, planned.miss
        yield Explained(name, state, reason, miss, _last(build, name, events.get(name)))
    if not any(is_under(step, "compile") for step in steps):
        return
    names = []
    for each in planning.plan(build):
        names.append(name := compiling.step_name(each.shard))
        if is_asked(name):
            reason = _root_reason(build, each.reason)
            yield Explained(name, each.state, reason, each.miss, _last(build, name, events.get(name)))
    for step in steps:
        if scheduler.group_of(step) and step not in names:
            raise KilnError(f"there is no shard {step!r}", remedy=nearest(step, names))


def _root_reason(build: Build, reason: str) -> str:
    cause, step = reason, ""
    while cause.startswith(_WAITS):
        cause = build.scheduler.why(step := cause.removeprefix(_WAITS))
    return f"{_WAITS}{step}, because {cause}" if step else reason


def _last(build: Build, name: str, event: Event | None) -> Last | None:
    record = build.records.get(name)
    if event and event.outcome == "failed" and not record:
        return Last("failed", event.reason, error=(event.diagnostic or event.error).partition("\n")[0])
    if event and event.outcome not in ("failed", "cancelled") and (not record or record.reason == event.reason):
        return Last(event.outcome, event.reason, event.work.miss if event.work else "")
    return Last("built", record.reason) if record else None
