"""Find the op types that a C++ source defines, without compiling it."""

import re

_TOKEN = re.compile(
    r"""//(?:\\\r?\n|[^\n])*+ | /\*.*?\*/ | R"(?P<fence>\w*)\(.*?\)(?P=fence)" | "(?:[^"\\\n]+|\\.)*+"
    | '(?:[^'\\\n]|\\.)' | \#[ \t]*define\b(?:\\\r?\n|[^\n])*+""",
    re.VERBOSE | re.DOTALL,
)
_DISABLED = re.compile(r"^[ \t]*#[ \t]*if[ \t]+0\b.*?^[ \t]*#[ \t]*(?:if|el|endif)", re.MULTILINE | re.DOTALL)
_OP_ADD = re.compile(r"OP_ADD(?<!\wOP_ADD)\s*\(\s*(?:\w+\s*::\s*)*(\w+)\s*[,)]")


def types_in(source: str) -> list[str]:
    """The arguments of OP_ADD, outside comments, strings, macro definitions and `#if 0`."""
    if "OP_ADD" not in source:
        return []
    code = _TOKEN.sub(" ", source)
    return list(dict.fromkeys(_OP_ADD.findall(_DISABLED.sub("", code))))


def snake_case(op_type: str) -> str:
    """The name that the toolkit gives to a type's files: IOUGrad is iou_grad."""
    return re.sub(r"(?<=[^A-Z_])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", op_type).lower()
