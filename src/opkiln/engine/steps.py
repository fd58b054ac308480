"""A step: what it waits for, what decides its result, and the call that makes it."""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from ..errors import KilnError
from .files import Facts
from .outputs import Spooled
from .records import Inputs


class Work(Struct, frozen=True, omit_defaults=True):
    """How a step that needs a tool came by its result."""

    source: str  # "tool", "cache" or "remote"
    seconds: float  # that the tool took, whenever it ran
    memory: int
    miss: str = ""  # why the cache did not have it
    slot: int | None = None
    started: float = 0.0
    entry: tuple[str, ...] = ()


class Made(Struct, frozen=True):
    files: Mapping[str, bytes | Spooled] = {}
    value: object = None  # for later steps. Those that rest on an unchanged one do not run
    facts: Facts = {}  # about everything on disk that the result rests on
    shared_facts: Sequence[str] = ()  # names given to Records.share
    warnings: Sequence[str] = ()
    work: Work | None = None


class Step(Struct, frozen=True):
    name: str
    run: Callable[[], Made] | None = None  # None if it only stands for the steps that it needs
    inputs: Callable[[], Inputs] = dict  # all that decides the result, apart from Made.facts; asked once needs are met
    needs: Sequence[str] = ()
    after: Sequence[str] = ()  # must have finished first, but have no say in its result
    members: Callable[[], Sequence[Step]] | None = None  # steps that can be known only once its needs are met
    selected: bool = True  # otherwise it runs only when named, and its outputs stay only while they are current
    guess: Callable[[], float] | None = None  # its seconds, for when it has never run; None if it is always quick
    counted: bool = False  # a unit of work that the summary counts


class ToolError(KilnError):
    """A tool failed. Its output is kept in a file, and `diagnostic` is the part worth showing."""

    def __init__(self, cause: str, log: str, *, diagnostic: str = "", log_file: str = "", remedy: str = "") -> None:
        super().__init__(cause, remedy=remedy)
        self.cause = cause
        self.log = log
        self.diagnostic = diagnostic
        self.log_file = log_file


class Cancelled(Exception):
    """The build is stopping, so this step was never given its chance."""
