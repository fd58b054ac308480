"""An op's binary JSON: the list of variants to compile, generated from its section or written by its author."""

import re
from collections.abc import Iterator
from typing import Any
lazy import copy
lazy import hashlib
lazy import json

from ..errors import KilnError, nearest
from .ini import Section
from .ops_info import DTYPES, EMPTY_VALUES, SAFE_NAME, Port, attrs, ports

type Json = dict[str, Any]

_ALIASES = {
    "float": "float32",
    "fp32": "float32",
    "f32": "float32",
    "half": "float16",
    "fp16": "float16",
    "f16": "float16",
    "bf16": "bfloat16",
    "float64": "double",
    "fp64": "double",
    "f64": "double",
    "fp8_e5m2": "float8_e5m2",
    "fp8_e4m3fn": "float8_e4m3fn",
    "fp8_e8m0": "float8_e8m0",
    "fp4_e2m1": "float4_e2m1",
    "fp4_e1m2": "float4_e1m2",
}


def generate(op_type: str, section: Section) -> Json:
    """One entry for each variant of a checked section, except those that differ in optional tensors alone."""
    inputs, outputs = ports(section, "input"), ports(section, "output")
    every = inputs + outputs
    attributes = [{"name": a.name, "dtype": a.dtype, "value": EMPTY_VALUES.get(a.dtype)} for a in attrs(section)]
    entries: dict[tuple[tuple[str, str], ...], Json] = {}
    for column in range(len(every[0].dtypes) if every else 1):
        variant = tuple((port.dtypes[column], port.formats[column]) for port in every if port.kind != "optional")
        if variant in entries:
            continue
        entry = entries[variant] = {
            "bin_filename": "",
            "inputs": _slots(inputs, column),
            "outputs": _slots(outputs, column),
        }
        if attributes:
            entry["attrs"] = copy.deepcopy(attributes)
        text = render({"op_type": op_type, "op_list": [entry]})
        entry["bin_filename"] = f"{op_type}_{hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()}"
    return {"op_type": op_type, "op_list": list(entries.values())}


def _slots(side: list[Port], column: int) -> list[Json | list[Json]]:
    slots: list[Json | list[Json]] = []
    for index, port in enumerate(side):
        tensor = {
            "name": port.name,
            "index": index,
            "dtype": port.dtypes[column],
            "format": port.formats[column],
            "paramType": port.kind,
            "shape": [-2],
            "format_match_mode": "FormatAgnostic",
        }
        slots.append([tensor] if port.kind == "dynamic" else tensor)
    return slots


def render(document: Json) -> str:
    return json.dumps(document, indent=2)


def parse(text: str, file: str) -> Json:
    """An op's own binary JSON. Its entries are checked, and not changed."""
    text = text.removeprefix("\ufeff")

    def without_conflicts(pairs: list[tuple[str, Any]]) -> Json:
        members = dict(pairs)
        if len(members) < len(pairs):
            key, line = _repeated_key(text)
            raise KilnError(f"key {key!r} occurs twice in one object", file=file, line=line, remedy="Remove one.")
        return members

    try:
        document = json.loads(text, object_pairs_hook=without_conflicts)
    except json.JSONDecodeError as error:
        raise KilnError(f"not valid JSON: {error.msg}", file=file, line=error.lineno) from None
    except RecursionError, ValueError:
        raise KilnError("not valid JSON: it is nested too deeply, or a number is too long", file=file) from None
    if not isinstance(document, dict) or not isinstance(document.get("op_list"), list):
        raise KilnError('expected an object with "op_type" and a list "op_list"', file=file)
    if not isinstance(document.get("op_type"), str) or not document["op_type"]:
        raise KilnError('"op_type" must give the name of the op type', file=file)

    numbers: dict[str, int] = {}
    for number, entry in enumerate(document["op_list"]):
        if cause := _fault(entry, numbers):
            lines = [text.count("\n", 0, match.start()) + 1 for match in re.finditer(r'"bin_filename"\s*:', text)]
            known = isinstance(entry, dict) and "bin_filename" in entry and number < len(lines)
            raise KilnError(f"op_list[{number}]: {cause}", file=file, line=lines[number] if known else None)
        numbers[entry["bin_filename"]] = number
    return document


