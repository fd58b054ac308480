"""Get an action's result: from the cache if anyone has made it, else by running it and storing what it gives."""

import threading
from collections.abc import Callable, Iterable

from msgspec import Struct

from ..cache.cache import Cache, Hit, Miss
from ..cache.entries import Entry, Result, outside_id
from ..errors import KilnError
from . import actions, digest
from .actions import Action, Site
from .files import Facts, Observer, add_facts
from .includes import Scanner
from .records import Records
from .steps import Made, ToolError, Work
from .tree import Tree
lazy from .machine import Workplace
lazy from .sandbox import Job, Ran

type Check = Callable[[Result], None]

OUTSIDE = "outside"  # the records of files that actions read outside the tree


class Order(Struct, frozen=True):
    """An action, and how to go about it. Nothing here but the action can change the result."""

    name: str
    action: Action
    check: Check  # raises KilnError for a result that is not a success
    timeout: float
    priority: float = 0.0
    memory: int = 0
    workplace: Callable[[], Workplace] | None = None  # if not the usual one


class Done(Struct, frozen=True):
    result: Result
    facts: Facts
    shared_facts: tuple[str, ...]
    work: Work

    def made(
        self, files: dict[str, bytes], value: object = None, warnings: Iterable[str] = (), facts: Facts | None = None
    ) -> Made:
        add_facts(joined := dict(self.facts), facts or {})
        return Made(files, value, joined, self.shared_facts, tuple(warnings), self.work)


class Executor:
    def __init__(
        self,
        tree: Tree,
        site: Site,
        records: Records,
        cache: Cache | None,
        workplace: Callable[[], Workplace],
        *,
        reuse: bool = True,
    ) -> None:
        self.scanner = Scanner(tree)
        self._tree = tree
        self._site = site
        self._records = records
        self._cache = cache
        self._workplace = workplace
        self._reuse = reuse
        self._outside_verdicts: dict[str, str] = {}
        self._outside_mutex = threading.Lock()  # or every thread would read the same thousand headers

    def perform(self, order: Order) -> Done:
        found = self.look_up(order)
        return found if isinstance(found, Done) else self.keep(order, self.run(order), found)

    def key(self, action: Action) -> str:
        """The first level of the cache key. The sources' content is in it to keep each list of candidates short."""
        seen = Observer(self._tree.files)
        sources = [self._tree.fact(path, seen) for path in action.search.sources]
        return digest.of_value((actions.VERSION, actions.ingredients(action, self._site), sources))

    def cached(self, action: Action) -> Entry | Miss:
        """What the local cache has for an action, without reading the result."""
        if self._cache is None:
            return Miss("the cache is off")
        return self._cache.has(self.key(action), self._reads_differ, self.outside_differs)

    def look_up(self, order: Order) -> Done | Miss:
        if self._cache is None or not self._reuse:
            return Miss("the cache was not asked")
        hit = self._cache.find(self.key(order.action), self._reads_differ, self.outside_differs, order.check)
        if not isinstance(hit, Hit):
            return hit
        seen = Observer(self._tree.files)
        self._tree.differs(hit.reads, seen)
        source = "remote" if hit.remote else "cache"
        work = Work(source, hit.result.seconds, hit.result.memory, entry=_fields(hit.entry))
        return Done(hit.result, seen.facts, self._share(hit.entry.outside, hit.outside), work)

    def run(self, order: Order) -> Ran:
        def job() -> Job:
            closure = self.scanner.closure(order.action.search)
            inputs = {path: self._tree.content(path) for path in closure.tried}
            inputs |= {path: self._tree.files.read(file) for path, file in order.action.borrowed.items()}
            return Job(order.action, inputs, tuple(sorted(closure.folders)), order.timeout)

        workplace = (order.workplace or self._workplace)()
        ran = workplace.run(order.name, job, order.priority, order.memory)
        if ran.failure:
            raise ToolError(ran.failure, ran.log)
        return ran

    def keep(self, order: Order, ran: Ran, miss: Miss) -> Done:
        """Check what a run gave, and store it under what it read."""
        result = Result(ran.files, ran.log, ran.seconds, ran.memory)
        try:
            order.check(result)
        except KilnError as error:
            raise ToolError(f"exited with status 0, but {error}", ran.log) from None
        name = outside_id(ran.outside)
        if difference := self.outside_differs(name, ran.outside):
            raise KilnError(f"the compile did not read this machine's files: {difference}")
        seen, search = Observer(self._tree.files), order.action.search
        used = None if ran.used is None else {*ran.used, *search.sources}
        reads = self.scanner.closure(search).reads(self._tree, used, seen)
        entry = _fields(self._cache.store(self.key(order.action), reads, ran.outside, result)) if self._cache else ()
        work = Work("tool", ran.seconds, ran.memory, miss.reason, ran.slot, ran.started, entry)
        return Done(result, seen.facts, self._share(name, ran.outside), work)

    def _reads_differ(self, reads: Facts) -> str:
        return self._tree.differs(reads, Observer(self._tree.files))

    def outside_differs(self, name: str, outside: Facts) -> str:
        with self._outside_mutex:
            if name not in self._outside_verdicts:
                is_known = not self._records.why_unshared(self._outside_record(name))
                self._outside_verdicts[name] = "" if is_known else self._records.first_broken(self._located(outside))
            return self._outside_verdicts[name]

    def _share(self, name: str, outside: Facts) -> tuple[str, ...]:
        with self._outside_mutex:
            self._records.share(record := self._outside_record(name), lambda: self._located(outside))
        return (record,)

    def _outside_record(self, name: str) -> str:
        return f"{OUTSIDE}:{digest.of_value((name, self._site.places))}"

    def _located(self, outside: Facts) -> Facts:
        return {self._site.path_of(name): fact for name, fact in outside.items()}


def _fields(entry: Entry) -> tuple[str, ...]:
    return entry.key, entry.result, entry.outside
