"""`opkiln merge DIR...`: join the parts of a split build into this tree's build folder."""

import os
import sys

from ..errors import KilnError
from ..project.request import option
from .base import KilnCommand, Options
lazy from ..pipeline import running
lazy from ..pipeline.spread import merging
lazy from ..ui import summary
lazy from ..ui.lines import LineReporter


class Merge(KilnCommand):
    doc_purpose = "join the build folders of `binary --split` jobs; give it the flags that they had"
    doc_usage = "DIR..."
    cmd_options = (
        option("since", "as it was given to the parts", value="REV"),
        option("changed", "as it was given to the parts", value="FILE"),
    )

    def execute(self, options: Options, arguments: list[str]) -> int:
        if not arguments:
            raise KilnError("merge: no parts were named", remedy="Name the build folder of every --split job.")
        if options["split"]:
            raise KilnError("merge joins all the parts, so it takes no --split")
        found = [part for folder in arguments for part in merging.find(folder, os.path.abspath(folder))]
        with running.stopping_on_signals():
            build = self.open_build(options)
            merging.take_in(build, found)
            status = merging.restore(build, found, LineReporter(sys.stdout, {}, build.warn))
        print(summary.line(summary.figures(build.journal, status)))
        return status
