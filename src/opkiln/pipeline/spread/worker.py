"""What a Dask worker does for a build: say which tools it has, and run jobs. It never sees the tree."""

import asyncio
import atexit
import os
import tempfile
import threading
from importlib.metadata import version

from msgspec import Struct

from ... import toolchains
from ...engine import actions, digest, limits, machine, sandbox
from ...engine.actions import Site
from ...engine.database import Database
from ...engine.files import Files
from ...engine.machine import Machine
from ...engine.records import Records
from ...engine.sandbox import Job, Ran
from ...engine.steps import Cancelled
from ...errors import KilnError
from ...project.settings import Settings

LEASE_SECONDS = 60.0  # a build that has been silent for so long is taken to have been killed


class Offer(Struct, frozen=True):
    site: Site
    inherited: dict[str, str]  # variables that would change a compile that inherits the worker's environment


class Answer(Struct, frozen=True):
    ran: Ran | None = None  # None, without an error, if the lease has ended
    error: str = ""
    warnings: tuple[str, ...] = ()


class _Lease:
    """One build's use of this worker."""

    def __init__(self, site: Site, files: Files, jobs: int) -> None:
        self.warnings: list[str] = []
        memory = limits.default_memory()
        self.machine = Machine(site, files, self.warnings.append, jobs=jobs, memory=memory, join_make=False)
        self.renewed = threading.Event()
        self.running = 0
        self.idle = threading.Condition()


_leases: dict[str, _Lease] = {}


def _identity() -> str:
    code = [digest.of_file(str(path)) for path in (__file__, actions.__file__, machine.__file__, sandbox.__file__)]
    return f"{version('opkiln')} ({digest.of_value(code)[:8]})"


_IDENTITY = _identity()  # of the code that is loaded, whatever is installed later


def identity() -> str:
    return _IDENTITY


# Dask calls the coroutines in the worker's event loop, which must not be held up.
async def begin(lease: str, toolchain: str, settings: Settings, jobs: int, fresh: bool) -> Offer:
    return await asyncio.to_thread(_begin, lease, toolchain, settings, jobs, fresh)


async def end(lease: str) -> None:
    await asyncio.to_thread(_end, lease)


def renew(lease: str) -> bool:
    if held := _leases.get(lease):
        held.renewed.set()
    return held is not None


def run(lease: str, name: str, job: Job, priority: float, memory: int) -> Answer:
    if (held := _leases.get(lease)) is None:
        return Answer()
    with held.idle:
        held.running += 1
    try:
        return Answer(held.machine.run(name, lambda: job, priority, memory), warnings=tuple(held.warnings))
    except Cancelled:
        return Answer()
    except (KilnError, OSError) as error:
        return Answer(error=str(error))
    finally:
        with held.idle:
            held.running -= 1
            held.idle.notify_all()


def _begin(lease: str, name: str, settings: Settings, jobs: int, fresh: bool) -> Offer:
    files = Files()
    environment = {key: os.environ[key] for key in toolchains.ENVIRONMENT if key in os.environ}
    with tempfile.TemporaryDirectory(prefix="opkiln-") as folder:
        database = Database(folder, lambda text: None)
        try:
            toolchain = toolchains.named(name, settings, (), Records(database, files), environment, fresh=fresh)
        finally:
            database.close()
    _leases[lease] = held = _Lease(toolchain.site, files, jobs)
    threading.Thread(target=_expire, args=(lease, held), daemon=True).start()
    return Offer(toolchain.site, toolchain.cxx.env)


def _expire(lease: str, held: _Lease) -> None:
    while held.renewed.wait(LEASE_SECONDS) and lease in _leases:
        held.renewed.clear()
    _end(lease)


def _end(lease: str) -> None:
    if held := _leases.pop(lease, None):
        held.renewed.set()
        held.machine.close()
        with held.idle:
            held.idle.wait_for(lambda: not held.running, 5)
        held.machine.clean_up()


@atexit.register
def _end_all() -> None:
    for lease in list(_leases):
        _end(lease)
