"""compile_commands.json: how clangd is to read each of the user's own kernel files. Nothing is built from it."""

import json
import os
import posixpath
import shlex
from collections.abc import Iterator

from ..engine import digest
from ..engine.actions import locate
from ..engine.files import ABSENT, SOME_FILE, Observer
from ..engine.outputs import write_file
from ..engine.steps import Made
from ..formats import kernel_json, ops_info
from ..project.kernels import Direct
from ..project.model import Op
from ..project.shards import Kernel
from ..toolchains import cxx, direct, driver_call
from ..toolchains.cann import editing
from ..toolchains.host import flags
from . import kernels
from .build import Build

NAME = "compile_commands.json"
_COMPILER = ("clang++", "-DOPKILN_EDITOR")
_SIGNATURE = b'[\n{"arguments":["clang++","-DOPKILN_EDITOR",'  # JSON has no comments, and clangd takes no other key
_HEADERS = (".h", ".hh", ".hpp", ".inc", ".inl")
_SOURCES = (".cpp", ".cc", ".cce", ".asc")
_DEPTH = 3  # of the folders below an op's from which `../` can still reach a sibling

type Commands = Iterator[tuple[str, list[str]]]  # a file, and its flags


def write(build: Build) -> Made:
    """The usual place is not claimed as an output, because the tree's CMake may take it over at any time."""
    seen, usual, folder = Observer(build.files), f"{build.paths.build}/{NAME}", f"{build.paths.state}/editor"
    toolkit = editing.flags(build.site.places.get("toolkit", ""), seen)
    files = {f"{folder}/siblings.json": _overlay(build, os.path.abspath(folder))}
    if toolkit:  # too long to repeat for every file
        files[f"{folder}/toolkit.rsp"] = os.fsencode("".join(f"{shlex.quote(flag)}\n" for flag in toolkit))
    database = _render(_Commands(build, seen, os.path.abspath(folder), bool(toolkit)).all())
    if _is_foreign(usual):
        other = f"{build.paths.build}/clangd"
        advice = f"{usual} is not opkiln's, so the kernels' commands are in {other}/{NAME}"
        warning = f"{advice}\n  Start clangd with --compile-commands-dir={shlex.quote(other)}."
        return Made(files | {f"{other}/{NAME}": database}, facts=seen.facts | {usual: SOME_FILE}, warnings=[warning])
    if not database.startswith(_SIGNATURE):
        withdraw(build)
        return Made(files, facts=seen.facts)
    if build.files.fact(usual) != (fact := digest.of_bytes(database)):
        write_file(temporary := f"{build.paths.state}/{NAME}.new", database)
        os.replace(temporary, usual)
        build.files.wrote(usual, fact)
    return Made(files, facts=seen.facts | {usual: fact})


def withdraw(build: Build) -> None:
    """Remove the file in the usual place, if it is ours."""
    if os.path.isfile(usual := f"{build.paths.build}/{NAME}") and not _is_foreign(usual):
        os.unlink(usual)
        build.files.wrote(usual, ABSENT)


def _is_foreign(path: str) -> bool:
    if os.path.islink(path):
        return True
    try:
        with open(path, "rb") as file:
            return file.read(len(_SIGNATURE)) != _SIGNATURE
    except FileNotFoundError:
        return False


def _render(commands: Commands) -> bytes:
    """The first command for a file stands."""
    root, lines = os.getcwd(), {}
    for path, options in commands:
        if path not in lines:
            file = os.path.normpath(os.path.join(root, path))
            language = "c++-header" if path.endswith(_HEADERS) else "c++"
            arguments = [*_COMPILER, *options, "-x", language, "-c", file]
            lines[path] = _encode({"arguments": arguments, "directory": root, "file": file})
    return b"[\n" + b",\n".join(lines.values()) + b"\n]\n"


