"""Which ops and units a run builds, and which others it only keeps for as long as they are current."""

from collections.abc import Iterable
from functools import cached_property

from msgspec import Struct

from ..errors import KilnError, nearest
from ..project.model import Op, Project
from ..project.request import Request


class Selection(Struct, frozen=True, dict=True):
    units: tuple[str, ...]  # to build
    ops: frozenset[str]
    known_units: tuple[str, ...]  # those, and the ones that an earlier run left
    known_ops: tuple[Op, ...]

    @cached_property
    def pairs(self) -> list[tuple[Op, str]]:
        """Each known op with each known unit that it might support."""
        return [(op, unit) for unit in self.known_units for op in self.known_ops if op.type and unit in op.targets]

    def has(self, op: Op, unit: str | None = None) -> bool:
        return op.name in self.ops and (unit is None or unit in self.units)


def is_partial(request: Request) -> bool:
    """Only a run that asks for everything may remove what it does not ask for."""
    narrowed = request.units or request.ops or request.dtypes or request.only is not None
    return bool(narrowed) or not {"binary", "package"} & {*request.tasks}


def named_in_tasks(request: Request, names: Iterable[str]) -> list[str]:
    """`compile:ascend950:add` selects its unit and its op, configured or not."""
    parts = {part for task in request.tasks for part in task.split(":")[1:3]}
    return [name for name in names if name in parts]


def select_ops(project: Project, request: Request, kernels: Iterable[str]) -> frozenset[str]:
    for name in request.ops:
        if name not in project.ops and name not in kernels:
            raise KilnError(f"--ops: there is no operator {name!r}", remedy=nearest(name, [*project.ops, *kernels]))
    wanted = [name for name, op in project.ops.items() if (name in request.ops if request.ops else op.by_default)]
    wanted += named_in_tasks(request, project.ops)
    selected: set[str] = set()
    while wanted:
        if (name := wanted.pop()) not in selected and name in project.ops:
            selected.add(name)
            wanted += project.ops[name].dependencies
    return frozenset(selected if request.only is None else selected & request.only)


def refuse_problems(selection: Selection) -> None:
    """Discovery's complaints count only against what is selected."""
    problems = [
        problem
        for op in selection.known_ops
        if selection.has(op)
        for problem in (op.problem, *(op.targets[unit].problem for unit in selection.units if unit in op.targets))
        if problem
    ]
    if problems:
        raise KilnError("\n".join(dict.fromkeys(problems)))
