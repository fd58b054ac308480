"""Flat projects, as msopgen makes them: one op_host and one op_kernel for all ops."""

import os
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from ..engine.files import Observer
from ..errors import KilnError
from .cmake import ROOT, Call, Outcome
from .cmake_text import by_keyword
from .globs import is_within, join, matching
from .model import Op
from .op_folders import Draft, UnitDraft, cmake_problem, names_unit
from .op_types import snake_case, types_in
from .settings import OpSettings, Settings
from .tree_config import decode_json

PRESETS = "CMakePresets.json"
VENDOR = "customize"
_SOURCES = ".cpp", ".cc", ".cxx"


class _Preset(Struct, rename="camel"):
    name: str = ""
    cache_variables: dict[str, Any] = {}


class _Presets(Struct, rename="camel"):
    configure_presets: list[_Preset] = []


class Flat(Struct, frozen=True):
    drafts: list[Draft]
    common_tiling_sources: tuple[str, ...]
    vendor: str | None


def preset_variables(seen: Observer, path: str = PRESETS) -> dict[str, str]:
    """The cache variables of the preset `default`, or else of the first."""
    if not seen.is_file(path):
        return {}
    presets = decode_json(seen.text(path), _Presets, path).configure_presets
    preset = min(presets, key=lambda preset: preset.name != "default", default=_Preset())
    values = {
        name: given.get("value") if isinstance(given, dict) else given for name, given in preset.cache_variables.items()
    }
    return {name: str(value) for name, value in values.items() if value is not None}


def read_flat(seen: Observer, outcomes: dict[str, Outcome], settings: Settings) -> Flat:
    """`outcomes` are those of the root folder, by unit."""
    calls = tuple(dict.fromkeys(call for outcome in outcomes.values() for call in outcome.calls))
    sources = _sources(calls, "opbuild", "npu_op_code_gen", avoid=settings.build.dir)
    sources = sources or [path for path in matching(seen, "op_host", "*") if path.endswith(_SOURCES)]
    tiling_calls = [call for call in calls if "TILING" in call.words[1:2] or "cust_optiling" in call.words[:1]]
    tiling = (
        _sources(tiling_calls, "npu_op_library", "add_library", "target_sources", avoid=settings.build.dir) or sources
    )
    types = {path: types_in(seen.text(path)) for path in sources}
    helpers: dict[str, list[str]] = {}  # a definition may name tiling functions that lie in a file beside it
    for path in sources:
        if not types[path]:
            helpers.setdefault(os.path.dirname(path), []).append(path)

    drafts = []
    for path, op_type in [(source, found) for source in sources for found in types[source]]:
        name = snake_case(op_type)
        own = settings.op.get(name) or OpSettings()
        definitions = own.definitions or (path, *helpers.get(os.path.dirname(path), ()))
        kernel_folder = own.kernel_folder or _kernel_folder(calls)
        op = Op(
            name=name,
            folder=".",
            kernel_folder=kernel_folder if seen.is_folder(kernel_folder) else None,
            staged_as=name if own.kernel_folder else "op_kernel",
            type=own.type or op_type,
            definitions=definitions,
            shares_definition=len(types[path]) > 1 or bool(own.definitions),
            group=own.group or "aclnn",
            dependencies=own.dependencies or (),
        )
        own_tiling = tuple(source for source in definitions if source in tiling)
        units = {unit: _unit_draft(op, unit, outcome, own_tiling, own) for unit, outcome in outcomes.items()}
        drafts.append(Draft(op, units))
    if not drafts and (problem := next((each.problem for each in outcomes.values() if each.problem), "")):
        raise KilnError(problem)
    claimed = {path for draft in drafts for path in draft.op.definitions}
    package = next((call.words[0] for call in calls if call.name == "npu_op_package" and call.words), None)
    return Flat(drafts, tuple(path for path in tiling if path not in claimed), package)


def _sources(calls: Sequence[Call], *names: str, avoid: str) -> list[str]:
    paths = (call.path(word) for call in calls if call.name in names for word in call.words if word.endswith(_SOURCES))
    return list(dict.fromkeys(path for path in paths if not is_within(path, avoid)))


def _kernel_folder(calls: Sequence[Call]) -> str:
    for call in calls:
        if call.name == "npu_op_kernel_library":
            for base in by_keyword(call.words, "SRC_BASE", "TILING_LIBRARY")["SRC_BASE"]:
                return call.path(base)
    return "op_kernel"


def _unit_draft(op: Op, unit: str, outcome: Outcome, tiling: tuple[str, ...], own: OpSettings) -> UnitDraft:
    problem = cmake_problem(outcome, op.name, own)
    entries: dict[tuple[bool, bool], str] = {}  # by whether the call names the type, and the unit
    for call in outcome.calls:
        if call.name != "npu_op_kernel_sources":
            continue
        given = by_keyword(call.words, "OP_TYPE", "KERNEL_DIR", "KERNEL_FILE", "COMPUTE_UNIT")
        types, files, units = given["OP_TYPE"], given["KERNEL_FILE"], given["COMPUTE_UNIT"]
        if (types and op.type not in types) or (units and not names_unit(units, unit)):
            continue
        if bool(types) != bool(files):
            problem = problem or str(call.error("OP_TYPE and KERNEL_FILE must be given together"))
        folder = next(iter(given["KERNEL_DIR"]), ".")
        if folder.startswith(ROOT):
            folder = os.path.relpath(call.path(folder), op.kernel_folder)
        entries[bool(types), bool(units)] = join(folder, files[0] if files else f"{op.name}.cpp")
    source = entries[max(entries)] if entries else None
    is_usual = source == f"{op.name}.cpp" and not max(entries)[0]  # then the definition may name another op file
    return UnitDraft(outcome.calls, tiling, None if is_usual else source, problem)
