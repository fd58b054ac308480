"""Stage every op's kernel sources, whatever is selected: kernels include their siblings."""

from opkiln.engine.steps import Step
from opkiln.pipeline.build import Build
lazy from opkiln.pipeline import staging


def copy_src(build: Build, place: str) -> Step:
    return Step(
        f"copy_src:{place}",
        inputs=lambda: {"the source folder": build.mounts[place]},
        run=lambda: staging.stage(build, place),
    )


def steps(build: Build) -> list[Step]:
    places = [op.staged_as for op in build.selection.known_ops if op.kernel_folder]
    return [copy_src(build, place) for place in dict.fromkeys([*places, *build.project.stage])]
