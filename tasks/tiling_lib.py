"""Build the host tiling library of each op that registers a struct on the host, unless one is given."""

from collections.abc import Callable

from opkiln.engine.steps import Step
from opkiln.pipeline.build import Build
from opkiln.project.model import Op
lazy from opkiln.pipeline import tiling
lazy from opkiln.pipeline.tiling_library import Libraries


def tiling_lib(build: Build, op: Op, unit: str, libraries: Callable[[], Libraries]) -> Step:
    return Step(
        f"tiling_lib:{unit}:{op.name}",
        needs=[f"op_info:{op.name}"],
        inputs=lambda: {
            "whether the kernel loads it": tiling.loads_library(build, op, unit),
            "the tiling sources": (tiling.index(build).libraries[unit][op.name], build.project.common_tiling_sources),
            "the include path": build.project.host_include_dirs,
            "a tool or its environment": "#" + build.tools_digest,
        },
        run=lambda: libraries().link(op, unit),
        selected=build.selection.has(op, unit),
    )


def steps(build: Build) -> list[Step]:
    pairs = [] if build.settings.build.tiling_lib else tiling.pairs(build)
    libraries = tiling.when_needed(build)
    return [tiling_lib(build, op, unit, libraries) for op, unit in pairs]
