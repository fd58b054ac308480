"""Set the interpreter up for a command, under `opkiln` and under `doit` alike."""

import atexit
import gc
import os
import sys

_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # nearly all that a build allocates lives until it ends


def prepare() -> None:
    _prefer_own_packages()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # spares the last collection


def _prefer_own_packages() -> None:
    """CANN's set_env.sh puts packages built for its own, older Python on PYTHONPATH. They must not shadow ours."""
    foreign = {os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry}
    sys.path.sort(key=lambda entry: entry in foreign)
