"""Write compile_commands.json. It rests on the names of the kernel files, and not on what they hold."""

import os

from opkiln.engine.steps import Step
from opkiln.pipeline.build import Build
lazy from opkiln.pipeline import editors


def steps(build: Build) -> list[Step]:
    step = Step(
        "compile_commands",
        needs=["op_info"],
        inputs=lambda: {
            "an op's definition": build.descriptions_digest,
            "the ops' settings": "#" + build.records.result("memo:project"),
            "the kernel folders": build.mounts,
            "the direct kernels": build.settings.kernel,
            "the units": (build.units, build.settings.project.units),
            "the place of the tree": os.fsencode(os.getcwd()),
            "the place of the tools": build.site.places,
        },
        run=lambda: editors.write(build),
    )
    return [step]
