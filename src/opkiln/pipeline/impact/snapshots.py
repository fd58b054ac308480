"""Show the disk as it was at another time, in a scratch folder: a few files of its own, and links to all the rest."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import chdir, contextmanager, suppress

from msgspec import Struct


class Link(Struct, frozen=True):
    target: str


type Versions = dict[str, bytes | Link | None]  # by absolute path without links; None if it did not exist


def ancestors(path: str) -> Iterator[str]:
    while path != (path := os.path.dirname(path)):
        yield path


@contextmanager
def snapshot(versions: Versions, folders: Iterable[str], kept: Iterable[str]) -> Iterator[str]:
    """Work in the snapshot's copy of the working folder. Gives what it puts in front of every absolute path.

    The `folders` are made anew as well, so that a `..` or a relative link in them stays inside the snapshot.
    A folder that had no files did not exist, unless it is one of the `kept`.
    """
    if not versions:
        yield ""
        return
    root = os.getcwd()
    lasting = {root, *map(os.path.realpath, kept)}
    opened = {root, *filter(os.path.isdir, map(os.path.realpath, folders))}
    below: dict[str, set[str]] = {folder: set() for folder in opened}
    for path in (*opened, *versions):
        for folder in ancestors(path):
            below.setdefault(folder, set()).add(path)
            path = folder

    def lay_out(path: str) -> None:
        """Only ever creates, and only in folders that it has made: nothing is written through a link."""
        copy, version = mirror + path, versions.get(path)
        if isinstance(version, bytes):
            with open(copy, "xb") as file:
                file.write(version)
        elif version:
            os.symlink(version.target, copy)
        elif path in below:
            os.mkdir(copy)
            present = set()
            with suppress(OSError):
                present = {os.path.join(path, name) for name in ([] if path in versions else os.listdir(path))}
            for inner in present | below[path]:
                lay_out(inner)
            if below[path] and path not in lasting and not os.listdir(copy):
                os.rmdir(copy)
        elif path not in versions:
            os.symlink(os.readlink(path) if os.path.islink(path) else path, copy)

    with tempfile.TemporaryDirectory(prefix="opkiln-snapshot-") as scratch:
        mirror = f"{os.path.realpath(scratch)}/disk"
        lay_out("/")
        with chdir(mirror + root):
            yield mirror
