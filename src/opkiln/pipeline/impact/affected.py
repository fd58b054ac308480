"""The ops and direct kernels that a change can affect, each with the changed file that is the reason."""

import os

from msgspec import Struct
from msgspec.structs import replace

from ...engine.files import Observer
from ...project.shards import Shard
from .. import kernels, running
from ..build import Build
from . import changes
from .changes import Change
from .comparison import SETTINGS, Comparison, first_reason
from .snapshots import ancestors


class Affected(Struct, frozen=True):
    """Each reason is a changed path, relative to the tree's root."""

    ops: dict[str, str]
    shards: list[tuple[Shard, str]]
    kernels: dict[str, str]


def names(build: Build, since: str | None, listed: str | None) -> frozenset[str]:
    """`since` is a revision or a range; `listed` a file of paths, or `-`. Given both, either may be the reason."""
    found = find(build, since, listed)
    return frozenset((*found.ops, *found.kernels))


def find(build: Build, since: str | None, listed: str | None) -> Affected:
    asked = [changes.since(since, os.path.abspath(build.paths.build))] if since else []
    asked += [changes.listed(listed)] if listed else []
    asked = [change for change in (_without_set_up(build, change) for change in asked) if change.paths]
    if not asked:
        return Affected({}, [], {})
    running.describe_ops(build)
    ops = [op for op in build.selection.known_ops if op.definitions and build.selection.has(op)]
    of_ops = {op.name: [each for unit in build.units if (each := build.kernel(op, unit))] for op in ops}
    wanted = (each for each in kernels.kernels_of(build) if kernels.is_selected(build, each))
    directs = [(each, kernels.search_of(build, each, Observer(build.files))) for each in wanted]
    comparisons = [Comparison(build, change, of_ops, directs) for change in asked]

    found = Affected({}, [], {})
    for op in ops:
        if reason := first_reason(each.of_op(op.name) for each in comparisons):
            found.ops[op.name] = reason
        for kernel in of_ops[op.name]:
            if own := reason or first_reason(each.of_kernel(kernel) for each in comparisons):
                found.ops.setdefault(op.name, own)
                found.shards.extend((shard, own) for shard in kernel.shards)
    for name in dict.fromkeys(kernel.table for kernel, _ in directs):
        if reason := first_reason(each.of_direct(name) for each in comparisons):
            found.kernels[name] = reason
    return found


def _without_set_up(build: Build, change: Change) -> Change:
    """What a job adds to its checkout is no change: the settings from `opkiln init`, and the clone that a pin names."""
    pinned = build.project.stage.values() if build.project.stage_pins else ()
    clones = {folder for place in pinned for folder in ancestors(os.path.abspath(place))}
    own = {os.path.abspath(SETTINGS)} - {path for path, version in change.before.items() if version is not None}
    set_up = change.untracked & (own | clones)
    before, after = ({p: v for p, v in each.items() if p not in set_up} for each in (change.before, change.after))
    return replace(change, paths=change.paths - set_up, opaque=change.opaque - set_up, before=before, after=after)
