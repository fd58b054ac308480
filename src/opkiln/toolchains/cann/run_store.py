"""The folder in which launchers leave results for each other. A fault here only ever costs a compile."""

# contextlib takes longer to import than the whole wrapper.
# ruff: noqa: SIM105

import fcntl
import marshal
import os
import time
from _blake2 import blake2b  # hashlib would load OpenSSL

from .command import read, write

type Parts = tuple[bytes, ...]

_DIGEST_BYTES = 32
_PATIENCE_SECONDS = 900  # then the holder of a lock is taken to be suspended
_POLL_SECONDS = 0.02
_ABANDONED_SECONDS = 86400
_TALLY = "tally"  # grows by a byte for each block that is stored, so that the folder is seldom scanned
_BLOCK = 4096
_TRIM_TO = 0.9


def key_of(*parts: object) -> str:
    """Of bytes, strings and numbers, and lists of them."""
    packed = marshal.dumps(parts, 2)  # type: ignore[arg-type]  # later formats depend on which parts are one object
    return blake2b(packed, digest_size=_DIGEST_BYTES).hexdigest()


def is_usable(folder: str) -> bool:
    """Makes the folder. What is in it ends up in binaries, so it has to be this user's own."""
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        return os.stat(folder).st_uid == os.getuid() and os.access(folder, os.W_OK)
    except OSError:
        return False


def get(folder: str, key: str) -> Parts | None:
    try:
        data = memoryview(read(f"{folder}/{key}"))
        if data[:_DIGEST_BYTES] != _checksum(key, data[_DIGEST_BYTES:]):
            return None
        os.utime(f"{folder}/{key}")
    except OSError:
        return None
    return tuple(marshal.loads(data[_DIGEST_BYTES:]))


def put(folder: str, key: str, parts: Parts, limit: int) -> None:
    body, temporary = marshal.dumps(parts), f"{folder}/{key}.{os.urandom(8).hex()}"
    try:
        write(temporary, _checksum(key, body) + body)
        os.replace(temporary, f"{folder}/{key}")
        with open(f"{folder}/{_TALLY}", "ab") as tally:
            tally.write(bytes(len(body) // _BLOCK + 1))
            if tally.tell() * _BLOCK > limit * (1 - _TRIM_TO):
                tally.truncate(0)
                trim(folder, int(limit * _TRIM_TO))
    except OSError:
        _remove(temporary)


def trim(folder: str, room: int) -> None:
    """Remove the least recently used results, and what killed launchers left."""
    files = []
    for name in os.listdir(folder) if os.path.isdir(folder) else ():
        try:
            files.append((os.stat(f"{folder}/{name}"), name))
        except OSError:
            continue
    for status, name in sorted(files, key=lambda file: -file[0].st_mtime_ns):
        key, _, suffix = name.partition(".")
        if len(key) != 2 * _DIGEST_BYTES:
            continue
        room -= (status.st_size // _BLOCK + 1) * _BLOCK if status.st_size else 0
        if time.time() - status.st_mtime > _ABANDONED_SECONDS if suffix else room < 0:
            _remove(f"{folder}/{name}")


class Turn:
    """One launcher at a time works on a key. The kernel frees the lock of one that is killed."""

    def __init__(self, folder: str, key: str) -> None:
        self._path = f"{folder}/{key}.lock"
        self._handle: int | None = None

    def __enter__(self) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        try:
            self._handle = handle = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
            while not _try_lock(handle) and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
        except OSError:  # without the lock, work is at worst done twice
            pass

    def __exit__(self, *error: object) -> None:
        if self._handle is not None:
            _remove(self._path)
            os.close(self._handle)


def _try_lock(handle: int) -> bool:
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _checksum(key: str, body: bytes | memoryview) -> bytes:
    return blake2b(body, digest_size=_DIGEST_BYTES, key=key.encode()).digest()


def _remove(path: str) -> None:
    try:
        os.unlink(path)
    except OSError:
        pass
