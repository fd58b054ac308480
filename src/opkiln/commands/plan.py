"""`opkiln plan`: every shard and its state, without compiling any."""

import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from ..project.request import option
from .base import KilnCommand, Options
lazy from ..engine.actions import locate
lazy from ..pipeline import handouts, kernels
lazy from ..pipeline.build import Build
lazy from ..pipeline.compiled import flags_for
lazy from ..pipeline.inspection import planning

type Row = dict[str, Any]


class Plan(KilnCommand):
    doc_purpose = "list the shards, and what a build would do with each"
    cmd_options = (option("json", "print a JSON list, with each shard's command"),)

    def execute(self, options: Options, arguments: list[str]) -> int:
        build = self.open_build(options)
        rows = [*_shards(build, commands=options["json"]), *_direct_kernels(build)]
        if options["json"]:
            print(msgspec.json.format(msgspec.json.encode(rows)).decode())
            return 0
        ops = {row["op"] for row in rows}
        width = max(map(len, ops), default=0)
        sys.stdout.writelines(
            f"{row['state']:<11} {row['unit']:<13} {row['op']:<{width}}  {row['bin_filename']}\n" for row in rows
        )
        states = Counter(row["state"] for row in rows)
        words = {"compile": "to compile", "restore": "to restore", "up_to_date": "up to date"}
        counts = ", ".join(f"{states[key]} {text}" for key, text in words.items())
        print(f"{len(rows)} shards of {len(ops)} ops: {counts}")
        return 0


def _shards(build: Build, *, commands: bool) -> Iterator[Row]:
    for each in planning.plan(build):
        shard, kernel = each.shard, each.shard.kernel
        yield {
            "op": kernel.op.name,
            "unit": kernel.unit,
            "op_type": kernel.type,
            "op_file": kernel.op_file,
            "bin_filename": shard.name,
            "binary_json": kernel.target.binary_json,
            "command": commands and handouts.command_line(build, shard, flags_for(build, kernel.op, kernel.unit)[0]),
            "state": each.state,
            "reason": each.reason,
        }


def _direct_kernels(build: Build) -> Iterator[Row]:
    for kernel in kernels.kernels_of(build):
        if kernels.is_wanted(build, kernel):
            each = planning.plan_direct(build, kernel)
            command = each.action.commands[0] if each.action else ()
            yield {
                "op": kernel.table,
                "unit": kernel.unit,
                "bin_filename": kernel.name,
                "command": [locate(word, build.site.places) for word in command],
                "state": each.state,
                "reason": each.reason,
            }
