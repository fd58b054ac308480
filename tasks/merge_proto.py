"""Merge the selected ops' graph prototypes into one header. Kernels do not need it."""

from opkiln.engine.steps import Step
from opkiln.pipeline.build import Build
lazy from opkiln.pipeline import op_infos


def steps(build: Build) -> list[Step]:
    project = build.project
    headers = [header for op in build.selection.known_ops if build.selection.has(op) for header in op.protos]
    return [
        Step(
            "merge_proto",
            inputs=lambda: {"the set of prototypes": (headers, project.extra_protos), "the name": project.name},
            run=lambda: op_infos.merge_protos(build, headers),
        )
    ]
