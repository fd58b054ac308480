"""`opkiln report`: the last build as an HTML page, and as a trace for Perfetto."""

import os

from ..engine import journal
from ..errors import KilnError
from ..project.request import OPTIONS
from .base import KilnCommand, Options
lazy from ..pipeline.inspection import costs
lazy from ..ui import output, report, timeline


class Report(KilnCommand):
    doc_purpose = "write the last build's timeline and costs as an HTML page, and a trace for Perfetto"
    cmd_options = tuple(option for option in OPTIONS if option["name"] == "build_dir")
    selects = False

    def execute(self, options: Options, arguments: list[str]) -> int:
        if arguments:
            raise KilnError(f"report takes no argument, but was given {arguments[0]!r}")
        build = self.enter_tree(options)
        if (last := journal.load(build.paths.journal)) is None:
            raise KilnError("holds no build to report on", file=build.paths.build, remedy="Run `doit binary` first.")
        spans, title = timeline.spans(last), os.path.basename(os.getcwd())
        page, trace = f"{build.paths.build}/report.html", f"{build.paths.build}/trace.json"
        contents = {page: report.page(title, last, spans, *costs.measure(build)), trace: timeline.trace(spans)}
        build.outputs.replace("memo:report", contents)  # claimed, so that `clean` removes them
        output.print_lines([f"Report: {os.path.abspath(page)}", f"Trace:  {os.path.abspath(trace)}"])
        return 0
