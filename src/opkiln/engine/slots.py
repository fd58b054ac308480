"""One pool of job slots for actions and for the jobs inside them, handed out by priority and by memory."""

import contextlib
import heapq
import itertools
import threading
import time
from collections.abc import Iterator

from .jobserver import Jobserver
from .steps import Cancelled

_POLL_SECONDS = 0.02  # a token that make hands back wakes nobody
_PATIENCE_SECONDS = 0.25  # with expected work; a slow remote cache must not keep a slot idle


class Slots:
    def __init__(self, jobs: int, memory: int, outer: Jobserver | None = None) -> None:
        self.jobs = jobs
        self.jobserver = outer or Jobserver.create(jobs - 1)
        self._ours = outer is None
        self._budget = memory
        self._mutex = threading.Lock()
        self._waiting: list[tuple[float, int, threading.Condition]] = []
        self._order = itertools.count()
        self._expected: dict[str, tuple[float, float]] = {}  # name -> priority, and until when it is waited for
        self._running: dict[int, int] = {}  # slot number -> memory
        self._tokens: list[bytes] = []  # one for each running action but the first, and any about to be handed on
        self._drain = False  # admit nothing until all that runs has ended
        self._closed = False

    def expect(self, name: str, priority: float) -> None:
        """This work may soon ask for a slot. Until then, lesser work that is quicker to ask does not get one."""
        with self._mutex:
            self._expected[name] = priority, time.monotonic() + _PATIENCE_SECONDS

    def stop_expecting(self, name: str) -> None:
        with self._mutex:
            if self._expected.pop(name, None):
                self._pass_on()

    @contextlib.contextmanager
    def hold(self, priority: float, memory: int = 0, *, alone: bool = False, name: str = "") -> Iterator[int]:
        """Wait for a slot, and give its number. The highest priority goes first, and is never overtaken."""
        turn = threading.Condition(self._mutex)
        with self._mutex:
            heapq.heappush(self._waiting, (-priority, next(self._order), turn))
            if self._expected.pop(name, None):
                self._pass_on()
            while True:
                first = self._waiting[0][2] is turn
                if self._closed:
                    raise Cancelled
                if first and not self._is_better_expected(priority) and self._admit(memory, alone):
                    break
                turn.wait(_POLL_SECONDS if first else None)
            heapq.heappop(self._waiting)
            number = next(number for number in itertools.count() if number not in self._running)
            self._running[number] = memory
            self._drain |= alone
            self._pass_on()
        try:
            yield number
        finally:
            with self._mutex:
                del self._running[number]
                if self._drain and not self._running:
                    self._refill()
                self._pass_on()

    def tokens_may_be_lost(self) -> None:
        """A killed make takes its tokens with it. They can be counted only once nothing runs."""
        with self._mutex:
            self._drain |= self._ours

    def close(self) -> None:
        """Turn away all who wait, and all who come later."""
        with self._mutex:
            self._closed = True
            for _, _, turn in self._waiting:
                turn.notify()
            self._give_back()

    def _is_better_expected(self, priority: float) -> bool:
        now = time.monotonic()
        return any(other > priority and until > now for other, until in self._expected.values())

    def _admit(self, memory: int, alone: bool) -> bool:
        if not self._running:
            return True
        if alone or self._drain or sum(self._running.values()) + memory > self._budget:
            self._give_back()
            return False
        if len(self._tokens) < len(self._running) and (token := self.jobserver.take()):
            self._tokens.append(token)
        return len(self._tokens) >= len(self._running)

    def _pass_on(self) -> None:
        if self._waiting and not self._closed:
            self._waiting[0][2].notify()
        else:
            self._give_back()

    def _give_back(self) -> None:
        while len(self._tokens) > max(0, len(self._running) - 1):
            self.jobserver.give(self._tokens.pop())

    def _refill(self) -> None:
        self._drain = False
        if self._ours:
            self._tokens.clear()
            while self.jobserver.take():
                pass
            self.jobserver.give(b"+" * (self.jobs - 1))
