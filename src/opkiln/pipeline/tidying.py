"""Leave nothing stale in the build folder: before a run that compiles, and after it, however it ends."""

from ..engine.executor import OUTSIDE
from ..errors import KilnError
from .build import Build
from .configs import write_index
lazy from . import editors

_NOT_STEPS = ("memo:", f"{OUTSIDE}:")


def drop_what_is_gone(build: Build) -> list[str]:
    """Remove what the tree no longer has, and what is stale outside the selection. Gives the ops that stay."""
    scheduler = build.scheduler
    present = scheduler.present()
    kept = [
        name
        for name in present
        if name.startswith("op_config:") and name in scheduler.steps and not scheduler.steps[name].selected
        if not scheduler.why(name)
    ]
    wanted = scheduler.asked | scheduler.closure(kept)
    for name in present:
        step = scheduler.steps.get(name) or scheduler.steps.get(scheduler.group_of(name))
        if name.startswith(_NOT_STEPS) or (step and (step.selected or step.name in wanted)):
            continue
        if not step or scheduler.why(step.name):
            scheduler.discard(name)
    return kept


def drop_what_is_unfinished(build: Build) -> list[str]:
    """An op that failed, or is stale and was not reached, loses its binaries and its index entry. Gives warnings."""
    scheduler, events = build.scheduler, build.journal.events
    warnings: list[str] = []
    for unit in build.known_units:
        for op in build.selection.known_ops:
            group, config = f"compile:{unit}:{op.name}", f"op_config:{unit}:{op.name}"
            if config not in scheduler.steps or not scheduler.why(config):
                continue
            opened = scheduler.opened(group)
            if opened and group not in events and all(scheduler.is_settled(member.name) for member in opened):
                scheduler.redo(group)
            if not scheduler.why(group):
                scheduler.redo(config)
                continue
            members = scheduler.present(under=group)
            failed = {name for name in members if name in events and events[name].outcome == "failed"}
            for name in (config, group, *members):
                finished = not failed and name in members and scheduler.is_settled(name)
                if name not in failed and not finished:
                    scheduler.discard(name)
        warnings += scheduler.redo(f"binary_info_config:{unit}")
    _redo_op_info(build)
    for name in (*build.records.names("kernel"), *build.records.names("sim")):
        if scheduler.why(name):
            scheduler.discard(name)
    build.records.remove_unneeded(OUTSIDE)
    return warnings


def _redo_op_info(build: Build) -> None:
    """Of the ops that are current. If their sections cannot be merged, there is none."""
    scheduler, records = build.scheduler, build.records
    for name in records.names("merge_ini"):
        try:
            scheduler.redo(name)
        except KilnError:
            scheduler.discard(name)
    for name in records.names("ops_info"):
        if records.has(name.replace("ops_info", "merge_ini", 1)):
            scheduler.redo(name)
        else:
            scheduler.discard(name)


def drop_stale_groups(build: Build) -> None:
    """After a failure in a run that looks at a few ops only. The logs of failed shards stay."""
    scheduler, events = build.scheduler, build.journal.events
    groups = [name for name, step in scheduler.pending.items() if step.members and scheduler.why(name)]
    members = (name for group in groups for name in scheduler.present(under=group))
    clean(build, groups + [name for name in members if name not in events or events[name].outcome != "failed"])


def steps_under(build: Build, names: list[str]) -> list[str]:
    """What these task names stand for among the steps that have left anything. `binary` stands for them all."""
    if "binary" in names:
        return build.scheduler.present()
    return [step for step in build.scheduler.present() if any(f"{step}:".startswith(f"{name}:") for name in names)]


def group_of(step: str) -> str:
    """A shard's group, going by the name alone. Any other step is its own."""
    return ":".join(step.split(":")[:3])


def clean(build: Build, steps: list[str]) -> None:
    """An op that loses a binary loses its config and its index entry with it."""
    if "compile_commands" in steps:
        editors.withdraw(build)
    groups = {group_of(step) for step in steps if step.startswith("compile:")}
    configs = {group.replace("compile", "op_config", 1) for group in groups}
    for name in {*steps, *groups, *configs}:
        build.scheduler.discard(name)
    for unit in {name.split(":")[1] for name in {*steps, *configs} if name.startswith("op_config:")}:
        index = f"binary_info_config:{unit}"
        if build.records.has(index):
            build.records.remove(index)
            build.outputs.replace(index, write_index(build, unit, build.records.names(f"op_config:{unit}")).files)
