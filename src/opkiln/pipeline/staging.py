"""Copy kernel sources into the flat tree that kernels are compiled from."""

import posixpath

from ..engine.files import ABSENT, Observer
from ..engine.steps import Made
from ..errors import KilnError
from .build import Build


def stage(build: Build, place: str) -> Made:
    seen, folder = Observer(build.files), build.mounts[place]
    if not seen.is_folder(folder):
        raise KilnError("there is no such folder to stage", file=folder, remedy="Check `stage` in ops.toml.")
    copies = {}
    for name in seen.walk(folder):
        below, source = posixpath.join(place, name), f"{folder}/{name}"
        # A link to nowhere is how some editors lock a file; an inner mount hides what lies under it.
        if seen.fact(source) != ABSENT and build.tree.source(f"{build.tree.staged}/{below}", seen) == source:
            copies[build.paths.staged(below)] = seen.read(source)
    return Made(copies, facts=seen.facts)
