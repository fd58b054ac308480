"""What the shards in the build folder cost, and what touching a header would cost. From the records alone."""

import os
from collections import Counter
from contextlib import suppress

from msgspec import Struct

from ...engine.files import ABSENT, SOME_FILE, SOME_FOLDER
from ..build import Build
from .portable import shard_names

_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".inc", ".inl", ".ipp", ".tpp")


class ShardCost(Struct, frozen=True):
    name: str
    seconds: float
    memory: int
    size: int  # of its objects


class HeaderCost(Struct, frozen=True):
    path: str
    shards: int
    seconds: float


def measure(build: Build) -> tuple[list[ShardCost], list[HeaderCost]]:
    shards = []
    readers: Counter[str] = Counter()
    seconds: dict[str, float] = {}
    for name in shard_names(build.records):
        if (record := build.records.get(name)) is None:
            continue
        cost, size = build.scheduler.past_cost(name), 0
        for path in record.outputs:
            with suppress(OSError):
                size += os.path.getsize(path) if path.endswith(".o") else 0
        shards.append(ShardCost(name, cost.seconds, cost.memory, size))
        for path, fact in record.facts.items():
            if fact not in (ABSENT, SOME_FILE, SOME_FOLDER) and path.lower().endswith(_HEADERS):
                readers[path] += 1
                seconds[path] = seconds.get(path, 0) + cost.seconds
    return shards, [HeaderCost(path, count, seconds[path]) for path, count in readers.items()]
