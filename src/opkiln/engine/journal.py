"""What happened in one run, step by step: the source of progress lines, summaries and reports."""

import msgspec
from msgspec import Struct

from .steps import Work


class Event(Struct, frozen=True, omit_defaults=True):
    name: str
    outcome: str  # ran, compiled, restored, failed or cancelled
    reason: str  # why it was not up to date
    started: float
    ended: float
    counted: bool = False
    work: Work | None = None
    warnings: tuple[str, ...] = ()
    error: str = ""
    diagnostic: str = ""
    log_file: str = ""


class Journal(Struct):
    started: float
    ended: float = 0.0
    jobs: int = 0
    total: int = 0  # of counted steps in the selection, as far as they are known
    up_to_date: int = 0
    verified: int = 0
    events: dict[str, Event] = {}
    waits: dict[str, list[str]] = {}  # for each step that had to run, the others that it waited for
    succeeded: bool = True
    places: dict[str, str] = {}  # of the tools and the build folder, so that the records can be read elsewhere
    mounts: dict[str, str] = {}  # likewise, the staged folders that another checkout may keep in another place

    def count(self, outcome: str) -> int:
        return sum(event.counted and event.outcome == outcome for event in self.events.values())

    def has_failures(self) -> bool:
        return any(event.outcome == "failed" for event in self.events.values())


def load(path: str) -> Journal | None:
    """None if there is none that this version can read."""
    try:
        with open(path, "rb") as file:
            return msgspec.json.decode(file.read(), type=Journal)
    except FileNotFoundError, NotADirectoryError, msgspec.DecodeError, UnicodeDecodeError:
        return None
