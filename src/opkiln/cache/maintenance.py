"""Measure, check and prune a cache folder. Only files with the cache's own names are ever deleted."""

import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import msgspec
from msgspec import Struct

from ..errors import KilnError
from . import entries
from .entries import MAX_RECORD_BYTES, MAX_RESULT_BYTES, Candidate, DamageError, Entry, blob_name
from .folder import Folder

_BUILDS = "builds"
_OWN_NAME = re.compile(rf"(?:ac|cas)/[0-9a-f]{{64}}(\.[0-9a-f]{{16}}\.tmp)?|{_BUILDS}(\.[0-9a-f]{{16}}\.tmp)")
_STALE_SECONDS = 3600  # by then, a temporary file's writer is dead
_WRITING_SECONDS = 60  # until then, a blob may still be waiting for its list


class Stats(Struct, frozen=True):
    keys: int
    results: int
    files: int
    size: int


class Pruned(Struct, frozen=True):
    removed_files: int
    freed: int
    left: Stats


class Verified(Struct, frozen=True):
    checked: int
    damaged: list[str]  # a line for each file that was removed or repaired
    left: Stats


def stats(folder: str) -> Stats:
    with _reporting(folder):
        return _Scan(folder).stats()


def verify(folder: str) -> Verified:
    """Read everything, and remove whatever a build would refuse."""
    with _reporting(folder):
        scan = _Scan(folder)
        damaged = dict(scan.damaged)
        sound = set()
        for name in scan.files:
            if name.startswith("cas/"):
                try:
                    if (body := scan.store.get(name, MAX_RESULT_BYTES)) is not None:
                        entries.check_digest(body, name.removeprefix("cas/"))
                        sound.add(name)
                except DamageError as error:
                    damaged[name] = str(error)
        keep = set()
        for name, candidate in scan.candidates():
            result, outside = blob_name(candidate.result), blob_name(candidate.outside)
            if result in damaged or outside in damaged:
                continue
            try:
                body = scan.store.get(result, MAX_RESULT_BYTES)
                if body is None or not (outside in sound or scan.store.has(outside)):
                    raise DamageError(entries.INCOMPLETE)
                entries.decode_result(body, name, candidate)
                keep.add((name, candidate))
            except DamageError as error:
                damaged[name] = f"has a result that {error}"
        for name in damaged.keys() - scan.lists.keys():
            scan.store.remove(name)
        left = scan.keep_only(keep, spare_new=True).left
        return Verified(len(scan.files), [f"{name} {why}" for name, why in sorted(damaged.items())], left)


def collect(folder: str, max_bytes: int, *, down_to: float = 1.0) -> Pruned:
    """If the folder is over its size, remove the least recently used results until `down_to` of that is left."""
    with _reporting(folder):
        scan = _Scan(folder)
        over = scan.stats().size > max_bytes
        room = max_bytes * down_to if over else float("inf")
        used_at = {name: status.st_mtime_ns for name, status in scan.files.items()}
        keep: set[tuple[str, Candidate]] = set()
        counted: set[str] = set()
        for name, candidate in sorted(scan.candidates(), key=lambda pair: -used_at.get(blob_name(pair[1].result), 0)):
            parts = {name, blob_name(candidate.result), blob_name(candidate.outside)}
            if not all(part in scan.files or scan.store.has(part) for part in parts):
                continue
            size = sum(scan.files[part].st_size for part in parts - counted if part in scan.files)
            if size > max_bytes:
                continue  # it can never fit, and must not push out all that is older
            if (room := room - size) < 0:
                break
            counted |= parts
            keep.add((name, candidate))
        return scan.keep_only(keep, spare_new=not over)


