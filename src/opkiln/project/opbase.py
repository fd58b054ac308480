"""Find opbase, the repository of shared kernel headers that a tree pins. Nothing is fetched or switched."""

import glob
import re
import shlex
from collections.abc import Collection

from msgspec import Struct

from ..engine.files import Observer
from .cmake_text import commands, literal_sets
from .globs import expand, from_root, join

PIN_FILE = "cmake/third_party/opbase.cmake"
_MACROS = "cmake/func.cmake"
_BESIDE = "../../ops-base"  # a developer's own checkout, taken as it is
_STAGED = {"common/atvoss": "pkg_inc/op_common/atvoss", "common/op_kernel": "include/op_common/op_kernel"}


class Opbase(Struct, frozen=True):
    stage: dict[str, str] = {}
    include_dirs: tuple[str, ...] = ()
    tiling_sources: tuple[str, ...] = ()
    pins: tuple[str, ...] = ()
    missing: str = ""
    notices: tuple[str, ...] = ()


def find_opbase(seen: Observer, third_party: str | None, staged_already: Collection[str]) -> Opbase:
    if not seen.is_file(PIN_FILE):
        return Opbase()
    text = seen.text(PIN_FILE)
    pin = next(iter(literal_sets(text, PIN_FILE).get("OPBASE_TAG_ID", ())), "HEAD")
    wanted = {place: inner for place, inner in _STAGED.items() if place not in staged_already}
    folder = _BESIDE if seen.is_folder(_BESIDE) else join(from_root(third_party or "third_party"), "opbase")
    git, revision = f"git -C {shlex.quote(folder)}", shlex.quote(pin)
    switch = f"{git} fetch origin {revision} && {git} checkout {revision}"

    stage = {place: path for place, inner in wanted.items() if seen.is_folder(path := join(folder, inner))}
    head = _head(seen, folder) if folder != _BESIDE or len(stage) < len(wanted) else None
    missing = ""
    if absent := [inner for place, inner in wanted.items() if place not in stage]:
        if head:
            missing = f"opbase in {folder} has no {absent[0]}\n  Run: {switch} && {git} restore {absent[0]}"
        else:
            words = [word.strip('"') for command in commands(text, PIN_FILE) for word in command.words]
            url = words[words.index("GIT_REPOSITORY") + 1] if "GIT_REPOSITORY" in words[:-1] else "URL"
            clone = f"git clone {shlex.quote(url)} {shlex.quote(folder)} && {git} checkout {revision}"
            missing = f"opbase, which {PIN_FILE} asks for, is not in {folder}\n  Run: {clone}"
    notices = []
    if stage and head and folder != _BESIDE and re.fullmatch("[0-9a-f]{7,}", pin) and not head.startswith(pin):
        notices.append(f"opbase in {folder} is at {head[:12]}, but {PIN_FILE} pins {pin[:12]}\n  Run: {switch}")
    return Opbase(
        stage=stage,
        include_dirs=tuple(path for inner in ("include", "pkg_inc") if seen.is_folder(path := join(folder, inner))),
        tiling_sources=_tiling_sources(seen, folder),
        pins=(PIN_FILE,),
        missing=missing,
        notices=tuple(notices),
    )


def _tiling_sources(seen: Observer, folder: str) -> tuple[str, ...]:
    """Trees differ in which of opbase's sources they link, so their own recursive globs decide."""
    if not (seen.is_folder(join(folder, "src")) and seen.is_file(_MACROS)):
        return ()
    literal = glob.escape(folder)
    patterns = re.findall(r"\$\{OPBASE_SOURCE_PATH\}/(src/[\w/]+)/([\w*]+\.cpp)", seen.text(_MACROS))
    return tuple(expand(seen, (f"{literal}/{inner}/**/{name}" for inner, name in patterns if "infershape" not in name)))


def _head(seen: Observer, folder: str) -> str | None:
    """The commit that a checkout is at, from git's own files, so that a switch is noticed without running git."""

    def read(path: str) -> str:
        return seen.text(path).strip() if seen.is_file(path) else ""

    git = join(folder, ".git")
    if link := read(git):  # a work tree or a submodule
        git = from_root(join(folder, link.removeprefix("gitdir: ")))
    head = read(join(git, "HEAD"))
    if not head.startswith("ref: "):
        return head or None
    ref, common = head.removeprefix("ref: "), join(git, read(join(git, "commondir")))
    if loose := read(join(common, ref)):
        return loose
    packed = re.search(rf"^(\w+) {re.escape(ref)}$", read(join(common, "packed-refs")), re.MULTILINE)
    return packed[1] if packed else None
