"""Write a unit's index, of the ops that are current: selected or not."""

from opkiln.engine.steps import Step
from opkiln.pipeline.build import Build
lazy from opkiln.pipeline import configs


def binary_info_config(build: Build, unit: str) -> Step:
    op_configs = {f"op_config:{unit}:{op.name}": op for op, other in build.selection.pairs if other == unit}
    return Step(
        f"binary_info_config:{unit}",
        needs=[name for name, op in op_configs.items() if build.selection.has(op, unit)],
        inputs=lambda: {"the set of kernels": build.scheduler.current(op_configs)},
        run=lambda: configs.write_index(build, unit, list(build.scheduler.current(op_configs))),
    )


def steps(build: Build) -> list[Step]:
    return [binary_info_config(build, unit) for unit in build.known_units]
