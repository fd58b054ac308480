"""What each step last did, and whether that still holds. Knows nothing of what the steps are."""

import os
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import starmap

import msgspec
from msgspec import Struct

from . import digest
from .database import Database, names_under
from .files import ABSENT, ASSUMED, NO_STAMP, SOME_FILE, SOME_FOLDER, UNTRUSTED, Facts, Files, Observer, stamps_of
lazy from .reasons import describe, difference

type Inputs = Mapping[str, object]

_SEAL = "seal"
_VOID = "!"  # a key that starts so matches nothing, and goes on to say why


class Record(Struct, frozen=True, array_like=True):
    inputs: dict[str, str] = {}  # as words or digests, to say later which one changed
    facts: Facts = {}  # about what it read
    outputs: Facts = {}
    reason: str = ""  # why it last ran
    entry: tuple[str, ...] = ()  # its result's place in the cache


class _Seal(Struct, frozen=True, array_like=True):
    key: str
    present: bytes  # paths
    stamps: bytes
    absent: bytes
    value: bytes


_decode_record = msgspec.msgpack.Decoder(Record).decode


def _pack(stamps: Iterable[int]) -> bytes:
    return array("q", stamps).tobytes()


def _split(paths: bytes) -> list[str]:
    return os.fsdecode(paths).split("\0") if paths else []


def _join(paths: Iterable[str]) -> bytes:
    return os.fsencode("\0".join(paths))


