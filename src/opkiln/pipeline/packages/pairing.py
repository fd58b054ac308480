"""Whether an installed package's host libraries were built from the sources that the kernels are built from."""

import glob
import os
import re
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec import Struct

from ...engine import digest
from ...engine.files import Facts
from ...errors import KilnError
from ...project.model import Op
from ..build import Build
from .contents import TBE, selected_ops
from .host_sources import HostSources
from .installed import Installed

RECEIPT = "opkiln-host.json"

type Pair = tuple[str, str]  # unit and op

_NO_LIBRARIES = ("CMakeFiles", ".opkiln", "binary", "autogen", "third_party")


class Receipt(Struct, frozen=True):
    """Says what these libraries were built from. It is void once any of them is another."""

    libraries: dict[str, str] = {}
    sources: dict[str, dict[str, str]] = {}  # unit -> op -> the digest of its host sources
    files: Facts = {}  # only to name the one that changed

    def render(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self, order="sorted")) + b"\n"


class Pairing:
    def __init__(self, build: Build, installed: Installed) -> None:
        self._build = build
        self._installed = installed
        self._sources = {unit: HostSources(build, unit) for unit in build.known_units}

    @cached_property
    def selected(self) -> dict[Pair, Op]:
        build = self._build
        ops = [op for op in selected_ops(build) if op.definitions]
        units = build.selection.units
        return {
            (unit, op.name): op for op in ops for unit in units if unit in op.targets and unit in build.description(op)
        }

    @cached_property
    def others(self) -> dict[Pair, Op]:
        """The installed ops outside the selection, which new host libraries would have to serve too."""
        build, found = self._build, {}
        ops = sorted(build.project.ops.values(), key=lambda op: (build.selection.has(op), op.by_default))
        by_type = {op.type: op for op in ops}
        for unit, sections in self._installed.sections.items():
            for op_type in sections if unit in self._installed.units_with_kernels else ():
                if (op := by_type.get(op_type)) is None:
                    cause = f"holds {op_type}, which this tree does not define, so new host libraries would lack it"
                    remedy = "Remove that folder, or choose another --vendor_name."
                    raise KilnError(cause, file=self._installed.folder, remedy=remedy)
                if not build.selection.has(op, unit):
                    found[unit, op.name] = op
        return found

    @cached_property
    def _receipt(self) -> Receipt:
        try:
            receipt = self._installed.json(RECEIPT, Receipt)
        except KilnError, FileNotFoundError:
            return Receipt()
        return receipt if receipt.libraries == self._installed.libraries else Receipt()

    def why_unpaired(self, pair: Pair, op: Op) -> str:
        """Empty if the installed libraries are known to be built from this op's host sources as they are now."""
        unit, name = pair
        if unit not in self._sources or not (op.by_default or self._build.selection.has(op)):
            return f"{name} has not been read for {unit}"
        files, recorded = self._sources[unit].files(op), self._receipt.sources.get(unit, {}).get(name)
        if recorded is None:
            return self._why_not_the_trees_own(unit, op, files)
        if recorded == digest.of_value(files):
            return ""
        changed = next((path for path, fact in files.items() if self._receipt.files.get(path) != fact), None)
        return f"{changed or f'the set of host sources of {name}'} has changed since they were built"

    def receipt(self, pairs: dict[Pair, Op], libraries: dict[str, str]) -> Receipt:
        """For libraries that are built from the present sources of these ops."""
        known = self._receipt if self._receipt.libraries == libraries else Receipt()
        receipt = Receipt(libraries, {unit: dict(ops) for unit, ops in known.sources.items()}, dict(known.files))
        for (unit, name), op in pairs.items():
            files = self._sources[unit].files(op)
            receipt.sources.setdefault(unit, {})[name] = digest.of_value(files)
            receipt.files.update(files)
        return receipt

    def stamps(self, pairs: dict[Pair, Op]) -> dict[str, int]:
        """To notice an edit during the host build, even one that is undone before its end."""
        paths = {path for (unit, _), op in pairs.items() for path in self._sources[unit].files(op)}
        return {path: self._build.files.stamps[path] for path in paths}

    def _why_not_the_trees_own(self, unit: str, op: Op, files: Facts) -> str:
        """Libraries that the tree's own installer put there are taken on the evidence that make itself goes by."""
        if (op.type or "") not in self._installed.sections.get(unit, {}):
            return f"they were built without {op.name} for {unit}"
        if self._built_at is None:
            return "they are not the ones in this tree's CMake build folder, and nothing says what they were built from"
        if unit not in self._installed.units_with_kernels | self._built_for:
            return f"they were not built for {unit}"
        for path in (*files, *sorted(self._sources[unit].folders(op))):
            if os.stat(path).st_ctime_ns >= self._built_at:
                return f"{path} has changed since they were built"
        return ""

    @cached_property
    def _cmake_folders(self) -> dict[Path, str]:
        """The folders in which CMake builds this tree, each with the text of its cache."""
        folders = {Path(self._build.paths.build), *(path.parent for path in Path().glob("*/CMakeCache.txt"))}
        texts = {
            path.parent: path.read_text(errors="replace")
            for each in folders
            if (path := each / "CMakeCache.txt").is_file()
        }
        return {
            folder: text
            for folder, text in texts.items()
            if (home := re.search(r"^CMAKE_HOME_DIRECTORY:\w+=(.+)", text, re.MULTILINE))
            if os.path.realpath(home[1]) == os.getcwd()
        }

    @cached_property
    def _built_for(self) -> set[str]:
        lines = (
            re.findall(r"^ASCEND_COMPUTE_UNIT:\w+=(.*)", text, re.MULTILINE) for text in self._cmake_folders.values()
        )
        return {unit for found in lines for value in found for unit in value.lower().split(";")}

    @cached_property
    def _built_at(self) -> int | None:
        """A source that is older than this went into the installed libraries. None if they are not this tree's."""
        wanted = {(os.path.basename(name), fact) for name, fact in self._installed.libraries.items()}
        names = {name for name, _ in wanted}
        for folder in self._cmake_folders if wanted else ():
            copies: dict[str, list[Path]] = {}
            for parent, inner, files in folder.walk():
                inner[:] = [name for name in inner if name not in _NO_LIBRARIES]
                for path in (parent / name for name in names.intersection(files)):
                    if path.is_file() and not path.resolve().is_relative_to(os.path.realpath(self._installed.folder)):
                        copies.setdefault(path.name, []).append(path)
            if wanted <= {(name, digest.of_file(str(path))) for name, paths in copies.items() for path in paths}:
                # A copy that was stripped for a package is younger than the link. Configuring precedes all compiles.
                linked = max(min(path.stat().st_mtime_ns for path in paths) for paths in copies.values())
                return min(linked, (folder / "CMakeCache.txt").stat().st_mtime_ns)
        return None

    def why_built_in_would_serve(self) -> str:
        """Without libraries of the vendor's, an op that the toolkit has too would get the toolkit's tiling."""
        opp = glob.escape(self._build.site.places.get("opp", ""))
        for unit in self._build.selection.units:
            for path in glob.glob(f"{opp}/built-in/{TBE}/config/{unit}/*.json"):
                text = Path(path).read_bytes()
                for op in (op for (other, _), op in self.selected.items() if other == unit):
                    if f'"{op.type}"'.encode() in text:
                        return f"there are none, so {op.name} would meet the toolkit's own tiling for {op.type}"
        return ""
