"""Run one action in a scratch root that holds its inputs and nothing else, here or on a worker."""

import os
import re
import signal
import tempfile
import time
from collections.abc import Iterator

from msgspec import Struct

from ..errors import KilnError
from .actions import DEPS, DUMP, OUT, WORK, Action, Site, locate
from .files import Facts, Files, Observer, grain_ns
from .includes import parse_depfile
from .jobserver import Jobserver
from .outputs import write_file
from .processes import Child, Processes

# What make, g++ and clang say of a child that died of SIGKILL.
_KILLED = re.compile(r"\] (?:Killed|Error 137)$|Killed signal terminated|execute command: Killed", re.MULTILINE)
_MAKE_VARIABLES = ("MAKEFLAGS", "MFLAGS", "GNUMAKEFLAGS", "MAKEFILES")
_LOG_LIMIT = 4 << 20


class Job(Struct, frozen=True):
    action: Action
    inputs: dict[str, bytes]  # the files of the tree that it may read, and the borrowed ones
    folders: tuple[str, ...]
    timeout: float


class Ran(Struct, frozen=True):
    failure: str  # empty if every command exited with 0
    killed: bool
    log: str
    files: dict[str, bytes]
    used: tuple[str, ...] | None  # the inputs that it read; None if it did not say
    outside: Facts  # the other files that it read, named from their places
    started: float
    seconds: float
    memory: int
    slot: int = 0


def scratch_parent() -> str:
    """The vendor's driver puts paths into makefiles and shell lines unquoted."""
    folder = os.path.realpath(tempfile.gettempdir())
    return folder if re.fullmatch(r"[\w/.-]+", folder, re.ASCII) else os.path.realpath("/tmp")


class Sandbox:
    def __init__(self, site: Site, files: Files, processes: Processes, folder: str) -> None:
        self._site = site
        self._files = files
        self._processes = processes
        self._folder = folder
        self._walked: dict[str, list[str]] = {}

    def new_root(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="", dir=self._folder, ignore_cleanup_errors=True)

    def run(self, root: str, job: Job, jobserver: Jobserver | None) -> Ran:
        try:
            _lay_out(root, job)
        except OSError as error:
            remedy = "Free some space there, or set TMPDIR."
            raise KilnError(f"cannot hold a compile: {error.strerror}", file=self._folder, remedy=remedy) from None
        started_ns = time.time_ns()
        child, log = self._run_commands(root, job, jobserver)
        seconds = (time.time_ns() - started_ns) / 1e9
        by_sigkill = child.status in (-signal.SIGKILL, 128 + signal.SIGKILL) or bool(_KILLED.search(log))
        killed = by_sigkill and not child.timed_out
        failure = "was killed, most likely for lack of memory" if killed else _failure(child, job, log)
        files = {} if failure else dict(_collect(root))
        used, outside = (None, {}) if failure else self._what_was_read(root, job.action, started_ns)
        return Ran(failure, killed, log, files, used, outside, started_ns / 1e9, seconds, child.memory)

    def _run_commands(self, root: str, job: Job, jobserver: Jobserver | None) -> tuple[Child, str]:
        places = self._site.places | {"scratch": root}
        inherited = os.environ if job.action.inherits_env else self._site.env
        env = {name: value for name, value in inherited.items() if name not in _MAKE_VARIABLES}
        env |= {"TMPDIR": f"{root}/{WORK}"} | {name: locate(value, places) for name, value in job.action.env.items()}
        if jobserver:
            env["MAKEFLAGS"] = jobserver.makeflags
        child, memory = Child(0), 0
        with tempfile.TemporaryFile(dir=root) as log:
            for command in job.action.commands:
                argv = [locate(word, places) for word in command]
                try:
                    child = self._processes.run(argv, root, env, log, job.timeout, jobserver.fds if jobserver else ())
                except OSError as error:
                    raise KilnError(f"cannot be started: {error.strerror}", file=argv[0]) from None
                child.memory = memory = max(memory, child.memory)
                if child.status or child.timed_out:
                    break
            log.seek(0)
            return child, log.read(_LOG_LIMIT).decode(errors="replace").replace(f"{root}/", "")

    def _what_was_read(self, root: str, action: Action, started_ns: int) -> tuple[tuple[str, ...] | None, Facts]:
        depfiles = {data for _, data in _files_below(root, DEPS) if data}
        named = {path for data in depfiles for path in parse_depfile(os.fsdecode(data))}
        if not depfiles:
            named = {path for folder in action.unreported for path in self._all_below(folder)}
        inside = {path for path in named if not path.startswith("/") or path.startswith(f"{root}/")}
        outside = {path: self._files.fact(path) for path in sorted(named - inside)}
        for path in (*outside, *self._site.files):
            if self._files.changed_since_seen(path) or (path in outside and _changed_after(path, started_ns)):
                raise KilnError("changed while a compile was using it", file=path, remedy="Run the build again.")
        used = tuple(sorted({os.path.normpath(path.removeprefix(f"{root}/")) for path in inside}))
        return used if depfiles else None, {self._site.name_of(path): fact for path, fact in outside.items()}

    def _all_below(self, place: str) -> list[str]:
        if place not in self._walked:
            folder = locate(place, self._site.places)
            self._walked[place] = [f"{folder}/{name}" for name in Observer(self._files).walk(folder)]
        return self._walked[place]


def _failure(child: Child, job: Job, log: str) -> str:
    if child.timed_out:
        return f"ran past the limit of {job.timeout:g} s"
    if child.status < 0:
        return f"ended on signal {-child.status}"
    return f"exited with status {child.status}" if child.status and not job.action.says_nothing_to_do(log) else ""


def _changed_after(path: str, time_ns: int) -> bool:
    try:
        status = os.stat(path)
    except OSError:
        return True
    return time_ns - grain_ns(status) < status.st_ctime_ns <= time.time_ns()


def _lay_out(root: str, job: Job) -> None:
    contents = job.inputs | job.action.files
    for folder in {OUT, DUMP, DEPS, WORK, *job.folders, *map(os.path.dirname, contents)}:
        os.makedirs(f"{root}/{folder}", exist_ok=True)
    for path, data in contents.items():
        write_file(f"{root}/{path}", data)


def _files_below(root: str, folder: str) -> Iterator[tuple[str, bytes]]:
    for parent, _, names in sorted(os.walk(f"{root}/{folder}")):
        for name in sorted(names):
            with open(path := f"{parent}/{name}", "rb") as file:
                yield path.removeprefix(f"{root}/"), file.read()


def _collect(root: str) -> Iterator[tuple[str, bytes]]:
    yield from _files_below(root, OUT)
    for name, data in _files_below(root, DUMP):
        yield name, data if b"\0" in data else data.replace(f"{root}/".encode(), b"")
