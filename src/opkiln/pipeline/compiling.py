"""Compile an op's shards for one unit, and note together what they rest on."""

import posixpath
import re
from functools import cache, partial

from ..cache.entries import Result
from ..engine import includes
from ..engine.actions import DUMP, OUT, Action
from ..engine.executor import Order
from ..engine.files import Facts, Observer, add_facts
from ..engine.steps import Made, Step
from ..errors import KilnError
from ..formats import kernel_json
from ..project.model import Op
from ..project.request import Subset, Variant
from ..project.settings import parse_size
from ..project.shards import Kernel, Shard
from ..toolchains import Extras
from ..toolchains.driver_call import compiler_options, kernel_search, with_target
from . import diagnostics, tiling
from .build import Build
from .compiled import WHERE_KEYS_ARE, Compiled, CompiledShard

_KEY_MARK = re.compile(rb"TILING_KEY_IS\s*\(|ASCENDC_TPL_ARGS_SEL\s*\(")


def shard_steps(build: Build, op: Op, unit: str, variant: Variant, subset: Subset) -> list[Step]:
    """The shards in the subset, and those outside it that are still current as they were built."""
    if (kernel := build.kernel(op, unit)) is None:
        return []
    for name in set(subset.names or ()) - {shard.name for shard in kernel.shards}:
        raise KilnError(f"{op.name} has no shard {name!r} on {unit}", remedy="`opkiln plan` lists them.")
    steps = []
    for shard in kernel.shards:
        name = step_name(shard)
        if shard.is_in(subset):
            steps.append(_step(build, shard, variant, selected=True))
        elif build.records.has(name):
            step = _step(build, shard, build.records.value(name, CompiledShard).variant, selected=False)
            steps += [] if build.records.why_stale(name, step.inputs()) else [step]
    return steps


def step_name(shard: Shard) -> str:
    return f"compile:{shard.kernel.unit}:{shard.kernel.op.name}:{shard.name}"


def action_of(build: Build, shard: Shard, variant: Variant, seen: Observer) -> Action:
    kernel = shard.kernel
    has_debug_information = {"ccec_g", "sanitizer"} & {*with_target(variant, kernel).debug}
    source_map = build.once(_source_map, kernel) if has_debug_information else {}
    listings, facts = build.once(_outside_listings, kernel)
    add_facts(seen.facts, facts)
    extras = Extras(source_map, tiling.library(build, kernel, seen), listings)
    return build.toolchain.compile(shard, variant, extras, seen)


def _outside_listings(build: Build, kernel: Kernel) -> tuple[dict[str, str], Facts]:
    seen, folders = Observer(build.files), includes.outside_folders(compiler_options(kernel))
    return includes.listings({folder: folder for folder in folders}, seen), seen.facts


def _source_map(build: Build, kernel: Kernel) -> dict[str, str]:
    """A compiler records a sibling's header by the path that led to it, so each such path needs an entry."""
    scanner, search = build.executor.scanner, kernel_search(kernel)
    spelt = ((path, own) for path, own in scanner.spellings(search).items() if "/../" in path)
    detours = {f"{posixpath.dirname(path)}/": posixpath.join(posixpath.dirname(own), "") for path, own in spelt}
    return build.tree.places(scanner.closure(search).tried) | detours


def static_cost(build: Build, kernel: Kernel) -> float:
    """A guess at one shard's seconds that rests on the sources alone: a fixed part, and a part for each tiling key."""
    closure = build.executor.scanner.closure(kernel_search(kernel))
    own = (path for path in closure.tried if path.startswith(f"{build.tree.staged}/{kernel.op.staged_as}"))
    return 7.0 + 3.0 * max(1, sum(len(_KEY_MARK.findall(build.tree.content(path))) for path in own))


def _guess(build: Build, shard: Shard) -> float:
    """Siblings often share compiler runs with an op's first shard, and would idle in their slots beside it."""
    follows = build.toolchain.name == "cann" and build.settings.build.share and shard is not shard.kernel.shards[0]
    return build.once(static_cost, shard.kernel) / (100 if follows else 1)


def _step(build: Build, shard: Shard, variant: Variant, *, selected: bool) -> Step:
    seen = Observer(build.files)
    action = cache(partial(action_of, build, shard, variant, seen))
    return Step(
        step_name(shard),
        run=lambda: _compile(build, shard, variant, action(), seen),
        inputs=lambda: build.inputs_of(action()) | {"the op file": shard.kernel.op_file},
        selected=selected,
        guess=partial(_guess, build, shard),
        counted=selected,
    )


