"""The action that describes ops with our own OpDef header: compile their definitions, and run the result."""

from collections.abc import Sequence

from ...engine.actions import DEPS, OUT, SCRATCH, WORK, Action, place
from ...engine.includes import Search
from ...engine.tree import BUILD
from ...project.model import Op
from ..cxx import CXX, TOOL, Cxx
from . import sources

_PROGRAM = f"{BUILD}/describe.cpp"
_HEADERS = f"{place('opkiln')}/toolchains/opdef/include"


def search(ops: Sequence[Op], cxx: Cxx) -> Search:
    definitions = tuple(path for op in ops for path in op.definitions)
    folders = (*(path.rpartition("/")[0] for path in definitions), *cxx.include_dirs)
    return Search(definitions, cxx.include_dirs, widen_to=tuple({folder: 0 for folder in folders if folder.strip(".")}))


def action(ops: Sequence[Op], cxx: Cxx) -> Action:
    """Leaves the dump of `ops[i]` in the output folder, under the name i."""
    text = sources.program([[f"../{path}" for path in op.definitions] for op in ops])
    flags = ("-std=c++17", "-O0", "-w", f"-I{_HEADERS}", *cxx.include_flags, "-MD", "-MF", f"{DEPS}/describe.d")
    link = ("-o", f"{WORK}/describe", *sources.LENIENT_LINK_FLAGS)
    commands = (CXX, *cxx.flags, *flags, _PROGRAM, *link), (f"{SCRATCH}/{WORK}/describe", OUT)
    files = {_PROGRAM: text.encode()}
    return Action(commands, (TOOL,), search(ops, cxx), files, cxx.env, inherits_env=True, notes=cxx.notes)
