"""A Dask cluster as a place to run jobs. Dask carries them; which worker gets which, and when, is decided here."""

import asyncio
import contextlib
import heapq
import itertools
import logging
import re
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import Future
from typing import Any

import msgspec

from ...cache.entries import outside_id
from ...engine.machine import Workplace
from ...engine.sandbox import Job, Ran
from ...engine.steps import Cancelled
from ...errors import KilnError
from ...project.settings import Settings
from ...toolchains.cann.toolkit import DRIVER_TOOLS
from ..build import Build
from . import worker

_ADDRESS = re.compile(r"(?:(?:tcp|tls)://)?(?:[\w.-]+|\[[0-9a-fA-F:.]+\]):[0-9]{1,5}", re.ASCII)
_CONNECT_SECONDS = 5
_SILENCE_SECONDS = 10  # after which the scheduler is taken to be dead
_WORKER_SILENCE_SECONDS = 30
_POLL_SECONDS = 0.5
_RENEW_SECONDS = 5
_WAIT_SECONDS = 60  # for a worker, while there is none
_MAX_LOSSES = 4  # of workers that were running one job, which may be what ends them


def connect(build: Build) -> Workplace:
    address = (build.request.cluster or "").strip().rstrip("/")
    if not _ADDRESS.fullmatch(address):  # not quoted, since any part of it could be a password
        remedy = "Write it like tcp://host:8786 or tls://host:8786, with no user or password."
        raise KilnError("--cluster: that is not the address of a Dask scheduler", remedy=remedy)
    try:
        import dask.config
        import distributed
    except ImportError as error:
        remedy = "Install opkiln with its extra: opkiln[cluster]."
        raise KilnError(f"--cluster needs dask.distributed ({error})", remedy=remedy) from None
    for name in list(logging.root.manager.loggerDict):  # each fault that they log with a traceback is reported here
        if name.partition(".")[0] in ("distributed", "tornado", "asyncio"):
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    warnings.filterwarnings("ignore", module="distributed")
    patience = dask.config.get("opkiln.worker-wait", _WAIT_SECONDS)
    if not isinstance(patience, int | float):
        raise KilnError("DASK_OPKILN__WORKER_WAIT is not a number of seconds")
    return Cluster(build, address, distributed.Client, patience)


class _Worker:
    def __init__(self, address: str, name: object, threads: int) -> None:
        self.address = address
        self.label = address if str(name) == address else f"{name} ({address})"
        self.threads = threads
        self.lease = uuid.uuid4().hex
        self.offer: worker.Offer | None = None  # while it is in use
        self.refused = False
        self.free: list[int] = []  # slot numbers
        self.gone = asyncio.Event()


type Seat = tuple[_Worker, int]


