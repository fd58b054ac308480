"""Each selected shard and direct kernel, and what a build would do about it now."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from ...cache.cache import Miss
from ...engine.actions import Action
from ...engine.files import Observer
from ...errors import KilnError
from ...project.kernels import Direct
from ...project.shards import Shard
from .. import compiling, kernels, running
from ..build import Build
from ..compiled import flags_for


class Planned(Struct, frozen=True):
    shard: Shard
    state: str  # up_to_date, restore or compile
    reason: str = ""  # why it is not up to date: the scheduler's own
    miss: str = ""  # why the local cache does not have it


class PlannedDirect(Struct, frozen=True):
    kernel: Direct
    action: Action | None  # None for a prebuilt object, or if its reason is an error
    state: str
    reason: str = ""
    miss: str = ""


def plan_direct(build: Build, kernel: Direct) -> PlannedDirect:
    reason, action, state = build.scheduler.why(kernels.step_name(kernel)), None, "compile"
    with suppress(KilnError):  # the step's own reason is that very error
        order = kernels.order_of(build, kernel, Observer(build.files))
        action, state = order.action if order else None, "restore"
    if not reason:
        return PlannedDirect(kernel, action, "up_to_date")
    if action and isinstance(found := build.executor.cached(action), Miss):
        return PlannedDirect(kernel, action, "compile", reason, found.reason)
    return PlannedDirect(kernel, action, state, reason)


def plan(build: Build) -> Iterator[Planned]:
    scheduler = build.scheduler
    running.describe_ops(build)
    scheduler.asked |= scheduler.closure(["binary"])
    no_toolkit = build.site.missing.get(build.toolchain.driver, "").partition("\n")[0]
    for unit in build.selection.units:
        for op in filter(build.selection.has, build.selection.known_ops):
            group = f"compile:{unit}:{op.name}"
            if group not in scheduler.steps or (kernel := build.kernel(op, unit)) is None:
                continue
            variant, subset = flags_for(build, op, unit)
            shards = [shard for shard in kernel.shards if shard.is_in(subset)]
            if no_toolkit:
                yield from (Planned(shard, "compile", no_toolkit) for shard in shards)
            elif not scheduler.why(group):
                yield from (Planned(shard, "up_to_date") for shard in shards)
            elif waiting := [need for need in scheduler.steps[group].needs if scheduler.why(need)]:
                yield from (Planned(shard, "compile", f"it waits for {waiting[0]}") for shard in shards)
            else:
                scheduler.members(group)
                for shard in shards:
                    if not (reason := scheduler.why(compiling.step_name(shard))):
                        yield Planned(shard, "up_to_date")
                        continue
                    found = build.executor.cached(compiling.action_of(build, shard, variant, Observer(build.files)))
                    missed = isinstance(found, Miss)
                    yield Planned(shard, "compile" if missed else "restore", reason, getattr(found, "reason", ""))
