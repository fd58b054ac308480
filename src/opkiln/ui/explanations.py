"""Explanations and comparisons as text, with the steps that share one answer said together."""

from collections.abc import Iterable, Iterator, Sequence

from ..pipeline.inspection.explaining import Explained
from ..pipeline.inspection.portable import Compared
from .text import counted

_MAX_LINES = 12
_NEXT = {"up_to_date": "up to date", "restore": "to restore", "compile": "to compile", "run": "to run"}
_LAST = {"compiled": "Last compiled", "restored": "Last restored", "failed": "Last tried"}
_COMPARED = {
    "different": "changed since the other build",
    "only_here": "built only here",
    "only_there": "built only there",
    "same": "the same in both",
}
_SAME = (
    "Either build can use the other's result. A miss means that it was not pushed, was evicted, or was out of reach."
)

type Answer = tuple[str, tuple[str, ...]]  # a headline, and the lines below it


def of_steps(steps: Iterable[Explained]) -> Iterator[str]:
    ordered = sorted(steps, key=lambda step: step.state == "up_to_date")
    return _grouped((step.name, (_NEXT[step.state], tuple(_reasons(step)))) for step in ordered)


def of_comparison(shards: Iterable[Compared]) -> Iterator[str]:
    ordered = sorted(shards, key=lambda shard: list(_COMPARED).index(shard.state))
    return _grouped(
        (shard.name, (_COMPARED[shard.state], (_SAME,) if shard.state == "same" else shard.differences))
        for shard in ordered
    )


def _reasons(step: Explained) -> Iterator[str]:
    if step.reason:
        yield f"Because: {step.reason}"
    if step.miss:
        yield f"Not in the local cache: {step.miss}"
    if (last := step.last) and (last.error or not step.reason):
        yield f"{_LAST.get(last.outcome, 'Last ran')} because: {last.reason}"
        if last.miss:
            yield f"It missed the cache: {last.miss}"
        if last.error:
            yield f"It failed: {last.error}"


def _grouped(answers: Iterable[tuple[str, Answer]]) -> Iterator[str]:
    groups: dict[Answer, list[str]] = {}
    for name, answer in answers:
        groups.setdefault(answer, []).append(name)
    for number, ((headline, lines), names) in enumerate(groups.items()):
        if number:
            yield ""
        noun = "shard" if all(name.startswith(("compile:", "kernel:")) for name in names) else "step"
        yield f"{counted(len(names), noun)} {headline}"
        yield from (f"  {line}" for line in _first(lines))
        yield from (f"    {line}" for line in _first(_folded(names)))
    if not groups:
        yield "There is no shard to explain."


def _folded(names: list[str]) -> list[str]:
    """Several shards of one op are one line."""
    by_op: dict[str, list[str]] = {}
    for name in names:
        by_op.setdefault(":".join(name.split(":")[:3]), []).append(name)
    return [some[0] if len(some) == 1 else f"{op} ({len(some)} shards)" for op, some in by_op.items()]


def _first(lines: Sequence[str]) -> Sequence[str]:
    hidden = len(lines) - _MAX_LINES
    return [*lines[:_MAX_LINES], f"and {hidden} more; --json lists them all"] if hidden > 1 else lines
