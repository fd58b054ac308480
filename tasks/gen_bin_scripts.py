"""Write an op's binary JSON, and for each shard its parameters and a script that repeats its compile by hand."""

from opkiln.engine.steps import Step
from opkiln.pipeline.build import Build
from opkiln.pipeline.compiled import flags_for
from opkiln.project.model import Op
lazy from opkiln.pipeline import handouts


def gen_bin_scripts(build: Build, op: Op, unit: str) -> Step:
    return Step(
        f"gen_bin_scripts:{unit}:{op.name}",
        needs=[f"op_info:{op.name}"],
        inputs=lambda: {
            "the definition": build.definition_digest(op),
            "the op's settings": (op.staged_as, op.targets[unit]),
            "the flags": flags_for(build, op, unit)[0],
            "the toolchain": (build.toolchain.name, build.toolchain.keyed_env),
        },
        run=lambda: handouts.write_shard_files(build, op, unit, flags_for(build, op, unit)[0]),
        selected=build.selection.has(op, unit),
    )


def steps(build: Build) -> list[Step]:
    return [gen_bin_scripts(build, op, unit) for op, unit in build.selection.pairs]
