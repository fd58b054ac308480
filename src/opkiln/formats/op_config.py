"""The per-op config: what each of an op's binaries supports, and where its JSON lies."""

from collections.abc import Iterable
from typing import Any
lazy import copy
lazy import hashlib
lazy import json

from .binary_json import Json
from .ops_info import DTYPES

# The loader's package serves some dtypes of these ops with the binary of another.
_BFLOAT16_UNITS = ("ascend910b", "ascend910_93", "ascend950")
_INT64_UNITS = (*_BFLOAT16_UNITS, "ascend910", "ascend310p")
_INPUT_FIELDS = ("dtype", "format", "shape")
_OUTPUT_FIELDS = (
    *("dtype", "format", "ori_format", "shape", "ori_shape", "range", "ori_range", "addr_type", "use_L1_workspace"),
    *("L1_addr_flag", "L1_fusion_type", "split_index", "L1_workspace_size", "L1_addr_offset", "L1_valid_size"),
    *("is_first_layer", "slice_offset", "valid_shape", "total_shape"),
)


def render(unit: str, op_file: str, kernels: Iterable[Json]) -> str:
    """`kernels` are the parsed kernel JSONs in shard order."""
    items = [
        support | {"binInfo": {"jsonFilePath": f"{unit}/{op_file}/{kernel['binFileName']}.json"}}
        for kernel in kernels
        for support in (kernel["supportInfo"], *reuses(unit, kernel))
    ]
    return json.dumps({"binList": items}, indent=2)


def op_type(kernel: Json) -> str:
    """A kernel's JSON names its op type only in its lookup keys; without those, its file name has to do."""
    keys = kernel["supportInfo"].get("simplifiedKey")
    return str(keys[0].partition("/")[0] if keys else kernel["binFileName"].partition("_")[0])


def reuses(unit: str, kernel: Json) -> list[Json]:
    """Further `supportInfo` objects that this kernel's binary serves."""
    support, kind = kernel["supportInfo"], op_type(kernel)
    if unit in _BFLOAT16_UNITS and "MatMulV2" in kernel["binFileName"]:
        return _as_bfloat16(support, inputs=2)
    if unit in _BFLOAT16_UNITS and kind in ("Conv2DBackpropFilter", "Conv3DBackpropFilter"):
        return _as_bfloat16(support, inputs=3)
    if unit in _INT64_UNITS and kind == "SplitV":
        return _as_int64(support, position=2)
    return []


def _retype(slots: list[Any], old: str, new: str) -> bool:
    matching = [slot for slot in slots if isinstance(slot, dict) and slot.get("dtype") == old]
    for tensor in matching:
        tensor["dtype"] = new
    return bool(matching)


def _as_bfloat16(support: Json, inputs: int) -> list[Json]:
    twin = copy.deepcopy(support)
    twin.pop("staticKey", None)
    slots = twin.get("inputs", [])[:inputs] + twin.get("outputs", [])[:1]
    return [twin] if _retype(slots, "float16", "bfloat16") else []


def _as_int64(support: Json, position: int) -> list[Json]:
    twin = copy.deepcopy(support)
    if not _retype(twin.get("inputs", [])[position : position + 1], "int32", "int64"):
        return []
    for number, key in enumerate(twin.get("simplifiedKey", ())):
        parts = key.split("/")  # the op type, the modes, then the tensors
        if position + 2 < len(parts):
            parts[position + 2] = f"{DTYPES['int64']},{parts[position + 2].partition(',')[2]}"
        twin["simplifiedKey"][number] = "/".join(parts)

    attrs = twin.get("attrs") and [
        attr and cut(attr, ("dtype", "value") if attr.get("dtype") in ("bool", "string") else ("dtype",))
        for attr in twin["attrs"]
    ]
    inputs = cut(twin.get("inputs"), _INPUT_FIELDS)
    _retype(inputs, "bool", "int8")
    twin["staticKey"] = static_key(
        {"attrs": attrs, "inputs": inputs, "outputs": cut(twin.get("outputs"), _OUTPUT_FIELDS)}
    )
    return [twin]


def cut(value: Any, fields: tuple[str, ...]) -> Any:
    """An object, or nested lists of them, with only those of `fields` that it has, in that order."""
    if isinstance(value, list):
        return [cut(item, fields) for item in value]
    return value and {field: value[field] for field in fields if value.get(field) is not None}


def static_key(description: Json) -> str:
    return hashlib.sha256(json.dumps(description, separators=(",", ":")).encode()).hexdigest()
