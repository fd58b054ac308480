"""Which paths a change touches, from git or from a list, and what they held before. Knows nothing of operators."""

import codecs
import io
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress

from msgspec import Struct

from ...errors import KilnError
from .snapshots import Link, Versions, ancestors

_DEEPEN = "Run `git fetch --unshallow`, or have CI fetch all history (fetch-depth: 0, GIT_DEPTH: 0)."
_NOTHING, _LINK, _SUBMODULE = b"000000", b"120000", b"160000"
_STATUS = re.compile(r"(?:[ACDMRTUX]\d{0,3}\t|[ ACDMRTU?!]{2} |[ACDMRTU] )(.+)")


class Change(Struct, frozen=True):
    """Paths are absolute. A folder stands for all that is in it."""

    paths: frozenset[str]
    before: Versions  # how the tree differed from the work tree, before the change
    after: Versions = {}  # and after it: empty, unless a range ends in the past
    opaque: frozenset[str] = frozenset()  # of which the earlier content is unknown
    untracked: frozenset[str] = frozenset()


def since(revisions: str, ignored: str) -> Change:
    """REV, A..B or A...B. A range that ends at HEAD goes on to the work tree. Nothing untracked in `ignored` counts."""
    top = os.fsdecode(_git("rev-parse", "--show-toplevel")).removesuffix("\n")
    first, dots, last = (*re.split(r"(\.\.\.?)", revisions.strip(), maxsplit=1), "", "")[:3]
    start, end, head = (_commit(name or "HEAD") for name in (first, last, ""))
    if dots == "...":
        try:
            start = _git("merge-base", start, end).decode().strip()
        except KilnError:
            raise _not_here(f"{first or 'HEAD'} and {last or 'HEAD'} have no common ancestor") from None
    others = _git("-C", top, "ls-files", "-z", "--others", "--exclude-standard").split(b"\0")[:-1]
    found = (os.path.normpath(os.path.join(top, os.fsdecode(name))) for name in others)
    untracked = frozenset(path for path in found if not f"{path}/".startswith(f"{ignored}/"))
    repositories = {path for path in untracked if os.path.isdir(path) and not os.path.islink(path)}

    def versions(entries: dict[str, tuple[bytes, bytes]]) -> Versions:
        return dict.fromkeys(untracked - repositories) | _contents(entries)

    entries = _differences(top, start)
    changed = entries if end == head else _differences(top, start, end)
    opaque = {path for path, (mode, _) in changed.items() if mode == _SUBMODULE}
    if end == head:
        return Change(untracked.union(changed), versions(entries), {}, frozenset(opaque | repositories), untracked)
    after = versions(_differences(top, end))
    return Change(frozenset(changed), versions(entries), after, frozenset(opaque), untracked)


def listed(file: str) -> Change:
    """Whether a listed file is new, nobody says. So the tree before has just those of them that are gone now."""
    if file == "-":
        data = sys.stdin.buffer.read()
    else:
        with open(file, "rb") as stream:
            data = stream.read()
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise KilnError("is UTF-16", file="standard input" if file == "-" else file, remedy="Save it as UTF-8.")
    starts = [os.getcwd()]
    with suppress(KilnError):
        starts.append(os.fsdecode(_git("rev-parse", "--show-toplevel")).removesuffix("\n"))
    if (typed_in := os.path.realpath(os.environ.get("PWD", ""))).startswith(f"{os.getcwd()}/"):
        starts.append(typed_in)
    names = set(_names(os.fsdecode(data.removeprefix(codecs.BOM_UTF8))))
    spelt = {os.path.abspath(os.path.join(start, name)) for name in names for start in starts}
    paths = frozenset(
        os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        for path in spelt | set(map(_as_on_disk, spelt))
    )
    folders = {folder for path in paths for folder in ancestors(path)}
    files = (path for path in paths if path not in folders and not os.path.isdir(path))
    return Change(paths, {path: None if os.path.lexists(path) else b"" for path in files}, opaque=paths)


def _names(text: str) -> Iterator[str]:
    """Every way to read each line: as a path, or as a line of `git status -s` or `git diff --name-status`."""
    for line in re.split(r"[\r\n\0]", text):
        with_status = _STATUS.fullmatch(line)
        for word in (line, *re.split(r"\t| -> ", with_status[1] if with_status else line)):
            if quoted := re.fullmatch(r'\s*"(.*)"\s*', word):
                with suppress(ValueError):
                    word = os.fsdecode(os.fsencode(quoted[1]).decode("unicode_escape").encode("latin-1"))
            if word.strip() and "\0" not in word:
                yield from (word, word.strip().replace("\\", "/"))