def keep_builds(folder: str, used: Iterable[Entry], builds: int) -> Pruned:
    """Note what the latest build used, and remove all that the last `builds` noted builds did not."""
    if builds < 1:
        raise KilnError(f"cannot keep {builds} builds", remedy="Keep 1 or more.")
    with _reporting(folder):
        store = Folder(folder)
        noted: list[list[str]] = []
        with store.locked():
            with suppress(DamageError, msgspec.DecodeError, UnicodeDecodeError):
                noted = msgspec.msgpack.decode(store.get(_BUILDS, MAX_RESULT_BYTES) or b"", type=list[list[str]])
            noted = [sorted({entry.result for entry in used}), *noted][:builds]
            store.put(_BUILDS, msgspec.msgpack.encode(noted))
        wanted = set().union(*noted)
        scan = _Scan(folder)
        return scan.keep_only({pair for pair in scan.candidates() if pair[1].result in wanted}, spare_new=False)


@contextmanager
def _reporting(folder: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise KilnError(f"the cache cannot be maintained: {error.strerror}", file=folder) from None


class _Scan:
    """One look at a folder. What builds add after it is left alone."""

    def __init__(self, folder: str) -> None:
        self.store = Folder(folder)
        self.files: dict[str, os.stat_result] = {}
        self.temporary: dict[str, os.stat_result] = {}
        self.lists: dict[str, list[Candidate]] = {}
        self.damaged: dict[str, str] = {}
        for place in ("cas/", "ac/", ""):  # blobs first, as they are written: a blob's list is then seldom missed
            self._list(place)
        for name in self.files:
            if name.startswith("ac/"):
                try:
                    if (body := self.store.get(name, MAX_RECORD_BYTES)) is not None:
                        self.lists[name] = entries.decode_list(body, name)
                except DamageError as error:
                    self.damaged[name] = str(error)

    def _list(self, place: str) -> None:
        with suppress(FileNotFoundError), os.scandir(f"{self.store.path}/{place}") as found:
            for file in found:
                if (own := _OWN_NAME.fullmatch(place + file.name)) and not file.is_dir(follow_symlinks=False):
                    with suppress(FileNotFoundError):
                        (self.temporary if own.lastindex else self.files)[own[0]] = file.stat(follow_symlinks=False)

    def candidates(self) -> list[tuple[str, Candidate]]:
        return [(name, candidate) for name, candidates in self.lists.items() for candidate in candidates]

    def stats(self) -> Stats:
        size = sum(status.st_size for status in self.files.values())
        return Stats(len(self.lists), sum(map(len, self.lists.values())), len(self.files), size)

    def keep_only(self, keep: set[tuple[str, Candidate]], *, spare_new: bool) -> Pruned:
        """Lists are trimmed before blobs go, so that a running build meets no entry that lacks a part."""
        before = self.files | self.temporary
        for name in (*self.lists, *self.damaged):
            doomed = {candidate for candidate in self.lists.get(name, ()) if (name, candidate) not in keep}
            if doomed or not self.lists.get(name):
                self._trim(name, doomed)
        needed = {blob_name(digest) for _, each in keep for digest in (each.result, each.outside)}
        listed = {blob_name(digest) for _, each in self.candidates() for digest in (each.result, each.outside)}
        now = time.time()
        for name, status in self.files.items():
            waiting = spare_new and name not in listed and now - status.st_mtime < _WRITING_SECONDS
            if name.startswith("cas/") and name not in needed and not waiting:
                self.store.remove(name)
        for name, status in self.temporary.items():
            if now - status.st_mtime > _STALE_SECONDS:
                self.store.remove(name)
        after = _Scan(self.store.path)
        left = after.stats()
        if before:
            self.store.note_size(left.size)
        sizes = {name: status.st_size for name, status in (after.files | after.temporary).items()}
        freed = sum(max(status.st_size - sizes.get(name, 0), 0) for name, status in before.items())
        return Pruned(len(before.keys() - sizes.keys()), freed, left)

    def _trim(self, name: str, doomed: set[Candidate]) -> None:
        self.store.change_list(name, lambda candidates: [each for each in candidates if each not in doomed])
