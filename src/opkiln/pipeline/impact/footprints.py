"""Which files each part of a tree can rest on, from the sources alone: no toolkit, and no earlier build."""

from collections.abc import Collection

from ...engine.files import Files, Observer
from ...engine.includes import Closure, Scanner, Search
from ...engine.tree import Tree
from ...project.model import Op, Project
from ...project.shards import Kernel
from ...toolchains import driver_call
from ...toolchains.cann import tiling_text
from .. import tiling_sources
from ..paths import STAGED


class _OpenTree(Tree):
    """Host include folders may lie outside the tree, and still in its repository."""

    def source(self, path: str, seen: Observer) -> str | None:
        if path.startswith(("../", "/")):
            return path if seen.is_file(path) else None
        return super().source(path, seen)


class Footprints:
    """Of the tree in the working folder."""

    def __init__(self, project: Project, files: Files, build: str, also: Collection[str]) -> None:
        """`also` names the ops that are staged although they are not built by default."""
        self.project = project
        self.ops = [op for op in project.ops.values() if op.by_default or op.name in also]
        self.mounts = {op.staged_as: op.kernel_folder for op in self.ops if op.kernel_folder} | project.stage
        self.tree = _OpenTree(files, build, STAGED, self.mounts)
        self._scanner = Scanner(self.tree)
        self._registrars: dict[str, tuple[dict[str, set[str]], dict[str, set[str]]]] = {}

    def definition(self, op: Op) -> Closure:
        return self._on_host(op.definitions)

    def kernel(self, kernel: Kernel) -> Closure:
        return self._scanner.closure(driver_call.kernel_search(kernel))

    def any_kernel(self, op: Op, unit: str) -> Closure:
        """Without the definition, any file of the kernel folder may be the entry."""
        unknown = Kernel(op, unit, op.type or "", {"opFile.value": op.name}, None, {})
        search, seen = driver_call.kernel_search(unknown), Observer(self.tree.files)
        names = seen.walk(op.kernel_folder) if op.kernel_folder else []
        sources = (*search.sources, *(f"{self.tree.staged}/{op.staged_as}/{name}" for name in names))
        return self._scanner.closure(Search(sources, search.include_dirs, search.forced, search.widen_to))

    def direct(self, search: Search) -> Closure:
        return self._scanner.closure(search)

    def names_own_struct(self, kernel: Kernel) -> bool:
        """If so, the driver asks no tiling library about it."""
        entry = f"{self.tree.staged}/{kernel.source}"
        return entry in self.kernel(kernel).tried and tiling_text.names_own_struct(self.tree.content(entry))

    def tiling_source(self, path: str) -> Closure:
        return self._on_host((path,))

    def tiling_sources(self, unit: str) -> list[str]:
        own = (path for op in self.ops for path in tiling_sources.of_op(op, unit, Observer(self.tree.files)))
        return list(dict.fromkeys((*own, *self.project.common_tiling_sources)))

    def registering(self, op_type: str, unit: str) -> set[str]:
        """The tiling sources that can register a struct of this op type, or one that is nested in such a struct."""
        by_name, nested = self._registered(unit)
        found: set[str] = set()
        asked: set[str] = set()
        names = [op_type]
        while names:
            if (name := names.pop()) not in asked:
                asked.add(name)
                names += [inner for path in by_name.get(name, set()) - found for inner in nested[path]]
                found |= by_name.get(name, set())
        return found

    def _registered(self, unit: str) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
        """The sources that register each name, and the names that each source's structs refer to."""
        if unit not in self._registrars:
            by_name, nested = self._registrars[unit] = {}, {}
            for source in self.tiling_sources(unit):
                texts = list(map(self.tree.content, self.tiling_source(source).tried))
                nested[source] = tiling_text.nested(texts)
                for name in tiling_text.registered(texts):
                    by_name.setdefault(name, set()).add(source)
        return self._registrars[unit]

    def _on_host(self, sources: tuple[str, ...]) -> Closure:
        """A computed include may name whatever is beside the sources, or in an include folder other than the root."""
        include_dirs = self.project.host_include_dirs
        folders = (*(path.rpartition("/")[0] for path in sources), *include_dirs)
        widen_to = tuple({folder: 0 for folder in folders if folder.strip(".")})
        return self._scanner.closure(Search(sources, include_dirs, widen_to=widen_to))
