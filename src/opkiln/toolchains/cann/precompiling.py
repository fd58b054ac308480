"""Rearrange a preprocessed text so that more of it can be shared. Only `precompile` asks for this."""

_FILLER = b"qZ"
_SHORTEST_NAME = 16  # a shorter one could be an object's bytes by chance


def neutral_name(name: bytes, text: bytes) -> bytes:
    """One for all the shards of an op. It is as long as the real one, which can then be put back in an object."""
    usable = len(name) >= _SHORTEST_NAME and not has_filler(text)
    return (_FILLER * len(name))[: len(name)] if usable else name


def has_filler(data: bytes) -> bool:
    return _FILLER * 3 in data


def split(text: bytes, forced: list[bytes]) -> tuple[bytes, bytes]:
    """The outside headers that a text starts with, and the rest. Paths in the scratch root must be relative.

    Headers are moved up past the forced includes, which the driver writes, but never past a line of the kernel's own.
    Those that the compiler includes by itself are left out, since it will do so again.
    """
    head: list[bytes] = []
    rest: list[bytes] = []
    into = rest
    depth = 0  # of includes, counted from the outside header that is open
    in_compiler = own_code_seen = False
    for piece in (b"\n" + text).split(b"\n# ")[1:]:
        mark, _, lines = piece.partition(b"\n")
        place, _, flags = mark.rpartition(b'"')
        path = place.partition(b'"')[2]
        enters, returns = flags.startswith(b" 1"), flags.startswith(b" 2")
        if depth:
            depth += enters - returns
        elif enters and path.startswith(b"/"):
            depth = 1
            into = [] if in_compiler and path not in forced else rest if own_code_seen else head
            flags = flags[2:]
        if not depth:
            into, flags = rest, b""  # the nesting of includes is lost, so the marks must not speak of it
            in_compiler = path.startswith(b"<")
            own_code_seen |= path not in forced and bool(lines.strip())
        into.append(b'# %b"%b\n%b\n' % (place, flags, lines))
    return b"".join(head), b"".join(rest)
