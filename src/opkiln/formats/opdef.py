"""Turn the calls that an operator's definition made, as our OpDef header records them, into its op info sections."""

import itertools
import math
import re
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from ..errors import KilnError

MAX_ROWS = 100_000

type Calls = list[list[str]]  # each is a method's name, then its arguments
type Section = dict[str, str]
type Values = tuple[str, ...]

# The first three are indexed by the numbers of the header's enums.
_PARAM_TYPES = ("ignore", "optional", "required", "dynamic", "virtual")
_FOLLOWED_AXES = (("dtype", "format"), ("dtype",), ("format",), (), ())
_SCALAR_TYPES = ("uint64", "int64", "uint32", "int32", "uint16", "int16", "uint8", "int8", "float32", "float16")
_AXES = {"DataType": "dtype", "Format": "format"}
_SPELLINGS = {
    "DT_FLOAT": "float32",
    "DT_BF16": "bfloat16",
    **{f"DT_{name}": "unknow" for name in ("VARIANT", "UNDEFINED", "UINT2", "HIFLOAT4", "MAX")},
    **{f"FORMAT_{name}": "UNKNOWN" for name in ("FRACTAL_ZZ", "RESERVED", "ALL", "NULL", "END", "MAX")},
    "FORMAT_FRACTAL_DECONV_SP_STRIDE8_TRANS": "DECONV_SP_STRIDE8_TRANS",
}
_FLAGS = {
    "DynamicCompileStaticFlag": ("dynamicCompileStatic.flag", "true"),
    "DynamicFormatFlag": ("dynamicFormat.flag", "true"),
    "DynamicRankSupportFlag": ("dynamicRankSupport.flag", "true"),
    "DynamicShapeSupportFlag": ("dynamicShapeSupport.flag", "true"),
    "NeedCheckSupportFlag": ("needCheckSupport.flag", "false"),
    "PrecisionReduceFlag": ("precision_reduce.flag", "true"),
}


class _Config(msgspec.Struct, frozen=True):
    inputs: dict[str, Calls]
    outputs: dict[str, Calls]
    calls: Calls


class _Op(_Config, frozen=True, tag_field="kind", tag="op"):
    op: str
    attrs: dict[str, Calls]
    configs: dict[str, _Config]
    mc2: Calls


class _RegisteredConfig(msgspec.Struct, frozen=True, tag_field="kind", tag="config"):
    op: str
    unit: str
    config: _Config


class _Axis(msgspec.Struct, frozen=True):
    """A port's dtypes or its formats."""

    mode: str = ""  # "column": a value per row. "list": combined with every row. "copy": the rows of input `source`
    values: Values = ()
    for_bin: Values = ()
    source: str = ""


class _Port(msgspec.Struct, frozen=True):
    axes: dict[str, _Axis]
    last: dict[str, list[str]]  # for each other method, the arguments of the last call


type _Ports = dict[tuple[str, str], _Port]  # by side ("input" or "output") and name
type _AxisKey = tuple[str, str, str]  # side, port, axis


class _DefinitionError(Exception):
    """A fault in a definition, raised where its file, op and unit are not known."""


def sections(dump: str, file: str) -> dict[str, dict[str, Section]]:
    """Unit -> op type -> the keys of its ini section, in order. `file` is the definition that errors name."""
    try:
        entries = msgspec.json.Decoder(_Op | _RegisteredConfig).decode_lines(dump)
    except msgspec.DecodeError as error:
        raise KilnError(f"the record of this definition is damaged: {error}", file=file) from None
    ops = [entry for entry in entries if isinstance(entry, _Op)]
    if not ops:
        raise KilnError("no operator is registered", file=file, remedy="Add OP_ADD(ClassName); after the class.")
    result: dict[str, dict[str, Section]] = {}
    for op in ops:
        if sum(other.op == op.op for other in ops) > 1:
            raise KilnError(f"{op.op} is registered more than once", file=file, remedy="Keep one OP_ADD for it.")
        registered = {
            entry.unit.strip('"'): entry.config
            for entry in entries
            if isinstance(entry, _RegisteredConfig) and entry.op == op.op
        }
        for unit, config in (registered | op.configs).items():
            try:
                result.setdefault(unit, {})[op.op] = _section(op, config)
            except _DefinitionError as error:
                raise KilnError(f"{op.op} on {unit}: {error}", file=file) from None
    return result


