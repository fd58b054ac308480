"""Write the module through which the vendor's driver compiles an op."""

from opkiln.engine.steps import Step
from opkiln.pipeline.build import Build
from opkiln.project.model import Op
lazy from opkiln.pipeline import handouts


def gen_impl(build: Build, op: Op, unit: str) -> Step:
    return Step(
        f"gen_impl:{unit}:{op.name}",
        needs=[f"op_info:{op.name}"],
        inputs=lambda: {
            "the definition": build.definition_digest(op),
            "the op's settings": (op.staged_as, op.targets, op.notice),
        },
        run=lambda: handouts.write_adapter(build, op, unit),
        selected=build.selection.has(op, unit),
    )


def steps(build: Build) -> list[Step]:
    return [gen_impl(build, op, unit) for op, unit in build.selection.pairs]
