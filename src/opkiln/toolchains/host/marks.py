"""Finds the marks that our headers' macros leave in a kernel preprocessed with OPKILN_PROBE."""

import re
from collections import defaultdict
from typing import NamedTuple

from ...errors import KilnError

_MARK = re.compile(r"\bopkiln_mark_(\w+)[\s=]*\(")
_BRACKET = re.compile(r'"(?:[^"\\\n]|\\.)*"|[()]')
_LINE_MARKER = re.compile(r'^# (\d+) "(.*)".*\n', re.M)
_INTEGER = re.compile(r"[\s(]*(0|[1-9][\d']*)[uUlL]*[\s)]*")


class Mark(NamedTuple):
    text: str  # between its brackets
    preprocessed: str
    offset: int

    def error(self, cause: str, remedy: str = "") -> KilnError:
        *_, marker = _LINE_MARKER.finditer(self.preprocessed, 0, self.offset)
        line = int(marker[1]) + self.preprocessed.count("\n", marker.end(), self.offset)
        return KilnError(cause, file=marker[2].removeprefix("./"), line=line, remedy=remedy)

    def key(self, text: str) -> int:
        """The tiling key that a part of this mark spells."""
        if (literal := _INTEGER.fullmatch(text)) and (key := int(literal[1].replace("'", ""))) < 2**64:
            return key
        raise self.error(
            f"the tiling key {text.strip()!r} is not a decimal number below 2**64",
            "Keys are found before C++ is compiled: write a number, or a macro that gives one.",
        )


def find_marks(preprocessed: str) -> defaultdict[str, list[Mark]]:
    """The marks of each kind, in order of appearance."""
    marks = defaultdict(list)
    for start in _MARK.finditer(preprocessed):
        depth = 1
        for bracket in _BRACKET.finditer(preprocessed, start.end()):
            depth += {"(": 1, ")": -1}.get(bracket[0], 0)
            if not depth:
                text = " ".join(_LINE_MARKER.sub("", preprocessed[start.end() : bracket.start()]).split())
                marks[start[1]].append(Mark(text, preprocessed, start.start()))
                break
    return marks
