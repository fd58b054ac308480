"""What one op's folder holds, given what its CMake files call."""

import os
from collections.abc import Sequence

from msgspec import Struct

from ..engine.files import Observer
from ..errors import KilnError
from .chips import unit_named
from .cmake import Call, Outcome
from .cmake_text import REGISTERING, by_keyword
from .globs import join, matching
from .model import Op
from .op_types import types_in
from .settings import GROUPS, OpSettings

_KEYWORDS = "OPTYPE", "ACLNNTYPE", "DEPENDENCIES", "COMPUTE_UNIT", "TILING_DIR", "DISABLE_IN_OPP", "HOSTCPU"


class UnitDraft(Struct, frozen=True):
    calls: tuple[Call, ...] = ()
    tiling_sources: tuple[str, ...] = ()
    source: str | None = None
    problem: str = ""


class Draft(Struct, frozen=True):
    """An op whose targets are still to be worked out."""

    op: Op
    units: dict[str, UnitDraft]


def names_unit(words: Sequence[str], unit: str) -> bool:
    """Trees also name units that we have never heard of; those are simply not this one."""
    return any(_unit_or_none(word) == unit for word in words)


def _unit_or_none(word: str) -> str | None:
    try:
        return unit_named(word)
    except KilnError:
        return None


def read_folder(seen: Observer, folder: str, outcomes: dict[str, Outcome], own: OpSettings) -> Draft | None:
    """`outcomes` are by unit. None if the folder holds no op."""
    name = os.path.basename(folder)
    calls = tuple(dict.fromkeys(call for outcome in outcomes.values() for call in outcome.calls))
    registration = next((call for call in calls if call.name in REGISTERING), None)
    kernel_folder = own.kernel_folder or join(folder, "op_kernel")
    has_kernel = seen.is_folder(kernel_folder)
    failures = {unit: cmake_problem(outcome, name, own) for unit, outcome in outcomes.items()}
    problem = next(iter(failures.values())) if all(failures.values()) else ""

    definitions: dict[str, str] = {}
    types: dict[str, str] = {}
    try:
        definitions = _definitions(seen, folder, registration)
        if own.definitions is not None:
            definitions = dict.fromkeys(own.definitions, next(iter(definitions.values()), "aclnn"))
        for path in sorted(definitions, key=lambda path: os.path.basename(path) != f"{name}_def.cpp"):
            types |= {found: path for found in types_in(seen.text(path)) if found not in types}
        if definitions and has_kernel and not (types or own.type):
            remedy = f"Add OP_ADD(Type), or set `type` in [op.{name}] of ops.toml."
            raise KilnError("has no OP_ADD", file=next(iter(definitions)), remedy=remedy)
    except KilnError as error:
        problem = problem or str(error)
    if not (registration or definitions or has_kernel or (problem and seen.is_folder(join(folder, "op_host")))):
        return None

    op_type = (own.type or next(iter(types), None)) if definitions else None
    op = Op(
        name=name,
        folder=folder,
        kernel_folder=kernel_folder if has_kernel else None,
        staged_as=name,
        type=op_type,
        definitions=tuple(definitions),
        shares_definition=len(types) > 1,
        group=own.group or definitions.get(types.get(op_type or "", "")) or next(iter(definitions.values()), "aclnn"),
        dependencies=_dependencies(calls) if own.dependencies is None else own.dependencies,
        protos=tuple(matching(seen, join(folder, "op_graph"), "*_proto.h")),
        problem=problem,
    )
    units = {
        unit: UnitDraft(outcome.calls, _tiling_sources(seen, folder, outcome.calls, unit), problem=failures[unit])
        for unit, outcome in outcomes.items()
    }
    return Draft(op, units)


def cmake_problem(outcome: Outcome, name: str, own: OpSettings) -> str:
    """A fork's files may need more of its own CMake than we evaluate, so the settings can stand in for them."""
    if not outcome.problem or own.definitions is not None:
        return ""
    return f"{outcome.problem}\n  Mend it, or set `definitions` in [op.{name}] of ops.toml to build without it."


def _definitions(seen: Observer, folder: str, registration: Call | None) -> dict[str, str]:
    """Each definition file, and its group."""
    host = join(folder, "op_host")
    given = by_keyword(registration.words if registration else (), *_KEYWORDS)
    if registration is None or not given["OPTYPE"]:
        paths = matching(seen, host, "*_def.cpp")
        return {path: "aclnn" for path in paths if not path.endswith("_aicpu_def.cpp")}
    if len(given["OPTYPE"]) != len(given["ACLNNTYPE"]):
        raise registration.error("OPTYPE and ACLNNTYPE differ in length", "Give one ACLNNTYPE for each OPTYPE.")
    definitions: dict[str, str] = {}
    for word, group in zip(given["OPTYPE"], given["ACLNNTYPE"], strict=True):
        if group not in GROUPS:
            raise registration.error(f"unknown ACLNNTYPE {group!r}", f"Choose from: {', '.join(GROUPS)}")
        definitions |= dict.fromkeys(matching(seen, host, f"{word}_def*.cpp"), group)
    return definitions


def _dependencies(calls: Sequence[Call]) -> tuple[str, ...]:
    names: list[str] = []
    for call in calls:
        if call.name in REGISTERING:
            names += by_keyword(call.words, *_KEYWORDS)["DEPENDENCIES"]
        elif call.name == "add_dependent_ops":
            names += call.words
    return tuple(dict.fromkeys(names))


def _tiling_sources(seen: Observer, folder: str, calls: Sequence[Call], unit: str) -> tuple[str, ...]:
    host = join(folder, "op_host")
    sources = matching(seen, host, "*_tiling*.cpp")
    for call in calls:
        if call.name in REGISTERING:
            given = by_keyword(call.words, *_KEYWORDS)
            if unit in given["COMPUTE_UNIT"][: len(given["TILING_DIR"])]:
                inner = given["TILING_DIR"][given["COMPUTE_UNIT"].index(unit)]
                sources += matching(seen, join(host, inner), "*_tiling*.cpp")
        elif call.name == "target_sources" and call.words and call.words[0].endswith("_tiling_obj"):
            sources += [call.path(word) for word in call.words[1:] if word.endswith((".cpp", ".cc"))]
    return tuple(dict.fromkeys(sources))
