"""Compile ops' definitions and run them, to learn what each op is. Without a toolkit, many share one compile."""

import math
import re
import threading
from concurrent.futures import Future, ThreadPoolExecutor

import msgspec

from ..cache.cache import Miss
from ..cache.entries import Result
from ..engine.actions import OUT, Action
from ..engine.executor import Done, Order
from ..engine.steps import Made, ToolError
from ..errors import KilnError
from ..formats import ini, opdef, ops_info
from ..project.model import Op
from ..toolchains.opdef import describe, sources
from . import diagnostics
from .build import Build, Description

_BATCH = 96  # beyond this a batch gets no cheaper per definition
_INI = re.compile(rf"{OUT}/aic-(.+)-ops-info\.ini")
_DUMP = f"{OUT}/0"
_FIRST = 1e12  # every shard waits for some definition


class Definitions:
    def __init__(self, build: Build) -> None:
        self._build = build
        self._mutex = threading.Lock()
        self._batches: dict[str, Future[dict[str, Done]]] = {}

    def describe(self, op: Op) -> Made:
        build, name = self._build, f"op_info:{op.name}"
        with_toolkit = build.toolchain.describe(op)
        if not with_toolkit and "toolkit" in build.site.places:
            build.warn("the toolkit has no op_build, so no aclnn or prototype sources are generated")
        remedy = "" if with_toolkit else "It was compiled without a toolkit; if it needs one, set ASCEND_HOME_PATH."
        with diagnostics.explained(build.tree, f"describing {op.name}", build.paths.log(name), remedy):
            done = build.executor.perform(self._order(op, with_toolkit)) if with_toolkit else self._without_toolkit(op)
        generated = {
            build.paths.autogen(op.group) + path.removeprefix(OUT): data
            for path, data in done.result.files.items()
            if with_toolkit and not _INI.fullmatch(path)
        }
        return done.made(generated, _description(op, done.result))

    def _order(self, op: Op, action: Action) -> Order:
        def check(result: Result) -> None:
            _description(op, result)

        return Order(f"op_info:{op.name}", action, check, self._build.settings.build.timeout, _FIRST)

    def _own_action(self, ops: list[Op]) -> Action:
        return describe.action(ops, self._build.toolchain.cxx)

    def _without_toolkit(self, op: Op) -> Done:
        executor, order = self._build.executor, self._order(op, self._own_action([op]))
        with self._mutex:
            batch = self._batches.get(op.name)
        if batch is None:
            if isinstance(found := executor.look_up(order), Done):
                return found
            batch = self._batch_of(op)
        return (batch and batch.result().get(op.name)) or executor.perform(order)

    def _batch_of(self, op: Op) -> Future[dict[str, Done]] | None:
        """The first op that the cache lacks starts batches for all that have yet to be described."""
        build = self._build
        with self._mutex:
            if not self._batches:
                waiting = [
                    other
                    for other in build.selection.known_ops
                    if (name := f"op_info:{other.name}") in build.scheduler.pending and name not in build.journal.events
                ]
                jobs = build.machine.jobs
                count = max(math.ceil(len(waiting) / _BATCH), min(jobs, len(waiting) // 16), 1)
                pool = ThreadPoolExecutor(jobs)
                for part in (waiting[start::count] for start in range(count)):
                    self._batches |= dict.fromkeys((each.name for each in part), pool.submit(self._describe_all, part))
                pool.shutdown(wait=False)
            return self._batches.get(op.name)

    def _describe_all(self, ops: list[Op]) -> dict[str, Done]:
        """Ops left out of the answer are compiled alone, which also reports their faults."""
        done, misses = {}, {}
        for op in ops:
            try:
                if self._can_share(op):
                    found = self._build.executor.look_up(self._order(op, self._own_action([op])))
                    if isinstance(found, Done):
                        done[op.name] = found
                    else:
                        misses[op.name] = found
            except KilnError:
                continue
        return done | self._compile_together([op for op in ops if op.name in misses], misses)

    def _can_share(self, op: Op) -> bool:
        closure = self._build.executor.scanner.closure(self._own_action([op]).search)
        if closure.tried.keys() != set(op.definitions):
            return False
        return all(sources.batchable(self._build.files.read(path).decode(errors="replace")) for path in op.definitions)

    def _compile_together(self, ops: list[Op], misses: dict[str, Miss]) -> dict[str, Done]:
        if len(ops) < 2:
            return {}
        executor, done = self._build.executor, {}
        try:
            ran = executor.run(self._order(ops[0], self._own_action(ops)))
        except ToolError:
            half = len(ops) // 2
            return self._compile_together(ops[:half], misses) | self._compile_together(ops[half:], misses)
        for number, op in enumerate(ops):
            seconds = ran.seconds / len(ops)
            files = {_DUMP: ran.files[f"{OUT}/{number}"]}
            part = msgspec.structs.replace(ran, files=files, seconds=seconds, started=ran.started + number * seconds)
            try:
                done[op.name] = executor.keep(self._order(op, self._own_action([op])), part, misses[op.name])
            except ToolError:
                continue
        return done


def _description(op: Op, result: Result) -> Description:
    file = op.definitions[0]
    if _DUMP in result.files:
        units = opdef.sections(result.files[_DUMP].decode(errors="replace"), file)
    else:
        inis = {match[1]: data for path, data in result.files.items() if (match := _INI.fullmatch(path))}
        units = {unit: ini.parse(data.decode(errors="replace"), file) for unit, data in inis.items()}
        if not result.files:
            raise KilnError("nothing was written", file=file)
    types = {op_type for sections in units.values() for op_type in sections}
    if op.shares_definition:
        units = {unit: {op.type: sections[op.type]} for unit, sections in units.items() if op.type in sections}
    elif types and op.type not in types:
        remedy = f"Set type in the [op.{op.name}] table of ops.toml."
        raise KilnError(f"defines {', '.join(sorted(types))}, not {op.type}", file=file, remedy=remedy)
    for sections in units.values():
        for op_type, section in sections.items():
            ops_info.check(op_type, section, file)
    return dict(sorted(units.items()))
