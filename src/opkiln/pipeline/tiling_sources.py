"""Which host sources register each op's tiling structs. The answer is the same whatever is selected."""

import os
from collections.abc import Iterable
from functools import cache, partial

from msgspec import Struct

from ..engine import digest
from ..engine.files import ABSENT, Facts, Observer, add_facts
from ..project.globs import join, matching
from ..project.model import Op
from .build import Build
lazy from ..engine.includes import Scanner
lazy from ..toolchains.cann import tiling_actions, tiling_text

OBJECTS = "memo:tiling_object"
_SCANS = "memo:tiling_source"


class Sources(Struct, frozen=True, array_like=True):
    """Of one op's library, besides the common ones."""

    first: tuple[str, ...]  # those of the ops that register its structs
    near: tuple[str, ...]  # those of the ops that these include or depend on, linked if a symbol is missing


class Index(Struct, frozen=True):
    libraries: dict[str, dict[str, Sources]]  # unit -> op; only the ops that have a host struct
    digest: str  # of the list of all tiling sources


class _Scan(Struct, frozen=True, array_like=True):
    registered: list[str] = []
    nested: list[str] = []
    folders: list[str] = []  # of the files that it may include


def index(build: Build) -> Index:
    forced = sorted(name for name, own in build.settings.op.items() if own.host_tiling)
    build.project  # noqa: B018  # its record is read next
    inputs = {"the project": "#" + build.records.result("memo:project"), "host_tiling": forced}
    return build.records.remember("memo:tiling", inputs, Index, partial(_index, build, forced))


def of_op(op: Op, unit: str, seen: Observer) -> tuple[str, ...]:
    """A folder with no definition has no targets, yet may hold tiling code for others."""
    if op.type is None:
        return tuple(matching(seen, join(op.folder, "op_host"), "*_tiling*.cpp"))
    return op.targets[unit].tiling_sources if unit in op.targets else ()


def _index(build: Build, forced: list[str], seen: Observer) -> Index:
    facts: Facts = {}
    scanner, ops = Scanner(build.tree), build.project.ops

    @cache
    def scan(source: str) -> _Scan:
        name, inputs = f"{_SCANS}:{source}", {"the include path": build.project.host_include_dirs}
        found = build.records.remember(name, inputs, _Scan, partial(_scan, build, scanner, source))
        record = build.records.get(name)
        add_facts(facts, record.facts if record else {source: build.files.fact(source)})
        return found

    common = [scan(source) for source in build.project.common_tiling_sources]
    own = {unit: {op.name: of_op(op, unit, seen) for op in ops.values()} for unit in build.known_units}
    libraries = {}
    for unit, sources in own.items():
        finder = _Finder(ops, sources, {name: list(map(scan, paths)) for name, paths in sources.items()}, common)
        found = {op.name: finder.sources(op, op.name in forced) for op in ops.values() if unit in op.targets}
        libraries[unit] = {name: sources for name, sources in found.items() if sources}
    _keep_briefly(facts, seen)
    _forget_removed_sources(build)
    return Index(libraries, digest.of_value([(op.name, op.by_default) for op in ops.values()]) + digest.of_value(own))


def _scan(build: Build, scanner: Scanner, source: str, seen: Observer) -> _Scan:
    closure = scanner.closure(tiling_actions.search(source, build.project.host_include_dirs))
    add_facts(seen.facts, closure.facts)
    # The scanner stays inside the tree.
    files = [seen.read(path) for path in closure.tried or [source] if seen.is_file(path)]
    folders = {os.path.dirname(path) for path in closure.tried}
    return _Scan(sorted(tiling_text.registered(files)), sorted(tiling_text.nested(files)), sorted(folders))


class _Finder:
    """The ops of one unit, by what they register."""

    def __init__(
        self, ops: dict[str, Op], paths: dict[str, tuple[str, ...]], scans: dict[str, list[_Scan]], common: list[_Scan]
    ) -> None:
        self._ops, self._paths, self._scans = ops, paths, scans
        self._order = {name: number for number, name in enumerate(ops)}
        self._by_folder = {op.folder: op.name for op in ops.values()}
        self._common = {name for scan in common for name in scan.registered}
        self._nested_in_common = {name for scan in common for name in scan.nested}
        self._providers: dict[str, set[str]] = {}
        for op, found in scans.items():
            for name in (name for scan in found for name in scan.registered):
                self._providers.setdefault(name, set()).add(op)

    def sources(self, op: Op, forced: bool) -> Sources | None:
        def providers(name: str) -> set[str]:
            """An op that is built only when named is no part of any other's library."""
            found = self._providers.get(name, ())
            return {each for each in found if self._ops[each].by_default or each in (op.name, *op.dependencies)}

        first = providers(op.type or "") | ({op.name} if forced else set())
        if not first and op.type not in self._common:
            return None
        while True:
            nested = self._nested_in_common.union(*(scan.nested for name in first for scan in self._scans[name]))
            found = [providers(name) for name in nested - self._common]
            if not (more := {name for names in found if not names & first for name in names}):
                break
            first |= more
        near = {op.name, *(name for each in (op.name, *first) for name in self._ops[each].dependencies)}
        near.update(self._owner(folder) for name in first for scan in self._scans[name] for folder in scan.folders)
        return Sources(self._listed(first), self._listed((near - first) & self._ops.keys()))

    def _owner(self, folder: str) -> str:
        while folder and folder not in self._by_folder:
            folder = folder.rpartition("/")[0]
        return self._by_folder.get(folder, "")

    def _listed(self, names: Iterable[str]) -> tuple[str, ...]:
        """In the tree's order, because the first registration of a name wins."""
        ordered = sorted(names, key=self._order.__getitem__)
        return tuple(dict.fromkeys(path for name in ordered for path in self._paths[name]))


def _keep_briefly(facts: Facts, seen: Observer) -> None:
    """Every build checks these. One folder's listing stands for all the includes that were not found below it."""
    for path, fact in facts.items():
        if fact != ABSENT or path.startswith(("/", "../")):
            add_facts(seen.facts, {path: fact})
            continue
        while (parent := os.path.dirname(path)) and seen.files.kind(parent) == ABSENT:
            path = parent
        if parent and os.path.basename(path) not in seen.files.listing(parent):
            seen.fact(parent)
        else:  # the root's listing changes too often
            seen.kind(path)


def _forget_removed_sources(build: Build) -> None:
    for kind in (_SCANS, OBJECTS):
        for name in build.records.names(kind):
            if build.files.kind(name.removeprefix(f"{kind}:")) == ABSENT:
                build.scheduler.discard(name)
