"""A program that loads a tiling library as the driver does, and asks the toolkit for the layouts in it.

    ask_layouts.py LIBRARY ANSWER FILE_OF_OP_TYPES

It runs under the vendor's Python, so it keeps to old syntax and the standard library.
"""

from __future__ import annotations

import ctypes
import json
import os
import re
import sys

_ANSWER_LIMIT = 64 * 1024  # the driver's own


def keyed_names(library: bytes, types: list[str]) -> dict[str, set[str]]:
    """The registry cannot be listed, but every `<Type>_<key>` in it is a string of the library."""
    names = {op_type: {op_type} for op_type in types}
    lengths = {len(op_type) for op_type in types}
    for key in re.finditer(rb"_\d[0-9A-Za-z]*(?=\0)", library):
        for length in lengths:  # the linker may have folded the name into the end of a longer one
            op_type = library[key.start() - length : key.start()].decode("latin-1")
            if op_type in names:
                names[op_type].add(op_type + key[0].decode())
    return names


def layouts(register: ctypes.CDLL, names: set[str]) -> dict[str, object]:
    """Of those names that are registered, and of the structs nested in them."""
    found: dict[str, object] = {}
    waiting = list(names)
    while waiting:
        name, buffer = waiting.pop(), ctypes.create_string_buffer(_ANSWER_LIMIT)
        size = ctypes.c_size_t(_ANSWER_LIMIT)
        if name not in found and register.AscendCPyInterfaceGetTilingDefInfo(name.encode(), buffer, size):
            found[name] = layout = json.loads(buffer.value)
            nested = [field["structType"] for field in layout.get("fields") or () if int(field["classType"]) == 2]
            waiting += [struct + suffix for struct in nested for suffix in ("OpApi", "Op")]
    return found


def answer(path: str, types: list[str]) -> dict[str, object]:
    register = ctypes.CDLL("libregister.so")
    try:
        library = ctypes.CDLL(path)
    except OSError as error:
        undefined = re.match(re.escape(path) + r": undefined symbol: (\w+)", str(error))
        if undefined:
            return {"undefined": undefined[1]}
        raise
    if not hasattr(register, "AscendCPyInterfaceGetTilingDefInfo"):
        return {}
    library.TbeLoadSoAndSaveToRegistry(path.encode())
    with open(path, "rb") as file:
        names = keyed_names(file.read(), types)
    return {"layouts": {op_type: layouts(register, names[op_type]) for op_type in types}}


def main(library: str, output: str, listed: str) -> None:
    with open(listed, encoding="utf-8") as file:
        types = file.read().split()
    try:
        result = answer(os.path.abspath(library), types)
    except (OSError, AttributeError) as error:
        sys.exit(f"error: the library does not load: {error}")
    with open(output, "w", encoding="utf-8") as file:
        json.dump(result, file, sort_keys=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
