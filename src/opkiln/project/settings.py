"""The typed content of ops.toml. The reference page and the JSON Schema are made from these descriptions."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from ..errors import KilnError, nearest

DEBUG_WORDS = ("sanitizer", "oom", "dump_cce", "dump_bin", "dump_loc", "ccec_O0", "ccec_g", "check_flag")
IMPL_MODES = (
    "high_performance",
    "high_precision",
    "super_performance",
    "support_out_of_bound_index",
    "enable_float_32_execution",
    "enable_hi_float_32_execution",
    "keep_fp16",
    "optional",
)
GROUPS = ("aclnn", "aclnn_inner", "aclnn_exclude")

Words = tuple[Annotated[str, Meta(min_length=1)], ...]
Text = Annotated[str, Meta(min_length=1)]
Count = Annotated[int, Meta(ge=0)]
Seconds = Annotated[float, Meta(gt=0, le=1e6)]
Identifier = Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
NamePart = Annotated[str, Meta(pattern=r"^([A-Za-z0-9_][A-Za-z0-9_.-]*)?$")]


class Table(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class ProjectSettings(Table, frozen=True):
    """Where the operators are, and what they are built for."""

    ops: Annotated[
        Words, Meta(description='Globs of operator folders, or `["."]` for a flat project. Needed without kernels.')
    ] = ()
    units: Annotated[Words, Meta(description="The compute units to build for.")] = ("ascend910b",)
    name: Annotated[
        NamePart | None, Meta(description="Suffix in built-in output names. Default: the tree's `PKG_NAME`, if any.")
    ] = None
    vendor: Annotated[
        NamePart | None, Meta(description="Vendor of a custom package. Default: the tree's own, or `custom`.")
    ] = None
    stage: Annotated[
        dict[str, Text], Meta(description="More folders for kernels to include: place below `tbe/ascendc` = folder.")
    ] = {}
    experimental: Annotated[
        Words | None,
        Meta(description="Globs that replace `ops` under `--experimental`. Default: those, below `experimental/`."),
    ] = None
    named: Annotated[Words, Meta(description="Globs of operators that are built only when named.")] = ("examples/*",)
    options: Annotated[Words, Meta(description="Compiler flags for every operator's kernels.")] = ()
    host_include_dirs: Annotated[
        Words, Meta(description="More include folders for definitions and tiling sources.")
    ] = ()


class BuildSettings(Table, frozen=True):
    """The tools, and how much of the machine they may use."""

    toolchain: Annotated[
        Literal["cann", "host"], Meta(description="`cann` builds NPU binaries; `host` builds objects for this CPU.")
    ] = "cann"
    dir: Annotated[Text, Meta(description="The build folder.")] = "build"
    jobs: Annotated[
        Annotated[int, Meta(ge=1)] | None,
        Meta(description="Job slots, capped at twice the usable cores. Default: the usable cores."),
    ] = None
    toolkit: Annotated[Text | None, Meta(description="The CANN toolkit's folder. Default: it is looked for.")] = None
    tiling_lib: Annotated[Text | None, Meta(description="A host tiling library that is already built.")] = None
    timeout: Annotated[Seconds, Meta(description="Seconds that one compile may take.")] = 7200
    memory: Annotated[Text | None, Meta(description='Memory that all jobs together may use, such as `"48 GB"`.')] = None
    share: Annotated[
        bool, Meta(description="Run the vendor's compiler once for inputs that are provably identical.")
    ] = True
    precompile: Annotated[
        bool, Meta(description="Precompile the toolkit's headers. Unproven on bisheng: check it with `--verify`.")
    ] = False


class CacheSettings(Table, frozen=True):
    """Where finished results are kept."""

    dir: Annotated[
        Text, Meta(description="The local cache. The default follows `XDG_CACHE_HOME`; `OPKILN_CACHE_DIR` overrides.")
    ] = "~/.cache/opkiln"
    max_size: Annotated[Text, Meta(description="The size to which the local cache is trimmed.")] = "20 GB"
    remote: Annotated[Text | None, Meta(description="URL of a remote cache. `OPKILN_REMOTE` overrides.")] = None
    push: Annotated[bool, Meta(description="Also write to the remote cache. `OPKILN_PUSH` overrides.")] = False
    shared: Annotated[bool, Meta(description="Make entries writable by the cache folder's group.")] = False
    timeout: Annotated[Seconds, Meta(description="Seconds that the remote may stay silent.")] = 5


class InstallSettings(Table, frozen=True):
    """How `opkiln install` updates a vendor's package."""

    prefix: Annotated[
        Text | None, Meta(description="The folder that holds `vendors`. Default: the toolkit's `opp` folder.")
    ] = None
    host_build: Annotated[
        Text | None,
        Meta(description="A shell command that builds the host libraries and installs them into `$OPKILN_PREFIX`."),
    ] = None


