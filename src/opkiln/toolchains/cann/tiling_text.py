"""What C++ text says about tiling structs, read without a preprocessor. Every doubt counts for the host library."""

import re

from ..opdef.sources import COMMENT_OR_LITERAL

_REGISTER = "REGISTER_TILING_DATA_CLASS"
_REGISTERED = re.compile(rf"\b{_REGISTER}\s*\(\s*(\w+)")
_WRAPPED = re.compile(rf"^[ \t]*#[ \t]*define\b.*\b{_REGISTER}\b", re.MULTILINE)
_ARGUMENT = re.compile(r"[(,]\s*([A-Z]\w*)(?=\s*[,)#])")
_NESTED = re.compile(r"\bTILING_DATA_FIELD_DEF_STRUCT\s*\(\s*(?:\w*\s*::\s*)*(\w+)")
_KEY = re.compile(r"_(?:\d[0-9A-Za-z]*)?$")
_DIRECTIVE_OR_OWN_STRUCT = re.compile(
    r"^[ \t]*#[ \t]*(\w*).*|\b(?:REGISTER_TILING_DEFAULT\s*\(|REGISTER_NONE_TILING\b)", re.MULTILINE
)


def _code(data: bytes) -> str:
    text = data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").replace("\r", "\n")
    return re.sub(COMMENT_OR_LITERAL, " ", re.sub(r"\\[ \t]*\n", "", text))


def registered(files: list[bytes]) -> set[str]:
    """The names, without their tiling keys, under which a source and its headers may register a struct."""
    codes = [_code(data) for data in files if _REGISTER.encode() in data]
    names = {name for code in codes for name in _REGISTERED.findall(code)}
    if any(map(_WRAPPED.search, codes)):  # a macro of the tree's own may be given any of these
        names.update(name for data in files for name in _ARGUMENT.findall(_code(data)))
    return names | {_KEY.sub("", name) for name in names}


def nested(files: list[bytes]) -> set[str]:
    """The names that the structs nested in others have to be registered under."""
    codes = (_code(data) for data in files if b"TILING_DATA_FIELD_DEF_STRUCT" in data)
    return {f"{name}Op" for code in codes for name in _NESTED.findall(code)}


def names_own_struct(kernel: bytes) -> bool:
    """Whether a kernel's entry file names its own tiling struct, whatever is defined."""
    depth = 0
    for found in _DIRECTIVE_OR_OWN_STRUCT.finditer(_code(kernel)):
        if found[1] is not None:
            depth += found[1].startswith("if") - (found[1] == "endif")
        elif not depth:
            return True
    return False


def symbol_names(symbol: str) -> list[str]:
    """The parts of a mangled symbol's qualified name: `_ZN2ns3getEv` gives ns and get."""
    names: list[str] = []
    rest = re.sub(r"^_Z(?:Th?n\d+_)?[A-Z]*", "", symbol)
    while length := re.match(r"\d+", rest):
        end = length.end() + int(length[0])
        names.append(rest[length.end() : end])
        rest = rest[end:]
    return names or [symbol]
