"""Make the simulator image of each direct kernel with `sim = true`; a mixed kernel has one for each core."""

from opkiln.engine.steps import Step
from opkiln.pipeline.build import Build
lazy from opkiln.pipeline import kernels
lazy from opkiln.pipeline.images import Images


def steps(build: Build) -> list[Step]:
    if not any(table.sim for table in build.settings.kernel.values()):
        return []
    images, wanted = Images(build), [kernel for kernel in kernels.kernels_of(build) if kernel.settings.sim]
    members = ((kernel, images.step(kernel, part)) for kernel in wanted for part in kernel.parts)
    return kernels.steps_by_table("sim", members)
