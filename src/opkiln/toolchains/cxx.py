"""The machine's C++ compiler, which every toolchain needs for definitions."""

import os
import shlex
from collections.abc import Iterable
from functools import partial
lazy import subprocess

from ..engine import digest, includes
from ..engine.actions import SCRATCH, Site, place
from ..engine.files import Observer
from ..engine.records import Records
from ..errors import KilnError
from . import CXX_VARIABLES, installation, programs

CXX = place("cxx")
TOOL = "c++"
_LAUNCHERS = ("ccache", "sccache")

# So that an object holds neither the scratch folder nor the time of day.
REPRODUCIBLE = (
    f"-ffile-prefix-map={SCRATCH}=.",
    f"-ffile-prefix-map={SCRATCH}/=",
    "-Wno-builtin-macro-redefined",
    '-D__DATE__="Jan  1 1970"',
    '-D__TIME__="00:00:00"',
    '-D__TIMESTAMP__="Thu Jan  1 00:00:00 1970"',
)


class Cxx:
    def __init__(self, include_dirs: Iterable[str], records: Records, environment: dict[str, str]) -> None:
        try:
            words = shlex.split(environment.get("CXX", ""))
        except ValueError as error:
            raise KilnError(f"CXX cannot be read: {error}") from None
        words = words[1:] if len(words) > 1 and os.path.basename(words[0]) in _LAUNCHERS else words
        self.flags = tuple(words[1:])
        self.env = {name: environment[name] for name in CXX_VARIABLES if name in environment}
        folders = programs.search_path(environment)
        names = words[:1] or ["g++", "clang++", "c++"]
        inputs = {"$CXX": names, "$PATH": folders, "the environment": self.env}
        found = records.remember("memo:cxx", inputs, Site, lambda seen: _survey(names, folders, seen))
        # An include folder outside the tree is known like a toolkit: by a name, and by what is read from it.
        self.include_dirs = tuple(folder for folder in include_dirs if not is_outside(folder))
        outside = {f"include folder {n}": os.path.abspath(f) for n, f in enumerate(filter(is_outside, include_dirs))}
        self.outside = outside
        self.include_flags = tuple(f"-I{folder}" for folder in (*self.include_dirs, *map(place, outside)))
        self.site = found | Site(installation() | outside)
        searched = ":".join(self.env.get(name, "") for name in ("CPATH", "CPLUS_INCLUDE_PATH")).split(":")
        self.env_notes = _listings("memo:cxx_path", {path: path for path in searched if path.startswith("/")}, records)
        self.notes = self.env_notes | _listings("memo:cxx_folders", outside, records)  # for host code

    def spelt(self, path: str) -> str:
        """For a command. A path outside the tree is reached from an include folder that it lies in, or beside."""
        if not is_outside(path):
            return path
        path = os.path.abspath(path)
        routes = [
            (len(route.split("/")), f"{place(name)}/{route}")
            for name, folder in self.outside.items()
            if not (route := os.path.relpath(path, folder)).startswith("../..")
            and not (route.startswith("..") and os.path.islink(folder))
        ]
        return min(routes)[1].removesuffix("/.") if routes else path


def _listings(name: str, folders: dict[str, str], records: Records) -> dict[str, str]:
    return records.remember(name, folders, dict[str, str], partial(includes.listings, folders))


def is_outside(path: str) -> bool:
    return path.startswith(("/", "../")) or path == ".."


def _survey(names: list[str], folders: list[str], seen: Observer) -> Site:
    path = next(filter(None, (programs.which(name, folders, seen) for name in names)), None)
    if path is None:
        error = KilnError(f"no C++ compiler: {' or '.join(names)} is not on PATH", remedy="Install g++, or set CXX.")
        return Site(missing={TOOL: str(error)})

    def ask(option: str) -> str:
        try:
            return subprocess.run([path, option], capture_output=True, stdin=subprocess.DEVNULL).stdout.decode().strip()
        except OSError as error:
            raise KilnError(f"cannot be started: {error.strerror}", file=path, remedy="Check CXX.") from None

    # The driver is a small program; what it starts does the work.
    helpers = [
        programs.which(ask(f"-print-prog-name={name}") or name, folders, seen) for name in ("cc1plus", "as", "ld")
    ]
    version = ask("--version").partition("\n")[0]
    identity = digest.of_value((programs.identity([path, *helpers], seen), version))
    prefix = os.path.dirname(os.path.dirname(os.path.realpath(path)))
    places = {"cxx": path} | ({"cxx prefix": prefix} if prefix != "/" else {})
    return Site(places, {TOOL: identity}, files=programs.measured_files(seen))
