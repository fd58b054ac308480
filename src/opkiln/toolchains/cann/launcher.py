"""Our launcher around bisheng: it adds a depfile to every run, and keeps locations out of the objects."""

import shlex
from collections.abc import Iterable

from ...engine.actions import DEPS
from ...engine.tree import BUILD

PATH = f"{BUILD}/launcher/ccache"  # the driver ignores a launcher whose name does not end so
_VARIABLES = {"scratch": "OPKILN_SCRATCH", "toolkit": "ASCEND_HOME_PATH"}


def script(flags: Iterable[str]) -> bytes:
    words = " ".join(map(_word, flags))
    return f'#!/bin/sh\nexec "$@" -MD -MF "$(mktemp "$OPKILN_SCRATCH/{DEPS}/XXXXXXXX")" {words}\n'.encode()


def _word(flag: str) -> str:
    parts = flag.split("\0")  # places are the odd ones
    return "".join(f'"${_VARIABLES[part]}"' if odd % 2 else shlex.quote(part) for odd, part in enumerate(parts))
