"""One command at a time in a build folder. The system drops the lock when its holder dies."""

import fcntl
import os
import sys

lazy import psutil

from ..errors import KilnError


def acquire(path: str) -> int:
    """Wait for the lock, saying who holds it. Closing the descriptor releases it."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        holder = os.pread(descriptor, 200, 0).decode(errors="replace").strip() or "another opkiln"
        if any(holder.startswith(f"process {parent.pid} ") for parent in psutil.Process().parents()):
            os.close(descriptor)
            raise KilnError(
                f"held by {holder}, which started this command",
                file=path,
                remedy="Depend on the task with task_dep instead of calling opkiln from a task.",
            ) from None
        print(f"Waiting for {holder}, which holds {path}", file=sys.stderr, flush=True)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    # One write of a fixed size: it needs no new space on a full disk, and a reader never sees half of it.
    os.pwrite(descriptor, f"process {os.getpid()} on {os.uname().nodename}".encode().ljust(200), 0)
    return descriptor
