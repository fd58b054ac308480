"""Which kernels load the host tiling library, and what of it goes into their keys: the layouts of their structs."""

import threading
from collections.abc import Callable
from functools import cache, partial
from weakref import WeakKeyDictionary

from ..engine.files import ChangedError, Observer
from ..errors import KilnError
from ..project.model import Op
from ..toolchains import TilingLibrary
from .build import Build
lazy from ..project.shards import Kernel
lazy from ..toolchains.cann import tiling_text
lazy from . import tiling_library, tiling_sources

ALL_SOURCES = "the set of tiling sources"

_indexes: WeakKeyDictionary[Build, tiling_sources.Index] = WeakKeyDictionary()


def index(build: Build) -> tiling_sources.Index:
    if (found := _indexes.get(build)) is None:
        _indexes[build] = found = tiling_sources.index(build)
        build.files.assume(ALL_SOURCES, found.digest)
    return found


def when_needed(build: Build) -> Callable[[], tiling_library.Libraries]:
    """Most builds run none of these steps, and so need not import what they do."""
    mutex, make = threading.Lock(), cache(lambda: tiling_library.Libraries(build))

    def libraries() -> tiling_library.Libraries:
        with mutex:
            return make()

    return libraries


def _is_possible(build: Build) -> bool:
    return build.toolchain_name == "cann"


def _may_load(build: Build, op: Op, unit: str) -> bool:
    """As far as can be said before the op's definition has named its kernel."""
    own = build.settings.op.get(op.name)
    if not _is_possible(build) or (own and own.host_tiling is False):
        return False
    return bool(build.settings.build.tiling_lib) or op.name in index(build).libraries[unit]


def pairs(build: Build) -> list[tuple[Op, str]]:
    """The ops and units that have a `layouts` step."""
    return [pair for pair in build.selection.pairs if _may_load(build, *pair)] if _is_possible(build) else []


def loads_library(build: Build, op: Op, unit: str) -> bool:
    """Of one of `pairs`, once it is described. An edit to the kernel that leaves the answer alone runs no step."""
    own = build.settings.op.get(op.name)
    forced = bool(own and own.host_tiling)
    decisive = build.definition_digest(op), op.staged_as, op.targets[unit].source, forced
    compute = partial(_loads_library, build, op, unit, forced)
    return build.records.remember(f"memo:host_tiling:{unit}:{op.name}", {"the op": decisive}, bool, compute)


def _loads_library(build: Build, op: Op, unit: str, forced: bool, seen: Observer) -> bool:
    if (kernel := build.kernel(op, unit)) is None:
        return False
    entry = build.tree.source(f"{build.tree.staged}/{kernel.source}", seen)
    return entry is not None and (forced or not tiling_text.names_own_struct(seen.read(entry)))


def library_path(build: Build, op: Op, unit: str) -> str:
    return build.settings.build.tiling_lib or f"{build.paths.state}/tiling/{unit}/{op.name}.so"


def needs(build: Build, op: Op, unit: str) -> list[str]:
    return [f"layouts:{unit}:{op.name}"] if _may_load(build, op, unit) else []


def inputs(build: Build, op: Op, unit: str) -> str:
    """A digest of the op's layouts, once its needs are met."""
    return "#" + "".join(map(build.records.result, needs(build, op, unit)))


def library(build: Build, kernel: Kernel, seen: Observer) -> TilingLibrary | None:
    """A shard rests on the layouts alone, so `seen` is shown nothing of the library's bytes."""
    return build.once(_library, kernel)


def _library(build: Build, kernel: Kernel) -> TilingLibrary | None:
    op, unit = kernel.op, kernel.unit
    for name in needs(build, op, unit):
        if not loads_library(build, op, unit):
            return None
        if build.scheduler.why(name) or (record := build.records.get(name)) is None:
            raise KilnError(f"the tiling layouts of {op.name} are not known yet", remedy=f"Run `opkiln {name}`.")
        # From here on, the compiles get the very bytes that the layouts came from, or none.
        if not build.files.holds(path := library_path(build, op, unit), record.facts.get(path, "")):
            raise ChangedError(path)
        return TilingLibrary(path, build.records.value(name, str))
    return None