class Records:
    def __init__(self, database: Database, files: Files) -> None:
        self.database = database
        self.files = files
        self.remembered: set[str] = set()
        self._results: dict[str, str] = {}
        self._needed: dict[str, str] = {}
        self._sealed = True

    def why_stale(self, name: str, inputs: Inputs | None) -> str:
        """Empty if the record is true of these inputs and of the disk. None asks about the disk alone."""
        row = self.database.row("SELECT key, result, needs, paths, stamps FROM records WHERE name = ?", name)
        if row is None:
            return "it has not been built here"
        key, result, needs, paths, stamps = row
        same_inputs = inputs is None or key == digest.of_value(inputs)
        if not same_inputs or stamps != _pack(map(self.files.stamps.__getitem__, _split(paths))):
            if (record := self.get(name)) is None:
                return "its record is damaged"
            facts = record.facts | record.outputs
            for (path, fact), stamp in zip(facts.items(), array("q", stamps), strict=False):
                self.files.recall(path, stamp, fact)
            if inputs is not None and not same_inputs:
                return str(key[1:]) if key.startswith(_VOID) else difference(record.inputs, describe(inputs))
            if reason := self.first_broken(record.facts) or self.first_broken(record.outputs, "its output "):
                return reason
            self._write("UPDATE records SET stamps = ? WHERE name = ?", self._stamps(facts), name)
        if reason := next(filter(None, map(self.why_unshared, needs.split())), ""):
            return reason
        self._results[name] = result
        return ""

    def why_unshared(self, name: str) -> str:
        """Empty if `share` has kept facts under this name, and they are still true."""
        if name not in self._needed:
            self._needed.setdefault(name, self.why_stale(name, None))
        return self._needed[name]

    def first_broken(self, facts: Facts, label: str = "") -> str:
        for path, fact in facts.items():
            if not self.files.holds(path, fact):
                return label + change_of(path.removeprefix(ASSUMED), fact, self.files.kind(path))
        return ""

    def save(self, name: str, inputs: Inputs, record: Record, value: bytes = b"", needs: Iterable[str] = ()) -> None:
        facts = record.facts | record.outputs
        result = digest.of_bytes(value)
        row = name, digest.of_value(inputs), result, " ".join(needs), _join(facts), self._stamps(facts), value
        detail = msgspec.msgpack.encode(msgspec.structs.replace(record, inputs=describe(inputs)))
        with self.database.transaction():
            self._write("INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?, ?, ?, ?)", *row)
            self._write("INSERT OR REPLACE INTO details VALUES (?, ?)", name, detail)
        self._results[name] = result

    def share(self, name: str, facts: Callable[[], Facts]) -> None:
        """Keep once the facts that many records have in common; each names this one among its needs."""
        if self._needed.get(name) != "":
            self.save(name, {}, Record(facts=facts()))
            self._needed[name] = ""

    def remember[T](self, name: str, inputs: Inputs, kind: type[T], compute: Callable[[Observer], T]) -> T:
        """A value worked out from the disk, and worked out again only when something that it looked at changes."""
        self.remembered.add(name)
        if not self.why_stale(name, inputs):
            return self.value(name, kind)
        seen = Observer(self.files)
        value = compute(seen)
        self.save(name, inputs, Record(facts=seen.facts), msgspec.msgpack.encode(value))
        return value

    def get(self, name: str) -> Record | None:
        row = self.database.row("SELECT detail FROM details WHERE name = ?", name)
        try:
            return _decode_record(row[0]) if row else None
        except msgspec.DecodeError, UnicodeDecodeError:
            return None

    def has(self, name: str) -> bool:
        return self.database.row("SELECT 1 FROM records WHERE name = ?", name) is not None

    def needs(self, name: str) -> list[str]:
        return str(self.database.row("SELECT needs FROM records WHERE name = ?", name)[0]).split()

    def result(self, name: str) -> str:
        """The digest of the value of a record that this run has found true, or has written."""
        return self._results[name]

    def value[T](self, name: str, kind: type[T]) -> T:
        return msgspec.msgpack.decode(self.database.row("SELECT value FROM records WHERE name = ?", name)[0], type=kind)

    def names(self, under: str = "") -> list[str]:
        """Every record, or those below a name such as `compile:ascend950`."""
        query = "SELECT name FROM records WHERE name >= ? AND name < ?"
        return [name for (name,) in self.database.rows(query, *names_under(under))]

    def paths(self) -> Iterator[tuple[str, list[str]]]:
        """Each record, with all the paths that it speaks of."""
        return ((name, _split(paths)) for name, paths in self.database.rows("SELECT name, paths FROM records"))

    def remove(self, name: str) -> None:
        with self.database.transaction():
            self._write("DELETE FROM records WHERE name = ?", name)
            self._write("DELETE FROM details WHERE name = ?", name)

    def remove_unneeded(self, under: str) -> None:
        needed = {need for (row,) in self.database.rows("SELECT DISTINCT needs FROM records") for need in row.split()}
        for name in set(self.names(under)) - needed:
            self.remove(name)

    def void(self, names: Iterable[str], reason: str) -> None:
        """Make steps run again, without losing track of what they wrote."""
        with self.database.transaction():
            for name in names:
                self._write("UPDATE records SET key = ? WHERE name = ?", _VOID + reason, name)

    def seal(self, key: str, names: Iterable[str], value: bytes) -> None:
        """Fold the stamps of a finished build's records into one row, so that a no-op looks at each path once."""
        stamps: dict[str, int] = {}
        wanted = {*names, *self.remembered, *(need for need, reason in self._needed.items() if not reason)}
        for name, paths, packed in self.database.rows("SELECT name, paths, stamps FROM records"):
            if name in wanted:
                for path, stamp in zip(_split(paths), array("q", packed), strict=True):
                    if stamps.setdefault(path, stamp) != stamp or stamp == UNTRUSTED:
                        return
        present = {path: stamp for path, stamp in stamps.items() if stamp != NO_STAMP and path[0] != ASSUMED}
        absent = (path for path, stamp in stamps.items() if stamp == NO_STAMP and path[0] != ASSUMED)
        seal = _Seal(key, _join(present), _pack(present.values()), _join(absent), value)
        self.database.set_note(_SEAL, msgspec.msgpack.encode(seal))
        self._sealed = True

    def sealed(self, key: str) -> bytes | None:
        """The value given to `seal`, if nothing at all has been touched since."""
        try:
            seal = msgspec.msgpack.decode(self.database.note(_SEAL) or b"", type=_Seal)
            if seal.key != key:
                return None
            stamps = _pack(stamps_of(seal.present.split(b"\0")))
        except msgspec.DecodeError, UnicodeDecodeError, OSError:
            return None
        if stamps == seal.stamps and not any(os.access(path, os.F_OK) for path in seal.absent.split(b"\0")):
            return seal.value
        self.files.stamps |= dict(zip(_split(seal.present), array("q", stamps), strict=True)) | self.files.stamps
        return None

    def _stamps(self, facts: Facts) -> bytes:
        return _pack(starmap(self.files.stamp_for, facts.items()))

    def _write(self, statement: str, *arguments: object) -> None:
        with self.database.transaction():
            if self._sealed:
                self.database.write("DELETE FROM notes WHERE name = ?", _SEAL)
            self.database.write(statement, *arguments)
            self._sealed = False


def change_of(path: str, fact: str, kind_now: str) -> str:
    if fact == ABSENT:
        return f"{path} appeared"
    if kind_now == ABSENT:
        return f"{path} is gone"
    if kind_now == SOME_FOLDER and fact != SOME_FILE:
        return f"a file was added to {path}, or removed from it"
    return f"{path} changed"
