"""The files that steps write. Each is claimed before it exists, and nothing unclaimed is ever removed."""

import contextlib
import os
import threading
from collections.abc import Mapping

from msgspec import Struct

from ..errors import KilnError
from . import digest
from .database import Database, names_under
from .files import ABSENT, Facts, Files


def write_file(path: str, data: bytes) -> None:
    mode = 0o777 if data.startswith(b"#!") else 0o666
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(data)


class Spooled(Struct, frozen=True):
    """An output too large to hold in memory: a finished file in the state folder, to be moved to its place."""

    path: str


def _fact(data: bytes | Spooled) -> str:
    return digest.of_file(data.path) if isinstance(data, Spooled) else digest.of_bytes(data)


class Outputs:
    def __init__(self, database: Database, files: Files, build_folder: str) -> None:
        self._database = database
        self._files = files
        self._build_folder = build_folder
        self._mutex = threading.Lock()  # two steps may share a file, or one empty a folder that another is filling
        self._temporary = f"{database.folder}/writing"

    def owners(self, under: str = "") -> list[str]:
        query = "SELECT DISTINCT owner FROM claims WHERE owner >= ? AND owner < ?"
        return [owner for (owner,) in self._database.rows(query, *names_under(under))]

    def of(self, owner: str) -> list[str]:
        return [path for (path,) in self._database.rows("SELECT path FROM claims WHERE owner = ?", owner)]

    def move_claims(self, old_folder: str) -> None:
        statement = "UPDATE claims SET path = ?1 || substr(path, length(?2) + 1) WHERE substr(path, 1, length(?2)) = ?2"
        self._database.write(statement, f"{self._build_folder}/", f"{old_folder}/")

    def replace(self, owner: str, contents: Mapping[str, bytes | Spooled]) -> Facts:
        """Make these the owner's only files. One that already holds the right bytes is left untouched."""
        facts = {path: _fact(data) for path, data in contents.items()}
        with self._mutex:
            claimed = self.of(owner)
            for path in claimed:
                if path not in contents:
                    self._release(owner, path)
            if new := contents.keys() - claimed:
                self._database.write_many("INSERT INTO claims VALUES (?, ?)", [(owner, path) for path in new])
            for path, data in contents.items():
                if isinstance(data, Spooled) or self._files.fact(path) != facts[path]:
                    self._write(path, data)
                    self._files.wrote(path, facts[path])
        return facts

    def _write(self, path: str, data: bytes | Spooled) -> None:
        try:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self._temporary)  # left by a kill, perhaps with another mode
            if isinstance(data, Spooled):
                os.replace(data.path, self._temporary)
            else:
                write_file(self._temporary, data)
            try:
                os.replace(self._temporary, path)
            except FileNotFoundError:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                os.replace(self._temporary, path)
        except OSError as error:
            with contextlib.suppress(OSError):
                os.unlink(self._temporary)
            raise KilnError(f"cannot be written: {error.strerror}", file=path) from None

    def _release(self, owner: str, path: str) -> None:
        if not self._database.row("SELECT 1 FROM claims WHERE path = ? AND owner != ?", path, owner):
            try:
                os.unlink(path)
            except FileNotFoundError, NotADirectoryError, IsADirectoryError:
                pass
            except OSError as error:
                raise KilnError(f"cannot be removed: {error.strerror}", file=path) from None
            self._files.wrote(path, ABSENT)
            with contextlib.suppress(OSError):
                folder = path
                while (folder := os.path.dirname(folder)).startswith(self._build_folder + "/"):
                    os.rmdir(folder)
                    self._files.wrote(folder, ABSENT)
        self._database.write("DELETE FROM claims WHERE owner = ? AND path = ?", owner, path)
