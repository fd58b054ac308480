"""Check a build against fresh compiles, and withdraw whatever they refute."""

import os
import random
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from .. import toolchains
from ..cache.cache import Miss
from ..cache.entries import Entry, Result
from ..engine import digest
from ..engine.actions import OUT
from ..engine.executor import Order
from ..engine.files import Observer
from ..engine.outputs import write_file
from ..engine.sandbox import Ran
from ..engine.steps import Made, ToolError
from ..errors import KilnError
from ..project.kernels import Direct
from ..project.request import Variant
from ..project.shards import Shard
from ..toolchains.cann import launcher, run_store
from . import compiling, diagnostics, kernels, tidying
from .build import Build
from .compiled import flags_for

_MOST_LISTED = 20

type Files = dict[str, bytes]


class Subject(Struct, frozen=True):
    """A shard or a direct kernel."""

    step: str
    title: str
    order: Callable[[], Order]
    placed: Callable[[Files], Files]  # a result's files, by their paths in the build folder


class Mismatch(Struct, frozen=True):
    subject: Subject
    paths: list[str]
    fresh: Ran


def needs(build: Build) -> list[str]:
    """Compile tasks that are named alone are verified alone."""
    named = [task for task in build.request.tasks if task != "verify"]
    narrow = named and all(task.partition(":")[0] in ("compile", "kernel") and "*" not in task for task in named)
    return [tidying.group_of(task) for task in named] if narrow else ["binary"]


def verify(build: Build) -> Made:
    subjects = [*_shards(build), *_direct_kernels(build)]
    if sample := build.request.verify:
        subjects = random.sample(subjects, min(sample, len(subjects)))  # another each time, so that repeats add up
    shutil.rmtree(_kept(build, ""), ignore_errors=True)
    mismatches: list[Mismatch] = []

    def check(subject: Subject) -> None:
        mismatches.extend(filter(None, [_compare(build, subject)]))

    try:
        with ThreadPoolExecutor(build.workplace.jobs) as pool:
            list(pool.map(check, subjects))
    finally:  # what is known to be wrong goes, even if the rest is cut short
        _withdraw(build, mismatches)
    if mismatches:
        raise _error(build, sorted(mismatches, key=lambda mismatch: mismatch.subject.step), len(subjects))
    build.journal.verified = len(subjects)
    return Made()


def _shards(build: Build) -> Iterator[Subject]:
    for op, unit in build.selection.pairs:
        if f"compile:{unit}:{op.name}" in build.scheduler.asked and (kernel := build.kernel(op, unit)):
            variant, subset = flags_for(build, op, unit)
            for shard in kernel.shards:
                if shard.is_in(subset):
                    order, placed = partial(_order, build, shard, variant), partial(compiling.placed, build, shard)
                    yield Subject(compiling.step_name(shard), f"{op.name} for {unit} ({shard.name})", order, placed)


def _order(build: Build, shard: Shard, variant: Variant) -> Order:
    return compiling.order_of(build, shard, compiling.action_of(build, shard, variant, Observer(build.files)))


def _direct_kernels(build: Build) -> Iterator[Subject]:
    def subject(kernel: Direct, order: Order) -> Subject:
        path, output = kernels.object_path(build, kernel), f"{OUT}/{kernel.name}.o"
        return Subject(order.name, f"{kernel.name} for {kernel.unit}", lambda: order, lambda got: {path: got[output]})

    for kernel in kernels.kernels_of(build):
        asked = kernels.step_name(kernel) in build.scheduler.asked
        if asked and (order := kernels.order_of(build, kernel, Observer(build.files))):
            yield subject(kernel, order)


def _compare(build: Build, subject: Subject) -> Mismatch | None:
    order, log = subject.order(), build.paths.log("verify")
    with diagnostics.explained(build.tree, f"compiling {subject.title} again", log):
        ran = build.executor.run(replace(order, action=toolchains.unshared(order.action)))
        try:
            order.check(Result(ran.files, ran.log, ran.seconds, ran.memory))
        except KilnError as error:
            raise ToolError(f"exited with status 0, but {error}", ran.log) from None
    record = build.records.get(subject.step)
    assert record, subject.step
    dumps = tuple(f"{build.paths.dumps(unit)}/" for unit in build.known_units)
    built = {path: fact for path, fact in record.outputs.items() if not path.startswith(dumps)}
    fresh = {path: data for path, data in subject.placed(ran.files).items() if not path.startswith(dumps)}
    digests = {path: digest.of_bytes(data) for path, data in fresh.items()}
    paths = sorted({path for path, _ in built.items() ^ digests.items()}, key=lambda path: (path[-2:] != ".o", path))
    for path in paths:
        if path in fresh:
            _keep(_kept(build, "fresh", subject.step, path), fresh[path])
        if path in built and os.path.isfile(path):
            _keep(_kept(build, "built", subject.step, path), build.files.read(path))
    return Mismatch(subject, paths, ran) if paths else None


def _kept(build: Build, side: str, step: str = "", path: str = "") -> str:
    return os.path.join(build.paths.state, "verify", side, *step.split(":")[1:3], os.path.basename(path))


def _keep(path: str, data: bytes) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    write_file(path, data)


def _withdraw(build: Build, mismatches: list[Mismatch]) -> None:
    if not mismatches:
        return
    steps = [mismatch.subject.step for mismatch in mismatches]
    entries = [Entry(*record.entry) for record in filter(None, map(build.records.get, steps)) if record.entry]
    tidying.clean(build, tidying.steps_under(build, [*map(tidying.group_of, steps), "package", "part"]))
    run_store.trim(launcher.store_folder(build.settings), 0)  # nothing says which of its runs a shard took
    if build.cache:
        for entry in entries:
            build.cache.forget(entry)
        # With nothing in its place, the next build would fetch the wrong result from the remote again.
        for mismatch in mismatches:
            build.executor.keep(mismatch.subject.order(), mismatch.fresh, Miss("its entry was wrong"))


def _error(build: Build, mismatches: list[Mismatch], checked: int) -> KilnError:
    lines = [f"{each.subject.title}: {', '.join(each.paths)}" for each in mismatches[:_MOST_LISTED]]
    lines += [f"and {len(mismatches) - _MOST_LISTED} more"] * (len(mismatches) > _MOST_LISTED)
    lines.append(f"Both versions are in {_kept(build, '').rstrip('/')}. The built ones are withdrawn; build again.")
    if build.settings.build.precompile and build.toolchain.name == "cann":
        lines.append("With this compiler, precompile in ops.toml may be the cause.")
    cause = f"a fresh compile differs from the build for {len(mismatches)} of {checked} shards"
    return KilnError(cause, remedy="\n  ".join(lines))
