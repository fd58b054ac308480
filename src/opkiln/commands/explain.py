"""`opkiln explain`: why a shard ran, will run or missed the cache, and how two builds differ."""

import os

import msgspec

from ..errors import KilnError
from ..project.request import option
from .base import KilnCommand, Options
lazy from ..pipeline.build import Build
lazy from ..pipeline.inspection import explaining, portable
lazy from ..ui import explanations, output
lazy from ..ui.text import counted


class Explain(KilnCommand):
    doc_purpose = "say why shards ran, will run or missed the cache"
    doc_usage = "[OP | STEP ...]"
    cmd_options = (
        option("save", "write this build's records there, for --against on another machine", value="FILE"),
        option("against", "compare this build's records with those of a saved file or a build folder", value="PATH"),
        option("json", "print a JSON list, with an entry for each shard"),
    )

    def execute(self, options: Options, subjects: list[str]) -> int:
        save, against = (options[name] and os.path.abspath(options[name]) for name in ("save", "against"))
        build = self.enter_tree(options)
        self.loader.declare(explaining.narrow(build, subjects))
        steps = [step for word in subjects or ["binary"] for step in explaining.steps_meant(build, word)]
        if save or against:
            self._use_records(build, steps, save, against, as_json=options["json"])
        elif options["json"]:
            output.print_json(list(explaining.explain(build, steps)))
        else:
            output.print_lines(explanations.of_steps(explaining.explain(build, steps)))
        return 0

    def _use_records(self, build: Build, steps: list[str], save: str, against: str, *, as_json: bool) -> None:
        request = build.request

        def wanted(name: str) -> bool:
            parts = {*name.split(":")[1:3]}
            selected = all(not names or parts & {*names} for names in (request.units, request.ops))
            return selected and any(explaining.is_under(name, step) for step in steps)

        if as_json and not against:
            raise KilnError("--json has nothing to print with --save alone", remedy="The saved file is JSON already.")
        here = portable.read(build.records, build.paths, wanted)
        compared = list(portable.compare(here, portable.load(against, wanted))) if against else []
        if save:
            output.save(save, msgspec.json.encode(here) + b"\n")
        if as_json:
            output.print_json(compared)
        elif against:
            output.print_lines(explanations.of_comparison(compared))
        else:
            output.print_lines([f"Wrote the records of {counted(len(here.shards), 'shard')} to {save}"])
