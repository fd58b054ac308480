"""From the settings and the tree to a Project. Every look at the disk goes through the observer."""

import os
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ..engine.files import Observer
from ..errors import KilnError, nearest
from . import cmake, msopgen
from .cmake_text import literal_sets
from .globs import expand, from_root, is_within, matching
from .model import Op, Project
from .op_folders import Draft, read_folder
from .opbase import find_opbase
from .ops_toml import line_of
from .settings import OpSettings, Settings
from .targets import make_target, option_scope
from .tree_config import read_tree_config

_SETTINGS = "ops.toml"


def discover(
    seen: Observer,
    settings: Settings,
    units: Sequence[str],
    *,
    experimental: bool,
    third_party: str | None,
    vendor: str | None,
) -> Project:
    """The working folder is the tree's root. A fault that concerns one op becomes its `problem`; others are raised."""
    settings = replace(settings, build=replace(settings.build, dir=from_root(settings.build.dir)))
    project = settings.project
    declared = root_variables(seen)
    package = declared.get("PKG_NAME", "")
    tree = _Tree(seen, settings, units, package, experimental)

    usual, trial = project.ops, project.experimental
    if trial is None:
        trial = tuple(os.path.normpath(f"experimental/{pattern}") for pattern in usual)
    chosen, others = (trial, usual) if experimental else (usual, trial)
    defaults = tree.folders(chosen)
    tree.add(defaults, tree.folders(project.named))
    if chosen and not any(draft.op.by_default for draft in tree.drafts.values()) and not settings.kernel:
        remedy = "An operator's folder holds op_host/NAME_def.cpp and op_kernel/."
        raise KilnError(f"no operator matches {', '.join(chosen)}", file=_SETTINGS, remedy=remedy)
    if experimental:
        tree.add_dependencies_from(usual)
    tree.check_tables(others)

    stage = {place: from_root(folder) for place, folder in project.stage.items()}
    for place, folder in stage.items():
        if not is_within(folder, settings.build.dir) and not seen.is_folder(folder):  # a task may make it there
            raise KilnError(f"project.stage: {folder} is no folder", file=_SETTINGS, remedy=f"Correct {place!r}.")
    opbase = find_opbase(seen, third_party, stage)
    includes = [path for path in (".", "common/inc", *["op_host"] * ("." in defaults)) if seen.is_folder(path)]
    common_tiling = (*matching(seen, "common/src/op_host", "*.cpp"), *opbase.tiling_sources, *tree.common_tiling)
    return Project(
        ops=tree.ops(),
        name=package if project.name is None else project.name,
        vendor=vendor or project.vendor or tree.vendor or declared.get("VENDOR_NAME") or "custom",
        stage=opbase.stage | stage,
        host_include_dirs=tuple(
            dict.fromkeys((*map(from_root, project.host_include_dirs), *includes, *opbase.include_dirs))
        ),
        common_tiling_sources=common_tiling,
        extra_protos=tuple(matching(seen, "common/inc/op_graph", "*_proto_extend.h")),
        unknown_calls=tree.unknown_calls,
        notices=opbase.notices,
        missing_stage=opbase.missing,
        stage_pins=opbase.pins,
    )


def root_variables(seen: Observer, path: str = cmake.LISTS) -> dict[str, str]:
    """The plain values that the root CMakeLists.txt sets. It fetches and installs, so it is never evaluated."""
    try:
        values = literal_sets(seen.text(path), path) if seen.is_file(path) else {}
    except KilnError:
        return {}
    return {name: ";".join(words) for name, words in values.items() if "$" not in "".join(words)}