class TargetSettings(Table, frozen=True):
    """How one operator is compiled for one unit. These keys beat the same ones of the operator's own table."""

    source: Annotated[Text | None, Meta(description="The entry file, relative to the kernel folder.")] = None
    binary_json: Annotated[
        str | None, Meta(description='The file that lists the variants to compile; `""` has one generated.')
    ] = None
    impl_modes: Annotated[
        Annotated[Words, Meta(min_length=1)] | None,
        Meta(description="Impl modes; each compiles every variant again. The first also serves `optional`."),
    ] = None
    key_mode: Annotated[
        Literal[0, 1, 2, "none"] | None, Meta(description='The simplified key mode; `"none"` leaves the flag out.')
    ] = None
    auto_sync: Annotated[bool | None, Meta(description="Whether the compiler inserts synchronisation.")] = None
    options: Annotated[Words, Meta(description="Compiler flags, after those of the tree and the project.")] = ()
    debug: Annotated[Words | None, Meta(description=f"Debug settings: {', '.join(DEBUG_WORDS)}.")] = None
    tiling_keys: Annotated[
        tuple[Count, ...] | None, Meta(description="The only tiling keys to compile; `[]` means all.")
    ] = None
    tiling_sources: Annotated[Words | None, Meta(description="Globs of the host tiling sources.")] = None


class OpSettings(TargetSettings, frozen=True):
    """Overrides what discovery decides about one operator. Paths start at the project's root."""

    type: Annotated[Identifier | None, Meta(description="The op type. Default: the argument of `OP_ADD`.")] = None
    definitions: Annotated[Words | None, Meta(description="The source files that define the operator.")] = None
    kernel_folder: Annotated[Text | None, Meta(description="The kernel sources. Default: its `op_kernel`.")] = None
    group: Annotated[
        Literal["aclnn", "aclnn_inner", "aclnn_exclude"] | None, Meta(description="Which API is generated for it.")
    ] = None
    dependencies: Annotated[Words | None, Meta(description="Operators that are built whenever this one is.")] = None
    units: Annotated[Words | None, Meta(description="Build it for no other units than these.")] = None
    timeout: Annotated[Seconds | None, Meta(description="Seconds that one of its compiles may take.")] = None
    memory: Annotated[Text | None, Meta(description='Memory that one of its compiles needs, such as `"6 GB"`.')] = None
    host_tiling: Annotated[
        bool | None, Meta(description="Whether its kernel loads the tiling library. Default: read from its sources.")
    ] = None
    unit: Annotated[dict[str, TargetSettings], Meta(description="Overrides for single units.")] = {}


class KernelSettings(Table, frozen=True):
    """A kernel that is compiled directly, outside the operator pipeline."""

    source: Annotated[Text | None, Meta(description="The source file. Default: `NAME.cce`.")] = None
    core: Annotated[Literal["vector", "cube", "mix"], Meta(description="The kind of core that it runs on.")] = "vector"
    ratio: Annotated[
        tuple[Count, Count] | None, Meta(description='Cube and vector tasks, such as `[1, 2]`; for `core = "mix"`.')
    ] = None
    entry: Annotated[Identifier | None, Meta(description="The entry function. Default: `NAME`.")] = None
    values: Annotated[
        dict[str, Any], Meta(description="Makes the source a template: one kernel for each combination.")
    ] = {}
    sim: Annotated[bool, Meta(description="Whether `sim` builds its simulator image.")] = False
    leaf: Annotated[
        Identifier | None,
        Meta(description="The pypto function that its image calls. Default: the first that takes a CoreFuncParam."),
    ] = None
    units: Annotated[Words | None, Meta(description="The units to build it for. Default: the project's.")] = None
    options: Annotated[Words, Meta(description="Compiler flags.")] = ()
    include_dirs: Annotated[Words, Meta(description="Include folders.")] = ()
    debug: Annotated[Words, Meta(description="Debug settings: `ccec_O0`, `ccec_g`.")] = ()


class Settings(Table, frozen=True):
    """The whole of ops.toml."""

    project: Annotated[ProjectSettings, Meta(description="The tree.")] = field(default_factory=ProjectSettings)
    build: Annotated[BuildSettings, Meta(description="Tools and limits.")] = field(default_factory=BuildSettings)
    cache: Annotated[CacheSettings, Meta(description="The caches.")] = field(default_factory=CacheSettings)
    install: Annotated[InstallSettings, Meta(description="Installing.")] = field(default_factory=InstallSettings)
    op: Annotated[dict[str, OpSettings], Meta(description="Overrides, by operator name.")] = {}
    kernel: Annotated[dict[str, KernelSettings], Meta(description="Direct kernels, by name.")] = {}


def parse_size(text: str) -> int:
    """Bytes. KB, MB, GB and TB (or K, M, G, T) are powers of 1000; KiB, MiB, GiB and TiB of 1024."""
    match = re.fullmatch(r"\s*(\d{1,20}(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*", text, re.IGNORECASE)
    if not match:
        raise KilnError(f"{text!r} is not a size", remedy='Write it like "500 MB" or "20 GiB".')
    power = " kmgt".index((match[2] or " ").lower())
    base: int = (1024 if match[3] else 1000) ** power
    return round(float(match[1]) * base)


def words_among(words: Iterable[str], known: Iterable[str], what: str) -> tuple[str, ...]:
    """The words without repeats, if all are known."""
    for word in (unique := tuple(dict.fromkeys(words))):
        if word not in known:
            raise KilnError(f"unknown {what} {word!r}", remedy=nearest(word, known))
    return unique
