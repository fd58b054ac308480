"""How an op is compiled for a unit: ops.toml beats its CMake calls, which beat the tree's config files."""

import json
import re
from collections.abc import Sequence
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from ..engine.files import Observer
from ..errors import KilnError
from ..formats import binary_json
from .cmake import ROOT, Call
from .cmake_text import UNKNOWN_VALUE, by_keyword
from .globs import expand, from_root, join
from .model import Mode, Op, Target
from .op_folders import UnitDraft, names_unit
from .settings import OpSettings, Settings, TargetSettings
from .tree_config import Entry, TreeConfig, comma_list, parse_key_mode, read_key_mode

_DEFAULT_MODE = "high_performance"
_DEBUG_FLAGS = {"--oom": "oom", "--save-temp-files": "dump_cce", "-sanitizer": "sanitizer"}
_KERNEL_KEYWORDS = "KERNEL_SRC", "SIMPLIFIED_KEY", "AUTO_SYNC", "IMPL_MODE", "COMPUTE_UNITS", "OPTIONS"
_MOST_TILING_KEYS = 100_000


class Flags(Struct, frozen=True):
    """Flags as users write them, sorted into the compiler's and the driver's."""

    options: tuple[str, ...] = ()
    debug: tuple[str, ...] = ()
    tiling_keys: tuple[int, ...] = ()


def option_scope(call: Call) -> str | None:
    """The op type, or ALL, to which a call adds compiler options; None for any other call."""
    at = {"add_ops_compile_options": 0, "npu_op_kernel_options": 1}.get(call.name)
    return call.words[at] if at is not None and at < len(call.words) else None


def make_target(
    seen: Observer, op: Op, unit: str, draft: UnitDraft, adding: Sequence[Call], tree: TreeConfig, settings: Settings
) -> Target:
    """`adding` are the calls that add options for this op's type."""
    try:
        target = _from_tree(seen, op, unit, draft, tree, own := _own_settings(settings.op.get(op.name), unit))
        flags = [Flags(target.options, target.debug, target.tiling_keys)]
        for call in adding:
            given = by_keyword(call.words, "COMPUTE_UNIT", "OPTIONS")
            if not given["COMPUTE_UNIT"] or names_unit(given["COMPUTE_UNIT"], unit):
                flags.append(sort_flags(given["OPTIONS"], call.file, call.line))
        flags.append(sort_flags((*settings.project.options, *own.options), "ops.toml"))
        debug = chain.from_iterable(each.debug for each in flags) if own.debug is None else own.debug + flags[-1].debug
        keys = next((each.tiling_keys for each in reversed(flags) if each.tiling_keys), ())
        sources = draft.tiling_sources
        if own.tiling_sources is not None:
            sources = tuple(chain.from_iterable(_some_files(seen, op, each, settings) for each in own.tiling_sources))
        return replace(
            target,
            options=tuple(chain.from_iterable(each.options for each in flags)),
            debug=tuple(dict.fromkeys(debug)),
            tiling_keys=tuple(sorted(set(keys if own.tiling_keys is None else own.tiling_keys))),
            tiling_sources=tuple(dict.fromkeys(sources)),
            problem=draft.problem,
        )
    except KilnError as error:
        return Target(tiling_sources=draft.tiling_sources, problem=draft.problem or str(error))


def sort_flags(words: Sequence[str], file: str, line: int | None = None) -> Flags:
    options, debug, keys = [], [], list[int]()
    in_keys = False
    for word in words:
        if UNKNOWN_VALUE in word:
            cause = "a flag comes from the environment or from a program, and neither is consulted"
            raise KilnError(cause, file=file, line=line, remedy="Write the flag out, here or in ops.toml.")
        # CMake splits --tiling_key=1;3 into two words.
        in_keys = word.startswith("--tiling_key=") or (in_keys and word[:1].isdigit())
        if in_keys:
            keys += _tiling_keys(word.removeprefix("--tiling_key="), file, line)
        elif word in _DEBUG_FLAGS:
            debug.append(_DEBUG_FLAGS[word])
        else:
            options.append(word.replace(ROOT, "."))
    return Flags(tuple(options), tuple(debug), tuple(keys))


def _tiling_keys(text: str, file: str, line: int | None) -> list[int]:
    keys: list[int] = []
    for part in re.split("[,;]", text):
        span = re.fullmatch(r"\s*(\d{1,20})(?:-(\d{1,20}))?\s*", part)
        if not span or not 0 <= int(span[2] or span[1]) - int(span[1]) < _MOST_TILING_KEYS:
            remedy = f"Write it like --tiling_key=1,3-5, with at most {_MOST_TILING_KEYS} keys in a range."
            raise KilnError(f"{part!r} is not a tiling key or a range of them", file=file, line=line, remedy=remedy)
        keys += range(int(span[1]), int(span[2] or span[1]) + 1)
    return keys


def _own_settings(own: OpSettings | None, unit: str) -> TargetSettings:
    if own is None or (inner := own.unit.get(unit)) is None:
        return own or TargetSettings()
    given = {name: value for name in inner.__struct_fields__ if (value := getattr(inner, name)) is not None}
    return replace(own, **given | {"options": own.options + inner.options})


