"""CANN's set_env.sh puts packages built for its own, older Python on PYTHONPATH. They must not shadow ours."""

import os
import sys


def prefer_own_packages() -> None:
    foreign = {os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry}
    sys.path.sort(key=lambda entry: entry in foreign)
