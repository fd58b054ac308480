"""Put into words how one set of a step's inputs differs from another."""

from collections.abc import Mapping
lazy import difflib

from . import digest

_DIGEST = "#"


def describe(inputs: Mapping[str, object]) -> dict[str, str]:
    """Text is kept, so that a changed flag can be quoted. Anything else is known by its digest."""
    return {
        name: value if isinstance(value, str) else _DIGEST + digest.of_value(value) for name, value in inputs.items()
    }


def changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return [_change(name, old.get(name), new.get(name)) for name in {**new, **old} if old.get(name) != new.get(name)]


def difference(old: Mapping[str, str], new: Mapping[str, str]) -> str:
    found = changes(old, new)
    return "; ".join(found[:3]) + ("; ..." if len(found) > 3 else "") or "its inputs changed"


def _change(name: str, old: str | None, new: str | None) -> str:
    if old is None:
        return f"{name} is new"
    if new is None:
        return f"{name} no longer applies"
    if new.startswith(_DIGEST):
        return f"{name} changed"
    before, after = old.split(), new.split()
    edits = [edit for edit in difflib.SequenceMatcher(a=before, b=after).get_opcodes() if edit[0] != "equal"]
    removed = [f"without {word}" for _, start, end, _, _ in edits for word in before[start:end]]
    added = [f"with {word}" for _, _, _, start, end in edits for word in after[start:end]]
    return f"{name} changed ({', '.join(added[:3] + removed[:3]) or 'in its spacing'})"