def _some_files(seen: Observer, op: Op, pattern: str, settings: Settings) -> list[str]:
    if found := expand(seen, [pattern], avoid=settings.build.dir):
        return found
    raise KilnError(f"op.{op.name}.tiling_sources: nothing matches {pattern!r}", file="ops.toml")


def _from_tree(seen: Observer, op: Op, unit: str, draft: UnitDraft, tree: TreeConfig, own: TargetSettings) -> Target:
    op_type = op.type or ""
    config = join(op.folder, f"op_host/config/{unit}")
    entries = [entry for entry in tree.entries.get(op_type, ()) if entry.applies_to(unit)]
    call, given = _kernel_sources(draft.calls, unit)

    key_mode: int | None
    if own.key_mode is not None:
        key_mode = None if own.key_mode == "none" else own.key_mode
    elif call:
        key_mode = parse_key_mode(given.get("SIMPLIFIED_KEY", ["0"])[0], call.file, call.line)
    else:
        key_mode = read_key_mode(seen, f"{config}/{op.name}_simplified_key.ini", op_type, unit)

    if own.impl_modes:
        modes = _modes(own.impl_modes, own.impl_modes[:1])
    elif call:
        listed = comma_list(",".join(given.get("IMPL_MODE", ()))) or [_DEFAULT_MODE]
        optional = len(listed) > 1 and listed[-1] == "optional"
        modes = _modes(listed[:-1], listed) if optional else _modes(listed, [_DEFAULT_MODE])
    else:
        default = comma_list(next((entry.impl_mode for entry in entries if entry.impl_mode), _DEFAULT_MODE))
        modes = _modes(tree.impl_modes.get(op_type) or [_DEFAULT_MODE], default)
        if len(default) > 1:
            modes = (Mode("all", ",".join((*default, "optional"))),)

    auto_sync = own.auto_sync
    if auto_sync is None:
        auto_sync = given.get("AUTO_SYNC", [""])[0].lower() != "false" and _auto_sync(entries, unit)
    flags = sort_flags(given.get("OPTIONS", ()), call.file, call.line) if call else Flags()
    by_unit = next((entry.compile_options for entry in entries if entry.compile_options), {})
    if any(ROOT in word for word in given.get("OPTIONS", ())):
        by_unit = {}  # paths into the tree are resolved only in Target.options
    elif flags.options:
        by_unit, flags = {unit: list(flags.options)}, replace(flags, options=())
    compile_option = ({} if auto_sync else {"auto_sync": False}) | ({"compile_options": by_unit} if by_unit else {})

    source = given["KERNEL_SRC"][0].removesuffix(".cpp") + ".cpp" if "KERNEL_SRC" in given else draft.source
    own_json, config_files = _binary_json(seen, op, config, own)
    return Target(
        modes=modes,
        key_mode=key_mode,
        source=own.source or source,
        compile_option=json.dumps(compile_option),
        options=flags.options,
        debug=flags.debug,
        tiling_keys=flags.tiling_keys,
        binary_json=own_json,
        config_files=config_files,
    )


def _kernel_sources(calls: Sequence[Call], unit: str) -> tuple[Call | None, dict[str, list[str]]]:
    """The arguments of the add_kernel_sources calls for this unit, over those of the calls for every unit."""
    parsed = [(call, by_keyword(call.words, *_KERNEL_KEYWORDS)) for call in calls if call.name == "add_kernel_sources"]
    general = [pair for pair in parsed if not pair[1]["COMPUTE_UNITS"]]
    applying = general + [pair for pair in parsed if names_unit(pair[1]["COMPUTE_UNITS"], unit)]
    merged: dict[str, list[str]] = {}
    for _, given in applying:
        merged |= {"SIMPLIFIED_KEY": ["0"], "IMPL_MODE": [_DEFAULT_MODE]}
        merged |= {keyword: words for keyword, words in given.items() if words}
    return applying[-1][0] if applying else None, merged


def _modes(listed: Sequence[str], optional: Sequence[str]) -> tuple[Mode, ...]:
    return tuple(Mode(mode, f"{mode},optional" if mode in optional else mode) for mode in dict.fromkeys(listed))


def _auto_sync(entries: Sequence[Entry], unit: str) -> bool:
    for entry in reversed(entries):
        if entry.auto_sync is not None:
            return entry.auto_sync if isinstance(entry.auto_sync, bool) else entry.auto_sync.get(unit, True)
    return True


def _binary_json(seen: Observer, op: Op, config: str, own: TargetSettings) -> tuple[str | None, tuple[str, ...]]:
    if own.binary_json:
        path = from_root(own.binary_json)
        files: tuple[str, ...] = (path,)
    elif own.binary_json is None and seen.is_file(path := f"{config}/{op.name}_binary.json"):
        files = tuple(f"{config}/{name}" for name in seen.walk(config))
    else:
        return None, ()
    binary_json.parse(seen.text(path), path)
    return path, files
