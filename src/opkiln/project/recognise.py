"""Tell from a tree's structure what its ops.toml should say. Needs no git, toolkit or cmake."""

import glob
import json
import os
from collections.abc import Iterator
from contextlib import suppress

from ..engine.files import Files, Observer
from ..errors import KilnError
from .chips import unit_named
from .cmake import LISTS
from .cmake_text import commands, literal_sets
from .discovery import root_variables
from .globs import matching
from .msopgen import PRESETS, VENDOR, preset_variables
from .op_types import types_in

_NEVER_OPS = {"build", "build_out", "third_party", "tests", "node_modules"}
_APART = {"experimental", "examples"}  # each has a setting of its own
_DEEPEST = 5


def starter_settings(root: str) -> str:
    """The text of a short ops.toml."""
    seen = Observer(Files())
    declared = root_variables(seen, os.path.join(root, LISTS))
    folders = list(_op_folders(seen, root, ""))
    values: dict[str, str | list[str]] = {}
    if _is_flat(seen, root, has_folders=any(folder.split("/")[0] not in _APART for folder in folders)):
        declared = preset_variables(seen, os.path.join(root, PRESETS)) | declared
        values["ops"] = ["."]
        vendor = declared.get("package_name") or declared.get("vendor_name") or VENDOR
    else:
        values["ops"] = _globs(folders, _categories(seen, root))
        vendor = declared.get("VENDOR_NAME", "")
    values["units"] = _units(declared.get("ASCEND_COMPUTE_UNIT", "")) or ["ascend910b"]
    values |= {key: value for key, value in (("name", declared.get("PKG_NAME")), ("vendor", vendor)) if value}
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in values.items()]
    if not folders and values["ops"] != ["."]:
        lines[0] += "  # none was found yet: each operator's folder holds op_host/NAME_def.cpp and op_kernel/"
    return "\n".join(("[project]", *lines, ""))


def _is_flat(seen: Observer, root: str, *, has_folders: bool) -> bool:
    host = os.path.join(root, "op_host")
    if has_folders or not seen.is_folder(host):
        return False
    if seen.is_folder(os.path.join(root, "op_kernel")):
        return True
    return any(types_in(seen.text(path)) for path in matching(seen, host, "*.cpp"))


def _op_folders(seen: Observer, root: str, folder: str) -> Iterator[str]:
    with suppress(KilnError):  # a folder that cannot be read is not one to build
        for name, is_folder in seen.listing(os.path.join(root, folder)).items():
            if not is_folder or name.startswith(".") or name in _NEVER_OPS:
                continue
            inner = os.path.join(folder, name)
            if matching(seen, os.path.join(root, inner, "op_host"), "*_def.cpp"):
                yield inner
            elif inner.count("/") + 1 < _DEEPEST and not os.path.islink(os.path.join(root, inner)):
                yield from _op_folders(seen, root, inner)


def _categories(seen: Observer, root: str) -> list[str]:
    """The folders that the tree's own build visits, in its order."""
    found: list[str] = []
    with suppress(KilnError):
        if seen.is_file(path := os.path.join(root, "cmake/variables.cmake")):
            found += literal_sets(seen.text(path), path).get("OPS_CATEGORY_LIST", [])
        if seen.is_file(path := os.path.join(root, LISTS)):
            entering = (each for each in commands(seen.text(path), path) if each.name == "add_subdirectory")
            found += [os.path.normpath(word.strip('"')) for command in entering for word in command.words[:1]]
    return found


def _globs(folders: list[str], categories: list[str]) -> list[str]:
    parents = list(dict.fromkeys(map(os.path.dirname, folders)))
    parents = [parent for parent in parents if parent.split("/")[0] not in _APART] or parents or ["ops"]
    visited = [
        parent
        for category in dict.fromkeys(categories)
        for parent in parents
        if parent == category or parent.startswith(f"{category}/")
    ]
    return [os.path.join(glob.escape(parent), "*") for parent in dict.fromkeys(visited or parents)]


def _units(listed: str) -> list[str]:
    units = []
    for word in filter(None, listed.split(";")):
        with suppress(KilnError):  # a raw template has a placeholder
            units.append(unit_named(word))
    return list(dict.fromkeys(units))