def _as_on_disk(path: str) -> str:
    """In the letter case that the disk has."""
    if os.path.lexists(path):
        return path
    folder, name = _as_on_disk(os.path.dirname(path)), os.path.basename(path)
    with suppress(OSError):
        name = next((other for other in os.listdir(folder) if other.lower() == name.lower()), name)
    return os.path.join(folder, name)


def _differences(top: str, *commits: str) -> dict[str, tuple[bytes, bytes]]:
    """Each path that differs, with its mode and object in the first commit. A rename is two of them."""
    flags = "--raw", "-z", "--no-renames", "--no-abbrev", "--ignore-submodules=none"
    words = _git("-C", top, "-c", "diff.autoRefreshIndex=true", "diff", *flags, *commits, "--").split(b"\0")
    rows = zip((word[1:].split() for word in words[::2]), words[1::2], strict=False)
    return {os.path.join(top, os.fsdecode(name)): (fields[0], fields[2]) for fields, name in rows}


def _contents(entries: dict[str, tuple[bytes, bytes]]) -> Versions:
    versions: Versions = {path: None for path, (mode, _) in entries.items() if mode == _NOTHING}
    blobs = {path: entry for path, entry in entries.items() if entry[0] not in (_NOTHING, _SUBMODULE)}
    answers = io.BytesIO(_git("cat-file", "--batch", given=(name for _, name in blobs.values())))
    for path, (mode, _) in blobs.items():
        if not (size := answers.readline().split()[-1]).isdigit():
            raise KilnError("this clone lacks its earlier content", file=os.path.relpath(path), remedy=_DEEPEN)
        data = answers.read(int(size) + 1)[:-1]
        versions[path] = Link(os.fsdecode(data)) if mode == _LINK else data
    return versions


def _commit(name: str) -> str:
    try:
        return _git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}").decode().strip()
    except KilnError:
        raise _not_here(f"there is no commit {name!r}") from None


def _not_here(cause: str) -> KilnError:
    if _git("rev-parse", "--is-shallow-repository").strip() == b"true":
        return KilnError(f"--since: {cause} in this shallow clone", remedy=_DEEPEN)
    return KilnError(f"--since: {cause}", remedy="Check the name, or fetch the branch.")


def _git(*arguments: str, given: Iterable[bytes] = ()) -> bytes:
    remedy = "Without git, list the changed paths in a file and give it to --changed."
    try:
        ran = subprocess.run(["git", *arguments], input=b"".join(line + b"\n" for line in given), capture_output=True)
    except OSError as error:
        raise KilnError(f"--since: git cannot be started: {error.strerror}", remedy=remedy) from None
    if ran.returncode:
        raise KilnError(f"--since: git says: {ran.stderr.decode(errors='replace').strip()}", remedy=remedy)
    return ran.stdout


class Touched:
    """Answers, in time that does not depend on their number, whether a path leads to one of some changed paths."""

    def __init__(self, paths: Iterable[str], root: str, mirror: str = "") -> None:
        """Answers are relative to `root`. Questions may be about the snapshot at `mirror`."""
        self._mirror = mirror
        self._root = mirror + root
        self._changed = {path: os.path.relpath(path, root) for path in sorted(paths)}
        self._below = {folder: name for path, name in reversed(self._changed.items()) for folder in ancestors(path)}
        self._answers = dict.fromkeys(("/", "//"), ("/", self._changed.get("/", "")))

    def at(self, path: str) -> str:
        """The changed path that this one is, lies in, or passes through as a link. Empty if there is none."""
        return self._follow(os.path.normpath(os.path.join(self._root, path)))[1]

    def below(self, folder: str) -> str:
        real, changed = self._follow(os.path.normpath(os.path.join(self._root, folder)))
        return changed or self._below.get(real.removeprefix(self._mirror), "")

    def first(self, paths: Iterable[str]) -> str:
        return next(filter(None, map(self.at, paths)), "")

    def _follow(self, path: str) -> tuple[str, str]:
        if path not in self._answers:
            folder, changed = self._follow(os.path.dirname(path))
            real = os.path.normpath(os.path.join(folder, os.path.basename(path)))
            changed = changed or self._changed.get(real.removeprefix(self._mirror), "")
            self._answers[path] = real, changed  # noted first, so that a circle of links ends
            if os.path.islink(real):
                target, beyond = self._follow(os.path.normpath(os.path.join(folder, os.readlink(real))))
                self._answers[path] = target, changed or beyond
        return self._answers[path]
