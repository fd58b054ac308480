"""What became of each shard of a finished run, even those that the run had no need to look at."""

from collections.abc import Iterator

from ...errors import KilnError
from ..build import Build


def outcomes(build: Build) -> Iterator[tuple[str, str]]:
    """Shards, other steps that failed, and the groups whose shards could not be learnt."""
    scheduler, journal = build.scheduler, build.journal

    def outcome(name: str, *, looked_at: bool) -> str:
        if event := journal.events.get(name):
            return "not_reached" if event.outcome == "cancelled" else event.outcome
        return "up_to_date" if looked_at and name not in journal.waits else "not_reached"

    for name in sorted(scheduler.asked):
        step = scheduler.steps[name]
        if scheduler.group_of(name):
            continue
        if step.counted:
            yield name, outcome(name, looked_at=True) if scheduler.why(name) or name in journal.events else "up_to_date"
        elif step.members:
            looked_at = scheduler.opened(name) is not None or not scheduler.why(name)
            if (shards := _shards(build, name)) is not None:
                yield from ((shard, outcome(shard, looked_at=looked_at)) for shard in shards)
            elif name not in journal.events:
                yield name, "not_reached"
    for name, event in journal.events.items():
        if event.outcome == "failed" and not event.counted:
            yield name, "failed"


def _shards(build: Build, group: str) -> list[str] | None:
    scheduler = build.scheduler
    if any(scheduler.why(need) for need in scheduler.steps[group].needs if need.startswith("op_info:")):
        return None
    try:
        return [member.name for member in scheduler.members(group) if member.counted]
    except KilnError:
        return None
