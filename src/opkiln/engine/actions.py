"""An action is a value: commands, the files that they are given, and the tools that they need, with no location."""

import re
from collections.abc import Callable
lazy import shlex

from msgspec import Struct

from ..errors import KilnError
from .includes import Search
from .tree import BUILD

VERSION = 1  # of the way that actions are run; part of every cache key

# Folders of an action's scratch root. They exist, empty, when it starts.
OUT = f"{BUILD}/out"  # all that it leaves here is its result
DUMP = f"{BUILD}/dump"  # and so is this, though nothing is promised of the bytes
DEPS = f"{BUILD}/deps"  # depfiles
WORK = f"{BUILD}/work"


def place(name: str) -> str:
    """Stands in a command for a path that differs between machines. No argument can hold a NUL of its own."""
    return f"\0{name}\0"


SCRATCH = place("scratch")
_PLACE = re.compile(r"\0([^\0]*)\0")


def locate(text: str, places: dict[str, str]) -> str:
    return _PLACE.sub(lambda match: places.get(match[1], f"<{match[1]}>"), text) if "\0" in text else text


def shell_word(text: str, variable_of: Callable[[str], str]) -> str:
    """Quoted for a script in which each place is a variable."""
    parts = text.split("\0")  # places are the odd ones
    words = (f'"${variable_of(part)}"' if odd % 2 else part and shlex.quote(part) for odd, part in enumerate(parts))
    return "".join(words) or "''"


class Action(Struct, frozen=True):
    commands: tuple[tuple[str, ...], ...]  # run in turn, in the scratch root
    tools: tuple[str, ...]  # names in Site.tools
    search: Search = Search()  # for the files of the tree that it may read
    files: dict[str, bytes] = {}  # further files of the scratch root
    env: dict[str, str] = {}
    inherits_env: bool = False  # whatever of it matters must be in `env` as well
    notes: dict[str, str] = {}  # further ingredients of the key
    borrowed: dict[str, str] = {}  # scratch path -> file; not in the key, so a note must hold what matters of it
    unreported: tuple[str, ...] = ()  # folders outside the tree that count as read, if it leaves no depfile
    nothing_to_do: str = ""  # words with which the tool says that no output is the right result, whatever its status

    def says_nothing_to_do(self, log: str) -> bool:
        return bool(self.nothing_to_do) and self.nothing_to_do in log


class Site(Struct, frozen=True):
    """This machine's tools: where they are, and what they are by content."""

    places: dict[str, str] = {}
    tools: dict[str, str] = {}  # name -> digest
    missing: dict[str, str] = {}  # name -> a finished message
    env: dict[str, str] = {}  # how to find and start them; never in a key
    files: tuple[str, ...] = ()  # what the digests were made from

    def __or__(self, other: Site) -> Site:
        return Site(
            self.places | other.places,
            self.tools | other.tools,
            self.missing | other.missing,
            self.env | other.env,
            self.files + other.files,
        )

    def name_of(self, path: str) -> str:
        """A file's name on any machine, such as `<toolkit>/include/x.h`."""
        inside = (name for name, folder in self.places.items() if path.startswith(f"{folder}/"))
        name = max(inside, key=lambda name: len(self.places[name]), default=None)
        return f"<{name}>{path.removeprefix(self.places[name])}" if name else path

    def path_of(self, name: str) -> str:
        root, _, below = name.partition(">")
        return self.places.get(root[1:], f"{root}>") + below if name.startswith("<") else name

    def identity(self, tool: str) -> str:
        if tool in self.missing:
            raise KilnError(self.missing[tool])
        return self.tools[tool]


def ingredients(action: Action, site: Site) -> dict[str, object]:
    """All that is known of an action before it runs, each part under the name that `explain` gives it."""
    return {
        "the command": locate(" && ".join(" ".join(map(_word, command)) for command in action.commands), {}),
        **action.notes,
        **{f"${name}": locate(value, {}) or "''" for name, value in action.env.items()},
        **{f"the tool {tool}": "#" + site.identity(tool) for tool in action.tools},
        **action.files,
    }


def _word(argument: str) -> str:
    return argument if argument and " " not in argument and "'" not in argument else repr(argument)
