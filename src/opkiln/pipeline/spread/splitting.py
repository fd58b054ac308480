"""Deal a build's kernels out to the parts of `--split`, from the sources alone, so that every job deals alike."""

import heapq
from collections.abc import Iterable, Iterator
from weakref import WeakKeyDictionary

from ...errors import KilnError
from ...project.model import Op
from ...project.request import Subset
from ..build import Build
lazy from .. import compiling, kernels, running

type ShardId = tuple[str, str, str]  # op, unit, name
type Hand = dict[tuple[str, str], list[str]]  # (op, unit) -> the names of shards

_hands: WeakKeyDictionary[Build, list[Hand]] = WeakKeyDictionary()
_turns: WeakKeyDictionary[Build, dict[tuple[str, str], int]] = WeakKeyDictionary()


def has_kernel(build: Build, name: str, unit: str) -> bool:
    """Whether a selected direct kernel falls to this job. They go round in turn, so no op need be described yet."""
    if build not in _turns:
        selected = sorted(
            (each.name, each.unit) for each in kernels.kernels_of(build) if kernels.is_selected(build, each)
        )
        _turns[build] = {kernel: turn for turn, kernel in enumerate(selected)}
    return has_turn(build, -1 - _turns[build][name, unit])  # from the last part, since the first gets the longest shard


def has_turn(build: Build, turn: int) -> bool:
    number, count = build.request.split or (1, 1)
    return turn % count == number - 1


def shard_names(build: Build, op: Op, unit: str) -> tuple[str, ...]:
    assert build.request.split
    return tuple(hands(build)[build.request.split[0] - 1].get((op.name, unit), ()))


def hands(build: Build) -> list[Hand]:
    """Each part's shards."""
    assert build.request.split
    if build not in _hands:
        running.describe_ops(build)
        _hands[build] = deal(_costs(build), build.request.split[1])
    return _hands[build]


def deal(costs: Iterable[tuple[ShardId, float]], count: int) -> list[Hand]:
    """The longest first, each to the part with the least so far.

    An op's shards come in a row and so spread over the parts, which evens out the error of the guess for that op.
    """
    dealt: list[Hand] = [{} for _ in range(count)]
    loads = [(0.0, number) for number in range(count)]
    for (op, unit, name), cost in sorted(costs, key=lambda item: (-item[1], item[0])):
        load, number = loads[0]
        dealt[number].setdefault((op, unit), []).append(name)
        heapq.heapreplace(loads, (load + cost, number))
    return dealt


def _costs(build: Build) -> Iterator[tuple[ShardId, float]]:
    subset = Subset(build.request.dtypes)
    for op, unit in build.selection.pairs:
        try:
            if build.selection.has(op, unit) and (kernel := build.kernel(op, unit)):
                cost = build.once(compiling.static_cost, kernel)
                yield from (((op.name, unit, shard.name), cost) for shard in kernel.shards if shard.is_in(subset))
        except KilnError:
            continue  # the op's own steps report it, in every part
