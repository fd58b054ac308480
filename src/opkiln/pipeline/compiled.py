"""What the build remembers of compiled shards, and with which flags each op is to be judged."""

from msgspec import Struct

from ..project.model import Op
from ..project.request import Subset, Variant
from .build import Build
lazy from .spread import splitting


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
