"""Write each unit's merged op info as the JSON that a package holds."""

from opkiln.engine.steps import Step
from opkiln.pipeline.build import Build
from opkiln.project.chips import UNITS
lazy from opkiln.pipeline import op_infos


def ops_info(build: Build, unit: str) -> Step:
    suffix = "" if build.request.is_custom else build.project.name
    return Step(
        f"ops_info:{unit}",
        needs=[f"merge_ini:{unit}"],
        inputs=lambda: {"the op info": "#" + build.records.result(f"merge_ini:{unit}"), "the name": suffix or "none"},
        run=lambda: op_infos.write_ops_info(build, unit, suffix),
    )


def steps(build: Build) -> list[Step]:
    return [ops_info(build, unit) for unit in UNITS]
