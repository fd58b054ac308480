"""The typed content of ops.toml. The reference page and the JSON Schema are made from these descriptions."""

import os
import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin
lazy import bisect

import msgspec
import tomli
from msgspec import Meta, Struct, field

from ..errors import KilnError, nearest
from .chips import unit_named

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


type Keys = tuple[str, ...]


class _SettingError(Exception):
    def __init__(self, keys: Keys, cause: str, remedy: str = "") -> None:
        self.keys, self.cause, self.remedy = keys, cause, remedy


def load(path: str = "ops.toml") -> Settings:
    """The file's settings under those of the environment. `cache.dir` has `~` expanded."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read()
        document = tomli.loads(text)
        settings: Settings = _read_table(Settings, document, ())
        settings = _complete(settings)
    except FileNotFoundError:
        raise KilnError("no such file", file=path, remedy="Run `opkiln init` in the root of the tree.") from None
    except OSError as error:
        raise KilnError(f"cannot be read: {error.strerror}", file=path) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise KilnError("is not UTF-8", file=path, line=line, remedy="Save it as UTF-8.") from None
    except tomli.TOMLDecodeError as error:
        raise KilnError(f"is not valid TOML: {error.msg}", file=path, line=error.lineno) from None
    except RecursionError:
        raise KilnError("is nested too deeply", file=path) from None
    except _SettingError as error:
        raise KilnError(error.cause, file=path, line=line_of(text, error.keys), remedy=error.remedy) from None
    return msgspec.structs.replace(settings, cache=with_environment(settings.cache, document.get("cache", {})))


def default_cache() -> CacheSettings:
    """For where there is no usable ops.toml."""
    return with_environment(CacheSettings(), {})


def find_root(start: str) -> str:
    """The nearest folder, at or above this one, that holds an ops.toml; or else this one."""
    folder = start = os.path.abspath(start)
    while not os.path.isfile(f"{folder}/ops.toml"):
        if folder == (folder := os.path.dirname(folder)):
            return start
    return folder


def parse_size(text: str) -> int:
    """Bytes. KB, MB, GB and TB (or K, M, G, T) are powers of 1000; KiB, MiB, GiB and TiB of 1024."""
    match = re.fullmatch(r"\s*(\d{1,20}(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*", text, re.IGNORECASE)
    if not match:
        raise KilnError(f"{text!r} is not a size", remedy='Write it like "500 MB" or "20 GiB".')
    power = " kmgt".index((match[2] or " ").lower())
    base: int = (1024 if match[3] else 1000) ** power
    return round(float(match[1]) * base)


def line_of(text: str, keys: Keys) -> int | None:
    """Where a TOML document first sets a key. The parser keeps no places, so it is asked about ever shorter heads."""
    lines = text.split("\n")

    def is_set_by(count: int) -> bool:
        for end in range(count, len(lines) + 1):
            try:
                table = tomli.loads("\n".join(lines[:end]))
            except tomli.TOMLDecodeError:
                continue  # cut inside a value of several lines
            for key in keys:
                if not isinstance(table, dict) or key not in table:
                    return False
                table = table[key]
            return True
        return False

    line = bisect.bisect_left(range(len(lines) + 1), True, key=is_set_by)
    return line if 0 < line <= len(lines) else None


def words_among(words: Iterable[str], known: Iterable[str], what: str) -> tuple[str, ...]:
    """The words without repeats, if all are known."""
    for word in (unique := tuple(dict.fromkeys(words))):
        if word not in known:
            raise KilnError(f"unknown {what} {word!r}", remedy=nearest(word, known))
    return unique


def _units(words: Words) -> Words:
    return tuple(dict.fromkeys(map(unit_named, words)))


def _size(text: str) -> str:
    if not parse_size(text):
        raise KilnError("must be more than nothing")
    return text


def _below(path: str) -> str:
    path = os.path.normpath(path)
    if os.path.isabs(path) or path.split("/")[0] in (".", ".."):
        raise KilnError(f"{path!r} leads out of its folder", remedy="Give a relative path without `..`.")
    return path


def _paths(paths: Words) -> Words:
    return tuple(map(os.path.normpath, paths))


_CLEANERS: dict[str, Callable[[Any], Any]] = {
    "units": _units,
    "memory": _size,
    "max_size": _size,
    "debug": lambda words: words_among(words, DEBUG_WORDS, "debug setting"),
    "impl_modes": lambda words: words_among(words, IMPL_MODES, "impl mode"),
    "stage": lambda stage: {_below(place): os.path.normpath(folder) for place, folder in stage.items()},
    "dir": os.path.normpath,
    "kernel_folder": os.path.normpath,
    **dict.fromkeys(("ops", "experimental", "named", "host_include_dirs", "definitions", "tiling_sources"), _paths),
}


@cache
def _types_of(table: type[Table]) -> dict[str, Any]:
    return {info.name: info.type for info in msgspec.structs.fields(table)}


def _read_table(table: Any, data: object, keys: Keys) -> Any:
    """Key by key, because msgspec's own errors leave out the names of tables such as [op.add]."""
    types = _types_of(table)
    values = {}
    for key, value in _as_table(data, keys).items():
        if key not in types:
            raise _SettingError((*keys, key), f"unknown key {'.'.join((*keys, key))!r}", _remedy(key, types))
        try:
            values[key] = _read_value(types[key], value, (*keys, key))
        except (msgspec.ValidationError, KilnError) as error:
            choices = _choices(types[key])
            remedy = f"Choose from: {', '.join(map(repr, choices))}" if choices else ""
            cause = str(error).replace(" | null", "").replace("`$", f"`{key}")
            if "matching regex" in cause:
                cause = f"{value!r} is not a name of ASCII letters, digits and `_`"
            raise _SettingError((*keys, key), f"{'.'.join((*keys, key))}: {cause}", remedy) from None
    return table(**values)


