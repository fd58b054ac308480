"""Read CMake source, and rewrite it into a script that can only compute and report.

Only commands without effects are kept. Each look at the disk, and each call that matters to a kernel build, goes
through evaluate.cmake, which reports it. The tree's own functions get a prefix, so no other built-in command can run.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import Struct

from ..errors import KilnError

REGISTERING = ("add_all_modules_sources", "add_modules_sources")
# Stands for a program's output or the environment. CMake takes it for false; as part of a flag it is refused.
UNKNOWN_VALUE = "opkiln-NOTFOUND"
_REPORTED = {
    "add_dependent_ops",
    "add_kernel_sources",
    "add_kernels_compile",
    "add_library",
    "add_ops_compile_options",
    "npu_op_code_gen",
    "npu_op_kernel_library",
    "npu_op_kernel_options",
    "npu_op_kernel_sources",
    "npu_op_library",
    "npu_op_package",
    "opbuild",
    "target_sources",
}
_KEPT = {
    *("set", "unset", "option", "list", "string", "math", "separate_arguments", "cmake_parse_arguments", "cmake_path"),
    *("foreach", "endforeach", "break", "continue", "return", "block", "endblock"),
}
_ENDINGS = {"else", "endif", "endwhile", "endfunction", "endmacro"}
_FOLLOWED = {"add_subdirectory", "include", "aux_source_directory"}
_READING = {"READ", "STRINGS", "SIZE", "MD5", "SHA1", "SHA256", "SHA512"}
# The trees' macros for graphs, plugins, AICPU kernels, host libraries and tests.
_NOT_FOR_KERNELS = re.compile(
    r"\w*(aicpu|plugin|_ut_)\w*|add_\w+_modules|add_op_graph_sources|add_need_compile_ops"
    r"|npu_op_(package_add|device_tiling_library)|target_link_\w+"
)
_TOKEN = re.compile(
    r"""(?:\s+|\#\[(?P<comment>=*)\[.*?\](?P=comment)\]|\#[^\n]*)*+
    (?:(?P<word>\[(?P<bracket>=*)\[.*?\](?P=bracket)\]|(?:"(?:[^"\\]+|\\.)*+"|[^\s()\#"\\]+|\\.)++|[()])|(?P<stray>.)|\Z)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)


class Command(Struct, frozen=True):
    name: str  # in lower case
    words: tuple[str, ...]  # as written, with their quotes
    line: int


class Script(Struct, frozen=True):
    text: str
    origins: tuple[int, ...]  # for each of its lines, the line of the source


def commands(text: str, file: str) -> Iterator[Command]:
    name, words, depth = "", list[str](), 0
    line, counted = 1, 0
    for token in _TOKEN.finditer(text := text.replace("\r\n", "\n")):
        word = token["word"] or token["stray"]
        if not word:
            break
        if not name:
            line += text.count("\n", counted, counted := token.end() - len(word))
        if token["stray"]:
            raise KilnError("a quotation is never closed", file=file, line=line)
        if depth:
            depth += (word == "(") - (word == ")")
            if depth:
                words.append(word)
            else:
                yield Command(name, tuple(words), line)
                name, words = "", []
        elif name and word == "(":
            depth = 1
        elif not name and word.isascii() and word.isidentifier():
            name = word.lower()
        else:
            raise KilnError(f"expected a CMake command, but found {name or word[:40]!r}", file=file, line=line)
    if name:
        raise KilnError(f"the call of {name} is never closed", file=file, line=line)


def literal_sets(text: str, file: str) -> dict[str, list[str]]:
    """The first value that a file gives to each variable, as written but for quotes."""
    values: dict[str, list[str]] = {}
    for command in commands(text, file):
        if command.name == "set" and command.words:
            name, *words = (word.strip('"') for word in command.words)
            values.setdefault(name, words[: words.index("CACHE")] if "CACHE" in words else words)
    return values


def by_keyword(words: Sequence[str], *keywords: str) -> dict[str, list[str]]:
    """The words that follow each keyword; those before the first are under ""."""
    groups: dict[str, list[str]] = {keyword: [] for keyword in ("", *keywords)}
    group = groups[""]
    for word in words:
        if word in keywords:
            group = groups[word]
        else:
            group.append(word)
    return groups


