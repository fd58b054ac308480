"""An installed vendor package, and what it becomes when some of its ops are replaced."""

import os
import re
import shlex
from collections.abc import Collection, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any
lazy import json

import msgspec

from ...engine import digest
from ...engine.files import Observer
from ...errors import KilnError
from ...formats import index
from ...formats.ini import Section
from ...project.chips import UNITS
from ..build import Build
from . import contents, swapping
from .contents import TBE, Layout, Members
from .swapping import Entry, Existing

SET_ENV = "bin/set_env.bash"


class _Binary(msgspec.Struct, rename="camel"):
    json_path: str


class _Indexed(msgspec.Struct, rename="camel"):
    binary_list: list[_Binary]


class Installed:
    """A vendor's folder as it is now. It need not exist."""

    def __init__(self, folder: str, layout: Layout) -> None:
        self.folder = folder
        self.layout = layout
        self.files = swapping.files_below(folder)

    def is_kernel_side(self, name: str) -> bool:
        return name.startswith((f"{TBE}/kernel/", f"{TBE}/config/", f"{self.layout.impl}/"))

    def is_library(self, name: str) -> bool:
        return name.endswith(".so") and not self.is_kernel_side(name)

    @cached_property
    def units_with_kernels(self) -> set[str]:
        """The tree's own package has op info for every unit, but kernels for one."""
        return {name.removeprefix(f"{TBE}/kernel/").partition("/")[0] for name in self.files} & {*UNITS}

    @cached_property
    def libraries(self) -> dict[str, str]:
        """The host libraries' digests. A link to nowhere has none."""
        names = filter(self.is_library, sorted(self.files))
        return {name: digest.of_file(path) for name in names if os.path.exists(path := self.files[name].path)}

    @cached_property
    def sections(self) -> dict[str, dict[str, Section]]:
        """The op info, by unit and op type."""
        return {
            unit: {
                op_type: {f"{group}.{key}": value for group, keys in record.items() for key, value in keys.items()}
                for op_type, record in self.json(name, dict[str, dict[str, dict[str, Any]]]).items()
            }
            for unit in UNITS
            if (name := self.layout.ops_info(unit)) in self.files
        }

    def json[T](self, name: str, kind: type[T]) -> T:
        path = f"{self.folder}/{name}"
        try:
            return msgspec.json.decode(Path(path).read_text("utf-8-sig"), type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            remedy = f"Install the vendor's package again, or remove {self.folder}."
            raise KilnError(f"cannot be read: {error}", file=path, remedy=remedy) from None

    def with_selection(self, build: Build) -> dict[str, Entry]:
        """Its files once the selected ops have been replaced. What would not change stays an Existing."""
        layout, ops = self.layout, contents.selected_ops(build)
        found = contents.gather(build, layout, Observer(build.files), build.known_units)
        members = dict(found.members)
        dropped = {layout.source(place) for place in contents.staged_places(build, ops)}
        # Folders that are staged inside a replaced one are other ops'.
        spared = {layout.source(place) for place in build.mounts} - dropped
        sections = dict(self.sections)
        for unit, new in found.sections.items():
            old, replaced = sections.get(unit, {}), {*new, *(op.type for op in ops if op.type)}
            kept = {op_type: section for op_type, section in old.items() if op_type not in replaced}
            for op_file in _op_files(kept) & _op_files(new):
                cause = f"holds an operator of another type that has the op file {op_file} on {unit} too"
                raise KilnError(cause, file=self.folder, remedy="Remove that folder, or choose another --vendor_name.")
            op_files = (_op_files(new) | _op_files(old)) - _op_files(kept)
            sections[unit] = kept | new
            dropped |= {place(unit, op_file) for op_file in op_files for place in (layout.kernels, layout.op_config)}
            dropped |= {layout.index(unit), layout.ops_info(unit)}
            index_text = self._index(unit, op_files, found.summaries[unit])
            members |= contents.unit_files(layout, unit, sections[unit], index_text)
        before, after = (
            {name for each in units.values() for name in _op_files(each)} for units in (self.sections, sections)
        )
        dropped |= set(map(layout.adapter, before - after))
        staying = {name: file for name, file in self.files.items() if not _lies_in(name, dropped, spared)}
        return staying | self.entries(build, members)

    def entries(self, build: Build, members: Members) -> dict[str, Entry]:
        entries: dict[str, Entry] = {}
        for name, member in members.items():
            fact = digest.of_bytes(member) if isinstance(member, bytes) else build.files.fact(member)
            if (file := self.files.get(name)) and os.path.isfile(file.path) and digest.of_file(file.path) == fact:
                entries[name] = file
            else:
                entries[name] = (
                    partial(bytes, member) if isinstance(member, bytes) else partial(build.files.read, member)
                )
        return entries

    def _index(self, unit: str, op_files: Collection[str], summaries: list[bytes]) -> str | None:
        """Other ops' entries stay as they are, unless they share a key with a replaced op."""
        name = self.layout.index(unit)
        old = self.json(name, dict[str, Any]) if name in self.files else {}
        new = json.loads(index.render(summaries)[0] or "{}")
        sharing: dict[str, dict[str, Any]] = {}  # op file -> the JSON of each of its kernels
        for key, entry in self.json(name, dict[str, _Indexed]).items() if old else ():
            paths = {
                binary.json_path: binary.json_path.partition("/")[2].partition("/")[0] for binary in entry.binary_list
            }
            if key in new or any(op_file in op_files for op_file in paths.values()):
                del old[key]
                for path, op_file in paths.items():
                    if op_file not in op_files and (kernel := f"{TBE}/kernel/{path}") in self.files:
                        sharing.setdefault(op_file, {})[path] = self.json(kernel, dict[str, Any])
        if sharing:
            others = [index.summarise(unit, op_file, kernels.values()) for op_file, kernels in sharing.items()]
            new = json.loads(index.render([*summaries, *others])[0] or "{}")
        return json.dumps(dict(sorted((old | new).items())), indent=2) if old or new else None

    def become(self, entries: Mapping[str, Entry]) -> tuple[int, int]:
        """Gives the numbers of files written and removed."""
        written = sum(entry != self.files.get(name) for name, entry in entries.items())
        removed = len(self.files.keys() - entries.keys())
        if written or removed:
            swapping.swap(self.folder, entries)
        return written, removed

    def host_files(self) -> dict[str, Existing]:
        return {name: file for name, file in self.files.items() if not self.is_kernel_side(name)}


def _op_files(sections: Mapping[str, Section]) -> set[str]:
    return {section["opFile.value"] for section in sections.values() if "opFile.value" in section}


def _lies_in(name: str, places: Collection[str], spared: Collection[str]) -> bool:
    while name and name not in places and name not in spared:
        name = name.rpartition("/")[0]
    return name in places


def set_env_script(folder: str) -> bytes:
    """What the vendor's installer writes for a folder outside the toolkit."""
    paths = {"ASCEND_CUSTOM_OPP_PATH": folder, "LD_LIBRARY_PATH": f"{folder}/op_api/lib"}
    lines = [f'export {name}={shlex.quote(path)}"${{{name}:+:${name}}}"\n' for name, path in paths.items()]
    return os.fsencode("#!/bin/bash\n" + "".join(lines))


def put_first(vendors: str, vendor: str) -> None:
    """In the list from which the toolkit loads vendors."""
    path = Path(vendors, "config.ini")
    old = path.read_text("utf-8-sig", "surrogateescape") if path.exists() else ""
    line = re.search(r"^[ \t]*load_priority[ \t]*=(.*)", old, re.MULTILINE)
    others = line[1].replace(",", " ").split() if line else []
    listed = f"load_priority={','.join(dict.fromkeys([vendor, *others]))}"
    if (new := old[: line.start()] + listed + old[line.end() :] if line else f"{listed}\n{old}") != old:
        with swapping.writable(vendors):
            beside = path.with_name(".config.ini.opkiln")
            beside.unlink(missing_ok=True)
            beside.write_text(new, "utf-8", "surrogateescape")
            if path.exists():
                beside.chmod(path.stat().st_mode)
            beside.replace(path)
