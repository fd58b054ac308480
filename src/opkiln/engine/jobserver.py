"""GNU make's jobserver protocol: a pipe that holds one byte for each spare job slot."""

import os
import re
import select
import stat
from typing import Self
lazy import tempfile


class Jobserver:
    """Every process owns one slot without a token, and must hold a token for each further job that it runs."""

    def __init__(self, read_fd: int, write_fd: int, own_read_fd: int) -> None:
        self.fds = (read_fd, write_fd)  # for children to inherit
        # Opened separately, because children share a descriptor's flags and an older make needs it to block.
        self._own_read_fd = own_read_fd

    @classmethod
    def create(cls, tokens: int) -> Self:
        with tempfile.TemporaryDirectory(prefix="opkiln-jobs-") as folder:
            os.mkfifo(path := f"{folder}/jobs", 0o600)
            server = cls._open(path)
        server.give(b"+" * tokens)
        return server

    @classmethod
    def inherited(cls) -> Self | None:
        """The jobserver named in MAKEFLAGS, if there is one and it was really passed on."""
        named = re.findall(r"--jobserver-(?:auth|fds)=(?:fifo:(\S+)|(\d+),(\d+))", os.environ.get("MAKEFLAGS", ""))
        if not named:
            return None
        path, read_fd, write_fd = named[-1]
        try:
            if not all(
                stat.S_ISFIFO(os.stat(end).st_mode) for end in ([path] if path else [int(read_fd), int(write_fd)])
            ):
                return None
            if path:
                return cls._open(path)
            return cls(int(read_fd), int(write_fd), os.open(f"/dev/fd/{read_fd}", os.O_RDONLY | os.O_NONBLOCK))
        except OSError:
            return None

    @classmethod
    def _open(cls, path: str) -> Self:
        own_read_fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        write_fd = os.open(path, os.O_WRONLY)
        return cls(os.open(path, os.O_RDONLY), write_fd, own_read_fd)

    @property
    def makeflags(self) -> str:
        """By descriptor, because make 4.3 and older die on the `fifo:` form."""
        return f"-j --jobserver-auth={self.fds[0]},{self.fds[1]}"

    def take(self, wait_seconds: float = 0) -> bytes:
        """One token, or nothing if none turns up in time."""
        if wait_seconds:
            poll = select.poll()
            poll.register(self._own_read_fd, select.POLLIN)
            poll.poll(wait_seconds * 1000)
        try:
            return os.read(self._own_read_fd, 1)
        except BlockingIOError:
            return b""

    def give(self, tokens: bytes) -> None:
        os.write(self.fds[1], tokens)

    def close(self) -> None:
        for fd in (*self.fds, self._own_read_fd):
            os.close(fd)
