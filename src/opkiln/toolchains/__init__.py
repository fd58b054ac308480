"""The compilers, as makers of actions. Nothing here runs a compile."""

import os
import sys
from typing import Protocol

from msgspec import Struct

from ..engine.files import Observer
from ..engine.records import Records
from ..project.model import Op
from ..project.request import Variant
from ..project.settings import Settings
lazy from ..engine.actions import Action, Site
lazy from ..project.shards import Shard
lazy from .cann import launcher
lazy from .cann.toolchain import Cann
lazy from .cxx import Cxx
lazy from .host.toolchain import Host

# Variables that change what the C++ compiler, or the vendor's driver, makes of the same command.
CXX_VARIABLES = (
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
    "CCC_OVERRIDE_OPTIONS",
)
CANN_VARIABLES = ("ASCENDC_COV", "SKT_ENABLE")
# All that a toolchain is shown of the environment.
ENVIRONMENT = (
    *CXX_VARIABLES,
    *CANN_VARIABLES,
    *(
        "CXX",
        "PATH",
        "HOME",
        "LD_LIBRARY_PATH",
        "HI_PYTHON",
        "ASCEND_HOME_PATH",
        "ASCEND_OPP_PATH",
        "BISHENG_REAL_PATH",
    ),
)


class TilingLibrary(Struct, frozen=True):
    path: str
    identity: str  # of all in it that a kernel can depend on


class Extras(Struct, frozen=True):
    """What a real compile has beyond the bare call."""

    source_map: dict[str, str]  # staged folder -> the user's own, for debug information
    tiling: TilingLibrary | None
    listings: dict[str, str]  # notes on the op's include folders outside the tree


class Toolchain(Protocol):
    name: str
    site: Site
    cxx: Cxx
    keyed_env: dict[str, str]
    driver: str  # the tool without which nothing compiles

    def describe(self, op: Op) -> Action | None:
        """None leaves the op to our own OpDef header."""

    def call(self, shard: Shard, variant: Variant) -> Action:
        """The driver's call, as a person would make it. Needs no tool to be installed."""

    def compile(self, shard: Shard, variant: Variant, extras: Extras, seen: Observer) -> Action: ...

    def check_log(self, log: str) -> None:
        """Raise KilnError if the output of a run that seems to have succeeded shows that it has not."""


def named(
    name: str,
    settings: Settings,
    host_include_dirs: tuple[str, ...],
    records: Records,
    environment: dict[str, str],
    *,
    fresh: bool = False,
) -> Toolchain:
    """`fresh` is for a build that takes nothing from earlier ones."""
    cxx = Cxx(host_include_dirs, records, environment)
    return Host(cxx, records) if name == "host" else Cann(cxx, settings, records, environment, fresh=fresh)


def unshared(action: Action) -> Action:
    """The same compile with every run of the compiler made afresh, and as the driver gives it."""
    return launcher.unshared(action)


def installation() -> dict[str, str]:
    """The places of opkiln itself, whose headers and host driver are tools too."""
    return {"python": sys.executable, "opkiln": os.path.dirname(os.path.dirname(__file__))}
