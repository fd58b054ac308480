"""Time whole commands, side by side."""

import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from support.trees import PROGRAMS


@dataclass
class Cost:
    seconds: float
    megabytes: float  # the peak of its largest process

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def once(tree, program, *arguments, cwd=None, env=None):
    path = PROGRAMS / program if (PROGRAMS / program).exists() else program
    # Through GNU time, because a child's peak memory would otherwise start from this process's own.
    with tempfile.NamedTemporaryFile() as peak, tempfile.TemporaryFile() as log:
        command = ["/usr/bin/time", "-f", "%M", "-o", peak.name, path, *map(str, arguments)]
        started = time.perf_counter()
        status = subprocess.call(command, cwd=cwd or tree.root, env=tree.env | (env or {}), stdout=log, stderr=log)
        seconds = time.perf_counter() - started
        log.seek(0)
        assert status == 0, f"{program} {arguments}: {log.read()[-2000:].decode()}"
        return Cost(seconds, int(Path(peak.name).read_text()) * 1024 / 1e6)


def side_by_side(rounds, **contenders):
    """The median of each, taken in turns so that a slow moment of the machine falls on all alike."""
    costs = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            costs[name].append(run())
    return {
        name: Cost(statistics.median(cost.seconds for cost in each), max(cost.megabytes for cost in each))
        for name, each in costs.items()
    }
