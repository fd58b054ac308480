"""What an op info section means: its tensors and attributes, their vocabulary, and the ops-info JSON."""

import re
from collections.abc import Collection, Mapping
from itertools import count
lazy import json

from msgspec import Struct

from ..errors import KilnError, nearest
from .ini import Section


def _numbered(names: str) -> dict[str, int]:
    return {name: number for number, name in enumerate(names.split()) if name != "-"}


# The numbers are those of ge::DataType and ge::Format, which lookup keys are made of.
DTYPES = _numbered("""
    float32 float16 int8 int32 uint8 - int16 uint16 uint32 int64 uint64 double bool string dual_sub_int8 dual_sub_uint8
    complex64 complex128 qint8 qint16 qint32 quint8 quint16 resource string_ref dual variant bfloat16 - int4 uint1 int2
    uint2 complex32 hifloat8 float8_e5m2 float8_e4m3fn float8_e8m0 float6_e3m2 float6_e2m3 float4_e2m1 float4_e1m2
    hifloat4
""") | {"float": 0}
FORMATS = _numbered("""
    NCHW NHWC ND NC1HWC0 FRACTAL_Z NC1C0HWPAD NHWC1C0 FSR_NCHW FRACTAL_DECONV C1HWNC0 FRACTAL_DECONV_TRANSPOSE
    FRACTAL_DECONV_SP_STRIDE_TRANS NC1HWC0_C04 FRACTAL_Z_C04 CHWN FRACTAL_DECONV_SP_STRIDE8_TRANS HWCN NC1KHKWHWC0
    BN_WEIGHT FILTER_HWCK HASHTABLE_LOOKUP_LOOKUPS HASHTABLE_LOOKUP_KEYS HASHTABLE_LOOKUP_VALUE HASHTABLE_LOOKUP_OUTPUT
    HASHTABLE_LOOKUP_HITS C1HWNCoC0 MD NDHWC FRACTAL_ZZ FRACTAL_NZ NCDHW DHWCN NDC1HWC0 FRACTAL_Z_3D CN NC DHWNC
    FRACTAL_Z_3D_TRANSPOSE FRACTAL_ZN_LSTM FRACTAL_Z_G RESERVED ALL NULL ND_RNN_BIAS FRACTAL_ZN_RNN NYUV NYUV_A NCL
    FRACTAL_Z_WINO C1HWC0 FRACTAL_NZ_C0_16 FRACTAL_NZ_C0_32 FRACTAL_NZ_C0_2 FRACTAL_NZ_C0_4 FRACTAL_NZ_C0_8
""")
# op_build writes some formats without their first word.
FORMATS |= {name.partition("_")[2]: number for name, number in FORMATS.items() if number in (15, 20, 21, 22, 23, 24)}

_ATTR_TYPES = {
    "int": "int",
    "float": "float",
    "bool": "bool",
    "str": "str",
    "type": "type",
    "tensor": "tensor",
    "listInt": "list_int",
    "listFloat": "list_float",
    "listBool": "list_bool",
    "listStr": "list_str",
    "listType": "list_type",
    "listTensor": "list_tensor",
    "listListInt": "list_list_int",
}
EMPTY_VALUES: dict[str, object] = {
    "str": "",
    "int": 0,
    "float": 0.0,
    "bool": False,
    "list_int": [],
    "list_float": [],
    "list_bool": [],
    "list_list_int": [[]],
}
_FLAGS = (
    "dynamicCompileStatic",
    "dynamicFormat",
    "dynamicRankSupport",
    "dynamicShapeSupport",
    "enableVectorCore",
    "heavyOp",
    "needCheckSupport",
    "precision_reduce",
)
# Such names go into file names, make files and shell commands unquoted.
SAFE_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.+-]{0,199}"


class Port(Struct, frozen=True):
    """An input or output. `dtypes` and `formats` hold one item for each variant of the op."""

    key: str  # input0
    name: str
    kind: str  # required, optional or dynamic
    dtypes: list[str]
    formats: list[str]


class Attr(Struct, frozen=True):
    name: str
    dtype: str  # in snake case
    optional: bool
    default: str | None


def items(value: str) -> list[str]:
    """The parts of a comma-separated value."""
    return [item.strip() for item in value.split(",")] if value else []