def _repeated_key(text: str) -> tuple[str, int | None]:
    """The first key that an object repeats, and its line. The JSON parser gives no positions."""
    open_objects: list[set[str]] = []
    for match in re.finditer(r'[{}]|("(?:[^"\\]|\\.)*")(\s*:)?', text):
        if match[0] == "{":
            open_objects.append(set())
        elif match[0] == "}":
            open_objects.pop()
        elif match[2]:
            if (key := json.loads(match[1])) in open_objects[-1]:
                return key, text.count("\n", 0, match.start()) + 1
            open_objects[-1].add(key)
    raise AssertionError("the parser saw a repeated key")


def _fault(entry: object, earlier: dict[str, int]) -> str:
    if not isinstance(entry, dict):
        return "expected an object"
    name = entry.get("bin_filename")
    if not isinstance(name, str):
        return '"bin_filename" is missing, or is not a string'
    if not re.fullmatch(SAFE_NAME, name):
        return f"bin_filename {name[:80]!r} must be 1 to 200 letters, digits or _.+- and start with none of .+-"
    if name in earlier:
        return f"bin_filename {name!r} is also that of op_list[{earlier[name]}], so one would overwrite the other"
    for side in ("inputs", "outputs"):
        if not isinstance(slots := entry.get(side, []), list):
            return f'"{side}" must be a list'
        for index, slot in enumerate(slots):
            for tensor in _members(slot):
                if not isinstance(tensor, dict):
                    return f"{side}[{index}] must be a tensor object, a list of them, or null"
                if cause := _tensor_fault(tensor):
                    return f"{side}[{index}] {cause}"
    attributes = entry.get("attrs") or []
    if not isinstance(attributes, list) or not all(attr is None or isinstance(attr, dict) for attr in attributes):
        return '"attrs" must be a list of objects'
    return ""


def _tensor_fault(tensor: Json) -> str:
    for key in ("dtype", "format"):
        if not isinstance(tensor.get(key), str):
            return f'needs a "{key}" string'
        listed = tensor.get(f"{key}ForBinQuery", [tensor[key]])
        if not isinstance(listed, list) or not listed or not all(isinstance(item, str) for item in listed):
            return f'needs "{key}ForBinQuery" to be a list of names'
    if not isinstance(tensor.get("name", ""), str):
        return 'needs a "name" string'
    if not isinstance(shape := tensor.get("shape", []), list) or any(type(size) is not int for size in shape):
        return 'needs "shape" to be a list of whole numbers'
    if tensor["dtype"] not in DTYPES and tensor["dtype"] not in _ALIASES:
        return f"has the unknown dtype {tensor['dtype']!r}. {nearest(tensor['dtype'], DTYPES)}"
    return ""


def _members(slot: Any) -> list[Any]:
    """A slot holds one tensor, the list of a dynamic one, or null for one that is left out."""
    return slot if isinstance(slot, list) else [] if slot is None else [slot]


def first_tensor(slot: Any) -> Json | None:
    """The tensor that stands for a slot."""
    return next(iter(_members(slot)), None)


def tensors(entry: Json) -> Iterator[Json]:
    for side in ("inputs", "outputs"):
        for slot in entry.get(side, ()):
            yield from _members(slot)


def dtypes(entry: Json) -> set[str]:
    return {normal_dtype(tensor["dtype"]) for tensor in tensors(entry)}


def normal_dtype(word: str) -> str:
    """The op info spelling of a dtype, given any usual one: fp16, half, DT_FLOAT16, int8_t."""
    name = word.strip().lower().removeprefix("dt_").removesuffix("_t")
    name = _ALIASES.get(name, name)
    if name not in DTYPES:
        raise KilnError(f"unknown dtype {word!r}", remedy=nearest(word, DTYPES | _ALIASES))
    return name
