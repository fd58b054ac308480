"""The sources of an op's share of the host libraries. Its kernels may meet only libraries built from these."""

import posixpath
import re
from functools import cached_property

from msgspec import Struct

from ...engine.files import Facts, Files, Observer, add_facts
from ...engine.includes import Scanner, Search
from ...engine.tree import Tree
from ...project.model import Op
from ..build import Build
lazy from ...toolchains.cann import tiling_text

_HOST_FOLDERS = ("op_host", "op_api", "op_graph")
_COMPILED = (".cpp", ".cc", ".cxx", ".c")
_FUNCTIONS_FOR = re.compile(rb"\b(?:REGISTER_\w*TILING_TEMPLATE\w*|IMPL_OP\w*)\s*\(\s*\"?(\w+)")


class _Part(Struct, frozen=True):
    """What one op brings to the libraries, or what all share."""

    compiled: tuple[str, ...]
    files: Facts  # those, and all that they may include
    types: frozenset[str]  # the op types for which they register anything


class _Disk(Tree):
    """Host code is compiled where it lies, with headers from outside the tree too."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self.staged = "\0"

    def source(self, path: str, seen: Observer) -> str | None:
        return path if seen.is_file(path) else None


class HostSources:
    def __init__(self, build: Build, unit: str) -> None:
        self._build = build
        self._unit = unit
        self._scanner = Scanner(_Disk(build.files))

    def files(self, op: Op) -> Facts:
        return {path: fact for part in self._parts_for(op) for path, fact in part.files.items()}

    def folders(self, op: Op) -> set[str]:
        """Those from which a source could have been removed."""
        return {posixpath.dirname(path) or "." for part in self._parts_for(op) for path in part.compiled}

    def _parts_for(self, op: Op) -> list[_Part]:
        """Another op counts if it registers this one's tiling, is depended on, or lends it a host header."""
        names, frontier = {op.name}, [op.name, *self._registering.get(op.type or "", ())]
        while frontier:
            names.add(name := frontier.pop())
            owners = {self._owners.get(path.partition("/op_host/")[0], name) for path in self._parts[name].files}
            frontier += ({*self._build.project.ops[name].dependencies, *owners} & self._parts.keys()) - names
        return [self._common, *(self._parts[name] for name in sorted(names))]

    @cached_property
    def _ops(self) -> list[Op]:
        return [op for op in self._build.project.ops.values() if op.by_default or self._build.selection.has(op)]

    @cached_property
    def _owners(self) -> dict[str, str]:
        return {op.folder: op.name for op in self._ops}

    @cached_property
    def _registering(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name, part in self._parts.items():
            for op_type in part.types:
                found.setdefault(op_type, []).append(name)
        return found

    @cached_property
    def _common(self) -> _Part:
        return self._part("memo:host", self._build.project.common_tiling_sources, [], [])

    @cached_property
    def _parts(self) -> dict[str, _Part]:
        parts = {}
        for op in self._ops:
            tiling = op.targets[self._unit].tiling_sources if self._unit in op.targets else ()
            # The ops of a flat project share their folders, and all of its host sources are known already.
            own = [f"{op.folder}/{name}" for name in _HOST_FOLDERS if op.folder != "."]
            near = [op.folder, *own, *filter(None, [op.kernel_folder])]
            parts[op.name] = self._part(f"memo:host:{self._unit}:{op.name}", (*op.definitions, *tiling), own, near)
        return parts

    def _part(self, name: str, sources: tuple[str, ...], folders: list[str], near: list[str]) -> _Part:
        shared = self._build.project.host_include_dirs

        def scan(seen: Observer) -> _Part:
            found = (f"{folder}/{name}" for folder in folders for name in seen.walk(folder, skip="tests"))
            compiled = tuple(sorted({*sources, *(path for path in found if path.endswith(_COMPILED))}))
            inner = (f"{folder}/{below}" for folder in shared for below in ("op_common", "op_common/op_host"))
            include_dirs = *near, *shared, *filter(seen.is_folder, inner)
            beside = {*near[1:], *map(posixpath.dirname, compiled)} - {""}
            closure = self._scanner.closure(Search(compiled, include_dirs, widen_to=tuple(sorted(beside))))
            add_facts(seen.facts, closure.facts)
            texts = [seen.read(path) for path in closure.tried]
            types = tiling_text.registered(texts)
            types.update(word.decode() for text in texts for word in _FUNCTIONS_FOR.findall(text))
            return _Part(compiled, {path: seen.fact(path) for path in closure.tried}, frozenset(types))

        return self._build.records.remember(name, {"the sources": (sources, folders, near, shared)}, _Part, scan)
