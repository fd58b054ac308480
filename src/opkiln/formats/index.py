"""A unit's index, binary_info_config.json, made from one small summary per op."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Any
lazy import json

from msgspec import Struct, msgpack

from .binary_json import Json
from .op_config import cut, op_type, reuses

_CORE_TYPES = {"MIX": 0, "AiCore": 1, "VectorCore": 2, "MIX_AICORE": 3, "MIX_VECTOR_CORE": 4, "MIX_AIV": 4}
_FORMAT_MODES = {"FormatDefault": "nd_agnostic", "FormatAgnostic": "static_nd_agnostic", "FormatFixed": "normal"}
_MODES = ("simplifiedKeyMode", "optionalInputMode", "optionalOutputMode")


class _Interface(Struct, frozen=True, array_like=True):
    """What the kernels under one key have to agree on."""

    op_type: str
    modes: Json
    params: Json | None  # None if a tensor is null


class _Kernel(Struct, frozen=True, array_like=True):
    json_path: str
    interface: int  # most of an op's kernels share one
    binaries: list[Json]  # its items of binaryList; none if it has no lookup keys


class _Summary(Struct, frozen=True, array_like=True):
    interfaces: list[_Interface]
    kernels: list[_Kernel]


class _Member(Struct, frozen=True):
    """A kernel among those of its key."""

    path: str
    interface: _Interface
    binaries: list[Json]


def summarise(unit: str, op_file: str, kernels: Iterable[Json]) -> bytes:
    """All that the index needs of one op. It stays the same when only the code of its kernels changes."""
    summary = _Summary([], [])
    for kernel in kernels:
        if "supportInfo" not in kernel or kernel.get("binFileName", "_relocatable").endswith("_relocatable"):
            continue
        support = kernel["supportInfo"]
        interface = _Interface(op_type(kernel), cut(support, _MODES), _params(support))
        if interface not in summary.interfaces:
            summary.interfaces.append(interface)
        stem = f"{unit}/{op_file}/{kernel['binFileName']}"
        binaries = []
        if (own := support.get("simplifiedKey")) is not None:
            further = [twin["simplifiedKey"] for twin in reuses(unit, kernel) if twin["simplifiedKey"] != own]
            binaries = [_binary(kernel, stem, keys) for keys in (own, *further)]
        summary.kernels.append(_Kernel(f"{stem}.json", summary.interfaces.index(interface), binaries))
    return msgpack.encode(summary)


def _binary(kernel: Json, stem: str, keys: list[str]) -> Json:
    item = {"coreType": _CORE_TYPES.get(kernel.get("coreType", ""), -1), "simplifiedKey": keys}
    if kernel.get("coreType") == "MIX" and kernel.get("taskRation") == "tilingKey":
        item["multiKernelType"] = 1
    return item | {"binPath": stem + kernel.get("binFileSuffix", ".o"), "jsonPath": f"{stem}.json"}


def _params(support: Json) -> Json | None:
    params: Json = {}
    for side in ("inputs", "outputs"):
        if (slots := support.get(side)) is None:
            continue
        if None in slots:
            return None
        params[side] = []
        dynamic: list[Json] = []  # shipped indexes list every dynamic tensor of a side in the slot of each
        for slot in slots:
            if isinstance(slot, dict):
                params[side].append(_tensor(slot))
            elif slot and slot[0].get("paramType") == "dynamic":
                dynamic.append(_tensor(slot[0]))
                params[side].append(dynamic)
    if support.get("attrs") is not None:
        params["attrs"] = cut(support["attrs"], ("name", "mode"))
    return params


def _tensor(tensor: Json) -> Json:
    record: Json = cut(tensor, ("name", "index", "paramType"))
    if (mode := tensor.get("dtype_match_mode")) is not None:
        record["dtypeMode"] = "bit" if mode == "DtypeByte" else mode
    if (mode := tensor.get("format_match_mode")) is not None:
        record["formatMode"] = _FORMAT_MODES.get(mode, mode)
    return record


def render(summaries: Iterable[bytes]) -> tuple[str | None, list[str]]:
    """The index, or None if no op is in it, and warnings about the ops that the loader will not find there."""
    decoder = msgpack.Decoder(_Summary)
    by_key: dict[str, list[_Member]] = {}
    for summary in map(decoder.decode, summaries):
        for kernel in summary.kernels:
            # The shipped indexes are keyed on the start of the file name, not on the op type.
            key = _name(kernel.json_path).partition("_")[0]
            member = _Member(kernel.json_path, summary.interfaces[kernel.interface], kernel.binaries)
            by_key.setdefault(key, []).append(member)

    index: Json = {}
    warnings = []
    for key, members in sorted(by_key.items()):
        members.sort(key=attrgetter("path"))
        folders = ", ".join(dict.fromkeys(member.path.rpartition("/")[0] for member in members))
        if reason := _why_dropped(members):
            warnings.append(f"{key} ({folders}) is left out of binary_info_config.json: {reason}")
            continue
        if others := sorted({member.interface.op_type for member in members} - {key}):
            warnings.append(
                f"{', '.join(others)} ({folders}) is indexed as {key}, so a look-up by op type will miss it: "
                "the key is bin_filename up to its first _. Start each bin_filename with the op type and _."
            )
        complete = [member.interface.params for member in members if member.interface.params is not None]
        index[key] = {
            "dynamicRankSupport": True,
            **members[0].interface.modes,
            "params": complete[0] if len(complete) == len(members) else complete[-1],
            "binaryList": sorted((item for member in members for item in member.binaries), key=lambda b: b["binPath"]),
        }
    return json.dumps(index, indent=2) if index else None, warnings


def _name(path: str) -> str:
    return path.rpartition("/")[2].removesuffix(".json")


def _why_dropped(members: list[_Member]) -> str:
    first = members[0]
    for member in members:
        if "fusion_ops" in member.path:
            return "paths that contain fusion_ops are never indexed"
        if not member.binaries:
            return f"{_name(member.path)} has no simplifiedKey"
    for member in members:
        for mode in _MODES:
            if (ours := first.interface.modes.get(mode)) != (theirs := member.interface.modes.get(mode)):
                return f"{mode} is {ours} in {_name(first.path)} but {theirs} in {_name(member.path)}"
    if all(member.interface.params is None for member in members):
        return "each of its kernels has a null input or output"
    for member in members:
        if first.interface.params is None or member.interface.params is None:
            break
        if difference := _difference(first.interface.params, member.interface.params):
            return f"{_name(first.path)} and {_name(member.path)} differ in {difference}"
    return ""


def _difference(ours: Json, theirs: Json) -> str:
    if ours == theirs:
        return ""
    for part, slots in ours.items():
        others = theirs.get(part, ())
        if len(slots) != len(others):
            return f"their number of {part}: {len(slots)} and {len(others)}"
        if part != "attrs":
            for index, pair in enumerate(zip(slots, others, strict=True)):
                one, other = map(_comparable, pair)
                if fields := [field for field in one | other if one.get(field) != other.get(field)]:
                    return f"the {fields[0]} of {part}[{index}]: {one.get(fields[0])} and {other.get(fields[0])}"
    return ""


def _comparable(slot: Any) -> Json:
    return {"formatMode": "normal", **(slot[0] if isinstance(slot, list) else slot)}
