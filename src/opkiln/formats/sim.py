"""Give a kernel's source the global entry that a simulator image needs."""

import re
from collections.abc import Iterator

from msgspec import Struct

from ..errors import KilnError, nearest

_NOT_CODE = (
    r"//(?:\\\r?\n|[^\n])*|/\*.*?(?:\*/|\Z)"
    r'|(?:\b(?:u8|[uUL])?R)"([^\s()\\]{0,16})\(.*?(?:\)\1"|\Z)'
    r'|"(?:\\.|[^"\\\n])*"'
    r"|(?<![0-9A-Fa-f])'(?:\\.|[^'\\\n])*'"  # not the separator in 1'000
)
_DIRECTIVE = r"(?m)^[ \t]*#[ \t]*(\w*)(?:\\\r?\n|[^\n])*\n?"
_AICORE = r"\[\s*aicore\s*\]|\b__aicore__\b"
_WRAPPER = """\
{declaration};
extern "C" __global__ [aicore] void PvModelKernelEntry(__gm__ npu::tile_fwk::DynFuncData* data, __gm__ uint64_t* attrs)
{{
    CoreFuncParam param = {{data, attrs, data->exprTbl}};
    {leaf}(&param, data->stackWorkSpaceAddr, (__gm__ int64_t*)data->startArgs->commContexts, (__gm__ TaskStat*)0);
}}
#line {line}
"""


class _Function(Struct, frozen=True):
    """A declaration or definition outside any class or namespace."""

    name: str
    start: int
    head: str  # all before its body
    defined: bool
    in_c_block: bool


def code_only(text: str) -> str:
    """C++ with its comments and literals blanked. Everything else keeps its position."""
    return re.sub(_NOT_CODE, lambda match: match[0] if match[0] == '"C"' else _blank(match), text, flags=re.DOTALL)


def _blank(match: re.Match[str]) -> str:
    return "\n".join(" " * len(line) for line in match[0].split("\n"))


def with_entry(text: str, file: str, leaf: str | None) -> str:
    """`leaf` is the pypto leaf function to wrap. Without it the first such leaf is wrapped, if there is one."""
    text = text.removeprefix("\ufeff")
    uncommented = code_only(text)
    code = re.sub(_DIRECTIVE, _blank, uncommented)
    if re.search(r"\b__global__\b", code):
        return text
    functions = list(_functions(code))
    defined = {function.name: function for function in functions if function.defined}
    first = next(iter(defined.values()), None)
    if leaf and leaf not in defined:
        raise KilnError(f"it defines no function named {leaf!r}", file=file, remedy=nearest(leaf, defined))
    leaves = (name for name, function in defined.items() if "CoreFuncParam" in function.head)
    if first and (leaf := leaf or next(leaves, None)):
        return _wrapped(text, defined[leaf], _after_includes(uncommented[: first.start]))

    # Helpers cannot be entries: an entry returns nothing, and is no template, inline or static.
    helpers = {f.name for f in functions if re.search(r"\b(template|static|\w*inline\w*|constexpr)\b", f.head)}
    entries = {
        name
        for name, function in defined.items()
        if re.search(_AICORE, function.head) and re.search(r"\bvoid\b[^*(]*\(", function.head) and name not in helpers
    }
    if not entries:
        remedy = "Define an `[aicore] void` function at file scope, or mark your entry __global__."
        raise KilnError("no function can be the simulator's entry", file=file, remedy=remedy)
    for function in reversed(functions):
        if function.name in entries:
            linkage = re.match(r'extern\s*"C"\s*', function.head)
            rest = function.start + (linkage.end() if linkage else 0)
            text = f'{text[: function.start]}extern "C" __global__ {text[rest:]}'
    return text


def entry_in(text: str, preferred: str) -> str:
    """The global function that an image of this text is to start with: the preferred one, or else the first."""
    functions = _functions(re.sub(_DIRECTIVE, _blank, code_only(text)))
    names = [function.name for function in functions if function.defined and "__global__" in function.head]
    return names[0] if names and preferred not in names else preferred


def _functions(code: str) -> Iterator[_Function]:
    start = depth = c_blocks = 0
    for mark in re.finditer(r"[{};]", code):
        if depth:
            depth += {"{": 1, "}": -1, ";": 0}[mark[0]]
        elif mark[0] == "}":
            c_blocks -= 1
        else:
            head = code[start : mark.start()].lstrip()
            if mark[0] == "{" and re.fullmatch(r'extern\s*"C"\s*', head):
                c_blocks += 1
            else:
                depth = mark[0] == "{"
                plain = re.sub(r"\b__attribute__\s*\(\(.*?\)\)+|\btemplate\s*<[^()]*>", " ", head)
                if name := re.match(r"[^(=]*?\b(\w+)\s*\(", plain):
                    yield _Function(name[1], mark.start() - len(head), head.rstrip(), bool(depth), c_blocks > 0)
        start = mark.end()


def _after_includes(preamble: str) -> int:
    """The first place after the last #include that is outside as many conditionals as can be."""
    place = depth = least = 0
    for directive in re.finditer(_DIRECTIVE, preamble):
        depth += directive[1].startswith("if") - (directive[1] == "endif")
        if directive[1] == "include" or depth < least:
            place, least = directive.end(), depth
    return place


def _wrapped(text: str, leaf: _Function, place: int) -> str:
    declaration = " ".join(leaf.head.split())
    if leaf.in_c_block and not re.search(r"\b(extern|static)\b", declaration):
        declaration = f'extern "C" {declaration}'
    line = text.count("\n", 0, place) + 1
    if numbered := list(re.finditer(r"(?m)^#line (\d+)\n", text[:place])):  # as after a template's value
        line = int(numbered[-1][1]) + text.count("\n", numbered[-1].end(), place)
    wrapper = _WRAPPER.format(declaration=declaration, leaf=leaf.name, line=line)
    return text[:place] + wrapper + text[place:]
