"""Compare a tree before and after one change, for each op, kernel and direct kernel.

An op is unaffected if discovery says the same of it before and after, and no file that it can read, or can look for
in vain, has changed. Then it read the same files before, so only the tree after the change need be searched.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from functools import cached_property

from msgspec.structs import replace

from ...engine.files import ABSENT, ASSUMED, SOME_FILE, SOME_FOLDER, Facts, Files, Observer
from ...engine.includes import Closure, Search, paths_in
from ...errors import KilnError
from ...project import ops_toml, settings
from ...project.discovery import discover
from ...project.globs import from_root, is_within
from ...project.kernels import Direct
from ...project.model import Op, Target
from ...project.shards import Kernel
from ...toolchains.cxx import is_outside
from ...toolchains.driver_call import compiler_options
from .. import selection
from ..build import Build
from .changes import Change, Touched
from .footprints import Footprints
from .snapshots import Versions, ancestors, snapshot

SETTINGS = "ops.toml"


def first_reason(reasons: Iterable[str]) -> str:
    return next(filter(None, reasons), "")


def _read(facts: Facts) -> Iterator[str]:
    """The files whose content counts."""
    return (path for path, fact in facts.items() if fact not in (ABSENT, SOME_FILE, SOME_FOLDER) and fact[0] != "/")


class _Side:
    """The tree before or after a change. It must be the working folder while this is made, and while it is searched."""

    def __init__(self, build: Build, change: Change, root: str, mirror: str) -> None:
        self.touched = Touched(change.paths, root, mirror)
        self.opaque = Touched(change.opaque, root, mirror)
        self.settings, self.project, self.facts, files = build.settings, build.project, _discovered(build), build.files
        if mirror:
            files = Files()
            self.settings = ops_toml.load() if os.path.exists(SETTINGS) else build.settings
            seen, request = Observer(files), build.request
            third_party = request.third_party and os.path.relpath(request.third_party, root)
            self.project = discover(
                seen,
                self.settings,
                build.known_units,
                experimental=request.experimental,
                third_party=request.third_party if is_within(third_party or ".", "..") else third_party,
                vendor=request.vendor,
            )
            self.facts = seen.facts
        known = {op.name for op in build.selection.known_ops}
        self.footprints = Footprints(self.project, files, build.paths.build, known)
        self.units = build.request.units or self.settings.project.units
        named = tuple(name for name in build.request.ops if name in self.project.ops)
        asked = replace(build.request, ops=named)
        self.selected = selection.select_ops(self.project, asked, ()) if named or not build.request.ops else ()
        self.settings_read = [(path, reason) for path in _read(self.facts) if (reason := self.touched.at(path))]
        self.guessed = [(path, reason) for path in _read(self.facts) if (reason := self.opaque.at(path))]
        self.structs: dict[tuple[str, str], dict[str, str]] = {}  # by op and unit: source -> reason, if it changed
        self.guessed_tiling_source: dict[str, str] = {}  # by unit

    def reason_in(self, closure: Closure, touched: Touched | None = None) -> str:
        touched = touched or self.touched
        on_disk = {path: fact for path, fact in closure.facts.items() if path[0] != ASSUMED}
        files = (path for path, fact in on_disk.items() if fact != SOME_FOLDER and fact[0] != "/")
        return touched.first(files) or first_reason(
            touched.below(path) for path, fact in on_disk.items() if fact[0] == "/"
        )

    def search_tiling_sources(self, units: Iterable[str]) -> None:
        footprints = self.footprints
        for unit in units:
            closures = {path: footprints.tiling_source(path) for path in footprints.tiling_sources(unit)}
            reasons = {path: self.reason_in(closure) for path, closure in closures.items()}
            self.guessed_tiling_source[unit] = first_reason(
                self.reason_in(each, self.opaque) for each in closures.values()
            )
            for op in footprints.ops:
                if op.type and unit in op.targets:
                    sources = footprints.registering(op.type, unit)
                    if sources or _host_tiling(self.settings, op):
                        sources.update(op.targets[unit].tiling_sources)
                    self.structs[op.name, unit] = {path: reasons[path] for path in sorted(sources)}


def _discovered(build: Build) -> Facts:
    record = build.records.get("memo:project")
    assert record
    return record.facts


class Comparison:
    """One change, seen from both sides."""

    def __init__(
        self, build: Build, change: Change, of_ops: dict[str, list[Kernel]], directs: list[tuple[Direct, Search]]
    ) -> None:
        self._build, self._change, self._root = build, change, os.getcwd()
        self._loads_tiling = build.toolchain_name == "cann"
        # A listed name is read from several folders, so one that exists is the likelier.
        self._changed = sorted(map(os.path.relpath, change.paths), key=lambda path: (not os.path.lexists(path), path))
        self._everything = ""
        self._ops: dict[str, str] = {}
        self._kernels: dict[tuple[str, str], str] = {}
        self._directs: dict[str, str] = {}
        try:
            with self._snapshot(change.before) as mirror:
                self._before = self._side(mirror)
            with self._snapshot(change.after) as mirror:
                self._after = self._side(mirror)
                self._later = Touched(change.after, self._root, mirror)  # since the end of the range
                self._everything = self._of_whole_tree()
                for name in build.selection.ops & self._after.project.ops.keys():
                    self._search_op(self._after.project.ops[name], of_ops.get(name, ()))
                for kernel, search in directs:
                    self._directs[kernel.table] = self._directs.get(kernel.table) or self._of_direct(kernel, search)
        except KilnError:  # the tree made no sense at that time, so nothing can have stayed as it was
            touched = Touched(change.paths, self._root)
            self._everything = touched.first((SETTINGS, *_read(_discovered(build)))) or self._changed[0]

    def of_op(self, name: str) -> str:
        """Why all of an op is affected, with or without shards."""
        return self._everything or self._ops.get(name, "")

    def of_kernel(self, kernel: Kernel) -> str:
        return self._kernels.get((kernel.op.name, kernel.unit), "")

    def of_direct(self, name: str) -> str:
        return self._everything or self._directs.get(name, "")

    def _snapshot(self, versions: Versions) -> AbstractContextManager[str]:
        facts = _discovered(self._build)
        listed = (path for path, fact in facts.items() if fact[0] == "/")
        required = (*self._build.project.stage.values(), *self._build.project.host_include_dirs)
        return snapshot(versions, {*listed, *map(os.path.dirname, _read(facts))}, required)

    def _side(self, mirror: str) -> _Side:
        side = _Side(self._build, self._change, self._root, mirror)
        side.search_tiling_sources(self._build.units if self._loads_tiling else ())
        return side

    def _search_op(self, op: Op, now: Iterable[Kernel]) -> None:
        """`now` is what the work tree's definition asks for."""
        before, after, footprints = self._before, self._after, self._after.footprints
        old, definition = before.project.ops.get(op.name), footprints.definition(op)
        reason = after.reason_in(definition) or self._of_pinned_headers(definition)
        newly_selected = op.name in after.selected and op.name not in before.selected
        if reason or not old or _identity(old) != _identity(op) or newly_selected:
            self._ops[op.name] = reason or self._blame(op)
            return
        same_entry = op.definitions == self._build.project.ops[op.name].definitions
        same_entry &= not after.reason_in(definition, self._later)
        for kernel in (replace(each, op=op) for each in now if each.unit in op.targets):
            closure = footprints.kernel(kernel) if same_entry else footprints.any_kernel(op, kernel.unit)
            reason = self._of_sources(kernel, closure) or self._of_target(old, op, kernel.unit)
            if not reason and self._loads_tiling and (forced := _host_tiling(after.settings, op)) is not False:
                reason = self._of_structs(op, kernel.unit)
                reason = "" if reason and not forced and same_entry and footprints.names_own_struct(kernel) else reason
            self._kernels[op.name, kernel.unit] = reason

    def _of_direct(self, kernel: Direct, search: Search) -> str:
        before, after = self._before, self._after
        if (table := after.settings.kernel.get(kernel.table)) is None:
            return ""
        outside = map(after.touched.below, filter(is_outside, table.include_dirs))
        if reason := self._of_closure(after.footprints.direct(search), table.options) or first_reason(outside):
            return reason
        if table != before.settings.kernel.get(kernel.table) or kernel.unit not in (table.units or before.units):
            return SETTINGS
        # The search was made from the work tree's table and template.
        outdated = table != kernel.settings or (table.values and self._later.first(search.sources))
        return self._changed[0] if outdated else ""

    def _of_whole_tree(self) -> str:
        before, after = self._before, self._after
        if after.opaque.at(SETTINGS) or _tools(before.settings) != _tools(after.settings):
            return SETTINGS
        if self._moved_pin and after.project.missing_stage:
            return self._moved_pin
        if before.project.host_include_dirs != after.project.host_include_dirs:
            moved = {*before.project.host_include_dirs} ^ {*after.project.host_include_dirs}
            return after.touched.at(SETTINGS) or first_reason(map(after.touched.below, moved)) or self._changed[0]
        # Nobody knows what a listed CMake or config file said before, and it may have spoken of any op.
        for side in (after, before):
            ops = side.project.ops.values()
            own = {path for op in ops for path in (*op.definitions, *side.project.stage_pins)}
            own |= {path for op in ops for target in op.targets.values() for path in target.config_files}
            folders = {os.path.join(op.folder, "op_host/config") for op in ops}
            folders |= {op.folder for op in ops if not op.by_default}
            for path, reason in side.guessed:
                if path not in own and folders.isdisjoint(ancestors(path)):
                    return reason
        return ""

    def _of_target(self, old: Op, op: Op, unit: str) -> str:
        before, after, target = self._before, self._after, op.targets[unit]
        if unit not in before.units or _host_tiling(before.settings, op) != _host_tiling(after.settings, op):
            return SETTINGS
        config = os.path.join(op.folder, "op_host/config", unit)
        if reason := after.touched.first(target.config_files) or after.opaque.below(config):
            return reason
        if unit not in old.targets or _without_tiling(old.targets[unit]) != _without_tiling(target):
            return after.touched.below(config) or self._blame(op)
        return self._guessed_in.get(op.folder, "") if not op.by_default else ""

    def _of_sources(self, kernel: Kernel, closure: Closure) -> str:
        if reason := self._of_closure(closure, compiler_options(kernel)):
            return reason
        staged = self._after.footprints.tree.staged + "/"
        tried = {
            path.removeprefix(staged) for paths in (closure.tried_first, *closure.tried.values()) for path in paths
        }
        if "**" in tried:
            return first_reason(self._unseen_mounts.values()) or first_reason(map(self._of_moved, self._moved_mounts))
        pairs = ((place, path) for path in sorted(tried) for place in ancestors(path))
        return first_reason(self._unseen_mounts.get(place) or self._of_moved(place, path) for place, path in pairs)

    def _of_moved(self, place: str, path: str = "") -> str:
        """Of a staged path, or of all below a place, if that place shows another folder than before."""
        touched = self._after.touched
        sources = [folder + path.removeprefix(place) for folder in self._moved_mounts.get(place, ())]
        if reason := first_reason(map(touched.below, sources)):
            return reason
        return self._blame(None) if any(map(os.path.exists, sources)) else ""

    def _of_closure(self, closure: Closure, options: Iterable[str]) -> str:
        """The scanner leaves out what flags name by an absolute path."""
        absolute = [path for path, _ in paths_in(options) if path.startswith("/")]
        return self._after.reason_in(closure) or first_reason(map(self._after.touched.below, absolute))

    def _of_structs(self, op: Op, unit: str) -> str:
        before, after = self._before, self._after
        old, new = (side.structs.get((op.name, unit), {}) for side in (before, after))
        library = after.settings.build.tiling_lib
        if reason := first_reason((*new.values(), *old.values())) or (library and after.touched.at(library)):
            return reason
        if old.keys() != new.keys():
            return self._blame(op)
        # An op that has no struct now may have had one in a listed file.
        return self._moved_pin if new else after.guessed_tiling_source[unit] or before.guessed_tiling_source[unit]

    def _of_pinned_headers(self, definition: Closure) -> str:
        if not self._moved_pin:
            return ""
        above = {folder for place in self._after.project.stage.values() for folder in ancestors(place)}
        pinned = above.intersection(self._after.project.host_include_dirs)
        return self._moved_pin if any(not pinned.isdisjoint(ancestors(path)) for path in definition.tried) else ""

    @cached_property
    def _moved_pin(self) -> str:
        return self._after.touched.first((*self._before.project.stage_pins, *self._after.project.stage_pins))

    @cached_property
    def _moved_mounts(self) -> dict[str, list[str]]:
        old, new = self._before.footprints.mounts, self._after.footprints.mounts
        places = (place for place in sorted(old.keys() | new.keys()) if old.get(place) != new.get(place))
        return {place: [side[place] for side in (old, new) if place in side] for place in places}

    @cached_property
    def _unseen_mounts(self) -> dict[str, str]:
        """The places in the staged tree that may have changed in ways that the change does not spell out."""
        gone = (path for path in self._change.opaque if not os.path.lexists(path))  # an op's folder, perhaps
        moved = {os.path.basename(path): os.path.relpath(path, self._root) for path in gone}
        for place, folder in self._after.project.stage.items():
            if is_within(folder, from_root(self._build.paths.build)):  # a task of the user's makes it, from anything
                moved[place] = self._changed[0]
            elif self._moved_pin:  # any of them may be a part of what is pinned
                moved[place] = self._moved_pin
        return moved

    @cached_property
    def _guessed_in(self) -> dict[str, str]:
        guessed = (*self._before.guessed, *self._after.guessed)
        return {folder: reason for path, reason in guessed for folder in ancestors(path)}

    @cached_property
    def _settings_in(self) -> dict[str, str]:
        """By op folder, a changed file that discovery reads there. Under "", one that it reads elsewhere."""
        ops = [op for side in (self._before, self._after) for op in side.project.ops.values()]
        folders, definitions = {op.folder for op in ops}, {path for op in ops for path in op.definitions}
        found: dict[str, str] = {}
        for path, reason in (*self._after.settings_read, *self._before.settings_read):
            if path not in definitions and path not in self._after.project.stage_pins:
                found.setdefault(next((folder for folder in ancestors(path) if folder in folders), ""), reason)
        return found

    def _blame(self, op: Op | None) -> str:
        """The likeliest cause of discovery's saying something else."""
        old, new, read = self._before.settings, self._after.settings, self._settings_in
        in_settings = old.project != new.project or (old.op.get(op.name) != new.op.get(op.name) if op else False)
        return (
            (SETTINGS if in_settings else "")
            or (op and read.get(op.folder))
            or read.get("")
            or (op and self._after.touched.below(op.folder))
            or first_reason(read.values())
            or self._after.touched.at(SETTINGS)
            or self._changed[0]
        )


def _identity(op: Op) -> object:
    return op.type, op.definitions, op.shares_definition, op.group, op.kernel_folder, op.staged_as


def _without_tiling(target: Target) -> Target:
    return replace(target, tiling_sources=())


def _host_tiling(given: settings.Settings, op: Op) -> bool | None:
    return own.host_tiling if (own := given.op.get(op.name)) else None


def _tools(given: settings.Settings) -> settings.BuildSettings:
    """All of [build] but its limits."""
    return replace(given.build, dir="build", jobs=None, timeout=1, memory=None)
