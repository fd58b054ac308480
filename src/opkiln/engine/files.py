"""What the disk holds, looked at once per run.

A *fact* is what a step relies on about a path: a file's digest, a folder's listing, or only whether it is there.
A *stamp* is the path's size, times and inode. Content decides; an unchanged stamp only saves reading it again.
"""

import io
import operator
import os
import stat
import time
from collections.abc import Iterable, Iterator

from ..errors import KilnError
from . import digest

type Facts = dict[str, str]

ABSENT = "absent"
SOME_FILE = "a file"  # whatever it holds
SOME_FOLDER = "a folder"
ASSUMED = "\x01"  # starts the name of something that is not on disk, yet is recorded as if it were a file
NO_STAMP = 0
UNTRUSTED = 1  # equals no real stamp, so the path is read again next time

_FINE_GRAIN_NS = 12_000_000  # file times advance once per kernel tick: 10 ms at the slowest
_COARSE_GRAIN_NS = 2_000_000_000


def grain_ns(status: os.stat_result) -> int:
    """For how long after a change a second one could leave the same times."""
    return _FINE_GRAIN_NS if status.st_ctime_ns % 1_000_000_000 else _COARSE_GRAIN_NS


_stamped_fields = operator.attrgetter("st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")


def stamp_of(status: os.stat_result) -> int:
    return hash(_stamped_fields(status))


def stamps_of(paths: Iterable[bytes]) -> Iterator[int]:
    """With no Python code for each path: a no-op build is little more than this. Raises OSError for an absent one."""
    return map(hash, map(_stamped_fields, map(os.stat, paths)))


class Stamps(dict[str, int]):
    """Each path's stamp, taken when it is first asked for."""

    def __missing__(self, path: str) -> int:
        try:
            stamp = hash(_stamped_fields(os.stat(path)))
        except OSError:
            stamp = NO_STAMP
        self[path] = stamp
        return stamp


def add_facts(facts: Facts, more: Facts) -> None:
    """That a path is there says less than what it holds, so it never takes that fact's place."""
    facts.update(item for item in more.items() if facts.get(item[0], SOME_FILE) in (SOME_FILE, SOME_FOLDER))


class ChangedError(KilnError):
    def __init__(self, path: str) -> None:
        super().__init__("changed while the build was reading it", file=path, remedy="Run the build again.")


