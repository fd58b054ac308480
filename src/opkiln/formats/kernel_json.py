"""One compiled kernel: the macros it is compiled with, the `supportInfo` of its JSON, and whether it is whole."""

from typing import Any
lazy import copy
lazy import hashlib
lazy import json

from ..errors import KilnError, nearest
from .binary_json import Json, first_tensor, normal_dtype, tensors
from .ini import Section
from .op_config import cut, static_key
from .ops_info import DTYPES, FORMATS, ports

_C_TYPES = {
    **{f"{sign}int{bits}": f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{name: name for name in ("float", "double", "bool", "complex32", "complex64")},
    "float32": "float",
    "float16": "half",
    "bfloat16": "bfloat16_t",
    "uint1": "uint1b_t",
    "int2": "int2b_t",
    "int4": "int4b_t",
    "hifloat8": "hifloat8_t",
    "float8_e5m2": "fp8_e5m2_t",
    "float8_e4m3fn": "fp8_e4m3fn_t",
    "float8_e8m0": "fp8_e8m0_t",
    "float4_e2m1": "fp4x2_e2m1_t",
    "float4_e1m2": "fp4x2_e1m2_t",
}
_ENUM_NAMES = {"float32": "FLOAT", "bfloat16": "BF16"}
# dtype -> the values of DTYPE_X and ORIG_DTYPE_X
DTYPE_MACROS = {name: (_C_TYPES.get(name, "unknown"), f"DT_{_ENUM_NAMES.get(name, name.upper())}") for name in DTYPES}

_IMPL_MODES = {
    "high_performance": 1,
    "high_precision": 2,
    "super_performance": 3,
    "support_out_of_bound_index": 4,
    "enable_float_32_execution": 5,
    "enable_hi_float_32_execution": 6,
    "keep_fp16": 7,
}
# Under DtypeByte, one dtype stands for all of its width.
_SAME_WIDTH = {
    dtype: group[0]
    for group in (
        ("int64", "uint64", "double", "complex64"),
        ("int32", "uint32", "float32", "complex32"),
        ("int16", "uint16", "float16", "bfloat16"),
        ("int8", "uint8", "bool", "hifloat8", "float8_e8m0", "float8_e5m2", "float8_e4m3fn"),
        ("float6_e3m2", "float6_e2m3"),
        ("float4_e2m1", "float4_e1m2"),
    )
    for dtype in group
}
_KEYED_FIELDS = {
    *("name", "index", "dtype", "format", "paramType", "shape", "formatMode"),
    *("format_match_mode", "dtype_match_mode", "dtypeForBinQuery", "formatForBinQuery"),
}


def macro_names(inputs: list[str], outputs: list[str]) -> list[str]:
    """The X of each tensor's DTYPE_X."""
    taken = [name.upper() for name in inputs]
    return taken + [f"{name}_REF" if name in taken else name for name in map(str.upper, outputs)]


def macros(entry: Json, section: Section | None = None) -> list[str]:
    """The options that describe an entry's tensors.

    The vendor's driver goes by the names in the op's definition, which a hand-written entry need not repeat:
    give `section` to do the same.
    """
    slots: list[Json | None] = []
    names: list[list[str]] = []
    for side in ("input", "output"):
        found = [first_tensor(slot) for slot in entry.get(f"{side}s", ())]
        defined = [port.name for port in ports(section or {}, side)]
        own = [(tensor or {}).get("name", f"{side}{index}") for index, tensor in enumerate(found)]
        names.append(defined[: len(own)] + own[len(defined) :])
        slots += found
    options = []
    for name, tensor in zip(macro_names(*names), slots, strict=True):
        if tensor:
            c_type, enum = DTYPE_MACROS[normal_dtype(tensor["dtype"])]
            options += [f"-DDTYPE_{name}={c_type}", f"-DORIG_DTYPE_{name}={enum}"]
            options.append(f"-DFORMAT_{name}=FORMAT_{tensor['format']}")
    return options


def support_info(op_type: str, entry: Json, impl_mode: str, key_mode: int | None) -> Json:
    """What the vendor's driver would write for a kernel that has no deterministic variant."""
    words = "".join((entry.get("impl_mode") or impl_mode).split()).split(",")
    named = [word for word in words if word not in ("", "optional")]
    for word in named:
        if word not in _IMPL_MODES:
            raise KilnError(f"{op_type}: unknown impl mode {word!r}", remedy=nearest(word, _IMPL_MODES))
    modes = [*named, ""] if "optional" in words or not named else named

    info: Json = {"implMode": ",".join(named)} if named else {}
    info["int64Mode"] = False
    used_mode, tails = _key_tails(entry, key_mode)
    if tails:
        info["simplifiedKeyMode"] = used_mode
        info["simplifiedKey"] = [
            f"{op_type}/d={deterministic},p={_IMPL_MODES.get(mode, 0)}{tail}"
            for deterministic in (0, 1)
            for mode in modes
            for tail in tails
        ]
    if any(tensor.get("paramType") == "dynamic" for tensor in tensors(entry)):
        info["dynamicParamMode"] = "folded_with_desc"
    if key_mode == used_mode == 0:
        info["optionalInputMode"] = info["optionalOutputMode"] = "gen_placeholder"
    info["staticKey"] = ",".join(_static_key(entry, mode) for mode in modes)
    info |= copy.deepcopy(cut(entry, ("inputs", "outputs", "attrs")))
    if used_mode == 1:
        for attr in filter(None, info.get("attrs", ())):
            attr["mode"] = "null" if attr.get("value") is None else "value"
    return info | {"opMode": "dynamic", "deterministic": "ignore"}


def _static_key(entry: Json, mode: str) -> str:
    def exact(attr: Json) -> bool:
        return not (attr.get("value_range") or attr.get("value_list") or attr.get("dtype") in ("float", "list_float"))

    description: Json = {}
    if entry.get("attrs") is not None:
        description["attrs"] = [
            attr and cut(attr, ("dtype",)) | {"value": attr.get("value") if exact(attr) else None}
            for attr in entry["attrs"]
        ]
    description["buildOptions"] = ({"implMode": mode} if mode else {}) | {"status_check": "true"}
    for side in ("inputs", "outputs"):
        description[side] = cut(entry.get(side, []), ("dtype", "format", "shape"))
    return static_key(description)


def _key_tails(entry: Json, key_mode: int | None) -> tuple[int | None, list[str]]:
    """The key mode that applies, and the parts of the lookup keys that follow the modes; none if there are no keys."""
    if own := entry.get("simplified_key"):
        return 2, [f"/{own}"]
    inputs, outputs = entry.get("inputs", []), entry.get("outputs", [])
    attrs = [attr for attr in entry.get("attrs") or () if attr]
    valued = [attr for attr in attrs if attr.get("value") is not None]
    if key_mode != 0 and any(attr.get("dtype") not in ("bool", "string") for attr in valued):
        return None, []
    # The driver asks this of outputs only.
    if any(t and (t.get("shape") != [-2] or t.keys() - _KEYED_FIELDS) for t in map(first_tensor, outputs)):
        return None, []
    if key_mode is None:
        last = [tensor for tensor in map(first_tensor, inputs) if tensor][-1:]
        plain = not any(isinstance(slot, list) for slot in inputs + outputs)
        key_mode = int(bool(valued) or not plain or any(tensor.get("paramType") == "optional" for tensor in last))

    values = ""
    if key_mode != 0 and attrs:
        spelt = {None: "", True: "1", False: "0"}
        values = "/" + ",".join(spelt.get(attr.get("value"), str(attr.get("value"))) for attr in attrs)
    queries = max((len(_queried(tensor, axis)) for tensor in tensors(entry) for axis in ("dtype", "format")), default=1)
    return key_mode, [
        _side_key(inputs, key_mode, query) + _side_key(outputs, key_mode, query) + values for query in range(queries)
    ]


def _queried(tensor: Json, axis: str) -> list[str]:
    """The dtypes or formats under which a tensor is looked up."""
    match tensor.get(f"{axis}_match_mode"):
        case None:
            return tensor.get(f"{axis}ForBinQuery") or [tensor[axis]]
        case "DtypeByte":
            return [_SAME_WIDTH.get(tensor[axis]) or tensor[axis]]
        case _:
            return [tensor[axis]]


def _side_key(slots: list[Any], key_mode: int, query: int) -> str:
    key = length = ""
    for slot in slots:
        if isinstance(slot, list) and key_mode == 1:
            length = f",{len(slot)}"  # the driver goes on adding it to the tensors that follow
        if (tensor := first_tensor(slot)) is None:
            key += "/,"
        elif key_mode != 0 or tensor.get("paramType") != "optional":
            dtype, layout = (names[query % len(names)] for names in (_queried(tensor, a) for a in ("dtype", "format")))
            if layout not in FORMATS:
                raise KilnError(f"unknown format {layout!r}", remedy=nearest(layout, FORMATS))
            key += f"/{DTYPES[normal_dtype(dtype)]},{FORMATS[layout]}{length}"
    return key


def check_outputs(name: str, files: dict[str, bytes]) -> None:
    """Refuse what a compile left, by file name, unless it is a whole result. Exit status 0 does not prove that."""
    twin = f"{name}_deterministic"
    variants = {name: "false", twin: "true"} if files.keys() & {f"{twin}.o", f"{twin}.json"} else {name: "ignore"}
    expected = {stem + suffix for stem in variants for suffix in (".o", ".json")}
    if missing := expected - files.keys():
        raise KilnError(f"the compiler did not write {', '.join(sorted(missing))}")
    if extra := files.keys() - expected:
        raise KilnError(f"beside {name}.o, the compiler wrote the unexpected {', '.join(sorted(extra))}")
    for stem, deterministic in variants.items():
        if not files[f"{stem}.o"]:
            raise KilnError(f"the compiler wrote an empty {stem}.o")
        if cause := _fault(stem, files[f"{stem}.json"], files[f"{stem}.o"], deterministic):
            raise KilnError(f"the compiler wrote a faulty {stem}.json: {cause}")


def _fault(stem: str, text: bytes, binary: bytes, deterministic: str) -> str:
    try:
        kernel = json.loads(text)
    except ValueError as error:
        return f"it is not JSON ({error})"
    if not isinstance(kernel, dict) or not isinstance(kernel.get("supportInfo"), dict):
        return "it has no supportInfo"
    if (kernel.get("binFileName"), kernel.get("binFileSuffix")) != (stem, ".o"):
        return f"it describes {kernel.get('binFileName')}{kernel.get('binFileSuffix', '')}"
    if not isinstance(kernel.get("kernelList"), list) or not kernel["kernelList"]:
        return "its kernelList is empty"
    if kernel.get("sha256") != hashlib.sha256(binary).hexdigest():
        return f"its sha256 is not that of {stem}.o"
    if (found := kernel["supportInfo"].get("deterministic")) != deterministic:
        return f"deterministic is {found!r}, but the files written call for {deterministic!r}"
    return ""
