"""`opkiln affected`: the operators and shards that a change can affect, and why."""

import os
import sys

import msgspec

from ..errors import KilnError
from ..project.request import Subset, option
from .base import KilnCommand, Options
lazy from ..pipeline.impact import affected


class Affected(KilnCommand):
    doc_purpose = "list the operators and shards that a change can affect"
    doc_usage = "--since REV | --changed FILE"
    # Under the names `since` and `changed`, the loader would narrow the build before this command saw it.
    cmd_options = (
        option("since", "the changes since a git revision, or in A..B or A...B", value="REV") | {"name": "revisions"},
        option("changed", "the paths that this file lists; - is standard input", value="FILE") | {"name": "listed"},
        option("json", "print a JSON object of ops, shards and direct kernels"),
    )

    def execute(self, options: Options, arguments: list[str]) -> int:
        since, listed = options["revisions"], options["listed"]
        if arguments or not (since or listed):
            cause = f"unexpected argument {arguments[0]!r}" if arguments else "no change is named"
            raise KilnError(cause, remedy="Give --since REV or --changed FILE.")
        listed = listed and (listed if listed == "-" else os.path.abspath(listed))
        build = self.open_build(options, tasks=("affected",))
        found = affected.find(build, since or None, listed or None)
        subset = Subset(build.request.dtypes)
        shards = [
            {"op": shard.kernel.op.name, "unit": shard.kernel.unit, "bin_filename": shard.name, "reason": _shown(path)}
            for shard, path in found.shards
            if shard.is_in(subset)
        ]
        ops = [{"op": name, "reason": _shown(path)} for name, path in found.ops.items()]
        kernels = [{"kernel": name, "reason": _shown(path)} for name, path in found.kernels.items()]
        if options["json"]:
            print(msgspec.json.format(msgspec.json.encode({"ops": ops, "shards": shards, "kernels": kernels})).decode())
            return 0
        lines = {row["op"]: [f"{row['op']}: {row['reason']}\n"] for row in ops}
        for row in shards:
            lines[row["op"]].append(f"  {row['unit']}  {row['bin_filename']}: {row['reason']}\n")
        sys.stdout.writelines(line for group in lines.values() for line in group)
        sys.stdout.writelines(f"{row['kernel']}: {row['reason']}\n" for row in kernels)
        counts = {"op": len(ops), "shard": len(shards)} | ({"direct kernel": len(kernels)} if kernels else {})
        words = ", ".join(f"{count} {noun}{'s' * (count != 1)}" for noun, count in counts.items())
        print(f"Affected: {words}." if ops or kernels else "Nothing is affected.")
        return 0


def _shown(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")
