"""A user of the cache's API, for its tests."""

from opkiln.cache.cache import Cache, Hit
from opkiln.cache.entries import Result

READS = {"op/kernel.cpp": "1", "op/missing.h": "absent"}
OUTSIDE = {f"toolkit/include/{number}.h": f"{number:032x}" for number in range(20)}


def result_of(key, body=None):
    return Result({"K.o": body or key.encode() * 50, "dump/K.json": b"{}"}, f"warning in {key}", 1.5, 1000)


def differs_from(ours):
    return lambda theirs: next((f"{path} changed" for path in theirs if ours.get(path) != theirs[path]), "")


class Client:
    """One build's use of a cache."""

    def __init__(self, folder, remote=None, **options):
        self.folder, self.warnings = folder, []
        options = {"max_bytes": 10**9, "shared": False, "push": False, "timeout": 20} | options
        self.cache = Cache(str(folder), remote=remote, warn=self.warnings.append, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cache.close()

    def store(self, key, reads=READS, outside=OUTSIDE, body=None):
        return self.cache.store(key, reads, outside, result_of(key, body))

    def find(self, key, reads=READS, outside=OUTSIDE, check=lambda result: None):
        return self.cache.find(key, differs_from(reads), lambda _, theirs: differs_from(outside)(theirs), check)

    def has(self, key, reads=READS):
        return self.cache.has(key, differs_from(reads), lambda _, theirs: differs_from(OUTSIDE)(theirs))

    def hits(self, key, reads=READS):
        return isinstance(self.find(key, reads), Hit)
