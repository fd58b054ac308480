"""Compile and run each op's definition, for its section of the op info of every unit."""

from opkiln.engine.steps import Step
from opkiln.pipeline.build import Build
from opkiln.pipeline.definitions import Definitions
from opkiln.project.model import Op


def op_info(build: Build, op: Op, definitions: Definitions) -> Step:
    return Step(
        f"op_info:{op.name}",
        inputs=lambda: {
            "the definition": (op.definitions, op.type, op.shares_definition, op.group),
            "the include path": build.project.host_include_dirs,
            "a tool or its environment": "#" + build.tools_digest,
        },
        run=lambda: definitions.describe(op),
        selected=build.selection.has(op),
    )


def steps(build: Build) -> list[Step]:
    definitions = Definitions(build)
    return [op_info(build, op, definitions) for op in build.selection.known_ops if op.definitions]
