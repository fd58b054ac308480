"""The tree as an action sees it: the project's own files, with source folders mounted at their staged places.

Staged paths are answered from the sources, so keys can be worked out before anything has been copied.
"""

import posixpath
from collections.abc import Iterable, Mapping

from . import digest
from .files import ABSENT, SOME_FILE, SOME_FOLDER, Facts, Files, Observer
from .records import change_of

BUILD = "build"  # what an action calls the build folder, wherever that really is
EVERYTHING = "/**"  # after a folder: the names of all the files below it


class Tree:
    def __init__(self, files: Files, build_folder: str, staged: str, mounts: Mapping[str, str]) -> None:
        """`mounts` maps places below `staged`, itself a place below the build folder, to source folders."""
        self.files = files
        self.staged = f"{BUILD}/{staged}"
        self._build_folder = build_folder
        self._all_mounts = sorted(mounts.items(), key=lambda mount: (-len(mount[0]), mount[0]))
        self._mounts: dict[str, list[tuple[str, str]]] = {}
        for place, folder in self._all_mounts:
            self._mounts.setdefault(place.partition("/")[0], []).append((place, folder))
        # A record that looks for `../other/x.h` must notice when an op of that name comes, goes or moves.
        for top, below in self._mounts.items():
            files.assume(f"the staged folder {top}", below)
        files.assume("the set of staged folders", self._all_mounts)

    def source(self, path: str, seen: Observer) -> str | None:
        """The file that a path stands for, if there is one."""
        if path.startswith(self.staged + "/"):
            below = path[len(self.staged) + 1 :]
            seen.assumed(f"the staged folder {(top := below.partition('/')[0])}")
            for place, folder in self._mounts.get(top, ()):
                if below.startswith(f"{place}/") and seen.is_file(real := folder + below.removeprefix(place)):
                    return real
            return None
        if path.startswith(("../", "/", f"{BUILD}/", f"{self._build_folder}/")):
            return None
        return path if seen.is_file(path) else None

    def names_below(self, folder: str, seen: Observer) -> list[str]:
        if folder != self.staged:
            return [f"{folder}/{name}" for name in seen.walk(folder)]
        seen.assumed("the set of staged folders")
        return sorted(
            {posixpath.join(folder, place, name) for place, source in self._all_mounts for name in seen.walk(source)}
        )

    def fact(self, path: str, seen: Observer, *, content: bool = True) -> str:
        if path.endswith(EVERYTHING):
            return digest.of_value(self.names_below(path.removesuffix(EVERYTHING), seen))
        source = self.source(path, seen)
        return ABSENT if source is None else seen.fact(source) if content else SOME_FILE

    def differs(self, reads: Facts, seen: Observer) -> str:
        """The first of an earlier run's reads that is no longer true, in words; empty if all are."""
        for path, fact in reads.items():
            now = self.fact(path, seen, content=fact not in (ABSENT, SOME_FILE))
            if now != fact:
                if path.endswith(EVERYTHING):
                    return change_of(path.removesuffix(EVERYTHING), fact, SOME_FOLDER)
                return change_of(self.source(path, seen) or path, fact, ABSENT if now == ABSENT else SOME_FILE)
        return ""

    def content(self, path: str) -> bytes:
        """The bytes that `fact` speaks of. The staged copy keeps them, whatever is saved during the build."""
        source = self.source(path, Observer(self.files))
        assert source, path
        if path.startswith(self.staged + "/"):
            copy = self._build_folder + path.removeprefix(BUILD)
            try:
                with open(copy, "rb") as file:
                    if digest.of_bytes(data := file.read()) == self.files.fact(source):
                        return data
            except OSError:
                pass  # not staged yet
        return self.files.read(source)

    def places(self, paths: Iterable[str]) -> dict[str, str]:
        """The mounts that these paths lie in, each with its source folder; outer ones first."""
        tops = {path.removeprefix(self.staged + "/").partition("/")[0] for path in paths}
        mounts = sorted(mount for top in tops for mount in self._mounts.get(top, ()))
        return {posixpath.join(self.staged, place, ""): f"{folder}/" for place, folder in mounts}
