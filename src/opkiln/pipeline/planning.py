"""Each selected shard, and what a build would do about it now."""

from collections.abc import Iterator

from msgspec import Struct

from ..cache.cache import Miss
from ..engine.files import Observer
from ..project.shards import Shard
from . import compiling, running
from .build import Build
from .compiled import flags_for


class Planned(Struct, frozen=True):
    shard: Shard
    state: str  # up_to_date, restore or compile
    reason: str = ""  # why it is not up to date: the scheduler's own
    miss: str = ""  # why the local cache does not have it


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
