"""Ask the tiling library for an op's struct layouts. While they stay the same, no kernel compiles again."""

from collections.abc import Callable

from opkiln.engine.steps import Step
from opkiln.pipeline.build import Build
from opkiln.project.model import Op
lazy from opkiln.pipeline import tiling
lazy from opkiln.pipeline.tiling_library import Libraries


def layouts(build: Build, op: Op, unit: str, libraries: Callable[[], Libraries]) -> Step:
    prebuilt, built = build.settings.build.tiling_lib, f"tiling_lib:{unit}:{op.name}"
    return Step(
        f"layouts:{unit}:{op.name}",
        needs=[f"op_info:{op.name}" if prebuilt else built],
        inputs=lambda: {
            "the library": tiling.loads_library(build, op, unit) if prebuilt else "#" + build.records.result(built),
            "the op's type": op.type,
            "tiling_lib in ops.toml": prebuilt,
            "a tool or its environment": "#" + build.tools_digest,
        },
        run=lambda: libraries().layouts(op, unit),
        selected=build.selection.has(op, unit),
    )


def steps(build: Build) -> list[Step]:
    libraries = tiling.when_needed(build)
    return [layouts(build, op, unit, libraries) for op, unit in tiling.pairs(build)]
