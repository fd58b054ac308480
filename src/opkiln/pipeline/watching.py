"""Which paths a build rests on, and which ops each one concerns: what `watch` needs in order to wait and to aim."""

import os
from collections.abc import Iterable

from ..engine.executor import OUTSIDE
from ..engine.files import ASSUMED
from .build import Build

_TOOLS = (f"{OUTSIDE}:", "memo:cxx", "memo:host", "memo:toolkit")


class Watched:
    """It only grows, because a step that fails loses its record, and its files are the ones about to be mended."""

    def __init__(self, root: str) -> None:
        self.folders = {root}
        self._root = root
        self._groups: dict[str, set[str]] = {f"{root}/{name}": set() for name in ("ops.toml", "dodo.py")}

    def learn(self, build: Build) -> None:
        if build.request.ahead:
            return
        ours = (ASSUMED, f"{build.paths.build}/")
        for name, paths in build.records.paths():
            if name.startswith(_TOOLS) or name.count(":") > 2:
                continue
            for path in paths:
                if not path.startswith(ours):
                    groups = self._groups.setdefault(os.path.normpath(os.path.join(self._root, path)), set())
                    groups.update([name] if name.startswith("compile:") else ())
        # A path that is absent is noticed in whichever folder above it exists.
        for path in list(self._groups):
            while path != self._root and (parent := os.path.dirname(path)) not in self._groups:
                self._groups[parent] = set()
                path = parent if parent.startswith(f"{self._root}/") else self._root
        self.folders = set(filter(os.path.isdir, self._groups)) | {self._root}

    def matters(self, path: str) -> bool:
        """The root is where a build's own summaries and logs land, so there only known paths count."""
        return os.path.dirname(path) != self._root or path in self._groups

    def groups_reading(self, paths: Iterable[str]) -> list[str]:
        return sorted({group for path in paths for group in self._groups.get(path, ())})
