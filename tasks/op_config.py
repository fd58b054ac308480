"""Write the list of an op's binaries for one unit."""

from opkiln.engine.steps import Step
from opkiln.pipeline.build import Build
from opkiln.project.model import Op
lazy from opkiln.pipeline import configs


def op_config(build: Build, op: Op, unit: str) -> Step:
    compiled = f"compile:{unit}:{op.name}"
    return Step(
        f"op_config:{unit}:{op.name}",
        needs=[compiled],
        inputs=lambda: {
            "a kernel's JSON": "#" + build.records.result(compiled),
            "the part": build.request.split or "all",
        },
        run=lambda: configs.write_op_config(build, op, unit),
        selected=build.selection.has(op, unit),
    )


def steps(build: Build) -> list[Step]:
    return [op_config(build, op, unit) for op, unit in build.selection.pairs]
