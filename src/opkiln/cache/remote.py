"""A remote store that cannot hold up a build: requests have deadlines, and the first fault ends its use."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from .address import Address
from .entries import Candidate, DamageError
from .transports import MARKER_NAME, RemoteError, Transport, connect

MIN_RATE = 100_000  # bytes a second, over all transfers together, that count as healthy
_SLOW_SHARE = 0.2  # of the timeout: an answer that takes longer is slow
_UPLOADERS = 16


class DroppedError(Exception):
    """The store did not serve this request, and the user has been told why."""


class Remote:
    def __init__(
        self, address: Address, *, push: bool, shared: bool, timeout: float, warn: Callable[[str], None]
    ) -> None:
        self.place = address.place
        self.reading, self.pushing = True, push
        self._connect = partial(connect, address, push=push, shared=shared)
        self._transport: Transport | None = None
        self._connecting = threading.Lock()
        self._probing = threading.Lock()
        self._timeout = timeout
        self._warn = warn
        self._lock = threading.Lock()
        self._waiters: set[threading.Event] = set()
        self._moved = 0  # bytes so far
        self._sending = 0  # bytes of the uploads under way, whose progress cannot be seen
        self._slow_seconds = 0.0  # time spent on slow answers since the last quick one
        self._last_answer = 0.0
        self._jobs: deque[Callable[[], None]] = deque()
        self._uploaders = 0
        self._idle = threading.Condition(self._lock)
        self._list_locks = [threading.Lock() for _ in range(256)]

    def get(self, name: str, limit: int) -> bytes | None:
        return self._request(lambda transport: transport.get(name, limit, self._progress))

    def has(self, name: str) -> bool:
        return self._request(lambda transport: transport.has(name))

    def put(self, name: str, body: bytes) -> None:
        self._request(lambda transport: transport.put(name, body), sends=len(body))

    def add(self, name: str, candidate: Candidate) -> None:
        with self._list_locks[hash(name) % len(self._list_locks)]:
            self._request(lambda transport: transport.add(name, candidate), sends=len(candidate.reads) + 1)

    def in_background(self, job: Callable[[], None]) -> None:
        """Daemon threads, because an executor's would hold up the exit after an interrupt."""
        with self._lock:
            self._jobs.append(job)
            if self._uploaders < _UPLOADERS:
                threading.Thread(target=self._work, name="cache upload", daemon=True).start()
                self._uploaders += 1

    def finish(self) -> None:
        with self._idle:
            self._idle.wait_for(lambda: not self._uploaders)

    def drop(self) -> None:
        with self._lock:
            self.reading = self.pushing = False
            for waiter in self._waiters:
                waiter.set()

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._jobs or not self.pushing:
                    self._jobs.clear()
                    self._uploaders -= 1
                    self._idle.notify_all()
                    return
                job = self._jobs.popleft()
            try:
                with suppress(DroppedError):
                    job()
            except Exception as error:  # a worker that died would leave `finish` waiting
                self._fail(error, uploading=True)

    def _progress(self, size: int) -> None:
        with self._lock:
            self._moved += size

    def _request[T](self, call: Callable[[Transport], T], *, sends: int = 0, probe: bool = False) -> T:
        """The call has a thread of its own, as neither the client nor a hung mount can be interrupted."""
        answer: Future[T] = Future()
        over = threading.Event()

        def run() -> None:
            try:
                with self._connecting:
                    transport = self._transport = self._transport or self._connect()
                answer.set_result(call(transport))
            except BaseException as error:  # the client's panics are no Exceptions
                answer.set_exception(error)
            over.set()

        with self._lock:
            if not (self.pushing if sends else self.reading):
                raise DroppedError
            self._waiters.add(over)
            self._sending += sends
        try:
            threading.Thread(target=run, name="cache request", daemon=True).start()
            self._await(over, probe=probe)
            fault = answer.exception() if answer.done() else DroppedError()
        except RemoteError as error:
            fault = error
        finally:
            with self._lock:
                self._waiters.remove(over)
                self._sending -= sends
                self._moved += sends
        if fault is None:
            return answer.result()
        if isinstance(fault, DamageError | DroppedError):
            raise fault
        self._fail(fault, uploading=bool(sends))
        raise DroppedError

    def _await(self, over: threading.Event, *, probe: bool) -> None:
        """Time counts against the store only while the bytes on their way do not explain it."""
        started = checked = time.monotonic()
        moved_at_start = moved = self._moved
        late = 0.0
        while not over.wait(self._timeout / 20):
            now = time.monotonic()
            # A long gap is this process's own: it was suspended, or starved.
            late = max(0, late + min(now - checked, self._timeout / 10) - (self._moved - moved) / MIN_RATE)
            checked, moved = now, self._moved
            if late > self._timeout + (0 if probe else self._sending / MIN_RATE):
                raise RemoteError(f"did not answer within {self._timeout:g} s")
            if not probe and self._sending and min(late, now - self._last_answer) > self._timeout / 2:
                self._probe()
        with self._lock:
            now = time.monotonic()
            explained = (self._moved - moved_at_start + self._sending) / MIN_RATE
            if min(now - started - explained, late + self._timeout / 20) > self._timeout * _SLOW_SHARE:
                self._slow_seconds += min(now - max(started, self._last_answer), late + self._timeout / 20)
            else:
                self._slow_seconds = 0
            self._last_answer = now
            if self._slow_seconds > self._timeout:
                raise RemoteError(f"keeps taking over {self._timeout * _SLOW_SHARE:g} s to answer")

    def _probe(self) -> None:
        """A large upload and a stalled one look the same, but only a live store answers a question meanwhile."""
        if self._probing.acquire(blocking=False):
            try:
                self._request(lambda transport: transport.has(MARKER_NAME), probe=True)
            finally:
                self._probing.release()

    def _fail(self, error: BaseException, *, uploading: bool) -> None:
        if not self.reading:
            return
        status = error.status if isinstance(error, RemoteError) else 0
        if isinstance(error, RemoteError):
            cause = str(error)
        else:
            cause = f"cannot be used: {error.strerror if isinstance(error, OSError) else type(error).__name__}"
        if uploading and status == 413:
            outcome = "results that large are not pushed"
        elif uploading and (status or isinstance(error, OSError)):  # it may still serve readers
            self.pushing = False
            outcome = "nothing more is pushed in this run"
        else:
            self.drop()
            outcome = "going on without it"
        self._warn(f"the remote cache {self.place} {cause}; {outcome}")
