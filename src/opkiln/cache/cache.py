"""Find and store results, locally and then remotely. No fault of a store ever gets past this file."""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from msgspec import Struct

from ..errors import KilnError
from . import entries
from .address import parse_address
from .entries import MAX_RECORD_BYTES, MAX_RESULT_BYTES, Candidate, DamageError, Entry, Result, blob_name, list_name
from .folder import Folder
lazy from .maintenance import collect
lazy from .remote import DroppedError, Remote

type Differs = Callable[[dict[str, str]], str]
type OutsideDiffers = Callable[[str, dict[str, str]], str]

NO_ENTRY = "no entry has this source with these options and tools"
_TRIM_TO = 0.9  # leaves room for many builds before the next scan
_MAX_REFUSALS = 8  # in a row, after which a remote is taken to be no cache of ours


class Hit(Struct, frozen=True):
    entry: Entry
    reads: dict[str, str]
    outside: dict[str, str]  # shared between hits: not to be changed
    result: Result
    remote: bool


class Miss(Struct, frozen=True):
    reason: str


class Cache:
    def __init__(
        self,
        folder: str,
        *,
        max_bytes: int,
        shared: bool,
        remote: str | None,
        push: bool,
        timeout: float,
        warn: Callable[[str], None],
    ) -> None:
        self._local = Folder(folder, shared=shared)
        self._max_bytes = max_bytes
        self._warn = warn
        self._remote = None
        if remote is not None:
            once = partial(self._warn_once, "remote")
            self._remote = Remote(parse_address(remote), push=push, shared=shared, timeout=timeout, warn=once)
        self._lock = threading.Lock()
        self._warned: set[str] = set()
        self._outsides: dict[str, dict[str, str]] = {}
        self._sound_outsides: set[str] = set()  # whose local blobs this run has read or written
        self._pushed_outsides: set[str] = set()
        self._pushed: set[Entry] = set()
        self._outside_locks: dict[str, threading.Lock] = {}
        self._refusals = 0
        self._wrote = False

    def find(
        self, key: str, differs: Differs, outside_differs: OutsideDiffers, check: Callable[[Result], None]
    ) -> Hit | Miss:
        """`differs` and `outside_differs` give "" for files that match; `check` raises KilnError to refuse a result."""
        name = list_name(key)
        reason = ""
        for store in (self._local, self._remote) if self._remote else (self._local,):
            for candidate in self._candidates(store, name):
                try:
                    difference = self._difference(store, candidate, differs, outside_differs)
                    if not difference:
                        return self._load(store, key, name, candidate, check)
                except DamageError as error:
                    self._refuse(store, error)
                    difference = f"its entry {error}"
                reason = reason or difference
        return Miss(reason or NO_ENTRY)

    def has(self, key: str, differs: Differs, outside_differs: OutsideDiffers) -> Entry | Miss:
        """Whether the local cache seems to have a result. Reads no result, and writes nothing."""
        reason = ""
        for candidate in self._candidates(self._local, list_name(key)):
            try:
                difference = self._difference(self._local, candidate, differs, outside_differs)
            except DamageError as error:
                difference = f"its entry {error}"
            if not difference and self._local.has(blob_name(candidate.result)):
                return Entry(key, candidate.result, candidate.outside)
            reason = reason or difference or f"its entry {entries.INCOMPLETE}"
        return Miss(reason or NO_ENTRY)

    def store(self, key: str, reads: dict[str, str], outside: dict[str, str], result: Result) -> Entry:
        """The entry's `result` is "" if the format cannot hold this one."""
        name, packed, outside_id = list_name(key), entries.pack_facts(reads), entries.outside_id(outside)
        try:
            body = entries.encode_result(name, packed, outside_id, result)
        except DamageError as error:
            self._warn_once(f"store {error}", f"a result that {error} was not cached")
            return Entry(key, "", outside_id)
        if outside_id not in self._outsides:
            self._outsides[outside_id] = dict(outside)
        candidate = Candidate(packed, outside_id, entries.digest_of(body))
        entry = Entry(key, candidate.result, outside_id)
        kept = self._keep(name, candidate, body)
        if self._remote and self._remote.pushing:
            self._pushed.add(entry)
            # Waiting uploads are read back from disk, so that a slow link does not fill the memory.
            self._remote.in_background(partial(self._upload, self._remote, name, candidate, None if kept else body))
        return entry

    def forget(self, entry: Entry) -> None:
        """Serve this result no more from the local cache."""
        try:
            self._local.change_list(list_name(entry.key), lambda old: [c for c in old if c.result != entry.result])
        except OSError as error:
            self._local_fault("written", error)

    def push(self, entries: Iterable[Entry]) -> list[Entry]:
        """Upload what the remote lacks, and wait for that. Returns the entries that the local cache no longer has."""
        remote = self._remote
        if not remote or not remote.pushing:
            return []
        gone: list[Entry] = []
        for entry in dict.fromkeys(entries):
            if not entry.result or entry in self._pushed:
                continue
            name = list_name(entry.key)
            candidate = next(
                (each for each in self._candidates(self._local, name) if each.result == entry.result), None
            )
            if candidate and self._local.has(blob_name(entry.result)):
                remote.in_background(partial(self._upload_if_lacking, remote, entry, candidate, gone))
            else:
                gone.append(entry)
        remote.finish()
        return gone

    def lost(self, entries: Iterable[Entry]) -> list[Entry]:
        """Those that a pusher would have to make again: neither the local cache nor the remote has them."""
        remote = self._remote
        if not remote or not remote.pushing:
            return []
        lost: list[Entry] = []

        def ask(entry: Entry) -> None:
            if not self._holds(remote, entry):
                lost.append(entry)

        for entry in dict.fromkeys(entries):
            if entry.result and not self._holds(self._local, entry):
                remote.in_background(partial(ask, entry))
        remote.finish()
        return lost if remote.pushing else []

    def close(self, *, wait: bool = True) -> None:
        """Finish the uploads and trim the folder. After an interrupt, `wait=False` leaves both to a later build."""
        if self._remote:
            if wait:
                self._remote.finish()
            self._remote.drop()
        if wait and self._wrote:
            try:
                size = self._local.noted_size()
                if size is None or size > self._max_bytes:
                    collect(self._local.path, self._max_bytes, down_to=_TRIM_TO)
            except OSError as error:
                self._local_fault("trimmed", error)
            except KilnError as error:
                self._warn_once("local", str(error))

    def _holds(self, store: Folder | Remote, entry: Entry) -> bool:
        listed = any(each.result == entry.result for each in self._candidates(store, list_name(entry.key)))
        return listed and all(store.has(blob_name(digest)) for digest in (entry.result, entry.outside))

    def _get(self, store: Folder | Remote, name: str, limit: int) -> bytes | None:
        try:
            return store.get(name, limit)
        except OSError as error:
            self._local_fault("read", error)
        except DamageError:
            raise
        except DroppedError:
            pass
        return None

    def _blob(self, store: Folder | Remote, digest: str, limit: int) -> bytes:
        if (body := self._get(store, blob_name(digest), limit)) is None:
            raise DamageError(entries.INCOMPLETE)
        return body

    def _candidates(self, store: Folder | Remote, name: str) -> list[Candidate]:
        try:
            body = self._get(store, name, MAX_RECORD_BYTES)
            return [] if body is None else entries.decode_list(body, name)
        except DamageError as error:
            self._refuse(store, error)
            return []

    def _difference(
        self, store: Folder | Remote, candidate: Candidate, differs: Differs, outside_differs: OutsideDiffers
    ) -> str:
        try:
            return differs(entries.unpack_facts(candidate.reads)) or outside_differs(
                candidate.outside, self._outside(store, candidate.outside)
            )
        except KilnError as error:  # another machine's entry can name what cannot be read here
            return str(error)

    def _outside(self, store: Folder | Remote, digest: str) -> dict[str, str]:
        if digest not in self._outsides:
            with self._outside_lock(digest):
                if digest not in self._outsides:
                    self._outsides[digest] = entries.decode_outside(self._blob(store, digest, MAX_RECORD_BYTES), digest)
                    if store is self._local:
                        self._sound_outsides.add(digest)
        return self._outsides[digest]

    def _outside_lock(self, digest: str) -> threading.Lock:
        return self._outside_locks.setdefault(digest, threading.Lock())

    def _load(
        self, store: Folder | Remote, key: str, name: str, candidate: Candidate, check: Callable[[Result], None]
    ) -> Hit:
        body = self._blob(store, candidate.result, MAX_RESULT_BYTES)
        result = entries.decode_result(body, name, candidate)
        try:
            check(result)
        except KilnError:
            raise DamageError("holds outputs that are not usable") from None
        if remote := store is not self._local:
            self._refusals = 0
            self._keep(name, candidate, body)
        else:
            self._local.touch(blob_name(candidate.result))
        entry = Entry(key, candidate.result, candidate.outside)
        return Hit(entry, entries.unpack_facts(candidate.reads), self._outsides[candidate.outside], result, remote)

    def _keep(self, name: str, candidate: Candidate, body: bytes) -> bool:
        """Blobs go first, so that a list never names what is not there."""
        self._wrote = True
        added = len(body)
        try:
            outside_name = blob_name(candidate.outside)
            if candidate.outside not in self._sound_outsides or not self._local.touch(outside_name):
                outside = entries.encode_outside(self._outsides[candidate.outside])
                added += 0 if self._local.has(outside_name) else len(outside)
                self._local.put(outside_name, outside)
                self._sound_outsides.add(candidate.outside)
            self._local.put(blob_name(candidate.result), body)
            self._local.change_list(name, partial(entries.merged, candidate), added=added)
        except OSError as error:
            self._local_fault("written", error)
            return False
        except DamageError as error:
            self._warn_once(f"store {error}", f"a result that {error} was not cached")
        return True

    def _upload_if_lacking(self, remote: Remote, entry: Entry, candidate: Candidate, gone: list[Entry]) -> None:
        name = list_name(entry.key)
        theirs = next((each for each in self._candidates(remote, name) if each.same_inputs(candidate)), None)
        try:
            self._outside(self._local, candidate.outside)
            if theirs and remote.has(blob_name(theirs.result)):
                self._upload_outside(remote, candidate.outside)
            else:
                body = self._blob(self._local, candidate.result, MAX_RESULT_BYTES)
                entries.decode_result(body, name, candidate)
                self._upload(remote, name, candidate, body)
        except DamageError as error:
            self._refuse(self._local, error)
            gone.append(entry)

    def _upload(self, remote: Remote, name: str, candidate: Candidate, body: bytes | None) -> None:
        try:
            body = body or self._blob(self._local, candidate.result, MAX_RESULT_BYTES)
        except DamageError as error:
            self._refuse(self._local, error)
            return
        self._upload_outside(remote, candidate.outside)
        remote.put(blob_name(candidate.result), body)
        remote.add(name, candidate)

    def _upload_outside(self, remote: Remote, digest: str) -> None:
        with self._outside_lock(f"upload {digest}"):
            if digest not in self._pushed_outsides:
                ours, theirs = entries.encode_outside(self._outsides[digest]), None
                with suppress(DamageError):
                    theirs = remote.get(blob_name(digest), MAX_RECORD_BYTES)
                if theirs != ours:
                    remote.put(blob_name(digest), ours)
                self._pushed_outsides.add(digest)

    def _refuse(self, store: Folder | Remote, error: DamageError) -> None:
        if isinstance(store, Folder):
            if str(error) != entries.INCOMPLETE or "local" not in self._warned:
                self._warn_once(f"local {error}", f"the cache {store.path} has an entry that {error}; it is not used")
        elif str(error) != entries.INCOMPLETE:  # servers evict blobs without regard to lists
            self._warn_once(
                f"remote {error}", f"the remote cache {store.place} has an entry that {error}; it is not used"
            )
            self._refusals += 1
            if self._refusals >= _MAX_REFUSALS and not store.pushing:
                store.drop()

    def _local_fault(self, action: str, error: OSError) -> None:
        self._warn_once("local", f"the cache {self._local.path} cannot be {action}: {error.strerror}; going on")

    def _warn_once(self, kind: str, message: str) -> None:
        with self._lock:
            if kind in self._warned:
                return
            self._warned.add(kind)
        self._warn(message)