def snake_case(op_type: str) -> str:
    """The file and function name that the toolkit derives from an op type: IOUGrad gives iou_grad."""
    return re.sub(r"(?<=[^A-Z_])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", op_type).lower()


def _section(op: _Op, config: _Config) -> Section:
    declared = _ports(op)
    ports = {key: _followed(port, declared) for key, port in declared.items()}
    for key, override in _ports(config).items():
        ports[key] = _overridden(ports[key], override) if key in ports else override
    rows = _rows(
        {(*key, name): axis for key, port in ports.items() for name, axis in _final_axes(key[0], port).items()}
    )
    section: Section = {}
    for side in ("input", "output"):
        for index, name in enumerate(name for port_side, name in ports if port_side == side):
            lines = _port_lines(name, ports[side, name], rows[side, name, "dtype"], rows[side, name, "format"])
            section |= {f"{side}{index}.{key}": value for key, value in lines}
    if op.attrs:
        section["attr.list"] = ",".join(op.attrs)
    for name, calls in op.attrs.items():
        section |= {f"attr_{name}.{key}": value for key, value in _attr_lines(calls)}
    section |= _config_lines(op, config)
    for field, value in section.items():
        if "=" in field or re.search(r"[\r\n]", field + value):
            raise _DefinitionError(f"{field!r} = {value!r} cannot be written as one key=value line")
    return section


def _ports(owner: _Config) -> _Ports:
    sides = {"input": owner.inputs, "output": owner.outputs}
    return {(side, name): _port(calls) for side, ports in sides.items() for name, calls in ports.items()}


def _port(calls: Calls) -> _Port:
    axes = dict.fromkeys(_AXES.values(), _Axis())
    last: dict[str, list[str]] = {}
    for method, *arguments in calls:
        if name := _AXES.get(method.removesuffix("List").removesuffix("ForBinQuery")):
            axes[name] = _with_values(axes[name], method, tuple(arguments))
        elif method == "ValueDepend" and _option(arguments) not in ("required", "optional"):
            last.pop(method, None)
        elif method not in ("To", "ToInput") or (_is_scalar(last) and "Follow" not in last):
            last[method] = arguments
    return _Port(axes, last)


def _is_scalar(last: dict[str, list[str]]) -> bool:
    return "Scalar" in last or "ScalarList" in last


def _option(arguments: list[str]) -> str:
    return dict(enumerate(_PARAM_TYPES)).get(int(arguments[0]), "required")


def _with_values(axis: _Axis, method: str, values: Values) -> _Axis:
    """The axis after one call. Like the toolkit, drop a call that contradicts an earlier one."""
    for_bin = method.endswith("ForBinQuery")
    twin = axis.values if for_bin else axis.for_bin
    if not values or (twin and len(twin) != len(values)):
        return axis
    if for_bin:
        return replace(axis, for_bin=values)
    mode = "list" if method.endswith("List") else "column"
    if axis.mode not in ("", mode) or (mode == "list" and len(set(values)) < len(values)):
        return axis
    return replace(axis, mode=mode, values=values)


def _followed(port: _Port, declared: _Ports) -> _Port:
    """The port with what it takes from the root of its Follow chain; unchanged if the chain is broken."""
    if "Follow" not in port.last:
        return port
    kind = port.last["Follow"][1]
    root, seen = port, []
    while "Follow" in root.last:
        target, link_kind = root.last["Follow"]
        if link_kind != kind or target in seen or ("input", target) not in declared:
            return port
        seen.append(target)
        root = declared["input", target]
    axes = dict(port.axes)
    for name in _FOLLOWED_AXES[int(kind)]:
        axis = replace(root.axes[name], for_bin=axes[name].for_bin)
        if axis.mode:
            axes[name] = replace(axis, mode="copy", source=seen[-1]) if axis.mode == "list" else axis
    return replace(port, axes=axes)


