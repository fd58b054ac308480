"""`opkiln plan`: every shard and its state, without compiling any."""

import sys
from collections import Counter

import msgspec

from ..project.request import option
from .base import KilnCommand, Options
lazy from ..pipeline import handouts, planning
lazy from ..pipeline.compiled import flags_for


class Plan(KilnCommand):
    doc_purpose = "list the shards, and what a build would do with each"
    cmd_options = (option("json", "print a JSON list, with each shard's command"),)

    def execute(self, options: Options, arguments: list[str]) -> int:
        build = self.open_build(options)
        plan = list(planning.plan(build))
        if options["json"]:
            rows = [
                {
                    "op": (kernel := each.shard.kernel).op.name,
                    "unit": kernel.unit,
                    "op_type": kernel.type,
                    "op_file": kernel.op_file,
                    "bin_filename": each.shard.name,
                    "binary_json": kernel.target.binary_json,
                    "command": handouts.command_line(build, each.shard, flags_for(build, kernel.op, kernel.unit)[0]),
                    "state": each.state,
                    "reason": each.reason,
                }
                for each in plan
            ]
            print(msgspec.json.format(msgspec.json.encode(rows)).decode())
            return 0
        width = max((len(each.shard.kernel.op.name) for each in plan), default=0)
        sys.stdout.writelines(
            f"{each.state:<11} {each.shard.kernel.unit:<13} {each.shard.kernel.op.name:<{width}}  {each.shard.name}\n"
            for each in plan
        )
        states = Counter(each.state for each in plan)
        ops = len({each.shard.kernel.op.name for each in plan})
        words = {"compile": "to compile", "restore": "to restore", "up_to_date": "up to date"}
        print(f"{len(plan)} shards of {ops} ops: " + ", ".join(f"{states[key]} {text}" for key, text in words.items()))
        return 0
