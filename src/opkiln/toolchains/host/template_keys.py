"""Turns ASCENDC_TPL_ARGS_DECL and ASCENDC_TPL_SEL into tiling keys, each with its template arguments."""

import ast
import itertools
import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from ...errors import KilnError, nearest
from .marks import Mark

MOST_KEYS = 65536
_RANGES, _LIST = 0, 1  # how a uint field gives its values; the third way is ranges, then a list
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.BitOr: operator.or_,
    ast.LShift: lambda value, bits: value << min(bits, 64),
}
_WORDS = {  # for values, in the declarations and in --kernel-template-input
    "false": 0,
    "true": 1,
    "float": 0,
    "half": 1,
    "int8_t": 2,
    "int32_t": 3,
    "uint8_t": 4,
    "int16_t": 6,
    "uint16_t": 7,
    "uint32_t": 8,
    "int64_t": 9,
    "uint64_t": 10,
    "double": 11,
    "bool": 12,
    "bfloat16_t": 27,
}


class Instance(NamedTuple):
    key: int
    arguments: str
    tiling_struct: str
    kernel_type: int | None


class _Call(NamedTuple):
    function: str
    arguments: list[Any]


class _Field(NamedTuple):
    kind: str
    bits: int
    values: list[int]
    allowed: set[int]  # by this shard's tensors and by the user's selection


def instances(marks: Mapping[str, list[Mark]], selection: str) -> list[Instance]:
    """Every selected combination that fits this shard, packed in declaration order from the lowest bit."""
    at = marks["fields"][0]
    try:
        fields = {call.arguments[0]: _field(call, marks) for call in _parse(at)}
        if sum(field.bits for field in fields.values()) > 64:
            raise ValueError("the fields need more than 64 bits")
        _restrict(fields, selection)
        if not marks["groups"]:
            raise ValueError("there is no ASCENDC_TPL_SEL")
        at = marks["groups"][0]
        return list({each.key: each for group in _parse(at) for each in _expand(group, fields)}.values())
    except ValueError as error:
        raise at.error(f"bad template tiling key: {error}") from error
    except (SyntaxError, TypeError, IndexError, AttributeError) as error:
        raise at.error(
            "the template tiling key has a missing or malformed argument", "Give numbers, or macros that give them."
        ) from error


def _parse(mark: Mark) -> list[Any]:
    without_suffixes = re.sub(r"\b(0[xX][\da-fA-F]+|\d+)[uUlL]+\b", r"\1", mark.text)
    without_gaps = re.sub(r",(\s*,)+", ",", without_suffixes)
    parsed: _Call = _evaluate(ast.parse(f"all({without_gaps})", mode="eval").body)
    return parsed.arguments


def _evaluate(node: ast.expr) -> Any:
    match node:
        case ast.Constant(int() | str() as value):
            return value
        case ast.Name(word) if word in _WORDS:
            return _WORDS[word]
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_evaluate(left), _evaluate(right))
        case ast.Call(ast.Name(function), arguments):
            return _Call(function, [_evaluate(argument) for argument in arguments])
    raise ValueError(f"{ast.unparse(node)} is not a number")


def _field(call: _Call, marks: Mapping[str, list[Mark]]) -> _Field:
    name, *given = call.arguments
    if call.function == "uint":
        bits, values = given[0], _uint_values(given[1:])
        largest = len(values) - 1
    else:
        bits, values = 1 if call.function == "bool" else 8, [value for value in given if isinstance(value, int)]
        largest = max(values, default=0)
    if largest >> bits:
        raise ValueError(f"the values of {name} do not fit in {bits} bits")
    allowed = set(values)
    for tie in (value for value in given if isinstance(value, _Call)):
        ports, index = marks[tie.function], tie.arguments[0]
        if index >= len(ports):
            raise ValueError(f"{name} is tied to number {index} of the op's {len(ports)} {tie.function}")
        if ports[index].text:  # an absent tensor rules nothing out
            dtype, layout = ports[index].text.split(",")
            allowed &= {
                value for value in values if str(value) == (layout if call.function == "format" else dtype).strip()
            }
    return _Field(call.function, bits, values, allowed)


def _uint_values(given: list[int]) -> list[int]:
    way, *numbers = given
    if way == _LIST:
        return numbers
    count, *numbers = numbers
    ranges = [range(numbers[2 * index], numbers[2 * index + 1] + 1) for index in range(count)]
    if sum(each.stop - each.start for each in ranges) > MOST_KEYS:
        raise ValueError(f"a field has more than {MOST_KEYS} values")
    return [*itertools.chain(*ranges), *([] if way == _RANGES else numbers[2 * count :])]


def _restrict(fields: dict[str, _Field], selection: str) -> None:
    for part in filter(str.strip, selection.strip("'").split(";")):
        name, _, words = map(str.strip, part.partition("="))
        if name not in fields:
            raise KilnError(f"--kernel-template-input names no field: {name!r}", remedy=nearest(name, fields))
        declared = {str(value): value for value in fields[name].values}
        chosen = [str(_WORDS.get(word, word)) for word in map(str.strip, words.split(","))]
        if not declared.keys() >= set(chosen):
            raise KilnError(f"--kernel-template-input gives {name} {words!r}", remedy=f"Known: {', '.join(declared)}")
        fields[name].allowed.intersection_update(declared[word] for word in chosen)


def _expand(group: _Call, fields: dict[str, _Field]) -> Iterator[Instance]:
    choices: dict[str, list[int]] = {}
    tiling_struct, kernel_type = "", None
    for kind, (name, *given) in group.arguments:
        if kind == "tiling_struct":
            tiling_struct = name
        elif name:
            values = _uint_values(given) if kind == "uint" else given
            if name not in fields or not set(values) <= set(fields[name].values):
                raise ValueError(f"{name} selects a value that is not declared")
            choices[name] = [value for value in values if value in fields[name].allowed]
        elif kind == "kernel_type":
            kernel_type = given[0]
    if missing := [name for name in fields if name not in choices]:
        raise ValueError(f"a group selects no value for {missing[0]}")
    if math.prod(map(len, choices.values())) > MOST_KEYS:
        raise ValueError(f"a group selects more than {MOST_KEYS} keys")
    for combination in itertools.product(*(choices[name] for name in fields)):
        key = shift = 0
        arguments = []
        for field, value in zip(fields.values(), combination, strict=True):
            key |= (field.values.index(value) if field.kind == "uint" else value) << shift
            shift += field.bits
            arguments.append(f"TypeFromId<{value}>::type" if field.kind == "dtype" else str(value))
            kernel_type = value if field.kind == "kernel_type" else kernel_type
        yield Instance(key, ", ".join(arguments), tiling_struct, kernel_type)
