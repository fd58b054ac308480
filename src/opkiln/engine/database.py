"""The sqlite file of a build folder: locked, shared by threads, and started afresh if it cannot be trusted."""

import atexit
import contextlib
import os
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

from ..errors import KilnError
from . import lock
from .files import Stamps

_VERSION = 1
_SCHEMA = f"""
BEGIN;
CREATE TABLE records (
    name TEXT PRIMARY KEY, key TEXT, result TEXT, needs TEXT, paths BLOB, stamps BLOB, value BLOB
);
CREATE TABLE details (name TEXT PRIMARY KEY, detail BLOB);
CREATE TABLE claims (owner TEXT, path TEXT, PRIMARY KEY (owner, path)) WITHOUT ROWID;
CREATE INDEX claims_by_path ON claims (path);
CREATE TABLE costs (name TEXT PRIMARY KEY, seconds REAL, memory INTEGER) WITHOUT ROWID;
CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB);
CREATE TABLE user_tasks (name TEXT PRIMARY KEY, data TEXT);
PRAGMA user_version = {_VERSION};
COMMIT;
"""

OPEN: dict[str, Database] = {}  # by folder: doit makes its backend from a name alone


def names_under(name: str) -> tuple[str, str]:
    """The range of the names that start with this one and a colon; of all names, if it is empty."""
    return (f"{name}:", f"{name};") if name else ("", "\U0010ffff")


class Database:
    def __init__(self, folder: str, warn: Callable[[str], None]) -> None:
        self.folder = folder
        self._path = os.path.abspath(f"{folder}/state.db")
        self._mutex = threading.RLock()
        try:
            os.makedirs(folder, exist_ok=True)
            self._lock = lock.acquire(f"{folder}/lock")
            try:
                if self._left_stamp() and not (os.path.exists(self._path) and os.path.getsize(self._path)):
                    raise sqlite3.DatabaseError("it is gone or empty")
                self._connection = self._connect()
            except sqlite3.OperationalError:
                raise
            except sqlite3.DatabaseError as error:
                warn(f"{folder}/state.db is unusable ({error}); starting it afresh, with outputs from the cache")
                for suffix in ("", "-wal"):
                    with contextlib.suppress(FileNotFoundError):
                        os.unlink(self._path + suffix)
                self._connection = self._connect()
        except (OSError, sqlite3.OperationalError) as error:
            raise self._unwritable(error) from None
        OPEN[folder] = self
        atexit.register(self.close)  # doit's own reporting commands close nothing

    def _connect(self) -> sqlite3.Connection:
        left_by_us = self._left_stamp() == str(Stamps()[self._path])
        connection = sqlite3.connect(self._path, autocommit=True, check_same_thread=False)
        try:
            # Exclusive mode needs no shared memory, which network file systems lack.
            connection.executescript("PRAGMA locking_mode=EXCLUSIVE; PRAGMA synchronous=OFF; PRAGMA journal_mode=WAL")
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            if version == 0 and not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                connection.executescript(_SCHEMA)
            elif version != _VERSION:
                raise sqlite3.DatabaseError(f"its format is version {version}, not {_VERSION}")
            elif not left_by_us and connection.execute("PRAGMA quick_check").fetchone()[0] != "ok":
                raise sqlite3.DatabaseError("it is damaged")
        except sqlite3.DatabaseError:
            connection.close()
            raise
        return connection

    def _left_stamp(self) -> str:
        """The file's stamp when it was last closed: while that holds, there is no need to check it all."""
        return os.pread(self._lock, 32, 200).decode(errors="replace").strip()

    def _unwritable(self, error: OSError | sqlite3.Error) -> KilnError:
        cause = error.strerror if isinstance(error, OSError) else error
        return KilnError(
            f"cannot keep the build's state: {cause}", file=self.folder, remedy="Check the folder's space and rights."
        )

    def rows(self, query: str, *arguments: object) -> list[Any]:
        with self._mutex:
            return self._connection.execute(query, arguments).fetchall()

    def row(self, query: str, *arguments: object) -> Any:
        with self._mutex:
            return self._connection.execute(query, arguments).fetchone()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[Self]:
        with self._mutex:
            if self._connection.in_transaction:
                yield self
                return
            try:
                self._connection.execute("BEGIN")
                yield self
                self._connection.execute("COMMIT")
            except sqlite3.OperationalError as error:
                raise self._unwritable(error) from None
            finally:
                if self._connection.in_transaction:
                    self._connection.execute("ROLLBACK")

    def write(self, statement: str, *arguments: object) -> None:
        self.write_many(statement, [arguments])

    def write_many(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        with self.transaction():
            self._connection.executemany(statement, rows)

    def note(self, name: str) -> bytes | None:
        row = self.row("SELECT value FROM notes WHERE name = ?", name)
        return bytes(row[0]) if row else None

    def set_note(self, name: str, value: bytes) -> None:
        self.write("INSERT OR REPLACE INTO notes VALUES (?, ?)", name, value)

    def close(self) -> None:
        with self._mutex:
            if OPEN.get(self.folder) is self:
                del OPEN[self.folder]
                atexit.unregister(self.close)
                self._connection.close()
                os.pwrite(self._lock, str(Stamps()[self._path]).encode().ljust(32), 200)
                os.close(self._lock)
