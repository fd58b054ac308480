"""The report of a build: one HTML page that holds its own style, script and data."""

import heapq
from collections import Counter
from collections.abc import Sequence
from importlib.resources import files
from string import Template

import msgspec

from ..engine.journal import Journal
from ..pipeline.inspection.costs import HeaderCost, ShardCost
from . import summary, timeline
from .lines import failure_text
from .text import printable
from .timeline import Span

_TOP = 100  # rows in each ranking


def page(
    title: str, journal: Journal, spans: list[Span], shards: Sequence[ShardCost], headers: Sequence[HeaderCost]
) -> bytes:
    texts: dict[str, int] = {}  # thousands of steps share a few reasons

    def shared(text: str) -> int:
        return texts.setdefault(text, len(texts))

    steps = [
        (
            printable(span.event.name),
            shared(span.event.outcome),
            shared(span.lane),
            span.row,
            round(span.start, 4),
            round(span.seconds, 4),
            shared(span.event.reason),
            shared(work.miss if (work := span.event.work) else ""),
            work.memory if work else 0,
        )
        for span in spans
    ]
    figures = summary.figures(journal, 0)
    misses = Counter(event.work.miss for event in journal.events.values() if event.counted and event.work)
    data = {
        "title": printable(title),
        "started": journal.started,
        "jobs": journal.jobs,
        "succeeded": journal.succeeded,
        **{name: figures[name] for name in ("seconds", "shards", "cache")},
        "steps": steps,
        "texts": list(map(printable, texts)),
        "critical": list(map(printable, timeline.critical_path(journal))),
        "failures": _failures(journal),
        "misses": [(printable(reason), count) for reason, count in misses.most_common(_TOP) if reason],
        "slowest": [
            (printable(shard.name), shard.seconds, shard.memory)
            for shard in heapq.nlargest(_TOP, shards, key=lambda shard: shard.seconds)
        ],
        "largest": [
            (printable(shard.name), shard.size) for shard in heapq.nlargest(_TOP, shards, key=lambda shard: shard.size)
        ],
        "headers": [
            (printable(header.path), header.seconds, header.shards)
            for header in heapq.nlargest(_TOP, headers, key=lambda header: header.seconds)
        ],
    }
    html, css, script = ((files(__package__) / f"report.{kind}").read_text("utf-8") for kind in ("html", "css", "js"))
    # With no `<` in it, nothing in the data can end its element.
    encoded = msgspec.json.encode(data).decode().replace("<", "\\u003c")
    return Template(html).substitute(style=css, script=script, data=encoded).encode()


def _failures(journal: Journal) -> list[tuple[str, list[str]]]:
    """Each diagnostic once, with all the steps that met it."""
    groups: dict[str, tuple[str, list[str]]] = {}
    for event in journal.events.values():
        if event.outcome == "failed":
            _, names = groups.setdefault(event.diagnostic or event.error, (printable(failure_text(event)), []))
            names.append(printable(event.name))
    return list(groups.values())
