from opkiln.engine.steps import Step
from opkiln.pipeline.build import Build


def steps(build: Build) -> list[Step]:
    return []
