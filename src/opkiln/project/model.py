"""What discovery finds in a tree. Paths are relative to its root, unless they lie outside it."""

from msgspec import Struct


class Mode(Struct, frozen=True):
    """One impl mode: every entry of the binary JSON is compiled once for each."""

    suffix: str  # of the shard's name: high_performance, or all
    flag: str  # the value of --impl_mode


class Target(Struct, frozen=True, omit_defaults=True):
    """How an op is to be compiled for one unit. Whether it supports the unit is for its definition to say."""

    modes: tuple[Mode, ...] = (Mode("high_performance", "high_performance,optional"),)
    key_mode: int | None = 0  # None leaves --simplified_key_mode out
    source: str | None = None  # the entry file below the kernel folder, if not <op file>.cpp
    compile_option: str = "{}"  # the driver's op_compile_option: auto sync, and options by unit
    options: tuple[str, ...] = ()  # further compiler flags; the tree's own root is written as "."
    debug: tuple[str, ...] = ()  # words of --op_debug_config
    tiling_keys: tuple[int, ...] = ()  # empty means all
    binary_json: str | None = None  # the op's own; otherwise one is generated
    config_files: tuple[str, ...] = ()  # every file of the folder that holds its own binary JSON
    tiling_sources: tuple[str, ...] = ()
    problem: str = ""  # a finished error message, raised only if this op and unit are selected


class Op(Struct, frozen=True, omit_defaults=True):
    name: str
    folder: str
    kernel_folder: str | None  # None if it has no kernel sources
    staged_as: str  # where those are staged, below tbe/ascendc; the ops of a flat project share one place
    type: str | None = None  # None if it has no definition
    definitions: tuple[str, ...] = ()
    shares_definition: bool = False  # its file defines other ops too, so only the section of `type` is its own
    group: str = "aclnn"  # or aclnn_inner, aclnn_exclude
    dependencies: tuple[str, ...] = ()
    protos: tuple[str, ...] = ()
    by_default: bool = True  # False for those built only when named, such as examples/
    targets: dict[str, Target] = {}  # by unit
    problem: str = ""  # as in Target
    notice: str = ""  # a finished warning, given when its impl module is written


class Project(Struct, frozen=True):
    ops: dict[str, Op]  # in the tree's visiting order
    name: str  # suffix in built-in output names; empty if the tree has none
    vendor: str
    stage: dict[str, str]  # place below tbe/ascendc -> folder: opbase, and the `stage` setting
    host_include_dirs: tuple[str, ...]  # of definitions and tiling sources
    common_tiling_sources: tuple[str, ...]  # the tree's and opbase's share of every tiling library
    extra_protos: tuple[str, ...]  # headers from which every definition is merged
    unknown_calls: dict[str, str]  # CMake command -> the first file and line that calls it
    notices: tuple[str, ...]  # finished warnings, such as a copy of opbase that is off its pin
    missing_stage: str = ""  # a finished message if opbase is wanted and absent; fatal only to kernels that include it
    stage_pins: tuple[str, ...] = ()  # files that say which version of a staged folder is wanted
