"""Archive the selection in the toolkit's install layout. Unless it is named, it is only kept while it is current."""

from opkiln.engine.steps import Step
from opkiln.pipeline.build import Build
lazy from opkiln.pipeline.packages import packaging


def steps(build: Build) -> list[Step]:
    named = "package" in build.request.tasks
    return [
        Step(
            "package",
            needs=["binary"] * named,
            after=["verify"] * (named and "verify" in build.request.tasks),
            inputs=lambda: packaging.inputs(build),
            run=lambda: packaging.pack(build),
            selected=named,
        )
    ]
