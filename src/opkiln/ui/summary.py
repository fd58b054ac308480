"""How a run went: a line for people, and JSON for machines."""

from typing import Any

from ..engine.journal import Journal


def figures(journal: Journal, status: int) -> dict[str, Any]:
    counts = {outcome: journal.count(outcome) for outcome in ("compiled", "restored", "failed")}
    work = [event.work for event in journal.events.values() if event.work]
    shard_work = [event.work for event in journal.events.values() if event.work and event.counted]
    return {
        "status": status,
        "seconds": round(journal.ended - journal.started, 3),
        "shards": {
            "total": journal.total,
            **counts,
            "up_to_date": journal.up_to_date,
            "not_reached": journal.total - journal.up_to_date - sum(counts.values()),
        },
        "cache": {
            "local_hits": sum(each.source == "cache" for each in shard_work),
            "remote_hits": sum(each.source == "remote" for each in shard_work),
            "misses": counts["compiled"],
            "seconds_saved": round(sum(each.seconds for each in work if each.source != "tool"), 1),
        },
        "verified": journal.verified,
        "tool_seconds": round(sum(each.seconds for each in work if each.source == "tool"), 1),
        "failures": [
            {"task": event.name, "error": event.error, "diagnostic": event.diagnostic, "log": event.log_file}
            for event in journal.events.values()
            if event.outcome == "failed"
        ],
    }


def line(figures: dict[str, Any]) -> str:
    shards, saved = figures["shards"], figures["cache"]["seconds_saved"]
    parts = [f"{count} {name.replace('_', ' ')}" for name, count in shards.items() if count and name != "total"]
    verdict = "Done" if not figures["status"] else "Interrupted" if figures["status"] > 128 else "Failed"
    text = f"{verdict} in {figures['seconds']:.1f} s"
    if parts:
        text += f". {shards['total']} shard{'s' * (shards['total'] != 1)}: {', '.join(parts)}"
    if verified := figures["verified"]:
        text += f". {verified} compiled again, with the same bytes"
    return text + (f". The cache saved {saved:.0f} s of compiling." if saved >= 1 else ".")
