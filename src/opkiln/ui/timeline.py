"""A journal laid out in time: a row for each job slot, the critical path, and the same as a trace for Perfetto."""

import heapq

import msgspec
from msgspec import Struct

from ..engine import graph
from ..engine.journal import Event, Journal

_OTHER_LANES = {"restored": "cache", "failed": "failed", "ran": "other steps"}
_ROUNDING = 1e-4


class Span(Struct, frozen=True):
    event: Event
    lane: str
    row: int  # within the lane, whose spans may overlap
    start: float  # from the start of the build
    seconds: float


def seconds_of(event: Event) -> float:
    """Without the wait for a slot, where that is known."""
    return event.work.seconds if event.work and event.outcome == "compiled" else max(event.ended - event.started, 0)


def spans(journal: Journal) -> list[Span]:
    """By lane, with the slots first, and then by start."""
    lanes: dict[tuple[int, int], list[tuple[float, Event]]] = {}
    for event in journal.events.values():
        if event.work and event.outcome == "compiled":
            lanes.setdefault((0, event.work.slot or 0), []).append((event.work.started, event))
        elif event.outcome in _OTHER_LANES:
            lanes.setdefault((1, list(_OTHER_LANES).index(event.outcome)), []).append((event.started, event))
    found = []
    for (_, number), timed in sorted(lanes.items()):
        rows: list[tuple[float, int]] = []  # when each is free again
        for started, event in sorted(timed, key=lambda pair: pair[0]):
            start, seconds = max(started - journal.started, 0), seconds_of(event)
            free, row = heapq.heappop(rows) if rows and rows[0][0] <= start + _ROUNDING else (0, len(rows))
            heapq.heappush(rows, ((start := max(start, free)) + seconds, row))
            found.append(Span(event, _OTHER_LANES.get(event.outcome, f"slot {number + 1}"), row, start, seconds))
    return found


def critical_path(journal: Journal) -> list[str]:
    """The chain of steps that no number of slots could have made shorter."""
    seconds = {name: seconds_of(event) for name, event in journal.events.items() if event.outcome != "cancelled"}
    network = graph.of(dict.fromkeys(seconds, ()) | journal.waits)
    remaining = graph.remaining_seconds(network, lambda name: seconds.get(name, 0))
    path, choices = [], list(network)
    while choices:
        path.append(name := max(choices, key=remaining.__getitem__))
        choices = list(network.successors(name))
    return [name for name in path if name in seconds]


def trace(laid_out: list[Span]) -> bytes:
    """Chrome's trace event format."""
    tracks: dict[tuple[str, int], int] = {}
    events: list[dict[str, object]] = [{"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "opkiln"}}]
    for span in laid_out:
        if (key := (span.lane, span.row)) not in tracks:
            tracks[key] = len(tracks) + 1
            name = f"{span.lane} ({span.row + 1})" if span.row else span.lane
            events.append({"ph": "M", "pid": 1, "tid": tracks[key], "name": "thread_name", "args": {"name": name}})
        event, start = span.event, round(span.start * 1e6)
        details = {"reason": event.reason, "cache miss": event.work and event.work.miss, "error": event.error}
        events.append(
            {
                "ph": "X",
                "pid": 1,
                "tid": tracks[key],
                "name": event.name,
                "cat": event.outcome,
                "ts": start,
                "dur": round((span.start + span.seconds) * 1e6) - start,
                "args": {name: text for name, text in details.items() if text},
            }
        )
    return msgspec.json.encode({"traceEvents": events, "displayTimeUnit": "ms"})
