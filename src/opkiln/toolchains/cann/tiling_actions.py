"""The actions of the host tiling library: compile a source, link objects, and ask a library for its layouts."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from ...cache.entries import Result
from ...engine import digest
from ...engine.actions import DEPS, OUT, Action, Site, place
from ...engine.includes import Search
from ...engine.tree import BUILD
from ...errors import KilnError
from ..cxx import CXX, REPRODUCIBLE, TOOL, Cxx, is_outside
from . import toolkit

OBJECT, LIBRARY = f"{OUT}/tiling.o", f"{OUT}/liboptiling.so"

_TOOLKIT = place("toolkit")
_ANSWER, _PROGRAM, _TYPES = f"{OUT}/answer.json", f"{BUILD}/ask_layouts.py", f"{BUILD}/types"
_ASKING_TOOLS = ("python3", "libregister", "toolkit data")
# No function of it ever runs, but at -O0 a constant that is never defined would stay an undefined symbol.
_FLAGS = ("-std=c++17", "-O1", "-w", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing")
_DEFINES = (
    *("_GLIBCXX_USE_CXX11_ABI=0", "google=ascend_private", "DISABLE_COMPILE_V1", "LOG_CPP", "OP_TILING_LIB"),
    *('OPS_UTILS_LOG_SUB_MOD_NAME="OP_TILING"', 'OP_SUBMOD_NAME="OPS"'),
)
_TOOLKIT_FOLDERS = (
    *("include", "include/exe_graph", "include/external", "include/tiling", "include/experiment/runtime"),
    *("pkg_inc", "pkg_inc/base", "pkg_inc/op_common", "pkg_inc/runtime"),
    *(f"{toolkit.ARCH}/ascendc/include/highlevel_api{below}" for below in ("", "/tiling")),
)
# Tiling code names opbase's headers from these inner folders too.
_INNER_FOLDERS = {"include": ("op_common", "op_common/op_host"), "pkg_inc": ("op_common",)}


class Answer(msgspec.Struct, frozen=True):
    undefined: str = ""  # the symbol for lack of which the library does not load
    layouts: dict[str, object] | None = None  # by op type; None if the toolkit cannot tell

    def identities(self) -> dict[str, str]:
        return {op_type: digest.of_value(layouts) for op_type, layouts in (self.layouts or {}).items()}


def _with_inner(folder: str) -> list[str]:
    return [folder, *(f"{folder}/{inner}" for inner in _INNER_FOLDERS.get(os.path.basename(folder), ()))]


def search(source: str, include_dirs: Iterable[str]) -> Search:
    own = [folder for folder in include_dirs if not is_outside(folder)]
    widen_to = tuple(folder for folder in dict.fromkeys((os.path.dirname(source), *own)) if folder.strip("."))
    return Search((source,), tuple(each for folder in own for each in _with_inner(folder)), widen_to=widen_to)


def compile_source(source: str, include_dirs: tuple[str, ...], cxx: Cxx) -> Action:
    folders = [cxx.spelt(each) for folder in include_dirs for each in _with_inner(folder)]
    folders += [f"{_TOOLKIT}/{folder}" for folder in _TOOLKIT_FOLDERS]
    unplaced = [f"-ffile-prefix-map={place(name)}={name}" for name in ("toolkit", *cxx.outside)]
    command = (
        *(CXX, *cxx.flags, *_FLAGS, *(f"-D{define}" for define in _DEFINES), *REPRODUCIBLE, *unplaced),
        *(f"-I{folder}" for folder in folders),
        *("-c", cxx.spelt(source) if is_outside(source) else f"./{source}"),
        *("-MD", "-MF", f"{DEPS}/tiling.d", "-o", OBJECT),
    )
    read = Search() if is_outside(source) else search(source, include_dirs)
    return Action((command,), (TOOL, "headers"), read, env=cxx.env, notes=cxx.notes)


def link(objects: Mapping[str, str], op_type: str, cxx: Cxx, site: Site) -> Action:
    """Of these files, given with their digests. It also loads the result, and asks it for this type's layouts."""
    borrowed = {f"{BUILD}/objects/{number}.o": path for number, path in enumerate(objects)}
    present = [name for name in toolkit.TILING_LIBRARIES if f"lib{name}" in site.tools]
    wholly = {
        "register": ("-Wl,--no-as-needed", "-lregister", "-Wl,--as-needed"),
        "rt2_registry": ("-Wl,--whole-archive", "-lrt2_registry", "-Wl,--no-whole-archive"),
    }
    command = (
        *(CXX, *cxx.flags, "-shared", "-s", *borrowed, "-o", LIBRARY, f"-L{_TOOLKIT}/lib64"),
        *(word for name in present for word in wholly.get(name, (f"-l{name}",))),
        *("-Wl,-Bsymbolic", "-Wl,-z,relro,-z,now,-z,noexecstack"),
    )
    tools = (TOOL, *(f"lib{name}" for name in present))
    notes = {f"tiling object {number}": f"#{fact}" for number, fact in enumerate(objects.values())}
    if not can_ask(site):
        return Action((command,), tools, env=cxx.env, notes=notes, borrowed=borrowed)
    commands, files = (command, _asking(LIBRARY)), _program([op_type])
    return Action(commands, (*tools, *_ASKING_TOOLS), files=files, env=cxx.env, notes=notes, borrowed=borrowed)


def can_ask(site: Site) -> bool:
    return "libregister" in site.tools


def ask(library: str, fact: str, types: Iterable[str]) -> Action:
    copy = f"{BUILD}/liboptiling.so"
    notes = {"the tiling library": f"#{fact}"}
    return Action((_asking(copy),), _ASKING_TOOLS, files=_program(types), notes=notes, borrowed={copy: library})


def answer(result: Result) -> Answer:
    try:
        return msgspec.json.decode(result.files.get(_ANSWER, b"{}"), type=Answer)
    except msgspec.DecodeError as error:
        raise KilnError(f"its answer cannot be read: {error}") from None


def check(action: Action, result: Result) -> None:
    words = {word for command in action.commands for word in command}
    for output in (OBJECT, LIBRARY, _ANSWER):
        if output in words and not result.files.get(output):
            raise KilnError(f"it wrote no {os.path.basename(output)}")
    answer(result)


def _asking(library: str) -> tuple[str, ...]:
    return place("python3"), "-S", _PROGRAM, library, _ANSWER, _TYPES


def _program(types: Iterable[str]) -> dict[str, bytes]:
    return {_PROGRAM: Path(__file__).with_name("ask_layouts.py").read_bytes(), _TYPES: "\n".join(types).encode()}