def rewrite(text: str, file: str) -> Script:
    parts: list[tuple[int, list[str]]] = []
    open_ifs: list[list[str]] = []
    for command in commands(text, file):
        lines = _rewrite_command(command)
        if command.name == "if":
            open_ifs.append(lines)
        elif command.name == "endif" and open_ifs:
            open_ifs.pop()
        elif command.name == "elseif" and open_ifs:
            open_ifs[-1][:0] = lines[:-1]  # its reports must not fall into the branch above it
            del lines[:-1]
        parts.append((command.line, lines))
    return Script(
        "".join(f"{line}\n" for _, lines in parts for line in lines),
        tuple(origin for origin, lines in parts for line in lines for _ in range(line.count("\n") + 1)),
    )


def _rewrite_command(command: Command) -> list[str]:
    name, words = command.name, tuple(map(_hide_environment, command.words))
    first, rest = words[0].strip('"') if words else "", " ".join(words[1:])
    arguments = " ".join(words)
    if name in _KEPT or (name == "file" and first in ("RELATIVE_PATH", "TO_CMAKE_PATH", "TO_NATIVE_PATH")):
        return [f"{name}({arguments})"]
    if name in ("set_property", "get_property") and "GLOBAL" in words[:2]:
        return [f"{name}({arguments})"]
    if name in _ENDINGS:
        return [f"{name}()"]
    if name in ("if", "elseif", "while"):
        return _rewrite_condition(command)
    if name in ("function", "macro"):
        return [f"{name}(_tree_{first} {rest})"]
    if name in _FOLLOWED:
        return [f"_kiln_{name}({command.line} {arguments})"]
    if name in _REPORTED:
        return [f"_kiln_report({name} {command.line} {arguments})"]
    if name in REGISTERING:
        return [  # a second registration ends its file
            "get_property(_kiln_registered GLOBAL PROPERTY _kiln_registered)",
            "if(_kiln_registered)\nreturn()\nendif()",
            f"_kiln_register({name} {command.line} {arguments})",
        ]
    if name == "message" and first in ("FATAL_ERROR", "SEND_ERROR"):
        return [
            f'string(CONCAT _kiln_text "" {rest})',
            f'_kiln_report(fail {command.line} "${{_kiln_text}}")',
            "return()",
        ]
    if name == "execute_process":
        results = {"OUTPUT_VARIABLE": UNKNOWN_VALUE, "RESULT_VARIABLE": "0"}
        return [f"set({variable} {results[word]})" for word, variable in pairwise(words) if word in results]
    if name == "file" and first in ("GLOB", "GLOB_RECURSE"):
        return [f"_kiln_glob({command.line} {arguments})"]
    if name == "file" and first in _READING and len(words) > 2:
        return [
            f"_kiln_find_copy({command.line} {words[1]})",
            f'if(EXISTS "${{_kiln_copy}}")\nfile({first} "${{_kiln_copy}}" {" ".join(words[2:])})\nendif()',
        ]
    if name == "get_filename_component" and "PROGRAM" not in words:
        if {"ABSOLUTE", "REALPATH"} & set(words[2:3]):  # REALPATH would give away where the tree is
            base = "" if "BASE_DIR" in words else 'BASE_DIR "${CMAKE_CURRENT_SOURCE_DIR}"'
            arguments = " ".join((*words[:2], "ABSOLUTE", base, *words[3:]))
        return [f"{name}({arguments})"]
    unknown = "" if _NOT_FOR_KERNELS.fullmatch(name) else f"_kiln_report(unknown {command.line} {name})"
    return [f"if(COMMAND _tree_{name})\n_tree_{name}({arguments})\nelseif(NOT COMMAND {name})\n{unknown}\nendif()"]


def _hide_environment(word: str) -> str:
    """A variable of the environment is simply unset, unless that would cut a piece out of a longer word."""
    if "$ENV" not in word or re.fullmatch(r'"?\$ENV\{\w+\}"?', word):
        return word
    return re.sub(r"\$ENV\{\w+\}", UNKNOWN_VALUE, word)


def _rewrite_condition(command: Command) -> list[str]:
    reports, words = [], list(command.words)
    for at, (word, operand) in enumerate(pairwise(command.words)):
        if word in ("EXISTS", "IS_DIRECTORY", "IS_SYMLINK", "IS_READABLE"):
            reports.append(f"_kiln_report(exists {command.line} {operand})")
        elif word == "TARGET":  # of all targets, only the tiling library's is of interest, and it is always there
            words[at : at + 2] = operand, 'MATCHES "_tiling_obj$"'
        elif word == "COMMAND" and (callee := operand.strip('"').lower()).isidentifier():
            words[at + 1] = "set" if callee in _REPORTED or callee in REGISTERING else f"_tree_{callee}"
    test = f"{command.name}({' '.join(words)})"
    if command.name == "while":
        return [*reports, test, "_kiln_count_turn()", *reports]
    return [*reports, test]
