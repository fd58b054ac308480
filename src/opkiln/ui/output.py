"""Where a command's answer goes: the screen, or a file that the user named."""

import os
from collections.abc import Iterable

import msgspec

from .text import printable


def print_json(value: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(value)).decode())


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line))


def save(path: str, data: bytes) -> None:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as file:
        file.write(data)
