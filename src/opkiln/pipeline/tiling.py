"""The host tiling library, from which the vendor's driver takes the layouts of tiling structs."""

import re

from ..engine.files import ABSENT, Observer
from ..errors import KilnError
from ..project.model import Op
from ..project.shards import Kernel
from ..toolchains import TilingLibrary
from ..toolchains.driver_call import kernel_search
from .build import Build

_OWN_STRUCT = re.compile(rb"^\s*(?:REGISTER_TILING_DEFAULT|REGISTER_NONE_TILING)\b", re.MULTILINE)


def needs(build: Build, op: Op, unit: str) -> list[str]:
    return []


def inputs(build: Build, op: Op, unit: str) -> object:
    return build.settings.build.tiling_lib


def library(build: Build, kernel: Kernel, seen: Observer) -> TilingLibrary | None:
    path = build.settings.build.tiling_lib
    if build.toolchain.name != "cann" or not path or not build.once(_loads_library, kernel):
        return None
    if (fact := seen.fact(path)) == ABSENT:
        raise KilnError("there is no such tiling library", file=path, remedy="Check tiling_lib in ops.toml.")
    return TilingLibrary(path, fact)


def _loads_library(build: Build, kernel: Kernel) -> bool:
    settings = build.settings.op.get(kernel.op.name)
    if settings and settings.host_tiling is not None:
        return settings.host_tiling
    closure = build.executor.scanner.closure(kernel_search(kernel))
    return not any(_OWN_STRUCT.search(build.tree.content(path)) for path in closure.tried)
