"""Compile an op for a unit. Its shards become tasks only when this one record, its seal, no longer holds."""

from opkiln.engine.steps import Step
from opkiln.pipeline.build import Build
from opkiln.pipeline.compiled import flags_for
from opkiln.project.model import Op
lazy from opkiln.pipeline import compiling, tiling


def compile_op(build: Build, op: Op, unit: str) -> Step:
    return Step(
        f"compile:{unit}:{op.name}",
        needs=[f"op_info:{op.name}", *tiling.needs(build, op, unit)],
        after=["copy_src", f"gen_impl:{unit}:{op.name}", f"gen_bin_scripts:{unit}:{op.name}"],
        inputs=lambda: {
            "the definition": build.definition_digest(op),
            "the op's settings": (op.staged_as, op.targets[unit], build.settings.op.get(op.name)),
            "the flags": flags_for(build, op, unit),
            "a tool or its environment": "#" + build.tools_digest,
            "the tiling library": tiling.inputs(build, op, unit),
        },
        members=lambda: compiling.shard_steps(build, op, unit, *flags_for(build, op, unit)),
        run=lambda: compiling.gather(build, op, unit, *flags_for(build, op, unit)),
        selected=build.selection.has(op, unit),
    )


def steps(build: Build) -> list[Step]:
    return [compile_op(build, op, unit) for op, unit in build.selection.pairs]
