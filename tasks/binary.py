"""Everything that the tree's own kernel build makes."""

from opkiln.engine.steps import Step
from opkiln.pipeline.build import Build


def steps(build: Build) -> list[Step]:
    needs = ["copy_src", "ops_info", "merge_proto", "binary_info_config", "kernel", "compile_commands", "part"]
    return [Step("binary", needs=needs)]
