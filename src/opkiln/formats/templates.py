"""Kernel templates: `${name}$` placeholders, the C++ text of their values, and the kernels of a matrix."""

import math
import re
from collections.abc import Mapping
from itertools import product
from typing import Any
lazy import struct

lazy import xxhash

from ..errors import KilnError, nearest
from .binary_json import normal_dtype

MAX_KERNELS = 4096
MAX_RANK = 64

# dtype -> its C++ type, the integer of its width, infinity, NaN, the sign bit, and the least value that overflows it
_FLOATS = {
    "float32": ("float", "unsigned int", 0x7F800000, 0x7FC00000, 0x80000000, 2.0**128 - 2.0**103),
    "float16": ("half", "unsigned short", 0x7C00, 0x7E00, 0x8000, 65520.0),
    "bfloat16": ("bfloat16_t", "unsigned short", 0x7F80, 0x7FC0, 0x8000, 2.0**128 - 2.0**119),
}
_STORAGE = {
    **dict.fromkeys(("float16", "bfloat16", "int16", "uint16"), "uint16_t"),
    **dict.fromkeys(("float32", "int32", "uint32", "complex32"), "uint32_t"),
}
_FORMS = (
    "A table is one of { shape = [4, 8], rank = 4 }, { axes = [1], of = 2, rank = 4 }, "
    '{ float = "inf", dtype = "fp16" }, { storage = "bf16" } and { offset = [1, 2], shape = [4, 8] }.'
)


def expand(text: str, values: Mapping[str, str], file: str) -> str:
    """Replace each `${name}$`, in one pass. Lines keep their numbers, even after a value of several lines."""

    def value(match: re.Match[str]) -> str:
        if (name := match[1]) not in values:
            line = number + match.string.count("\n", 0, match.start())
            remedy = nearest(name, values) or "Give it one in the kernel's `values`."
            raise KilnError(f"{match[0]} has no value", file=file, line=line, remedy=remedy)
        return values[name]

    pieces, number = [], 1
    adds_lines = any("\n" in each for each in values.values())
    for line in re.findall(r"(?:\\\r?\n|[^\n])*\n?", text) if adds_lines else [text]:  # each with its continuations
        pieces.append(re.sub(r"\$\{([^{}\n]*)\}\$", value, line))
        number += line.count("\n")
        if line.endswith("\n") and pieces[-1].count("\n") != line.count("\n"):
            pieces.append(f"#line {number}\n")
    return "".join(pieces)


def spell(value: object) -> str:
    """The C++ text of a TOML value."""
    match value:
        case str():
            return value
        case bool():
            return str(value).lower()
        case int():
            return _integer(value)
        case float():
            return repr(value) if math.isfinite(value) else _float(value, "float32")
        case {"shape": shape, "rank": rank, **rest} if not rest:
            return _listed([1] * _padding(len(_counts(shape, "shape")), rank) + shape)
        case {"axes": axes, "of": given, "rank": rank, **rest} if not rest:
            shift = _padding(_counts([given], "of")[0], rank)
            if outside := [axis for axis in _counts(axes, "axes") if axis >= given]:
                raise KilnError(f"axis {outside[0]} is outside a shape of rank {given}")
            return _listed([axis + shift for axis in axes])
        case {"offset": index, "shape": shape, **rest} if not rest:
            return _integer(_offset(_counts(index, "offset"), _counts(shape, "shape")))
        case {"float": str() | int() | float() as number, "dtype": str(dtype), **rest} if not rest:
            try:
                return _float(float(number), normal_dtype(dtype))
            except ValueError, OverflowError:
                raise KilnError(f"{number!r} is not a float", remedy='Give a number, "inf", "-inf" or "nan".') from None
        case {"storage": str(dtype), **rest} if not rest:
            if storage := _STORAGE.get(normal_dtype(dtype)):
                return storage
            raise KilnError(f"{dtype} has no storage type", remedy="Only dtypes of 2 or 4 bytes have one.")
    raise KilnError(f"a value must be a string, a number or one of the known tables, not {value!r}", remedy=_FORMS)


def _integer(number: int) -> str:
    if not -(2**63) <= number < 2**64:
        raise KilnError("an integer must fit in 64 bits")
    if number == -(2**63):  # a literal has no sign, and 2**63 fits no signed type
        return f"({number + 1} - 1)"
    return f"{number}ULL" if number >= 2**63 else str(number)


