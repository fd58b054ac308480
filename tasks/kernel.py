"""Compile and link the direct kernels of ops.toml, one step for each combination of a template's values."""

from opkiln.engine.steps import Step
from opkiln.pipeline.build import Build
lazy from opkiln.pipeline import kernels


def steps(build: Build) -> list[Step]:
    if not build.settings.kernel:
        return []
    members = ((kernel, kernels.kernel_step(build, kernel)) for kernel in kernels.kernels_of(build))
    return kernels.steps_by_table("kernel", members)
