"""Read ops.toml into the typed settings, with errors that name the key and its line."""

import os
import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, Literal, get_args, get_origin
lazy import bisect

import msgspec
import tomli

from ..errors import KilnError, nearest
from .chips import unit_named
from .settings import (
    DEBUG_WORDS,
    IMPL_MODES,
    BuildSettings,
    CacheSettings,
    InstallSettings,
    KernelSettings,
    OpSettings,
    ProjectSettings,
    Settings,
    Table,
    TargetSettings,
    Words,
    parse_size,
    words_among,
)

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