class Cluster:
    """All of its state belongs to one event loop, in a thread of its own."""

    def __init__(self, build: Build, address: str, client: Callable[..., Any], patience: float) -> None:
        self.jobs = 1
        self._build = build
        self._address = address
        self._patience = patience
        self._site = build.site
        self._workers: dict[str, _Worker] = {}
        self._waiting: list[tuple[float, int, Future[Seat]]] = []
        self._order = itertools.count()
        self._slot_numbers = itertools.count()
        self._tasks: set[asyncio.Task[None]] = set()
        self._ended: Exception | None = None
        self._ending = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._connected: Future[None] = Future()
        self._closed = threading.Event()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._main = asyncio.run_coroutine_threadsafe(self._serve(client), self._loop)
        try:
            self._connected.result()
        except BaseException:
            self.close()
            raise

    def run(self, name: str, job: Callable[[], Job], priority: float, memory: int) -> Ran:
        losses = 0
        while losses < _MAX_LOSSES:
            turn: Future[Seat] = Future()
            self._loop.call_soon_threadsafe(self._queue, priority, turn)
            place, slot = turn.result()
            try:
                made, started = job(), time.time()
                if difference := self._unfit_for(place, made):
                    self._loop.call_soon_threadsafe(self._refuse, place, difference)
                    continue
                sending = self._send(place, name, made, priority, memory)
                answer = asyncio.run_coroutine_threadsafe(sending, self._loop).result()
                if answer.error:
                    raise KilnError(f"on the worker {place.label}: {answer.error}")
                if (ran := answer.ran) is None:
                    losses += not place.refused
                    continue
                if difference := self._build.executor.outside_differs(outside_id(ran.outside), ran.outside):
                    self._loop.call_soon_threadsafe(self._refuse, place, f"its headers are not ours: {difference}")
                    continue
            finally:
                self._loop.call_soon_threadsafe(self._release, place, slot)
            for text in answer.warnings:
                self._build.warn(f"on the worker {place.label}: {text}")
            failure = ran.failure and f"{ran.failure} on the worker {place.label}"
            return msgspec.structs.replace(ran, failure=failure, slot=slot, started=started)  # by this machine's clock
        raise KilnError(f"{losses} workers were lost while they ran {name}", remedy="It may need more memory.")

    def turn_away(self) -> None:
        """Unlike this machine, a cluster is shared, so running jobs end too."""
        self._loop.call_soon_threadsafe(self._end, Cancelled())

    def close(self) -> None:
        self.turn_away()
        self._closed.wait(2 * _CONNECT_SECONDS)

    def _unfit_for(self, place: _Worker, job: Job) -> str:
        if (offer := place.offer) is None:
            return ""
        ours = self._site.places.get("toolkit")
        if ours in job.action.notes.values() and offer.site.places.get("toolkit") != ours:
            return f"this build records the toolkit's place, and its toolkit is not in {ours}"
        return self._other_tools(offer, job.action.tools)

    def _other_tools(self, offer: worker.Offer, tools: Iterable[str]) -> str:
        if missing := next((offer.site.missing[name] for name in tools if name in offer.site.missing), ""):
            return missing.partition("\n")[0]
        other = [name for name in tools if offer.site.tools.get(name) != self._site.tools.get(name)]
        return f"it differs from this machine in: {', '.join(other)}" if other else ""

    # The rest runs in the event loop.

    async def _serve(self, make_client: Callable[..., Any]) -> None:
        client = None
        try:
            self._client = client = make_client(
                self._address, asynchronous=True, set_as_default=False, timeout=_CONNECT_SECONDS, name="opkiln"
            )
            await self._unless(self._ending, self._watch())
        except Exception as error:
            cause = "was lost" if self._connected.done() else "cannot be reached"
            remedy = "Check that it runs, its address, and both sides' TLS settings."
            self._end(KilnError(f"the Dask scheduler {self._address} {cause}: {_words(error)}", remedy=remedy))
        try:
            if self._tasks:
                await asyncio.wait(self._tasks, timeout=_CONNECT_SECONDS)
            with contextlib.suppress(Exception):
                if client:
                    await asyncio.wait_for(client.close(), 1)
        finally:
            self._closed.set()

    async def _watch(self) -> None:
        await asyncio.wait_for(self._client, _CONNECT_SECONDS + 1)
        started = had_one = time.monotonic()
        while True:
            if self._client.status != "running":
                raise ConnectionError("the connection was closed")
            cluster = await asyncio.wait_for(self._client.scheduler.identity(n_workers=-1), _SILENCE_SECONDS)
            self._update(cluster["workers"])
            now, usable = time.monotonic(), [each for each in self._workers.values() if not each.refused]
            if self._workers and not usable:
                remedy = "Give the workers this machine's toolkit, compiler and opkiln."
                self._end(KilnError(f"every worker of {self._address} was refused", remedy=remedy))
            elif not self._connected.done():
                if all(each.offer for each in usable) or now - started > _CONNECT_SECONDS:
                    self.jobs = max(1, sum(each.threads for each in usable))
                    self._connected.set_result(None)
            elif not self._waiting or any(each.offer for each in usable):
                had_one = now
            elif now - had_one > self._patience:
                self._end(KilnError(f"{self._address} has had no worker for {self._patience:g} s", remedy="Start one."))
            elif not usable:
                self._build.warn(f"{self._address} has no worker; waiting up to {self._patience:g} s for one")
            await asyncio.sleep(_POLL_SECONDS if self._connected.done() else 0.02)

    def _update(self, listed: dict[str, Any]) -> None:
        for address in self._workers.keys() - listed.keys():
            self._lose(self._workers[address])
        for address in sorted(listed.keys() - self._workers.keys()):
            self._workers[address] = place = _Worker(address, listed[address]["name"], listed[address]["nthreads"])
            self._tasks.add(task := asyncio.create_task(self._employ(place)))
            task.add_done_callback(self._tasks.discard)

    async def _employ(self, place: _Worker) -> None:
        try:
            await self._unless(place.gone, self._hold(place))
        except OSError:  # a time-out too
            self._lose(place)
        except Exception as error:
            self._refuse(place, f"it cannot run opkiln: {_words(error)}")
        with contextlib.suppress(Exception):  # then the lease ends by itself
            if self._client.status == "running" and (place.refused or self._ended):
                await self._call(place, _CONNECT_SECONDS, worker.end, place.lease)

    async def _hold(self, place: _Worker) -> None:
        theirs = await self._call(place, _WORKER_SILENCE_SECONDS, worker.identity)
        if theirs != worker.identity():
            return self._refuse(place, f"it has opkiln {theirs}, not {worker.identity()}")
        toolchain, settings = self._build.toolchain, self._build.settings
        shown = Settings(project=settings.project, build=settings.build)  # the cache's address may hold a password
        terms = place.lease, toolchain.name, shown, place.threads, self._build.request.is_fresh
        offer = await self._call(place, worker.LEASE_SECONDS, worker.begin, *terms)
        if toolchain.name == "cann":
            difference = self._other_tools(offer, DRIVER_TOOLS)
        else:
            inherited = ", ".join(sorted(offer.inherited.keys() - toolchain.cxx.env.keys()))
            difference = self._other_tools(offer, self._site.tools) or (inherited and f"it sets {inherited}")
        if difference:
            return self._refuse(place, difference)
        place.offer, place.free = offer, list(itertools.islice(self._slot_numbers, place.threads))
        self._hand_out()
        while await self._call(place, _WORKER_SILENCE_SECONDS, worker.renew, place.lease):
            await asyncio.sleep(_RENEW_SECONDS)
        return self._lose(place)

    async def _call(self, place: _Worker, seconds: float, function: Callable[..., object], *arguments: object) -> Any:
        answers = await asyncio.wait_for(self._client.run(function, *arguments, workers=[place.address]), seconds)
        return answers[place.address]

    async def _send(self, place: _Worker, name: str, job: Job, priority: float, memory: int) -> worker.Answer:
        async def ask() -> worker.Answer:
            arguments = place.lease, name, job, priority, memory
            key = f"opkiln-{uuid.uuid4().hex}"
            future = self._client.submit(worker.run, *arguments, key=key, workers=[place.address])
            try:
                answer: worker.Answer = await future
                return answer
            finally:
                future.release()

        try:
            answer = await self._unless(place.gone, ask()) or worker.Answer()
        except Exception as error:
            # If the worker or the scheduler has died, that is the thing to say, and it is soon known.
            await self._unless(place.gone, asyncio.sleep(4 * _POLL_SECONDS))
            answer = worker.Answer(error="" if place.gone.is_set() else _words(error))
        if not answer.ran:
            if self._ended:
                raise self._ended
            if not answer.error and not place.refused:
                self._lose(place)
        return answer

    async def _unless[T](self, event: asyncio.Event, work: Coroutine[Any, Any, T]) -> T | None:
        """Give up on the work, with None, as soon as the event is set."""
        task, waiting = asyncio.create_task(work), asyncio.create_task(event.wait())
        await asyncio.wait((task, waiting), return_when=asyncio.FIRST_COMPLETED)
        waiting.cancel()
        if task.cancel():
            return None
        if task.cancelled():
            raise ConnectionError("Dask cancelled it")
        return task.result()

    def _queue(self, priority: float, turn: Future[Seat]) -> None:
        heapq.heappush(self._waiting, (-priority, next(self._order), turn))
        self._hand_out()

    def _release(self, place: _Worker, slot: int) -> None:
        if place.offer:
            place.free.append(slot)
            self._hand_out()

    def _hand_out(self) -> None:
        """The longest job goes to the idlest worker, where its tiling keys find the most spare slots."""
        while self._waiting and self._ended:
            self._waiting.pop()[2].set_exception(self._ended)
        while self._waiting and (open_ := [each for each in self._workers.values() if each.offer and each.free]):
            place = max(open_, key=lambda each: len(each.free))
            heapq.heappop(self._waiting)[2].set_result((place, place.free.pop()))

    def _refuse(self, place: _Worker, difference: str) -> None:
        if not place.gone.is_set():
            self._build.warn(f"the worker {place.label} is not used: {difference}")
            place.refused, place.offer = True, None
            place.gone.set()

    def _lose(self, place: _Worker) -> None:
        """If the scheduler still lists it, it is taken on again like a new one."""
        if place.offer:
            self._build.warn(f"the worker {place.label} was lost; its shards run again")
        if self._workers.get(place.address) is place:
            del self._workers[place.address]
        place.offer = None
        place.gone.set()

    def _end(self, reason: Exception) -> None:
        self._ended = self._ended or reason
        if not self._connected.done():
            self._connected.set_exception(self._ended)
        for place in self._workers.values():
            place.offer = None
            place.gone.set()
        self._hand_out()
        self._ending.set()


def _words(error: BaseException) -> str:
    text = str(error.__cause__ or error).strip().partition("\n")[0]
    return text or ("it does not answer" if isinstance(error, TimeoutError) else type(error).__name__)
