"""A tool's output as its reader wants it: their own files in place of the staged ones, and the part that matters."""

import contextlib
import posixpath
import re
from collections.abc import Iterator

from ..engine.files import Observer
from ..engine.steps import ToolError
from ..engine.tree import BUILD, Tree

_STAGED_PATH = re.compile(rf"(?<![\w/.-])(?:\./)*{BUILD}/tbe/[^\s:'\"(),]+")
_CONTEXT = r"(?:\n[ \t].*){0,6}"  # the source line and the caret
_COMPILER_ERROR = re.compile(
    rf"^.*?:\d+(?::\d+)?: (?:fatal )?error: .*(?:\n.*\n\s*[~^][~^ ]*$|{_CONTEXT})", re.MULTILINE
)
_OTHER_ERROR = re.compile(r"^.*(?:\[ERROR\]|\berror:|Error:|undefined reference).*", re.MULTILINE)
_WARNING = re.compile(rf"^(?!/).*?:\d+(?::\d+)?: warning: .*(?:\n.*\n\s*[~^][~^ ]*$|{_CONTEXT})", re.MULTILINE)
_OWN_LINE = re.compile(rf"^(?:In file included from |\s+from )?(?!/|{BUILD}/|<)[^\s:][^:\n]*:\d+[:,].*", re.MULTILINE)
_LINE_LIMIT = 400


def in_own_terms(log: str, tree: Tree) -> str:
    def own(match: re.Match[str]) -> str:
        return tree.source(posixpath.normpath(match[0]), Observer(tree.files)) or match[0]

    return _STAGED_PATH.sub(own, log)


def first_error(log: str) -> str:
    if error := _COMPILER_ERROR.search(log):
        text = error[0]
        # An error inside the toolkit's headers is of use only with the user's line that led there.
        if not _OWN_LINE.match(text):
            before, after = _OWN_LINE.findall(log, 0, error.start()), _OWN_LINE.findall(log, error.end())
            text += "".join(f"\n{line}" for line in [line for line in after if "note:" in line][:1] or before[-1:])
    else:
        text = "\n".join(_OTHER_ERROR.findall(log)[:3] or log.splitlines()[-5:])
    return "\n".join(line[:_LINE_LIMIT] for line in text.splitlines())


def warnings(log: str, tree: Tree) -> list[str]:
    """Those about the user's own files."""
    return list(dict.fromkeys(_WARNING.findall(in_own_terms(log, tree)))) if "warning: " in log else []


@contextlib.contextmanager
def explained(tree: Tree, what: str, log_file: str, remedy: str = "") -> Iterator[None]:
    """Give a tool's failure its subject, its first real diagnostic and a log."""
    try:
        yield
    except ToolError as error:
        log = in_own_terms(error.log, tree)
        cause = f"{what} {error.cause}"
        raise ToolError(cause, log, diagnostic=first_error(log), log_file=log_file, remedy=remedy) from None