def _encode(value: object) -> bytes:
    """A file name need not be UTF-8, and clang wants its very bytes."""
    return os.fsencode(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def _overlay(build: Build, folder: str) -> bytes:
    """A virtual staged tree made of the user's own folders, so that "go to definition" never opens a copy."""
    roots: list[object] = [{"type": "directory", "name": f"{folder}/tree{'/.up' * _DEPTH}", "contents": []}]
    for place, source in sorted(build.mounts.items(), reverse=True):  # the first match is taken, so inner ones first
        name = posixpath.normpath(f"{folder}/tree/{place}")
        roots.append({"type": "directory-remap", "name": name, "external-contents": os.path.abspath(source)})
    return _encode({"version": 0, "roots": roots})


class _Commands:
    def __init__(self, build: Build, seen: Observer, folder: str, has_toolkit: bool) -> None:
        self._build = build
        self._seen = seen
        self._toolkit = [f"@{folder}/toolkit.rsp"] * has_toolkit
        above = [f"-iquote{folder}/tree{'/.up' * depth}" for depth in range(1, _DEPTH + 1)]
        self._staged = ["-ivfsoverlay", f"{folder}/siblings.json", f"-I{folder}/tree/common", *above]
        self._units = tuple(dict.fromkeys((*build.units, *build.settings.project.units)))

    def all(self) -> Commands:
        build = self._build
        folders: dict[str, dict[str, list[str]]] = {folder: {} for folder in build.mounts.values()}  # flags by unit
        for op in build.described_ops:
            for kernel in self._kernels_of(op):
                assert op.kernel_folder
                options = [*self._language(kernel.unit), *self._staged, *_op_flags(kernel)]
                yield posixpath.normpath(f"{op.kernel_folder}/{kernel.entry_file}"), options
                folders.setdefault(op.kernel_folder, {}).setdefault(kernel.unit, options)
        yield from self._direct()
        plain = [*self._language(self._units[0]), *self._staged]
        for folder, by_unit in folders.items():
            usual = next((by_unit[unit] for unit in self._units if unit in by_unit), plain)
            for name in () if cxx.is_outside(folder) else self._seen.walk(folder):
                if name.endswith(_HEADERS + _SOURCES) and not posixpath.basename(name).startswith("."):
                    options = by_unit.get("ascend950", usual) if "arch35/" in name else usual
                    # Many headers count on their includer to have brought in Ascend C.
                    yield f"{folder}/{name}", [*options, "-include", "kernel_operator.h"]

    def _kernels_of(self, op: Op) -> Iterator[Kernel]:
        description = self._build.description(op) if op.kernel_folder else {}
        for unit in self._units:
            if op.type and unit in op.targets and (section := description.get(unit, {}).get(op.type)):
                yield Kernel(op, unit, op.type, section, None, {})

    def _language(self, unit: str, core: str = "vector", *, ascend_c: bool = True) -> list[str]:
        if self._toolkit and ascend_c:
            return ["-std=c++17", *flags.chip_macros(unit, core), *self._toolkit]
        return flags.language_flags(unit, core)

    def _direct(self) -> Commands:
        order = {unit: number for number, unit in enumerate(self._units)}
        tables: dict[str, Direct] = {}
        for kernel in sorted(kernels.kernels_of(self._build), key=lambda kernel: order.get(kernel.unit, len(order))):
            tables.setdefault(kernel.table, kernel)
        for kernel in tables.values():
            own = direct.own_flags(kernel, "cann" if self._toolkit else "host")
            ascend_c = any(direct.TOOLKIT in flag for flag in own)
            own = [locate(flag, self._build.site.places) for flag in flags.without_vendor_options(own)]
            for part in kernel.parts:
                if kernel.source != kernel.prebuilt and self._seen.is_file(part.source):
                    options = [*self._language(kernel.unit, part.core, ascend_c=ascend_c), *own]
                    yield part.source, [*options, *direct.entry_flags(kernel, part)]
                    for folder in (posixpath.dirname(part.source), *direct.include_dirs(kernel, "host")):
                        names = () if cxx.is_outside(folder) else self._seen.listing(folder or ".")
                        headers = (posixpath.join(folder, name) for name in names if name.endswith(_HEADERS))
                        yield from ((posixpath.normpath(path), options) for path in headers)


def _op_flags(kernel: Kernel) -> list[str]:
    """Those of the op's first variant, in its first impl mode."""
    entry = {
        f"{side}s": [
            {"name": port.name, "dtype": port.dtypes[0], "format": port.formats[0]}
            for port in ops_info.ports(kernel.section, side)
            if port.dtypes and port.formats
        ]
        for side in ("input", "output")
    }
    mode = kernel.target.modes[0].flag.partition(",")[0]
    macros = [*kernel_json.macros(entry), *[f"-D{mode.upper()}=1"] * mode.startswith("high_")]
    return [*macros, *flags.without_vendor_options(driver_call.compiler_options(kernel))]
