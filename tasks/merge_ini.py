"""Merge each op's info into the inis that a compute unit's tools read. Every unit gets them, built or not."""

from opkiln.engine.steps import Step
from opkiln.pipeline.build import Build
from opkiln.project.chips import UNITS
lazy from opkiln.pipeline import op_infos


def merge_ini(build: Build, unit: str) -> Step:
    return Step(
        f"merge_ini:{unit}",
        needs=["op_info"],
        inputs=lambda: {"an op's definition": build.descriptions_digest, "the units": unit in build.known_units},
        run=lambda: op_infos.merge_inis(build, unit, build.described_ops),
    )


def steps(build: Build) -> list[Step]:
    return [merge_ini(build, unit) for unit in UNITS]
