"""The one error type that users see."""

from collections.abc import Iterable
lazy import difflib


class KilnError(Exception):
    """A fault that the user can mend: where it is, its cause, and what to do about it."""

    def __init__(self, cause: str, *, file: str | None = None, line: int | None = None, remedy: str = "") -> None:
        place = "".join(f"{part}:" for part in (file, line) if part)
        text = f"{place} {cause}" if place else cause
        super().__init__(f"{text}\n  {remedy}" if remedy else text)


def nearest(word: str, choices: Iterable[str]) -> str:
    """A remedy for a misspelt name: the closest right one, or else some of those that exist."""
    known = sorted(choices)
    lowered = {choice.lower(): choice for choice in known}
    if close := difflib.get_close_matches(word.lower(), lowered, n=1):
        return f"Did you mean {lowered[close[0]]!r}?"
    return f"Known: {', '.join(known[:20])}{', ...' if len(known) > 20 else ''}" if known else ""
