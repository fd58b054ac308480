"""A conservative include scanner: every file that a compile could read, and every path that it could try.

It ignores conditions and comments, so it finds too much and never too little. Depfiles narrow that afterwards, but
cannot replace it: they omit the look-ups that failed, and what `__has_include` only asked about.
"""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from . import digest
from .files import Facts, Observer
from .tree import EVERYTHING, Tree

_GAP = rb"(?:[ \t]|/\*(?s:.{0,2000}?)\*/)*"
_WORD = rb"(include_next|include|import|embed)"
_OPERAND = _GAP + rb'(?:"([^"\n\0]+)"|<([^>\n\0]+)>|\b[A-Za-z_])'
# Each starts with a literal, which the regex engine finds far faster than one of several. The rest is a look-ahead, so
# that what only seems to be a directive cannot swallow a real one.
_DIRECTIVES = [re.compile(start + b"(?=" + _GAP + _WORD + _OPERAND + b")") for start in (b"#", b"%:")]
_PROBE = re.compile(b"__has_(?=" + _WORD + rb"\s*\(\s*" + _OPERAND + b")")
_BEFORE_A_DIRECTIVE = (b"\n", b"\r", b"*/", b"\xef\xbb\xbf")
_CONTINUATION = re.compile(rb"\\[ \t]*\r?\n")
_DEEPEST_INCLUDE = 200  # the compilers' own limit
_MOST_SPELLINGS = 5000  # folders that include one another have very many
_PATH_FLAG = re.compile(r"(-I|-isystem|-iquote|-idirafter|-include|-imacros)(.*)")

# Each included name, whether it is quoted, and whether it is an include_next; and whether any name is computed.
type Directives = tuple[list[tuple[str, bool, bool]], bool]


class Search(Struct, frozen=True):
    """Where a compile starts and where it looks. Paths are the tree's; folders outside it are left out."""

    sources: tuple[str, ...] = ()
    include_dirs: tuple[str, ...] = ()
    forced: tuple[str, ...] = ()  # by -include
    widen_to: tuple[str, ...] = ()  # the folders in which a computed include may find its file

    def with_flags(self, flags: Iterable[str]) -> Search:
        folders, forced = list(self.include_dirs), list(self.forced)
        for path, is_folder in paths_in(flags):
            if not path.startswith("/"):
                (folders if is_folder else forced).append(path)
        return Search(self.sources, tuple(folders), tuple(forced), self.widen_to)