def _compile(build: Build, shard: Shard, variant: Variant, action: Action, seen: Observer) -> Made:
    kernel, paths = shard.kernel, build.paths
    if not build.tree.source(action.search.sources[0], seen):
        file = f"{kernel.op.kernel_folder or kernel.op.folder + '/op_kernel'}/{kernel.entry_file}"
        remedy = f"Add it, or set source or units in the [op.{kernel.op.name}] table of ops.toml."
        raise KilnError(f"the kernel of {kernel.op.name} for {kernel.unit} is missing", file=file, remedy=remedy)
    remedy = build.project.missing_stage or f"Repeat it by hand: {paths.script(shard)}"
    what = f"compiling {kernel.op.name} for {kernel.unit} ({shard.name})"
    with diagnostics.explained(build.tree, what, paths.shard_log(shard), remedy):
        done = build.executor.perform(order_of(build, shard, action))
    files = placed(build, shard, done.result.files)
    stems = (f"{paths.binaries(kernel)}/{shard.name}{suffix}.json" for suffix in ("", "_deterministic"))
    value = CompiledShard(variant, tuple(path for path in stems if path in files))
    return done.made(files, value, diagnostics.warnings(done.result.log, build.tree), seen.facts)


def order_of(build: Build, shard: Shard, action: Action) -> Order:
    kernel, name = shard.kernel, step_name(shard)
    limits = build.settings.op.get(kernel.op.name)
    return Order(
        name,
        action,
        partial(_check, build, shard, action),
        timeout=(limits and limits.timeout) or build.settings.build.timeout,
        priority=build.scheduler.priorities.get(name, 0),
        memory=parse_size(limits.memory) if limits and limits.memory else build.scheduler.past_cost(name).memory,
        workplace=lambda: build.workplace,
    )


def placed(build: Build, shard: Shard, files: dict[str, bytes]) -> dict[str, bytes]:
    """A result's files, by their paths in the build folder."""
    kernel, paths = shard.kernel, build.paths
    folders = {OUT: paths.binaries(kernel), DUMP: paths.dumps(kernel.unit)}
    return {
        folder + path.removeprefix(prefix): data
        for path, data in files.items()
        for prefix, folder in folders.items()
        if path.startswith(f"{prefix}/")
    }


def _check(build: Build, shard: Shard, action: Action, result: Result) -> None:
    outputs = {path.removeprefix(f"{OUT}/"): data for path, data in result.files.items() if path.startswith(f"{OUT}/")}
    if not outputs and action.says_nothing_to_do(result.log):
        return
    kernel_json.check_outputs(shard.name, outputs)
    build.toolchain.check_log(result.log)


def gather(build: Build, op: Op, unit: str, variant: Variant, subset: Subset) -> Made:
    """One record for all the shards: while it holds, they are not even looked at."""
    kernel, members = build.kernel(op, unit), build.scheduler.members(f"compile:{unit}:{op.name}")
    facts: Facts = dict(kernel.facts) if kernel else {}
    shared: dict[str, None] = {}
    shards: dict[str, CompiledShard] = {}
    kernel_jsons: Facts = {}
    for member in members:
        record = build.records.get(member.name)
        assert record, member.name
        add_facts(facts, record.facts | record.outputs)
        shared |= dict.fromkeys(build.records.needs(member.name))
        shards[member.name.rpartition(":")[2]] = shard = build.records.value(member.name, CompiledShard)
        kernel_jsons |= {path: record.outputs[path] for path in shard.kernel_jsons}
    value = Compiled(
        variant,
        subset,
        selected=sum(member.selected for member in members),
        whole=not kernel or len(members) == len(kernel.shards),
        shards=shards,
        op_file=kernel.op_file if kernel else "",
        kernel_jsons=kernel_jsons,
    )
    has_no_binary = shards and value.whole and not kernel_jsons and not variant.tiling_keys
    warning = f"{op.name} has no binary on {unit}: no shard has a tiling key that its settings name. {WHERE_KEYS_ARE}"
    return Made(value=value, facts=facts, shared_facts=list(shared), warnings=[warning] if has_no_binary else [])