def _overridden(port: _Port, override: _Port) -> _Port:
    axes = {
        name: _Axis(axis.mode, axis.values or port.axes[name].values, axis.for_bin or port.axes[name].for_bin)
        for name, axis in override.axes.items()
    }
    kept = {method: port.last[method] for method in ("ValueDepend", "UnknownShapeFormat") if method in port.last}
    return _Port(axes, kept | override.last)


def _final_axes(side: str, port: _Port) -> dict[str, _Axis]:
    """A port's axes with the default format, and with what scalars and value-dependent ports force."""
    dtypes, formats = port.axes["dtype"], port.axes["format"]
    if _is_scalar(port.last) or "ValueDepend" in port.last or not formats.values:
        formats = _Axis("list", ("FORMAT_ND",))
    if side == "input":
        if "To" in port.last:
            dtypes = _Axis("list", tuple(port.last["To"]))
        elif "ToInput" in port.last:
            dtypes = _Axis("copy", source=port.last["ToInput"][0])
    return {"dtype": dtypes, "format": formats}


def _rows(axes: dict[_AxisKey, _Axis]) -> dict[_AxisKey, _Axis]:
    """Every axis as a column of the whole table: the declared columns, times each combination of the lists."""
    for (side, port, name), axis in axes.items():
        if not axis.mode:
            why = "a configuration that overrides a port must give both its DataType and its Format"
            if not axis.values:
                why = "give it a DataType with at least one value, or Follow an input that has one"
            raise _DefinitionError(f"{side} {port!r} has no {name}: {why}")
    order = sorted(axes, key=lambda key: key[0])  # stable, and "input" sorts first
    columns = {len(axes[key].values): key for key in reversed(order) if axes[key].mode == "column"}
    if len(columns) > 1:
        counts = ", ".join(f"{side} {port!r} has {count} {name}s" for count, (side, port, name) in columns.items())
        raise _DefinitionError(f"DataType and Format lists differ in length: {counts}")
    lists = [key for key in order if axes[key].mode == "list"]
    sizes = [next(iter(columns), 1), *(len(axes[key].values) for key in lists)]
    if math.prod(sizes) > MAX_ROWS:
        raise _DefinitionError(f"its lists combine into {math.prod(sizes)} rows, and the limit is {MAX_ROWS}")
    column_picks, *other_picks = zip(*itertools.product(*map(range, sizes)), strict=True)
    list_picks = dict(zip(lists, other_picks, strict=True))

    def column(key: _AxisKey, seen: tuple[_AxisKey, ...]) -> _Axis:
        axis = axes[key]
        label = f"{key[0]} {key[1]!r}"
        if axis.mode == "copy":
            source = ("input", axis.source, key[2])
            if source not in axes or source in seen:
                raise _DefinitionError(
                    f"{label} takes its {key[2]} from {axis.source!r}, not an input that has its own"
                )
            return replace(column(source, (*seen, source)), for_bin=())
        if axis.for_bin and len(axis.for_bin) != len(axis.values):
            raise _DefinitionError(
                f"{label} has {len(axis.values)} {key[2]}s but {len(axis.for_bin)} ForBinQuery values"
            )
        picks = list_picks.get(key, column_picks)
        values, for_bin = (given and tuple(given[pick] for pick in picks) for given in (axis.values, axis.for_bin))
        return _Axis("column", values, for_bin)

    return {key: column(key, (key,)) for key in axes}


def _spell(enumerator: str) -> str:
    if enumerator in _SPELLINGS:
        return _SPELLINGS[enumerator]
    kind, _, name = enumerator.partition("_")
    return name.lower() if kind == "DT" else name.removeprefix("HASHTABLE_")


