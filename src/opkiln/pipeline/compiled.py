"""What the build remembers of compiled shards, and with which flags each op is to be judged."""

from msgspec import Struct

from ..project.model import Op
from ..project.request import Subset, Variant
from .build import Build
lazy from .spread import splitting

WHERE_KEYS_ARE = "After a build of all keys, each name in the kernelList of a shard's JSON ends in its key."


class CompiledShard(Struct, frozen=True, array_like=True):
    variant: Variant
    kernel_jsons: tuple[str, ...]  # none if it has none of the tiling keys that were asked for


class Compiled(Struct, frozen=True):
    """An op on one unit."""

    variant: Variant
    subset: Subset
    selected: int  # shards in the subset
    whole: bool  # whether every shard is there
    shards: dict[str, CompiledShard]
    op_file: str
    kernel_jsons: dict[str, str]  # path -> digest, in the config's order


class _Flags(Struct, frozen=True):
    """The start of a Compiled, which is much quicker to read."""

    variant: Variant
    subset: Subset
    selected: int


def flags_for(build: Build, op: Op, unit: str) -> tuple[Variant, Subset]:
    """This run's flags for what it builds. Anything else is current or not by the flags that it was built with."""
    name = f"compile:{unit}:{op.name}"
    if name not in build.scheduler.asked and build.records.has(name):
        flags = build.records.value(name, _Flags)
        return flags.variant, flags.subset
    names: tuple[str, ...] | None = tuple(
        task.rpartition(":")[2] for task in build.request.tasks if task.startswith(f"{name}:")
    )
    names = splitting.shard_names(build, op, unit) if build.request.split else names or None
    return build.request.variant, Subset(build.request.dtypes, names)


def selected_count(build: Build, group: str) -> int:
    return build.records.value(group, _Flags).selected


def are_all_skipped(build: Build) -> bool:
    """Whether this run asked for shards, and none of them has one of its tiling keys."""
    groups = (build.records.value(name, Compiled) for name in build.scheduler.asked_groups())
    shards = [shard for group in groups for shard in group.shards.values() if shard.variant == build.request.variant]
    return bool(shards) and not any(shard.kernel_jsons for shard in shards)