class _Tree:
    """The ops found so far."""

    def __init__(
        self, seen: Observer, settings: Settings, units: Sequence[str], package: str, experimental: bool
    ) -> None:
        self.seen, self.settings, self.units = seen, settings, units or settings.project.units
        self.drafts: dict[str, Draft] = {}
        self.unknown_calls: dict[str, str] = {}
        self.option_calls: dict[tuple[str, str], list[cmake.Call]] = {}  # by unit and op type
        self.common_tiling: tuple[str, ...] = ()
        self.vendor: str | None = None
        self.variables = {  # those of an ordinary build of every op
            "ASCEND_OP_NAME": "",
            "BUILD_WITH_INSTALLED_DEPENDENCY_CANN_PKG": "ON",
            "CMAKE_BUILD_TYPE": "Release",
            "ENABLE_BINARY": "ON",
            "ENABLE_EXPERIMENTAL": "ON" if experimental else "OFF",
            "OPHOST_NAME": f"ophost_{package}",
            "PKG_NAME": package,
            f"OPS_{package.upper()}_DIR": ".",
        }

    def folders(self, patterns: Iterable[str]) -> list[str]:
        found = expand(self.seen, map(from_root, patterns), avoid=self.settings.build.dir)
        found = [from_root(os.path.abspath(path)) if is_within(path, "..") else path for path in found]
        return [path for path in found if self.seen.is_folder(path)]

    def add(self, defaults: Sequence[str], named: Sequence[str]) -> None:
        by_default = dict.fromkeys(defaults, True)
        by_default |= {folder: False for folder in named if folder not in by_default}
        if by_default.pop(".", None):
            self._add_flat()
        forced = {folder for folder in by_default if os.path.basename(folder) in self.settings.op}
        context = cmake.Context(self.units, self.variables, self.settings.build.dir)
        evaluated = cmake.evaluate(self.seen, list(by_default), context, forced)
        nothing, no_settings = cmake.Outcome(), OpSettings()
        for folder, is_default in by_default.items():
            outcomes = {unit: evaluated[unit].get(folder, nothing) for unit in self.units}
            outcomes = {unit: outcome for unit, outcome in outcomes.items() if not outcome.skipped}
            own = self.settings.op.get(os.path.basename(folder), no_settings)
            if outcomes and (draft := read_folder(self.seen, folder, outcomes, own)):
                self._admit(replace(draft, op=replace(draft.op, by_default=is_default)))
        shared = {*defaults, *map(os.path.dirname, defaults)}
        for unit, by_folder in evaluated.items():
            for folder in sorted(by_folder):
                self._note_calls(unit, by_folder[folder].calls, for_all=folder in shared)

    def add_dependencies_from(self, patterns: Sequence[str]) -> None:
        """An experimental op may depend on an ordinary one."""
        spare: dict[str, str] | None = None
        while missing := {name for each in self.drafts.values() for name in each.op.dependencies} - self.drafts.keys():
            if spare is None:
                spare = {os.path.basename(folder): folder for folder in reversed(self.folders(patterns))}
            if not (folders := [spare.pop(name) for name in sorted(missing) if name in spare]):
                break
            self.add((), folders)

    def check_tables(self, other_patterns: Sequence[str]) -> None:
        """A table may be for an op on the other side of --experimental."""
        if unknown := [name for name in self.settings.op if name not in self.drafts]:
            known = {*self.drafts, *map(os.path.basename, self.folders(other_patterns))}
            for name in unknown:
                if name not in known:
                    text = self.seen.text(_SETTINGS) if self.seen.is_file(_SETTINGS) else ""
                    line, remedy = line_of(text, ("op", name)), nearest(name, known)
                    raise KilnError(f"there is no operator {name!r}", file=_SETTINGS, line=line, remedy=remedy)

    def ops(self) -> dict[str, Op]:
        config = read_tree_config(self.seen)
        by_type: dict[str | None, list[Op]] = {}
        for draft in self.drafts.values():
            by_type.setdefault(draft.op.type, []).append(draft.op)
        ops, notices = {}, dict(config.near_misses({op_type for op_type in by_type if op_type}))
        for name, draft in self.drafts.items():
            op, allowed = draft.op, own.units if (own := self.settings.op.get(name)) else None
            targets = {}
            for unit, part in draft.units.items():
                if op.type and (allowed is None or unit in allowed):
                    adding = [call for scope in ("ALL", op.type) for call in self.option_calls.get((unit, scope), ())]
                    if not op.by_default:
                        adding += [call for call in part.calls if option_scope(call) in ("ALL", op.type)]
                    targets[unit] = make_target(self.seen, op, unit, part, adding, config, self.settings)
            problem = op.problem or self._clash(op, by_type[op.type]) or self._unknown_dependency(op)
            ops[name] = replace(op, targets=targets, problem=problem, notice=notices.get(op.type or "", ""))
        return ops

    def _add_flat(self) -> None:
        presets = {"vendor_name": msopgen.VENDOR} | msopgen.preset_variables(self.seen)
        context = cmake.Context(self.units, self.variables | presets | {"ENABLE_TEST": "OFF"}, self.settings.build.dir)
        evaluated = cmake.evaluate(self.seen, ["."], context)
        outcomes = {unit: evaluated[unit].get(".", cmake.Outcome()) for unit in self.units}
        flat = msopgen.read_flat(self.seen, outcomes, self.settings)
        self.common_tiling, self.vendor = flat.common_tiling_sources, flat.vendor or presets["vendor_name"]
        for draft in flat.drafts:
            self._admit(draft)
        for unit, outcome in outcomes.items():
            self._note_calls(unit, outcome.calls, for_all=True)

    def _admit(self, draft: Draft) -> None:
        first = self.drafts.setdefault(draft.op.name, draft)
        if first is not draft and first.op.by_default == draft.op.by_default:
            places = " and ".join(op.definitions[0] if op.folder == "." else op.folder for op in (first.op, draft.op))
            remedy = f"Rename one, or leave it out of `ops` in {_SETTINGS}."
            problem = str(KilnError(f"two operators are named {draft.op.name!r}: {places}", remedy=remedy))
            self.drafts[draft.op.name] = replace(first, op=replace(first.op, problem=problem))

    def _note_calls(self, unit: str, calls: Iterable[cmake.Call], *, for_all: bool) -> None:
        """Options from an op that is built only when named stay its own: a selection must not change other ops."""
        for call in calls:
            if call.name == "unknown":
                self.unknown_calls.setdefault(call.words[0], f"{call.file}:{call.line}")
            elif for_all and (scope := option_scope(call)):
                self.option_calls.setdefault((unit, scope), []).append(call)

    def _clash(self, op: Op, same_type: Sequence[Op]) -> str:
        rivals = (other for other in same_type if other is not op and (other.by_default or not op.by_default))
        if op.type is None or (rival := next(rivals, None)) is None:
            return ""
        cause = f"defines {op.type}, and so does {rival.definitions[0]}"
        return str(KilnError(cause, file=op.definitions[0], remedy="Give each operator a type of its own."))

    def _unknown_dependency(self, op: Op) -> str:
        for name in op.dependencies:
            if name not in self.drafts:
                calls = (call for part in self.drafts[op.name].units.values() for call in part.calls)
                file, line = next(((call.file, call.line) for call in calls if name in call.words), (_SETTINGS, None))
                cause = f"{op.name} depends on {name!r}, which is no operator"
                return str(KilnError(cause, file=file, line=line, remedy=nearest(name, self.drafts)))
        return ""