def paths_in(flags: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Each path that compiler flags name, and whether it is a folder to search, and not a file to include."""
    words = (word for flag in flags for word in ([flag] if flag.startswith("-I.") else flag.split(maxsplit=1)))
    for word in words:
        if (match := _PATH_FLAG.fullmatch(word)) and (path := match[2] or next(words, "")):
            yield path, match[1] not in ("-include", "-imacros")


def outside_folders(flags: Iterable[str]) -> list[str]:
    return [path for path, is_folder in paths_in(flags) if is_folder and path.startswith("/")]


def listings(folders: Mapping[str, str], seen: Observer) -> dict[str, str]:
    """Notes on include folders outside the tree, by their names. No depfile shows that a new file there hides another.

    A folder that holds the tree also holds what the build writes, so only its own files count.
    """

    def names(folder: str) -> list[str]:
        if f"{os.getcwd()}/".startswith(os.path.join(os.path.realpath(folder), "")):
            return [name for name, is_folder in seen.listing(folder).items() if not is_folder]
        return seen.walk(folder)

    return {f"the files in {name}": "#" + digest.of_value(names(folder)) for name, folder in folders.items()}


class Closure(Struct, frozen=True):
    tried: dict[str, list[str]]  # for each file that could be read, the paths that its includes could try
    tried_first: list[str]
    folders: set[str]  # that must exist for a `..` to lead anywhere
    facts: Facts

    def reads(self, tree: Tree, used: Iterable[str] | None, seen: Observer) -> Facts:
        """What a compile that read the `used` files rests on; None means that it may have read any."""
        read = sorted(self.tried if used is None else self.tried.keys() & used)
        reads = {path: tree.fact(path, seen) for path in read}
        for path in sorted({*self.tried_first, *(tried for file in read for tried in self.tried[file])} - reads.keys()):
            reads[path] = tree.fact(path, seen, content=False)
        return reads


class Scanner:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._directives: dict[str, Directives] = {}
        self._closures: dict[Search, Closure] = {}

    def closure(self, search: Search) -> Closure:
        if search not in self._closures:
            self._closures[search] = self._scan(search)
        return self._closures[search]

    def _scan(self, search: Search) -> Closure:
        seen = Observer(self._tree.files)
        folders = {folder for path in search.include_dirs for folder in _folders_on_the_way(f"{path}/.")}

        def look(name: str, beside: Sequence[str], carry_on: bool) -> list[str]:
            paths = []
            for number, folder in enumerate([*beside, *search.include_dirs]):
                paths.append(path := posixpath.normpath(spelt := posixpath.join(folder, name)))
                if self._tree.source(path, seen):
                    folders.update(_folders_on_the_way(spelt))
                    # Nothing comes before the includer's folder. The order of the rest is the tool's own affair.
                    if number < len(beside) and not carry_on:
                        break
            return paths

        tried_first = [*search.sources, *(path for name in search.forced for path in look(name, ["."], False))]
        tried: dict[str, list[str]] = {}
        frontier = list(tried_first)
        while frontier:
            path = frontier.pop()
            if path.endswith(EVERYTHING):
                if path not in tried:
                    tried[path] = []
                    frontier += self._tree.names_below(path.removesuffix(EVERYTHING), seen)
            elif path not in tried and self._tree.source(path, seen):
                named, computed = self._directives_of(path, seen)
                here = [posixpath.dirname(path)]
                tried[path] = [found for name, quoted, on in named for found in look(name, here * quoted, on)]
                if computed:
                    tried[path] += [folder + EVERYTHING for folder in search.widen_to]
                frontier += tried[path]
        files = {path: paths for path, paths in tried.items() if not path.endswith(EVERYTHING)}
        return Closure(files, tried_first, folders, seen.facts)

    def spellings(self, search: Search) -> dict[str, str]:
        """Each path as a compiler would spell it, `..` and all, with the file that it stands for."""
        seen, found = Observer(self._tree.files), dict[str, str]()

        def visit(spelt: str, includers: tuple[str, ...]) -> None:
            path = posixpath.normpath(spelt)
            is_new = spelt not in found and path not in includers and len(found) < _MOST_SPELLINGS
            if is_new and len(includers) < _DEEPEST_INCLUDE and (source := self._tree.source(path, seen)):
                found[spelt] = source
                for name, quoted, _ in self._directives_of(path, seen)[0]:
                    for folder in [posixpath.dirname(spelt)] * quoted + [*search.include_dirs]:
                        visit(posixpath.join(folder, name), (*includers, path))

        for source in search.sources:
            visit(source, ())
        return found

    def _directives_of(self, path: str, seen: Observer) -> Directives:
        fact = self._tree.fact(path, seen)
        if fact not in self._directives:
            self._directives[fact] = directives(self._tree.content(path))
        return self._directives[fact]


def directives(text: bytes) -> Directives:
    text = b"\n" + _CONTINUATION.sub(b"", text)
    named, computed = [], False
    for match in (match for pattern in (*_DIRECTIVES, _PROBE) for match in pattern.finditer(text)):
        word, quoted, angled = match.groups()
        if quoted or angled:
            named.append((os.fsdecode(quoted or angled), bool(quoted), b"next" in word))
        elif not computed:  # a macro, unless these are words in a comment
            before = text[text.rfind(b"\n", 0, match.start()) : match.start()]
            computed = match.re is _PROBE or before.rstrip(b" \t").endswith(_BEFORE_A_DIRECTIVE)
    return named, computed


def _folders_on_the_way(path: str) -> list[str]:
    parts = path.split("/")
    folders = [
        posixpath.normpath("/".join(parts[:end])) for end, part in enumerate(parts) if part in ("..", ".") and end
    ]
    return [folder for folder in folders if not folder.startswith(("..", "/"))]


def parse_depfile(text: str) -> list[str]:
    """The prerequisites in a file that `-MD` wrote."""
    words = re.findall(r"(?:\\[ #]|\S)+", text.replace("\\\n", " "))
    first = next((number for number, word in enumerate(words) if word.endswith(":")), len(words)) + 1
    return [
        re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") if "\\" in word or "$" in word else word
        for word in words[first:]
    ]
