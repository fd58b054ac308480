"""From a kernel's preprocessed text to its tiling keys, and the translation unit that compiles each of them."""

import re
from typing import Any, NamedTuple

from ...errors import KilnError
from ...formats.binary_json import first_tensor, normal_dtype
from ...formats.ops_info import DTYPES, FORMATS
from .marks import Mark, find_marks
lazy from . import template_keys

_KERNEL_TYPES = {  # in the numbering of template tiling keys
    0: "AIV_ONLY",
    1: "AIC_ONLY",
    4: "MIX_AIV_1_0",
    5: "MIX_AIC_1_0",
    6: "MIX_AIC_1_1",
    7: "MIX_AIC_1_2",
    8: "AICORE",
    9: "VECTORCORE",
    10: "MIX_AICORE",
    11: "MIX_VECTOR_CORE",
}


class Variant(NamedTuple):
    key: int
    kernel_type: str  # KERNEL_TYPE_*, without that prefix
    template_arguments: str  # with their brackets; empty if the entry function is no template
    tiling_structs: list[tuple[str, str]]  # (preprocessor condition, struct); the first that holds is this key's


def probe_text(source: str, function: str, entry: dict[str, Any]) -> str:
    """The kernel, then the dtype and format numbers of its tensors, to which template keys can be tied."""
    lines = ["#define OPKILN_PROBE", *_include(source, function)]
    for side in ("inputs", "outputs"):
        for slot in entry.get(side, ()):
            tensor = first_tensor(slot)
            numbers = f"{DTYPES[normal_dtype(tensor['dtype'])]}, {FORMATS.get(tensor['format'])}" if tensor else ""
            lines.append(f"opkiln_mark_{side}({numbers})")
    return "\n".join(lines) + "\n"


def find_variants(preprocessed: str, source: str, function: str, template_selection: str) -> list[Variant]:
    if not re.search(rf"\b{_renamed(function)}\s*\(", preprocessed):
        raise KilnError(
            f"there is no kernel function {function}",
            file=source,
            remedy="Give the function that name, or set opInterface.value in the op's definition.",
        )
    marks = find_marks(preprocessed)
    default_type = next((_kernel_type(mark) for mark in marks["default_type"]), "AIV_ONLY")
    structs = [_conditional_struct(mark) for mark in marks["key_struct"]]
    structs += [("1", mark.text) for mark in marks["default_struct"][:1]]
    if marks["fields"]:
        variants = [
            Variant(
                key,
                default_type if kernel_type is None else _KERNEL_TYPES.get(kernel_type, default_type),
                f"<{arguments}>",
                [("1", struct)] if struct else structs,
            )
            for key, arguments, struct, kernel_type in template_keys.instances(marks, template_selection)
        ]
        if not variants and not template_selection:
            raise marks["groups"][0].error("no template tiling key fits the dtypes and formats of this shard")
    else:
        types = {mark.key(mark.text.rpartition(",")[0]): _kernel_type(mark) for mark in marks["key_type"]}
        keys = dict.fromkeys(mark.key(mark.text) for mark in marks["key"]) or [0]
        variants = [Variant(key, types.get(key, default_type), "", structs) for key in keys]
    if marks["needs_struct"] and not all(variant.tiling_structs for variant in variants):
        raise marks["needs_struct"][0].error(
            "GET_TILING_DATA has no struct, and the host toolchain cannot read one from a tiling library",
            "Declare the struct in op_kernel/ and name it with REGISTER_TILING_DEFAULT, or use the cann toolchain.",
        )
    return variants


def variant_text(source: str, function: str, variant: Variant, symbol: str) -> str:
    """The kernel with its key fixed, then the function that callers of the object use."""
    lines = [f"#define TILING_KEY_VAR {variant.key}UL"]
    for condition, struct in variant.tiling_structs:
        lines += [
            f"#if !defined(OPKILN_TILING_STRUCT) && ({condition})",
            f"#define OPKILN_TILING_STRUCT {struct}",
            "#endif",
        ]
    lines += [
        *_include(source, function),
        'extern "C" __attribute__((visibility("default")))',
        f'void opkiln_entry(void* const*, uint32_t, uint32_t) __asm__("{symbol}");',
        "void opkiln_entry(void* const* opkiln_addresses, uint32_t opkiln_block, uint32_t opkiln_blocks) {",
        "    opkiln_set_block(opkiln_block, opkiln_blocks);",
        f"    opkiln_host::Launch(&{function}{variant.template_arguments}, opkiln_addresses);",
        "}",
    ]
    return "\n".join(lines) + "\n"


def _include(source: str, function: str) -> list[str]:
    return [f"#define {function} {_renamed(function)}", f'#include "{source}"']


def _renamed(function: str) -> str:
    """As on the device, so that a kernel may be called `exp` or `abs`."""
    return f"{function}_tilingkey"


def _kernel_type(mark: Mark) -> str:
    return mark.text.rpartition("KERNEL_TYPE_")[2]


def _conditional_struct(mark: Mark) -> tuple[str, str]:
    if parts := re.fullmatch(r'"([^"]+)" ?, ?(.+)', mark.text):
        return parts[1], parts[2]
    raise mark.error("REGISTER_TILING_FOR_TILINGKEY takes a quoted condition and a struct")
