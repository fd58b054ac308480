"""Gather the REG_OP definitions of prototype headers into one header."""

import re
from collections.abc import Iterable

from .sim import code_only


def definitions(text: str) -> list[str]:
    """Each `REG_OP(X) ... OP_END_FACTORY_REG(X)` as written, except those that are commented out."""
    text = text.replace("\r\n", "\n")
    found = []
    starts: dict[str, int] = {}
    for match in re.finditer(r"\b(REG_OP|OP_END_FACTORY_REG)\s*\(\s*(\w+)\s*\)", code_only(text)):
        if match[1] == "REG_OP":
            starts = {match[2]: match.start()}
        elif match[2] in starts:
            found.append(text[starts.pop(match[2]) : match.end()])
    return found


def render(name: str, definitions: Iterable[str]) -> str:
    guard = f"OP_{re.sub(r'[^A-Z0-9]', '_', name.upper())}_PROTO_H_" if name else "OP_PROTO_H_"
    body = "\n".join(f"{definition}\n" for definition in definitions)
    return (
        f"#ifndef {guard}\n#define {guard}\n\n"
        '#include "graph/operator_reg.h"\n#include "register/op_impl_registry.h"\n\n'
        f"namespace ge{{\n\n{body}\n}}  // namespace ge\n\n#endif // {guard}\n"
    )
