"""Change a folder in one step: its next state is laid out beside it, and the two are exchanged."""

import contextlib
import ctypes
import errno
import fcntl
import os
import shutil
import stat
from collections.abc import Callable, Iterator, Mapping

from msgspec import Struct

from ...errors import KilnError

_RENAMEAT2 = {"x86_64": 316, "aarch64": 276}  # glibc has a function for it only from 2.28
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


class Existing(Struct, frozen=True):
    """A file or a link that is to be taken over as it is."""

    path: str


type Entry = Existing | Callable[[], bytes]


@contextlib.contextmanager
def held(folder: str) -> Iterator[None]:
    """Keep other installs out of a folder. The system drops the lock when its holder dies."""
    os.makedirs(folder, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def writable(folder: str) -> Iterator[None]:
    """The vendor's installer leaves its folders read-only."""
    mode = stat.S_IMODE(os.stat(folder).st_mode)
    if mode & stat.S_IWUSR:
        yield
        return
    os.chmod(folder, mode | stat.S_IWUSR)
    try:
        yield
    finally:
        os.chmod(folder, mode)


def files_below(folder: str) -> dict[str, Existing]:
    """Files and links, by relative path. A folder that cannot be read is an error, or its files would be lost."""
    found: dict[str, Existing] = {}
    with contextlib.suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                found |= {f"{entry.name}/{name}": file for name, file in files_below(entry.path).items()}
            else:
                found[entry.name] = Existing(entry.path)
    return found


def swap(folder: str, entries: Mapping[str, Entry]) -> None:
    """Make these the folder's only files. Existing ones are linked, not copied, and folders keep their modes."""
    folder = os.path.realpath(folder)
    parent, name = os.path.split(folder)
    beside = f"{parent}/.{name}.opkiln"
    with writable(parent):
        remove(beside)  # left by a kill
        try:
            _lay_out(beside, folder, entries)
            if os.path.exists(folder):
                _exchange(beside, folder)
            else:
                os.rename(beside, folder)
        finally:
            remove(beside)


def remove(folder: str) -> None:
    for parent, _, _ in os.walk(folder):
        if not os.access(parent, os.W_OK):
            os.chmod(parent, 0o700)
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(folder)


def _lay_out(new: str, old: str, entries: Mapping[str, Entry]) -> None:
    folders = {""}
    for name in entries:
        while (name := os.path.dirname(name)) not in folders:
            folders.add(name)
    for name in sorted(folders):
        os.mkdir(f"{new}/{name}")
    for name, entry in entries.items():
        if isinstance(entry, Existing):
            try:
                os.link(entry.path, f"{new}/{name}", follow_symlinks=False)
            except OSError:  # on another file system, or another user's
                shutil.copy2(entry.path, f"{new}/{name}", follow_symlinks=False)
        else:
            with open(f"{new}/{name}", "xb") as file:
                file.write(entry())
    for name in folders:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            before = os.stat(f"{old}/{name}/")
            with contextlib.suppress(OSError):  # only root may
                os.chown(f"{new}/{name}", before.st_uid, before.st_gid)
            os.chmod(f"{new}/{name}", stat.S_IMODE(before.st_mode))


def _exchange(new: str, old: str) -> None:
    number = _RENAMEAT2.get(os.uname().machine)
    here = ctypes.c_long(_AT_FDCWD)
    arguments = here, os.fsencode(new), here, os.fsencode(old), ctypes.c_long(_RENAME_EXCHANGE)
    if number is None or ctypes.CDLL(None, use_errno=True).syscall(ctypes.c_long(number), *arguments):
        raise KilnError(
            f"cannot be replaced in one step: {os.strerror(ctypes.get_errno() if number else errno.ENOSYS)}",
            file=old,
            remedy="NFS, mount points and folders of a container's image cannot be. Give --prefix a local folder.",
        )
