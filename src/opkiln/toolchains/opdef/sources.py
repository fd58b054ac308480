"""The C++ program that describes operators without a toolkit, and which definitions may share one."""

import re
from collections.abc import Sequence
from pathlib import Path

from ...errors import KilnError

INCLUDE_DIR = Path(__file__).parent / "include"
# A definition may name a tiling function that another file defines. It is never called.
LENIENT_LINK_FLAGS = ("-no-pie", "-Wl,--unresolved-symbols=ignore-all")

# register/op_def_registry.h brings in all of these, so a definition sees the same declarations in a batch as alone.
_PRELUDE = frozenset(
    """register/op_def_registry.h register/op_def.h register/op_config_registry.h graph/operator.h graph/types.h
    graph/ascend_string.h algorithm array cstddef cstdint cstdio cstdlib cstring functional initializer_list iostream
    limits map memory set string tuple type_traits unordered_map utility vector stddef.h stdint.h""".split()  # noqa: SIM905
)
# Declared one by one: a using-directive would let a file's own global names hide them.
_OPS_NAMES = """Option IGNORE OPTIONAL REQUIRED DYNAMIC VIRTUAL DependScope FollowType FormatCheckOption CommentSection
    HcclServerType ScalarType ScalarVar OpParamDef OpAttrDef OpAICoreConfig OpAICoreDef OpMC2Def OpAICPUDef OpHostCPUDef
    OpDef"""

COMMENT_OR_LITERAL = r"""(?xs) //[^\n]* | /\*.*?\*/ | \b(?:u8|[uUL])?R"([^\s(]{0,16})\(.*?\)\1"
    | "(?:\\.|[^"\\\n])*" | \b\d[\w.']* | '(?:\\.|[^'\\\n])*' """
_INCLUDE = r'(?m)^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)[>"]'
_LEAK = r"""(?x) \# | %: | <% | %>
    | \b(?: _Pragma | __(?!func__)\w+ | extern | asm | typeid | main | (?i:opkiln)\w* | operator \s* (?:new|delete)
          | s?rand(?:om)? | \w*rand48 | (?:set|put|unset|clear)env | \w*locale | errno | \w*[eE]xit | gnu )\b
    | (?<!using\ )\bnamespace \s+ (?:std|ge|gert|fe|optiling)\b
    | (?<![\w>]) :: (?!\s*(?:std|ge|gert)\b)"""


def batchable(text: str) -> bool:
    """Whether a definition means the same in a namespace of its own, and can neither affect a neighbour nor see one."""
    text = re.sub(r"\\[ \t]*\n", "", text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))
    text = re.sub(_INCLUDE, lambda found: "@" if found[1] == "register/op_def_registry.h" else _kept(found), text)
    code = re.sub(COMMENT_OR_LITERAL, " ", text)
    depth = 0
    for brace in re.findall(r"[{}]", code):
        depth += 1 if brace == "{" else -1
        if depth < 0:
            return False
    # Alone, the file compiles only if it includes the registry, and does so before it declares anything.
    return depth == 0 and code.lstrip().startswith("@") and not re.search(_LEAK, code)


def _kept(include: re.Match[str]) -> str:
    return "" if include[1] in _PRELUDE else include[0]


def program(ops: Sequence[Sequence[str]]) -> str:
    """One translation unit whose main() writes the dump of `ops[i]`, a list of files, to `<argv[1]>/<i>`.

    With more than one op, every file must be `batchable`.
    """
    if len(ops) == 1:
        # The files come first, as they may set macros that the standard headers read.
        lines = [*map(_include, ops[0]), "#include <register/op_def_registry.h>"]
    else:
        names = ", ".join(f"::ops::{name}" for name in _OPS_NAMES.split())
        lines = ["#include <register/op_def_registry.h>"]
        for group, files in enumerate(ops):
            # Variables of one translation unit are initialised in order, so what follows registers under this number.
            lines.append(f"static const int opkiln_group_{group} = opkiln::current_group = {group};")
            for index, file in enumerate(files):
                lines += [
                    f"namespace opkiln_{group}_{index} {{ namespace ops {{ using {names}; }}",
                    _include(file),
                    "}",
                ]
    lines.append(f"int main(int argc, char** argv) {{ return ::opkiln::DumpGroups(argc, argv, {len(ops)}); }}")
    return "\n".join(lines) + "\n"


def _include(path: str) -> str:
    if re.search(r'["\r\n]', path):
        raise KilnError("C++ cannot include a path with a double quote or a line break", file=path, remedy="Rename it.")
    return f'#include "{path}"'
