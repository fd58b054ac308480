"""What a part of a split build leaves in `build/part`: its results in the cache's format, and what they are of."""

import os
from collections.abc import Iterable
from importlib.metadata import version

import msgspec
from msgspec import Struct

from ...cache import entries
from ...cache.cache import Cache, Hit
from ...cache.entries import Candidate, Entry
from ...engine import actions, digest
from ...engine.files import ASSUMED, Facts, Observer
from ...engine.steps import Made
from ...errors import KilnError
from ..build import Build
from . import splitting

FOLDER = "part"  # not hidden, because CI artifacts drop such folders


class Carried(Struct, frozen=True, array_like=True):
    """One step's cache entry. A bundle is a list of these, in a file that is named by its digest."""

    step: str
    key: str
    candidate: Candidate
    body: bytes


class Part(Struct, frozen=True):
    number: int
    count: int
    identity: dict[str, str]  # as `identity` gives it
    sources: Facts  # further files of the tree that its steps have read
    deal: str  # the digest of all the parts' shards
    bundles: list[str]
    checksum: str = ""

    def checksummed(self) -> Part:
        return msgspec.structs.replace(self, checksum=digest.of_value(msgspec.structs.astuple(self)[:-1]))


def passing_cache(build: Build) -> Cache:
    """Results reach a part, and leave it, through a cache. With --no-cache it is this one, emptied as it closes."""
    folder = f"{build.paths.state}/passing"
    return Cache(folder, max_bytes=0, shared=False, remote=None, push=False, timeout=0, warn=build.warn)


def identity(build: Build) -> dict[str, str]:
    """What all the parts and the tree that joins them must agree on. It holds no location, and needs no step to run."""
    request, chosen, tree = build.request, build.selection, build.tree
    flags = {
        "the toolchain": build.toolchain.name,
        "the choice of units": sorted(chosen.units),
        "--dtype": request.dtypes,
        "the choice of debug settings": request.variant.debug,
        "--tiling_key": request.variant.tiling_keys,
        "--kernel_template_input": request.variant.template_input,
        "--experimental": request.experimental,
        "--vendor_name": request.vendor,
        "the choice of operators": (sorted(chosen.ops), sorted(request.ops), sorted(request.only or ())),
    }
    tools = {f"the tool {name}": fact for name, fact in build.site.tools.items()}
    environment = {"the tools' environment": build.toolchain.keyed_env}
    ops = {
        f"the set-up of {op.name}": (op.type, op.group, op.staged_as, [op.targets.get(u) for u in sorted(chosen.units)])
        for op in filter(chosen.has, chosen.known_ops)
    }
    kernels = {f"the set-up of the kernel {name}": table for name, table in build.settings.kernel.items()}
    values = {"opkiln's version": (version("opkiln"), actions.VERSION), **flags, **tools, **environment, **ops}
    # These are staged only because an earlier run in this folder named them.
    left = tuple(f"{tree.staged}/{op.staged_as}/" for op in chosen.known_ops if not (op.by_default or chosen.has(op)))
    seen = Observer(build.files)
    staged = {
        f"the kernel source {_printable(path.removeprefix(f'{tree.staged}/'))}": tree.fact(path, seen)
        for path in tree.names_below(tree.staged, seen)
        if not path.startswith(left)
    }
    return {name: digest.of_value(value) for name, value in (values | kernels).items()} | staged


def carried_steps(build: Build, needs: Iterable[str]) -> list[str]:
    """With each group replaced by its shards that fall to this part."""
    ops, steps = build.project.ops, []
    for need in needs:
        if need.startswith("compile:"):
            _, unit, op = need.split(":")
            steps += [f"{need}:{name}" for name in splitting.shard_names(build, ops[op], unit)]
        else:
            steps.append(need)
    return steps


def states(build: Build, steps: Iterable[str]) -> dict[str, str]:
    """Changes whenever one of these steps has run with another result, or on other sources."""
    records = {step: build.records.get(step) for step in steps}
    return {step: "#" + digest.of_value(record and (record.entry, record.outputs)) for step, record in records.items()}


def write_bundle(build: Build, steps: list[str]) -> Made:
    bundle, blobs = [], {}
    for step in steps:
        if (hit := _hit(build, step)) is None:
            continue
        reads, key, outside = entries.pack_facts(hit.reads), hit.entry.key, hit.entry.outside
        body = entries.encode_result(entries.list_name(key), reads, outside, hit.result)
        bundle.append(Carried(step, key, Candidate(reads, outside, entries.digest_of(body)), body))
        if outside not in blobs:
            blobs[outside] = entries.encode_outside(hit.outside)
    if not bundle:
        return Made(value="")
    name = entries.digest_of(packed := msgspec.msgpack.encode(bundle))
    return Made({f"{build.paths.build}/{FOLDER}/{each}": data for each, data in (blobs | {name: packed}).items()}, name)


def describe(build: Build, bundle_steps: list[str]) -> Part:
    assert build.request.split
    bundles = list(filter(None, (build.records.value(step, str) for step in bundle_steps)))
    deal = digest.of_value([sorted(hand.items()) for hand in splitting.hands(build)])
    return Part(*build.request.split, identity(build), _sources(build, bundle_steps), deal, bundles).checksummed()


def write_description(build: Build, part: Part) -> Made:
    path = f"{build.paths.build}/{FOLDER}/{part.number}-of-{part.count}.json"
    return Made({path: msgspec.json.format(msgspec.json.encode(part)) + b"\n"})


def _sources(build: Build, steps: list[str]) -> Facts:
    names = (name for name in build.scheduler.closure(steps) if not name.startswith("copy_src"))
    elsewhere = ("/", "../", ASSUMED, f"{build.paths.build}/")
    return dict(
        sorted(
            (path, fact)
            for record in filter(None, map(build.records.get, names))
            for path, fact in record.facts.items()
            if len(fact) == digest.LENGTH and not path.startswith(elsewhere) and path == _printable(path)
        )
    )


def _printable(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def _hit(build: Build, step: str) -> Hit | None:
    """None for a step that runs no tool, such as the copy of a prebuilt object."""
    record = build.records.get(step)
    if record and (hit := _find(build, record.entry)):
        return hit
    # It is up to date here, but the cache has lost it.
    if group := build.scheduler.group_of(step):
        build.scheduler.members(group)
    run = build.scheduler.steps[step].run
    if not (run and (work := run().work) and work.entry):
        return None
    if hit := _find(build, work.entry):
        return hit
    raise KilnError(f"the cache did not keep {step}, and a part is made from it", remedy="Mend it, or use --no-cache.")


def _find(build: Build, fields: tuple[str, ...]) -> Hit | None:
    assert build.cache
    if not fields:
        return None
    entry = Entry(*fields)
    found = build.cache.find(
        entry.key,
        lambda reads: build.tree.differs(reads, Observer(build.files)),
        lambda name, facts: "" if name == entry.outside else "other headers",
        lambda result: None,
    )
    return found if isinstance(found, Hit) else None
