"""A store in a folder that several builds and users write at once."""

import errno
import fcntl
import os
import stat
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from .entries import CORRUPT, MAX_RECORD_BYTES, OVERSIZED, Candidate, DamageError, decode_list, encode_list

LOCK = "lock"  # its content is the store's size, so that no build has to scan for it
_LOCK_PATIENCE = 10.0
_SIZE_DIGITS = 20

type Change = Callable[[list[Candidate]], list[Candidate]]


class Folder:
    def __init__(self, path: str, *, shared: bool = False) -> None:
        self.path = path
        self._shared = shared
        self._ready = False
        self._sharing: tuple[int, int] | None = None  # the mode and group of folders, unless the umask decides
        self._threads = threading.Lock()
        self._patience = _LOCK_PATIENCE

    def get(self, name: str, limit: int, progress: Callable[[int], None] = lambda _: None) -> bytes | None:
        try:
            handle = os.open(f"{self.path}/{name}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except FileNotFoundError:
            return None
        except OSError as error:
            if error.errno == errno.ELOOP:
                raise DamageError(CORRUPT) from None
            raise
        try:
            status = os.fstat(handle)
            if not stat.S_ISREG(status.st_mode):
                raise DamageError(CORRUPT)
            if status.st_size > limit:
                raise DamageError(OVERSIZED)
            chunks, left = [], status.st_size
            while left and (chunk := os.read(handle, min(left, 1 << 18))):
                chunks.append(chunk)
                left -= len(chunk)
                progress(len(chunk))
            return b"".join(chunks)
        finally:
            os.close(handle)

    def has(self, name: str) -> bool:
        return os.path.isfile(f"{self.path}/{name}")

    def touch(self, name: str) -> bool:
        """Mark an object as just used, if allowed to. False if it is not there."""
        try:
            os.utime(f"{self.path}/{name}")
        except OSError:
            return self.has(name)
        return True

    def put(self, name: str, body: bytes) -> None:
        """Atomic. There is no fsync, because what a crash tears is refused when it is read."""
        temporary = f"{self.path}/{name}.{os.urandom(8).hex()}.tmp"
        handle = self._create(temporary, os.O_WRONLY | os.O_EXCL)
        try:
            with open(handle, "wb") as file:
                self._share(handle, 0o666)
                file.write(body)
            os.replace(temporary, f"{self.path}/{name}")
        except BaseException:
            with suppress(OSError):
                os.unlink(temporary)
            raise

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(f"{self.path}/{name}")

    def change_list(self, name: str, change: Change, *, added: int = 0) -> None:
        """Rewrite a list with no other writer in between. `added` is the size of the blobs put for it."""
        with self.locked() as lock:
            old, candidates = b"", []
            with suppress(DamageError, PermissionError):
                old = self.get(name, MAX_RECORD_BYTES) or b""
                candidates = decode_list(old, name)
            if candidates := change(candidates):
                self.put(name, new := encode_list(name, candidates))
                added += len(new)
            else:
                self.remove(name)
            if (size := _size_in(lock)) is not None:
                _write_size(lock, size + added - len(old))

    def noted_size(self) -> int | None:
        """About how many bytes the store holds; None until it has been scanned."""
        with self.locked() as lock:
            return _size_in(lock)

    def note_size(self, size: int) -> None:
        with self.locked() as lock:
            _write_size(lock, size)

    @contextmanager
    def locked(self) -> Iterator[int]:
        with self._threads:
            lock = self._create(f"{self.path}/{LOCK}", os.O_RDWR | os.O_NOFOLLOW)
            try:
                self._acquire(lock)
                yield lock
            finally:
                fcntl.flock(lock, fcntl.LOCK_UN)  # closing would not do while a forked child has it open
                os.close(lock)

    def _acquire(self, lock: int) -> None:
        deadline = time.monotonic() + self._patience
        while True:
            try:
                return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() > deadline:
                    self._patience = 0  # its holder is suspended: do not wait for it again
                    raise OSError(errno.EBUSY, "another process keeps it locked") from None
                time.sleep(0.001)

    def _create(self, path: str, flags: int) -> int:
        if self._ready:
            with suppress(FileNotFoundError):  # the folder may be deleted during a build
                return os.open(path, flags | os.O_CREAT, 0o666)
        self._prepare()
        return os.open(path, flags | os.O_CREAT, 0o666)

    def _prepare(self) -> None:
        os.makedirs(self.path, exist_ok=True)
        root = os.stat(self.path)
        if self._shared or (root.st_mode & stat.S_ISGID and root.st_mode & stat.S_IWGRP):
            self._sharing = root.st_mode & 0o777 | 0o2770, root.st_gid
            if self._shared:
                self._share(self.path, 0o7777, keep=root.st_mode & stat.S_ISVTX)
        for name in ("ac", "cas", LOCK):
            path = f"{self.path}/{name}"
            with suppress(FileExistsError):
                if name == LOCK:
                    os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o666))
                else:
                    os.mkdir(path)
            if not os.path.islink(path):
                self._share(path, 0o666 if name == LOCK else 0o7777)
            if not self._ready and not os.access(path, os.W_OK):
                time.sleep(0.05)  # another user may have made it just now, and be about to share it
        self._ready = True

    def _share(self, target: int | str, bits: int, *, keep: int = 0) -> None:
        if self._sharing:
            mode, group = self._sharing
            with suppress(OSError):  # only its owner may
                os.chown(target, -1, group)
            with suppress(OSError):
                os.chmod(target, mode & bits | keep)


def _size_in(lock: int) -> int | None:
    text = os.pread(lock, _SIZE_DIGITS, 0)
    return int(text) if text.isdigit() else None


def _write_size(lock: int, size: int) -> None:
    os.pwrite(lock, b"%0*d" % (_SIZE_DIGITS, max(size, 0)), 0)
