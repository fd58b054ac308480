"""Figures as people read them, and others' text made harmless to whatever shows it."""

import re

_UNPRINTABLE = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]"


def printable(text: str) -> str:
    """Control characters are spelt out: a terminal would obey them, and XML cannot hold them."""
    return re.sub(_UNPRINTABLE, lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60:02} min"
    return f"{minutes} min {rest:02} s" if minutes else f"{rest} s"