def _float(number: float, dtype: str) -> str:
    if dtype not in _FLOATS:
        raise KilnError(f"a float cannot have the dtype {dtype}", remedy="Use fp32, fp16 or bf16.")
    c_type, unsigned, infinity, nan, sign, overflow = _FLOATS[dtype]
    if not math.isfinite(number):
        bits = (nan if math.isnan(number) else infinity) | (sign if math.copysign(1, number) < 0 else 0)
        return f"__builtin_bit_cast({c_type}, static_cast<{unsigned}>(0x{bits:X}))"
    if abs(number) >= overflow:
        raise KilnError(f"{number!r} is too large for {dtype}")
    # A float literal, because AI cores have no double arithmetic. Nine digits identify any float.
    (single,) = struct.unpack("f", struct.pack("f", number))
    return f"{float(f'{single:.9g}')!r}f"


def _counts(value: Any, what: str) -> list[int]:
    if not isinstance(value, list) or not all(type(item) is int and item >= 0 for item in value):
        raise KilnError(f"{what} takes whole numbers from 0 up, not {value!r}", remedy=_FORMS)
    return value


def _padding(given: int, rank: Any) -> int:
    if type(rank) is not int or not 0 <= rank <= MAX_RANK:
        raise KilnError(f"rank must be a whole number up to {MAX_RANK}, not {rank!r}")
    if given > rank:
        raise KilnError(f"a shape of {given} dimensions does not fit rank {rank}")
    return rank - given


def _offset(index: list[int], shape: list[int]) -> int:
    if len(index) != len(shape):
        raise KilnError(f"offset {index} and shape {shape} differ in rank")
    offset = 0
    for position, size in zip(index, shape, strict=True):
        offset = offset * size + position
    return offset


def _listed(numbers: list[int]) -> str:
    return ", ".join(map(_integer, numbers))


def combinations(name: str, matrix: Mapping[str, object]) -> dict[str, dict[str, str]]:
    """Each kernel's name and values, such as `scale-N_128-T_half`. A name depends on that kernel's values alone."""
    axes = {key: value if isinstance(value, list) else [value] for key, value in sorted(matrix.items())}
    if math.prod(max(len(values), 1) for values in axes.values()) > MAX_KERNELS:
        sizes = " x ".join(str(len(values)) for values in axes.values() if len(values) > 1)
        remedy = "List fewer values, or split it into several kernels."
        raise KilnError(f"kernel {name}: {sizes} combinations are more than the limit of {MAX_KERNELS}", remedy=remedy)
    kernels = {}
    for chosen in product(*(_choices(name, key, values).items() for key, values in axes.items())):
        values = dict(zip(axes, (text for text, _ in chosen), strict=True))
        suffix = "".join(f"-{label}" for _, label in chosen)
        if len(suffix) > 120:
            suffix = f"{suffix[:100]}-{xxhash.xxh3_64_hexdigest(suffix.encode())}"
        kernels[name + suffix] = values
    return kernels


def _choices(name: str, key: str, values: list[object]) -> dict[str, str]:
    """Each value's text, and its part of a kernel's name."""
    if not re.fullmatch(r"\w+", key, re.ASCII):
        raise KilnError(f"kernel {name}: {key!r} cannot name a value", remedy="Use letters, digits and _.")
    if not values:
        raise KilnError(f"kernel {name}: {key} is an empty list, so there is nothing to build")
    labels: dict[str, str] = {}
    for value in values:
        try:
            text = spell(value)
        except KilnError as error:
            raise KilnError(f"kernel {name}, value {key}: {error}") from None
        if text in labels:
            raise KilnError(f"kernel {name}: {key} lists {text} twice")
        if re.fullmatch(r"\w{1,32}", text, re.ASCII):
            labels[text] = f"{key}_{text}"
        else:  # words alone lose something, so a digest tells such values apart
            plain = f"{value['float']} {value['dtype']}" if isinstance(value, dict) and "float" in value else text
            plain = re.sub("^-", "neg ", str(value) if isinstance(value, float) else plain)
            words = "_".join(re.findall(r"[A-Za-z0-9]+", plain))
            labels[text] = f"{key}_{words[:24]}-{xxhash.xxh3_64_hexdigest(text.encode())[:10]}"
    return labels
