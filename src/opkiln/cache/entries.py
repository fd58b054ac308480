"""What the cache holds, and its bytes. Knows nothing of where they are kept."""

from collections.abc import Iterable
lazy import hashlib
lazy from compression import zstd

import msgspec
from msgspec import Struct

FORMAT = 1
MAX_CANDIDATES = 64
MAX_RESULT_BYTES = 1 << 30  # packed or unpacked
MAX_RECORD_BYTES = 32 << 20  # a list of candidates, or a set of outside files


class Result(Struct, frozen=True):
    """All that one step made. The files' names are relative paths."""

    files: dict[str, bytes]
    log: str
    seconds: float
    memory: int


class Entry(Struct, frozen=True):
    """What a build remembers of a result, for pushing and pruning."""

    key: str
    result: str
    outside: str


class Candidate(Struct, frozen=True, array_like=True):
    """A result, and the files under which it holds. Reads stay packed, as a look-up seldom needs a whole list's."""

    reads: bytes
    outside: str
    result: str

    def same_inputs(self, other: Candidate) -> bool:
        return self.reads == other.reads and self.outside == other.outside


class _Record(Struct, frozen=True):
    format: int
    key: str


class _List(_Record, frozen=True):
    candidates: list[Candidate]


class _Blob(_Record, frozen=True):
    reads: bytes
    outside: str
    result: Result


class DamageError(Exception):
    """Something stored cannot be used. The text completes "an entry that ..." and quotes nothing of it."""


CORRUPT = "is damaged"
FOREIGN = "belongs to another key"
OVERSIZED = "is over the size limit"
ESCAPING = "has a file name that is no plain relative path"
INCOMPLETE = "lacks a part"


def digest_of(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()


def is_digest(text: str) -> bool:
    return len(text) == 64 and not text.strip("0123456789abcdef")


def list_name(key: str) -> str:
    """The format is part of the name, so that two versions can share a store."""
    return "ac/" + digest_of(f"opkiln {FORMAT} {key}".encode(errors="surrogatepass"))


def blob_name(digest: str) -> str:
    return "cas/" + digest


def pack_facts(facts: dict[str, str]) -> bytes:
    """Bytes, because a path need not be UTF-8."""
    return "\0".join(map("\0".join, sorted(facts.items()))).encode(errors="surrogateescape")


def unpack_facts(packed: bytes) -> dict[str, str]:
    words = packed.decode(errors="surrogateescape").split("\0")
    return dict(zip(words[::2], words[1::2], strict=False))


def encode_outside(outside: dict[str, str]) -> bytes:
    """Not compressed, so that its name does not depend on the version of zstd."""
    return msgspec.msgpack.encode((FORMAT, pack_facts(outside)))


def outside_id(outside: dict[str, str]) -> str:
    """The digest that names this set's blob, on every machine."""
    return digest_of(encode_outside(outside))


def decode_outside(body: bytes, digest: str) -> dict[str, str]:
    check_digest(body, digest)
    return unpack_facts(_parse(body, tuple[int, bytes])[1])


def encode_list(name: str, candidates: list[Candidate]) -> bytes:
    while len(candidates) > 1 and sum(len(each.reads) for each in candidates) > MAX_RECORD_BYTES // 2:
        candidates = candidates[:-1]
    return _pack(_List(FORMAT, name, candidates), MAX_RECORD_BYTES)


def decode_list(body: bytes, name: str) -> list[Candidate]:
    candidates = _unpack(body, _List, name, MAX_RECORD_BYTES).candidates[:MAX_CANDIDATES]
    if not all(is_digest(each.result) and is_digest(each.outside) for each in candidates):
        raise DamageError(CORRUPT)
    return candidates


def merged(newest: Candidate, older: Iterable[Candidate]) -> list[Candidate]:
    """A result replaces any for the same inputs; this is how a damaged one leaves its list."""
    return [newest, *(each for each in older if not each.same_inputs(newest))][:MAX_CANDIDATES]


def encode_result(name: str, reads: bytes, outside: str, result: Result) -> bytes:
    _check_names(result.files)
    return _pack(_Blob(FORMAT, name, reads, outside, result), MAX_RESULT_BYTES)


def decode_result(body: bytes, name: str, candidate: Candidate) -> Result:
    check_digest(body, candidate.result)
    blob = _unpack(body, _Blob, name, MAX_RESULT_BYTES)
    if blob.reads != candidate.reads or blob.outside != candidate.outside:
        raise DamageError(FOREIGN)
    _check_names(blob.result.files)
    if not (0 <= blob.result.seconds < 1e9 and 0 <= blob.result.memory < 1 << 60):
        raise DamageError(CORRUPT)
    return blob.result


def check_digest(body: bytes, digest: str) -> None:
    if digest_of(body) != digest:
        raise DamageError(CORRUPT)


def _check_names(files: dict[str, bytes]) -> None:
    for name in files:
        parts = name.split("/")
        if len(name) > 4096 or "\0" in name or any(part in ("", ".", "..") or len(part) > 255 for part in parts):
            raise DamageError(ESCAPING)
        if any("/".join(parts[:end]) in files for end in range(1, len(parts))):
            raise DamageError(ESCAPING)


def _pack(record: _Record, limit: int) -> bytes:
    try:
        plain = msgspec.msgpack.encode(record)
    except UnicodeEncodeError:
        raise DamageError("has a file name or log that is not UTF-8") from None
    if len(plain) > limit - limit // 128:  # zstd can add a little
        raise DamageError(OVERSIZED)
    return zstd.compress(plain, options={zstd.CompressionParameter.checksum_flag: 1})  # a list has no digest


def _unpack[R: _Record](body: bytes, kind: type[R], name: str, limit: int) -> R:
    try:
        size = zstd.get_frame_info(body).decompressed_size
        if size is None:
            raise DamageError(CORRUPT)
        if size > limit:
            raise DamageError(OVERSIZED)
        decompressor = zstd.ZstdDecompressor()
        plain = decompressor.decompress(body, max_length=size + 1)
    except zstd.ZstdError:
        raise DamageError(CORRUPT) from None
    if not decompressor.eof or decompressor.unused_data:
        raise DamageError(CORRUPT)
    record = _parse(plain, kind)
    if record.format != FORMAT:
        raise DamageError("has another format")
    if record.key != name:
        raise DamageError(FOREIGN)
    return record


def _parse[T](plain: bytes, kind: type[T]) -> T:
    try:
        return msgspec.msgpack.decode(plain, type=kind)
    except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        raise DamageError(CORRUPT) from None
