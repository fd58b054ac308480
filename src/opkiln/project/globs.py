"""Path patterns, matched through an observer so that the listings they rest on are recorded."""

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase

from ..engine.files import ABSENT, Observer


def join(folder: str, name: str) -> str:
    return os.path.normpath(os.path.join(folder, name))


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + "/")


def from_root(path: str) -> str:
    """Relative to the tree's root, unless it is an absolute path that lies outside it."""
    path = os.path.normpath(path)
    return os.path.relpath(path) if is_within(path, os.getcwd()) else path


def matching(seen: Observer, folder: str, pattern: str) -> list[str]:
    """The files directly in a folder whose names fit. The folder's own name is never taken for a pattern."""
    listing = seen.listing(folder)
    return [
        join(folder, name)
        for name, is_folder in listing.items()
        if not is_folder and not name.startswith(".") and fnmatchcase(name, pattern)
    ]


def expand(seen: Observer, patterns: Iterable[str], *, avoid: str = "", hidden: bool = False) -> list[str]:
    """Files and folders, by pattern and then by name. `**` is any depth; nothing within `avoid` is looked at."""

    def below(path: str, parts: list[str], above: frozenset[str]) -> list[str]:
        if avoid and is_within(path, avoid):
            return []
        if not parts:
            return [path] if seen.kind(path) != ABSENT else []
        part, *rest = parts
        if not any(mark in part for mark in "*?["):
            return below(join(path, part), rest, above)
        if not seen.is_folder(path):
            return []
        names = {
            join(path, name): is_folder
            for name, is_folder in seen.listing(path).items()
            if (hidden or not name.startswith(".")) and fnmatchcase(name, part)
        }
        if part == "**":
            if (real := os.path.realpath(path)) in above:
                return []
            deeper = (below(inner, parts, above | {real}) for inner, is_folder in names.items() if is_folder)
            return below(path, rest or ["*"], above) + [found for group in deeper for found in group]
        if not rest:
            return [inner for inner in names if inner != avoid]
        return [found for inner, is_folder in names.items() if is_folder for found in below(inner, rest, above)]

    found = (below("/" if os.path.isabs(each) else ".", each.strip("/").split("/"), frozenset()) for each in patterns)
    return list(dict.fromkeys(path for group in found for path in group))