def _port_lines(name: str, port: _Port, dtypes: _Axis, formats: _Axis) -> Iterator[tuple[str, str]]:
    yield "name", name
    for key, values in (
        ("dtype", dtypes.values),
        ("for_bin_dtype", dtypes.for_bin),
        ("format", formats.values),
        ("for_bin_format", formats.for_bin),
        ("unknownshape_format", port.last.get("UnknownShapeFormat")),
    ):
        if values:
            yield key, ",".join(map(_spell, values))
    yield "shape", "all"
    param_type = _option(port.last["ParamType"]) if "ParamType" in port.last else "required"
    yield "paramType", "optional" if param_type == "virtual" else param_type
    if param_type == "virtual":
        yield "virtual", "true"
    if "ValueDepend" in port.last:
        yield "valueDepend", _option(port.last["ValueDepend"])
    if init_value := _init_value(name, port):
        yield "initValue", init_value
    if "OutputShapeDependOnCompute" in port.last:
        yield "outputShapeDependOnCompute", "true"


def _init_value(name: str, port: _Port) -> str:
    scalars = [_scalar(*fields) for fields in itertools.batched(port.last.get("InitValues", ()), 3, strict=True)]
    if "InitValue" in port.last:
        if scalars:
            raise _DefinitionError(f"{name!r} has both an integer InitValue and a typed one")
        if port.last["InitValue"] != ["0"]:
            raise _DefinitionError(
                f"the integer InitValue of {name!r} must be 0: write others as {{ScalarType, value}}"
            )
        return "0"
    if len(scalars) <= 1:
        return f'{{ "is_list" : false, {scalars[0]}}}' if scalars else ""
    dtypes = port.axes["dtype"].values
    if len(scalars) != len(dtypes):
        raise _DefinitionError(f"{name!r} has {len(dtypes)} dtypes but {len(scalars)} InitValue items")
    by_dtype: dict[str, str] = {}
    for dtype, scalar in zip(map(_spell, dtypes), scalars, strict=True):
        if by_dtype.setdefault(dtype, scalar) != scalar:
            raise _DefinitionError(f"{name!r} has two different InitValue items for {dtype}")
    # The toolkit's order is that of a hash table, which is usually this one.
    items = ", ".join(f'"{dtype}": {{ {scalar} }}' for dtype, scalar in reversed(by_dtype.items()))
    return f'{{ "is_list" : true, {items}}}'


def _scalar(type_number: str, integer: str, real: str) -> str:
    kind = _SCALAR_TYPES[int(type_number)]
    value = f"{float(real):f}" if "float" in kind else int(integer) % 2**64 if kind == "uint64" else integer
    return f'"type": "{kind}", "value": {value}'


def _attr_lines(calls: Calls) -> Iterator[tuple[str, str]]:
    optional = False
    kind, items = "Bool", ["false"]
    for method, *arguments in calls:
        if method == "AttrType":
            optional |= _option(arguments) == "optional"
        elif method == "Row":
            items.append(f"[{','.join(arguments)}]")
        else:
            kind, items = method, [f"{float(item):g}" for item in arguments] if "Float" in method else arguments
    yield "type", "str" if kind == "String" else kind[0].lower() + kind[1:]
    yield "value", "all"
    yield "paramType", "optional" if optional else "required"
    if optional:
        yield "defaultValue", f"[{','.join(items)}]" if kind.startswith("List") else items[0]


def _config_lines(op: _Op, config: _Config) -> Section:
    lines: Section = {}
    for method, *arguments in config.calls:
        if method == "Defaults":
            lines.update(_FLAGS.values())
        elif method == "ExtendCfgInfo":
            lines[arguments[0]] = arguments[1]
        else:
            lines[_FLAGS[method][0]] = arguments[0]
    if ["EnableFallBack"] in op.calls:
        lines.setdefault("aclnnSupport.value", "support_aclnn")
    lines.setdefault("prebuildPattern.value", "Opaque")
    if "jitCompile.flag" not in lines:
        lines.setdefault("coreType.value", "AiCore")
    lines.setdefault("opFile.value", snake_case(op.op))
    lines.setdefault("opInterface.value", snake_case(op.op))
    if groups := {name for _, *names in op.mc2 for name in names}:
        lines["mc2.ctx"] = ",".join(f"mc2_context_{index}" for index in range(len(groups)))
    return lines
