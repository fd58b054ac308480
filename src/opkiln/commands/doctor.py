"""`opkiln doctor`: check the set-up, one line for each check. It only reports, so its status is 0 whatever it finds."""

import os
from collections import Counter

import msgspec

from ..project import ops_toml, request
from .base import KilnCommand, Options
lazy from ..pipeline.inspection import checkup


class Doctor(KilnCommand):
    doc_purpose = "check the set-up for the chosen toolchain, and say how to mend it"
    cmd_options = (request.option("json", "print a JSON list of the checks"),)

    def execute(self, options: Options, arguments: list[str]) -> int:
        asked = request.parse(options)
        os.chdir(ops_toml.find_root(options["cwdPath"] or os.path.dirname(options["dodoFile"]) or "."))
        if options["json"]:
            print(msgspec.json.format(msgspec.json.encode(list(checkup.findings(asked)))).decode())
            return 0
        verdicts: Counter[str] = Counter()
        for finding in checkup.findings(asked):
            verdicts[finding.verdict] += 1
            print(f"{finding.verdict:<8}{finding.check:<15}{finding.text}", flush=True)
        counts = [f"{count} {word}{'s' * (count > 1)}" for word in ("problem", "warning") if (count := verdicts[word])]
        print(f"Found {' and '.join(counts)}." if counts else "All is well.")
        return 0
