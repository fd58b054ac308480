"""Compile again what the run has built, with no cache and no sharing, and compare."""

from opkiln.engine.steps import Step
from opkiln.pipeline.build import Build
lazy from opkiln.pipeline import verifying


def steps(build: Build) -> list[Step]:
    if "verify" not in build.request.tasks:
        return [Step("verify", needs=["binary"], selected=False)]
    return [
        Step(
            "verify",
            needs=verifying.needs(build),
            inputs=lambda: {"the time of the run": build.journal.started},  # so no record of it ever holds
            run=lambda: verifying.verify(build),
            selected=False,
        )
    ]
