"""Build one op's tiling library from objects that all ops share, and ask a library for its layouts."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import msgspec

from ..engine import digest
from ..engine.actions import Action
from ..engine.executor import OUTSIDE, Done, Order
from ..engine.files import ABSENT, Observer, add_facts
from ..engine.records import Record
from ..engine.steps import Made, Work
from ..errors import KilnError
from ..project.model import Op
from ..toolchains.cann import tiling_actions, tiling_text
from . import diagnostics, tiling, tiling_sources
from .build import Build

_URGENT = 1e11  # after definitions, and before the shards, of which many wait for a library
_PREBUILT = "memo:tiling_prebuilt"


class Linked(msgspec.Struct, frozen=True):
    library: str  # its digest
    identities: dict[str, str]  # of the layouts, by op type; empty if the toolkit cannot tell


class Libraries:
    """What a library needs is known only as it is linked, so objects are not steps, though each has its record."""

    def __init__(self, build: Build) -> None:
        self._build = build
        self._mutex = threading.Lock()
        self._started: dict[str, Future[Record]] = {}
        self._work: dict[str, list[Work]] = {}  # by the step that set it going
        self._prebuilt: dict[str, str] | None = None

    def link(self, op: Op, unit: str) -> Made:
        build, name = self._build, f"tiling_lib:{unit}:{op.name}"
        if not op.type or not tiling.loads_library(build, op, unit):
            return Made(value="")
        seen, planned = Observer(build.files), tiling.index(build).libraries[unit][op.name]
        sources = list(dict.fromkeys((*planned.first, *build.project.common_tiling_sources)))
        while True:
            with ThreadPoolExecutor(2 * build.machine.jobs) as pool:
                records = list(pool.map(partial(self._object, name), sources))
            objects = {path: fact for record in records for path, fact in record.outputs.items()}
            action = tiling_actions.link(objects, op.type, build.toolchain.cxx, build.site)
            done = self._perform(name, f"linking and loading the tiling library of {op.name} for {unit}", action)
            if not (symbol := (answer := tiling_actions.answer(done.result)).undefined):
                break
            more = [source for source in planned.near if source not in sources]
            sources += more or self._sources_naming(symbol, op, unit, sources, seen)
        for record in records:
            add_facts(seen.facts, record.facts)
        shared = [need for source in sources for need in build.records.needs(f"{tiling_sources.OBJECTS}:{source}")]
        # What lies outside the op's folder is much the same for all ops, so it is checked once.
        own = {path: fact for path, fact in seen.facts.items() if path.startswith(f"{op.folder}/")}
        rest = {path: fact for path, fact in seen.facts.items() if path not in own}
        build.records.share(in_common := f"{OUTSIDE}:{digest.of_value(rest)}", lambda: rest)
        library = done.result.files[tiling_actions.LIBRARY]
        files = {tiling.library_path(build, op, unit): library}
        needs = [*dict.fromkeys(shared), in_common]
        return Made(files, Linked(digest.of_bytes(library), answer.identities()), own, needs, work=self._all_work(name))

    def layouts(self, op: Op, unit: str) -> Made:
        """Its value is all of the library that the op's kernels can depend on; empty if they do not load it."""
        build, name, seen = self._build, f"layouts:{unit}:{op.name}", Observer(self._build.files)
        if not op.type or not tiling.loads_library(build, op, unit):
            return Made(value="")
        path = tiling.library_path(build, op, unit)
        if (fact := seen.fact(path)) == ABSENT or not seen.is_file(path):
            raise KilnError("there is no such tiling library", file=path, remedy="Check tiling_lib in ops.toml.")
        identities: dict[str, str] = {}
        if not build.settings.build.tiling_lib:
            identities = build.records.value(f"tiling_lib:{unit}:{op.name}", Linked).identities
        elif tiling_actions.can_ask(build.site):
            identities = self._of_prebuilt(name, path, fact)
        return Made(value=identities.get(op.type, fact), facts=seen.facts, work=self._all_work(name))

    def _of_prebuilt(self, step: str, path: str, fact: str) -> dict[str, str]:
        """It may be large, so it is loaded once for all ops."""

        def ask() -> Made:
            done = self._perform(step, f"asking {path} for its layouts", tiling_actions.ask(path, fact, types))
            if (answer := tiling_actions.answer(done.result)).undefined:
                remedy = "Link it with the source that defines it, or remove tiling_lib from ops.toml."
                raise KilnError(f"does not load: {_lacks(answer.undefined)}", file=path, remedy=remedy)
            return done.made({}, answer.identities())

        if self._prebuilt is None:
            types = sorted({op.type for op in self._build.project.ops.values() if op.type})
            self._once(_PREBUILT, (fact, types), ask)
            self._prebuilt = self._build.records.value(_PREBUILT, dict[str, str])
        return self._prebuilt

    def _object(self, step: str, source: str) -> Record:
        build = self._build

        def compile_it() -> Made:
            if build.files.kind(source) == ABSENT:
                raise KilnError("there is no such tiling source", file=source)
            done = self._perform(step, f"compiling {source}", action, build.project.missing_stage)
            path = f"{build.paths.state}/tiling/objects/{digest.of_value(source)}.o"
            return done.made({path: done.result.files[tiling_actions.OBJECT]})

        action = tiling_actions.compile_source(source, build.project.host_include_dirs, build.toolchain.cxx)
        return self._once(f"{tiling_sources.OBJECTS}:{source}", action, compile_it)

    def _once(self, name: str, decisive: object, make: Callable[[], Made]) -> Record:
        """Bring a record up to date. Whoever else wants it meanwhile waits, and shares its failure."""
        build, mine = self._build, Future[Record]()
        with self._mutex:
            future = self._started.setdefault(name, mine)
        if future is mine:
            try:
                inputs = {"what decides it": "#" + digest.of_value((decisive, build.tools_digest))}
                stale = build.request.always or build.records.why_stale(name, inputs)
                if stale or (record := build.records.get(name)) is None:
                    made = make()
                    outputs, entry = build.outputs.replace(name, made.files), made.work.entry if made.work else ()
                    record = Record(facts=made.facts, outputs=outputs, entry=entry)
                    build.records.save(name, inputs, record, msgspec.msgpack.encode(made.value), made.shared_facts)
                mine.set_result(record)
            except BaseException as error:
                mine.set_exception(error)
        return future.result()

    def _sources_naming(self, symbol: str, op: Op, unit: str, linked: list[str], seen: Observer) -> list[str]:
        word = tiling_text.symbol_names(symbol)[-1].encode()
        seen.assumed(tiling.ALL_SOURCES)
        others = (other for other in self._build.project.ops.values() if other.by_default)
        sources = dict.fromkeys(source for other in others for source in tiling_sources.of_op(other, unit, seen))
        if found := [path for path in sources if path not in linked and seen.is_file(path) and word in seen.read(path)]:
            return found
        names = ", ".join(map(os.path.basename, linked[:3])) + ", ..." * (len(linked) > 3)
        raise KilnError(
            f"the tiling library of {op.name} for {unit} ({names}) does not load: {_lacks(symbol)}",
            remedy=f"Define it, or add its file to tiling_sources in the [op.{op.name}] table of ops.toml.",
        )

    def _perform(self, step: str, what: str, action: Action, remedy: str = "") -> Done:
        build = self._build
        order = Order(step, action, partial(tiling_actions.check, action), build.settings.build.timeout, _URGENT)
        with diagnostics.explained(build.tree, what, build.paths.log(step), remedy):
            done = build.executor.perform(order)
        self._work.setdefault(step, []).append(done.work)
        return done

    def _all_work(self, step: str) -> Work | None:
        """The step's last action, standing also for those that led up to it."""
        if not (works := self._work.pop(step, [])):
            return None
        ran = [work for work in works if work.source == "tool"]
        seconds, memory = sum(work.seconds for work in ran or works), max(work.memory for work in works)
        first = min(ran, key=lambda work: work.started, default=works[-1])
        return msgspec.structs.replace(first, seconds=seconds, memory=memory, entry=works[-1].entry)


def _lacks(symbol: str) -> str:
    name = "::".join(tiling_text.symbol_names(symbol))
    return f"nothing defines {name}" + f" ({symbol})" * (name != symbol)
