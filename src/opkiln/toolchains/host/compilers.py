"""Runs compilers side by side, as far as job tokens allow, and reports each of their diagnostics once."""

import contextlib
import os
import re
import select
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence

lazy import psutil

from ...engine.jobserver import Jobserver
from ...errors import KilnError

_LOOK_AGAIN_MS = 20  # for a free token or a stop signal
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_KILLED = 128 + signal.SIGKILL
# How g++, clang++ and collect2 say that a program of theirs got SIGKILL.
_SAYS_KILLED = re.compile(
    rb"^\S+: (?:fatal )?error: (?:Killed signal|unable to execute command: Killed|ld terminated with signal 9)", re.M
)
_HEADLINE = re.compile(rb"\S.*?: (?:fatal error|error|warning): ")
_LEAD_IN = re.compile(rb"In file included from |\S.*?: (?:In|At) ")


class Compilers:
    """A context in which a stop signal waits until the children are gone and their tokens are back."""

    def __init__(self, jobserver: Jobserver | None) -> None:
        self._jobserver = jobserver
        self._stopped_by = 0
        self._reported: set[bytes] = set()
        # g++ records $PWD in place of the real folder, and its messages are matched in English.
        self._environment = {**os.environ, "PWD": os.getcwd(), "LC_ALL": "C"}

    def run(self, jobs: Sequence[tuple[list[str], str]]) -> None:
        """Run each command on the file named as its standard input. Exit as the first that fails does."""
        with self._deferring_signals():
            results = self._run_until_failure(jobs)
        for status, said in results:
            self._report(said)
            if status:
                killed = status in (-signal.SIGKILL, _KILLED) or _SAYS_KILLED.search(said)
                if not said:
                    print(f"{jobs[0][0][0]} ended with status {status} and no message", file=sys.stderr)
                sys.exit(_KILLED if killed else 1)

    def _run_until_failure(self, jobs: Sequence[tuple[list[str], str]]) -> list[tuple[int, bytes]]:
        started: list[tuple[subprocess.Popen[bytes], bytearray]] = []
        running: dict[int, tuple[subprocess.Popen[bytes], bytearray]] = {}  # by the descriptor of its messages
        tokens = b""
        poll = select.poll()
        try:
            while not self._stopped_by:
                wanted = 0 if any(process.returncode for process, _ in started) else len(jobs) - len(started)
                if wanted and len(running) > len(tokens) and self._jobserver:
                    tokens += self._jobserver.take()
                if wanted and len(running) <= len(tokens):
                    process, messages = self._start(*jobs[len(started)])
                    started.append((process, bytearray()))
                    running[messages] = started[-1]
                    poll.register(messages, select.POLLIN)
                    continue
                if not running:
                    break
                if self._jobserver and (spare := tokens[len(running) - 1 :]):
                    tokens = tokens[: len(running) - 1]
                    self._jobserver.give(spare)
                for messages, _ in poll.poll(_LOOK_AGAIN_MS):
                    if text := os.read(messages, 65536):
                        running[messages][1].extend(text)
                    else:
                        poll.unregister(messages)
                        os.close(messages)
                        running.pop(messages)[0].wait()
        finally:
            for process, _ in running.values():
                _kill_tree(process)
            if self._jobserver and tokens:
                self._jobserver.give(tokens)
        return [(process.returncode, bytes(said)) for process, said in started]

    def _start(self, command: list[str], input_path: str) -> tuple[subprocess.Popen[bytes], int]:
        messages, writer = os.pipe()
        with open(input_path, "rb") as text:
            try:
                return subprocess.Popen(command, stdin=text, stderr=writer, env=self._environment), messages
            except OSError as error:
                raise KilnError(
                    f"cannot run {command[0]}: {error.strerror}", remedy="Install g++ or clang++, or set CXX."
                ) from error
            finally:
                os.close(writer)

    @contextlib.contextmanager
    def _deferring_signals(self) -> Iterator[None]:
        def note(number: int, _frame: object) -> None:
            self._stopped_by = number

        before = {number: signal.signal(number, note) for number in _STOP_SIGNALS}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
        if self._stopped_by:
            sys.exit(128 + self._stopped_by)

    def _report(self, said: bytes) -> None:
        diagnostics = list(_diagnostics(said.splitlines(keepends=True)))
        sys.stderr.buffer.writelines(text for headline, text in diagnostics if headline not in self._reported)
        sys.stderr.flush()
        self._reported.update(headline for headline, _ in diagnostics)


def _diagnostics(lines: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Each error or warning: its headline, and its whole text from lead-in to notes."""
    headline = text = b""
    for line in lines:
        is_headline = _HEADLINE.match(line)
        if headline and (is_headline or _LEAD_IN.match(line)):
            yield headline, text
            headline = text = b""
        headline = line if is_headline else headline
        text += line
    if text:
        yield headline or text, text


def _kill_tree(process: subprocess.Popen[bytes]) -> None:
    # Children stay in our process group, so that killing the group ends them too; hence the walk.
    process.send_signal(signal.SIGSTOP)
    with contextlib.suppress(psutil.NoSuchProcess):
        for child in psutil.Process(process.pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()
    process.kill()
    process.wait()
