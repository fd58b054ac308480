"""Reads ELF files, and makes one tiling key's symbols private, so that the linker merges nothing between keys."""

import struct
from collections.abc import Iterator

from ...errors import KilnError

ELF64_LSB = b"\x7fELF\x02\x01"
_SECTION = struct.Struct("<IIQQQQIIQQ")  # name, type, flags, address, offset, size, link, info, align, entry size
_SYMBOL = struct.Struct("<IBBHQQ")  # name, binding and type, visibility, section, value, size
_SYMTAB, _DYNSYM, _GROUP = 2, 11, 17
_HIDDEN = 2


def isolate(image: bytes, entry: str) -> bytes:
    """Hide each shared definition but `entry`, and add `.entry` to its name and to that of each section group."""
    edited = bytearray(image)
    sections = _sections(image)
    symtab = next(section for section in sections if section[1] == _SYMTAB)
    strtab = sections[symtab[6]]
    names = bytearray(image[strtab[4] : strtab[4] + strtab[5]])
    group_names = {section[7] for section in sections if section[1] == _GROUP}
    for index, (name, (_, info, visibility, section, value, size)) in enumerate(_symbols(image)):
        shared = info >> 4 and section
        if (shared or index in group_names) and name and name != entry.encode():
            renamed = (len(names), info, visibility & ~3 | _HIDDEN, section, value, size)
            _SYMBOL.pack_into(edited, symtab[4] + index * _SYMBOL.size, *renamed)
            names += b"%s.%s\0" % (name, entry.encode())
    # The longer string table goes at the end, so nothing else moves.
    moved = (*strtab[:4], len(image), len(names), *strtab[6:])
    _SECTION.pack_into(edited, _section_table(image) + symtab[6] * _SECTION.size, *moved)
    return bytes(edited + names)


def largest_symbol(image: bytes, containing: str) -> int:
    """The greatest size among the symbols whose names contain this text, or 0."""
    return max((fields[5] for name, fields in _symbols(image) if containing.encode() in name), default=0)


def addresses(image: bytes, *, exported: bool = False) -> dict[str, int]:
    """The value of each symbol that an object defines, or that a shared library exports."""
    symbols = _symbols(image, _DYNSYM if exported else _SYMTAB)
    return {name.decode(errors="replace"): fields[4] for name, fields in symbols if fields[3]}


def text(image: bytes) -> bytes:
    """The content of .text."""
    sections = _sections(image)
    names_at = sections[int.from_bytes(image[62:64], "little")][4]
    found = (section for section in sections if image.startswith(b".text\0", names_at + section[0]))
    return next((image[section[4] : section[4] + section[5]] for section in found), b"")


def _section_table(image: bytes) -> int:
    return int.from_bytes(image[40:48], "little")


def _sections(image: bytes) -> list[tuple[int, ...]]:
    if image[:6] != ELF64_LSB:
        raise KilnError(
            "the compiler did not write a 64-bit little-endian ELF object",
            remedy="The host toolchain needs g++ or clang++ for x86-64 or aarch64 Linux.",
        )
    start = _section_table(image)
    # A count too large for the file header is in the first section's size.
    count = int.from_bytes(image[60:62], "little") or _SECTION.unpack_from(image, start)[5]
    return list(_SECTION.iter_unpack(image[start : start + count * _SECTION.size]))


def _symbols(image: bytes, table: int = _SYMTAB) -> Iterator[tuple[bytes, tuple[int, ...]]]:
    sections = _sections(image)
    if (symtab := next((section for section in sections if section[1] == table), None)) is None:
        return
    names_at = sections[symtab[6]][4]
    for fields in _SYMBOL.iter_unpack(image[symtab[4] : symtab[4] + symtab[5]]):
        start = names_at + fields[0]
        yield image[start : image.index(0, start)], fields