class Files:
    """One run's view of the disk: the first look at a path stands. Relative paths start at the project's root."""

    def __init__(self) -> None:
        self.stamps = Stamps()
        self._seen: dict[str, tuple[int, str]] = {}
        self._kinds: dict[str, tuple[int, str]] = {}
        self._listings: dict[str, dict[str, bool]] = {}

    def fact(self, path: str) -> str:
        """A file's digest, the digest of a folder's listing, or ABSENT."""
        return (self._seen.get(path) or self._look(path))[1]

    def kind(self, path: str) -> str:
        """SOME_FILE, SOME_FOLDER or ABSENT."""
        if (known := self._kinds.get(path)) is None:
            try:
                status = os.stat(path)
                known = stamp_of(status), SOME_FOLDER if stat.S_ISDIR(status.st_mode) else SOME_FILE
            except OSError:
                known = NO_STAMP, ABSENT
            known = self._kinds.setdefault(path, known)
        return known[1]

    def holds(self, path: str, fact: str) -> bool:
        return fact == (self.kind(path) if fact in (ABSENT, SOME_FILE, SOME_FOLDER) else self.fact(path))

    def stamp_for(self, path: str, fact: str) -> int:
        """The stamp under which this run saw the fact to be true."""
        if not self.holds(path, fact):
            return UNTRUSTED
        return (self._kinds if fact in (ABSENT, SOME_FILE, SOME_FOLDER) else self._seen)[path][0]

    def recall(self, path: str, stamp: int, fact: str) -> None:
        """Take an earlier run's word for a fact, if the path still has the stamp that it had then."""
        if self.stamps[path] == stamp:
            known = self._kinds if fact in (ABSENT, SOME_FILE, SOME_FOLDER) else self._seen
            known.setdefault(path, (stamp, fact))

    def assume(self, name: str, value: object) -> None:
        fact = digest.of_value(value)
        self.stamps[ASSUMED + name] = stamp = int(fact[:15], 16)
        self._seen[ASSUMED + name] = stamp, fact
        self._kinds[ASSUMED + name] = stamp, SOME_FILE

    def read(self, path: str) -> bytes:
        """The bytes that `fact` speaks of."""
        fact = self.fact(path)
        try:
            with open(path, "rb") as file:
                data = file.read()
        except FileNotFoundError:
            raise (KilnError("no such file", file=path) if fact == ABSENT else ChangedError(path)) from None
        except OSError as error:
            raise KilnError(f"cannot be read: {error.strerror}", file=path) from None
        if digest.of_bytes(data) != fact:
            raise ChangedError(path)
        return data

    def listing(self, folder: str) -> dict[str, bool]:
        """Each name in a folder, sorted, and whether it is a folder itself. Empty if there is no such folder."""
        fact = self.fact(folder)
        if folder not in self._listings:
            if self.kind(folder) != SOME_FOLDER:
                return {}
            if self._list(folder) != fact:
                raise ChangedError(folder)
        return self._listings[folder]

    def wrote(self, path: str, fact: str) -> None:
        """Note a change that the build itself has just made."""
        self._kinds.pop(path, None)
        self.stamps.pop(path, None)
        if fact == ABSENT:
            self._seen[path] = NO_STAMP, ABSENT
        else:
            status = os.stat(path)
            self._seen[path] = stamp_of(status) if grain_ns(status) == _FINE_GRAIN_NS else UNTRUSTED, fact

    def changed_since_seen(self, path: str) -> bool:
        """Whether a file that this run has relied on is another one by now."""
        if (seen := self._seen.get(path)) is None or path[0] == ASSUMED:
            return False
        return Stamps()[path] != seen[0] and Files().fact(path) != seen[1]

    def _list(self, folder: str) -> str:
        with os.scandir(folder) as entries:
            listing = dict(sorted((entry.name, entry.is_dir()) for entry in entries))
        self._listings.setdefault(folder, listing)
        return "/" + digest.of_bytes(os.fsencode("\0".join(name + "/" * sub for name, sub in listing.items())))

    def _look(self, path: str) -> tuple[int, str]:
        try:
            status = os.stat(path)
            stamp = stamp_of(status)
            # Read only once the clock has moved on, so that any later edit leaves another stamp.
            wait_ns = status.st_ctime_ns + grain_ns(status) - time.time_ns()
            if wait_ns > _FINE_GRAIN_NS:
                stamp = UNTRUSTED
            elif wait_ns > 0:
                time.sleep(wait_ns / 1e9)
            if stat.S_ISDIR(status.st_mode):
                seen = stamp, self._list(path)
            elif stat.S_ISREG(status.st_mode):
                seen = stamp, digest.of_file(path)
            else:
                raise KilnError("is neither a regular file nor a folder", file=path)
        except FileNotFoundError, NotADirectoryError:
            seen = NO_STAMP, ABSENT
        except OSError as error:
            raise KilnError(f"cannot be read: {error.strerror}", file=path) from None
        return self._seen.setdefault(path, seen)


class Observer:
    """Reads the disk for one piece of work, and keeps the facts that its result rests on."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self.facts: Facts = {}

    def fact(self, path: str) -> str:
        self.facts[path] = fact = self.files.fact(path)
        return fact

    def kind(self, path: str) -> str:
        kind = self.files.kind(path)
        self.facts.setdefault(path, kind)
        return kind

    def assumed(self, name: str) -> None:
        self.fact(ASSUMED + name)

    def is_file(self, path: str) -> bool:
        return self.kind(path) == SOME_FILE

    def is_folder(self, path: str) -> bool:
        return self.kind(path) == SOME_FOLDER

    def read(self, path: str) -> bytes:
        self.fact(path)
        return self.files.read(path)

    def text(self, path: str) -> str:
        """UTF-8 whatever the locale, with any line ends. A stray byte in a comment is no reason to stop a build."""
        return io.TextIOWrapper(io.BytesIO(self.read(path)), "utf-8-sig", errors="replace").read()

    def listing(self, folder: str) -> dict[str, bool]:
        self.fact(folder)
        return self.files.listing(folder)

    def walk(self, folder: str, skip: str = "", _above: tuple[str, ...] = ()) -> list[str]:
        """Every file below a folder, relative to it and sorted. Links are followed, but not in circles."""
        found: list[str] = []
        for name, is_folder in self.listing(folder).items():
            if not is_folder:
                found.append(name)
            elif name != skip and (real := os.path.realpath(f"{folder}/{name}")) not in _above:
                found += [f"{name}/{inner}" for inner in self.walk(f"{folder}/{name}", skip, (*_above, real))]
        return found
