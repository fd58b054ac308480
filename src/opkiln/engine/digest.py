"""XXH3-128 digests of bytes and of values."""

import msgspec
import xxhash

LENGTH = 32

_encode = msgspec.msgpack.Encoder(order="deterministic").encode


def of_bytes(data: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(data)


def of_value(value: object) -> str:
    """The order of a mapping's keys does not count; the order of a list does."""
    return xxhash.xxh3_128_hexdigest(_encode(value))


def of_file(path: str) -> str:
    digest = xxhash.xxh3_128()
    with open(path, "rb", buffering=0) as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()