def ports(section: Section, side: str) -> list[Port]:
    """The tensors of one side, `input` or `output`."""
    found = []
    for index in count():
        key = f"{side}{index}"
        if f"{key}.name" not in section:
            break
        dtypes, formats = (items(section.get(f"{key}.{axis}", "")) for axis in ("dtype", "format"))
        found.append(Port(key, section[f"{key}.name"], section.get(f"{key}.paramType", ""), dtypes, formats))
    return found


def attrs(section: Section) -> list[Attr]:
    """The attributes of a section that has passed `check`."""
    return [
        Attr(
            name,
            _ATTR_TYPES[section[f"attr_{name}.type"]],
            section.get(f"attr_{name}.paramType") == "optional",
            section.get(f"attr_{name}.defaultValue"),
        )
        for name in items(section.get("attr.list", ""))
    ]


def check(op_type: str, section: Section, file: str) -> None:
    """Refuse a section that cannot be built from. op_build writes many such and still succeeds."""

    def fault(cause: str, remedy: str = "") -> KilnError:
        return KilnError(f"{op_type}: {cause}", file=file, remedy=remedy)

    def require(what: str, value: str | None, choices: Collection[str]) -> None:
        if value not in choices:
            raise fault(f"{what} cannot be {value!r}" if value else f"{what} is missing", nearest(value or "", choices))

    def require_names(what: str, names: list[str]) -> None:
        for name in names:
            if not (name.isascii() and name.isidentifier()):
                raise fault(f"{name!r} cannot name an {what}", "Use letters, digits and _, and no digit first.")
            if names.count(name) > 1:
                raise fault(f"there is more than one {what} named {name}")

    require_names("op type", [op_type])
    if not re.fullmatch(SAFE_NAME, op_file := section.get("opFile.value", op_type)):
        raise fault(f"opFile.value {op_file!r} is not a plain file name", "Use letters, digits and _.")
    inputs, outputs = ports(section, "input"), ports(section, "output")
    require_names("input", [port.name for port in inputs])
    require_names("output", [port.name for port in outputs])
    tensors = inputs + outputs
    named = {port.key for port in tensors}
    for key in section:
        group, _, field = key.partition(".")
        if not group or not field or "." in field:
            raise fault(f"key {key!r} must be two words joined by one dot")
        if group not in named and re.fullmatch(r"(input|output)\d+", group):
            raise fault(f"{group} has no name, or a tensor before it has none")

    for port in tensors:
        label = f"{port.key} ({port.name})"
        require(f"the paramType of {label}", port.kind, ("required", "optional", "dynamic"))
        for axis, values, known in (("dtype", port.dtypes, DTYPES), ("format", port.formats, FORMATS)):
            if not values:
                raise fault(
                    f"{label} has no {axis} list",
                    "Give all tensors DataType and Format lists of one length; in a unit's override, give both.",
                )
            if len(values) != len(tensors[0].dtypes):
                first = f"{tensors[0].key} ({tensors[0].name}) has {len(tensors[0].dtypes)} dtypes"
                raise fault(f"{label} has {len(values)} {axis}s, but {first}", "Give all these lists one length.")
            for value in dict.fromkeys(values):
                require(f"a {axis} of {label}", value, known)

    names = items(section.get("attr.list", ""))
    require_names("attribute", names)
    for name in names:
        require(f"attr_{name}.type", section.get(f"attr_{name}.type"), _ATTR_TYPES)
        require(f"attr_{name}.paramType", section.get(f"attr_{name}.paramType", "required"), ("required", "optional"))
        if f"attr_{name}.value" not in section:
            raise fault(f"attr_{name}.value is missing")
    for flag in _FLAGS:
        require(f"{flag}.flag", section.get(f"{flag}.flag", "true"), ("true", "false"))


def record(section: Section) -> dict[str, dict[str, str]]:
    """One op's part of the ops-info JSON."""
    groups: dict[str, dict[str, str]] = {}
    for key, value in section.items():
        group, _, field = key.partition(".")
        groups.setdefault(group, {})[field] = value
    return groups


def render(sections: Mapping[str, Section]) -> str:
    records = {op_type: record(section) for op_type, section in sections.items()}
    return json.dumps(records, sort_keys=True, indent=4, separators=(",", ":"))