def _read_value(annotated: Any, value: object, keys: Keys) -> Any:
    kind = get_args(annotated)[0]
    if kind in (ProjectSettings, BuildSettings, CacheSettings, InstallSettings):
        return _read_table(kind, value, keys)
    if get_origin(kind) is dict and (table := get_args(kind)[1]) in (OpSettings, TargetSettings, KernelSettings):
        name_of = unit_named if table is TargetSettings else str
        tables = {
            name_of(name): _read_table(table, inner, (*keys, name)) for name, inner in _as_table(value, keys).items()
        }
        if len(tables) < len(_as_table(value, keys)):
            raise KilnError("has two tables for one unit", remedy="Join them.")
        return tables
    value = msgspec.convert(value, annotated)
    return _CLEANERS[keys[-1]](value) if keys[-1] in _CLEANERS else value


def _as_table(data: object, keys: Keys) -> dict[str, Any]:
    if not isinstance(data, dict):
        raise _SettingError(keys, f"{'.'.join(keys)} must be a table", f"Start it with the line [{'.'.join(keys)}].")
    return data


def _choices(kind: Any) -> list[object]:
    if get_origin(kind) is Literal:
        return list(get_args(kind))
    return [choice for inner in get_args(kind) for choice in _choices(inner)]


def _remedy(key: str, known: Iterable[str]) -> str:
    homes = {"project": ProjectSettings, "build": BuildSettings, "cache": CacheSettings, "install": InstallSettings}
    if tables := [f"[{name}]" for name, table in homes.items() if key in table.__struct_fields__]:
        return f"It belongs in {' or '.join(tables)}. {nearest(key, known)}"
    return nearest(key, known)


def _complete(settings: Settings) -> Settings:
    """Check what depends on several keys."""
    if not settings.project.ops and not settings.kernel:
        remedy = 'Add ops = ["folder/*"] to [project], or a [kernel.NAME] table.'
        raise _SettingError(("project",), "names nothing to build", remedy)
    if not settings.project.units:
        raise _SettingError(("project", "units"), "project.units is empty", 'Name one, such as "ascend910b".')
    if not os.path.relpath(settings.build.dir).strip("./"):
        raise _SettingError(("build", "dir"), "build.dir holds the sources", "Name a folder of its own.")
    for name, kernel in settings.kernel.items():
        keys = "kernel", name
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise _SettingError(keys, f"{name!r} cannot name a kernel", "Use letters, digits, `_`, `-` and `.`.")
        if kernel.core == "mix" and not any(kernel.ratio or ()):
            cause = f"kernel.{name} is a mix kernel without tasks"
            raise _SettingError((*keys, "ratio" if kernel.ratio else "core"), cause, "Set ratio, such as [1, 2].")
        if kernel.core != "mix" and kernel.ratio:
            cause = f"kernel.{name} has a ratio, but is a {kernel.core} kernel"
            raise _SettingError((*keys, "ratio"), cause, 'Set core = "mix", or remove the ratio.')
    return settings


_SWITCH = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)


def with_environment(settings: CacheSettings, written: dict[str, Any]) -> CacheSettings:
    folder = settings.dir
    if "dir" not in written and os.path.isabs(home := os.environ.get("XDG_CACHE_HOME", "")):
        folder = os.path.join(home, "opkiln")
    push = os.environ.get("OPKILN_PUSH", "").strip().lower()
    if push and push not in _SWITCH:
        raise KilnError(f"OPKILN_PUSH is {push!r}", remedy="Set it to 1 or 0.")
    return msgspec.structs.replace(
        settings,
        dir=os.path.expanduser(os.environ.get("OPKILN_CACHE_DIR") or folder),
        remote=os.environ.get("OPKILN_REMOTE", settings.remote) or None,  # an empty value turns the remote off
        push=_SWITCH.get(push, settings.push),
    )
