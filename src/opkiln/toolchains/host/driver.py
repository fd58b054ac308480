"""Compiles one shard for the CPU into K.o and K.json: the host toolchain's counterpart of asc_opc."""

import argparse
import functools
import hashlib
import json
import os
import re
import sys
from typing import Any

from ...engine.jobserver import Jobserver
from ...errors import KilnError
from ...formats import kernel_json
from . import NO_KEY_SELECTED, elf
from .compilers import Compilers
from .flags import compile_flags
from .variants import Variant, find_variants, probe_text, variant_text

_MODE_MACROS = {"high_performance": "-DHIGH_PERFORMANCE=1", "high_precision": "-DHIGH_PRECISION=1"}
_CUBE_TO_VECTOR = {
    "AIV_ONLY": "0:1",
    "MIX_AIV_1_0": "0:1",
    "AIC_ONLY": "1:0",
    "MIX_AIC_1_0": "1:0",
    "MIX_AIC_1_1": "1:1",
}


def main(arguments: list[str]) -> int:
    try:
        build(_parse(arguments))
    except (KilnError, OSError) as error:
        print(error, file=sys.stderr)
        return 1
    return 0


def _parse(arguments: list[str]) -> argparse.Namespace:
    # Left to find its own width and colours, argparse imports more than the rest of the driver does.
    formatter = functools.partial(argparse.HelpFormatter, width=100)
    parser = argparse.ArgumentParser(
        "driver", description=__doc__, formatter_class=formatter, color=False, allow_abbrev=False
    )
    parser.add_argument("source")
    for name in ("main_func", "input_param", "output", "work", "deps", "unit", "cxx"):
        parser.add_argument(f"--{name}", required=True)
    parser.add_argument("--dump", default=".")
    parser.add_argument("--impl_mode", default="high_performance,optional")
    parser.add_argument("--simplified_key_mode", type=int)
    parser.add_argument("--tiling_key", type=lambda text: {int(key) for key in text.split(",")})
    parser.add_argument("--op_debug_config", type=lambda text: text.split(","), default=[])
    parser.add_argument("--kernel-template-input", default="")
    split = arguments.index("--") if "--" in arguments else len(arguments)
    return parser.parse_args(arguments[:split], argparse.Namespace(flags=arguments[split + 1 :]))


def build(options: argparse.Namespace) -> None:
    op_type, entry = _read_shard(options.input_param)
    name = entry["bin_filename"]
    _check_names(options, name)
    impl_mode = entry.get("impl_mode") or options.impl_mode
    flags = [*kernel_json.macros(entry), "-DDETERMINISTIC_MODE=1"]
    flags += [_MODE_MACROS[mode] for mode in impl_mode.split(",") if mode in _MODE_MACROS][:1]
    flags = compile_flags(options.unit, options.op_debug_config, [*flags, *options.flags])
    compilers = Compilers(Jobserver.inherited())

    def job(step: str, text: str, action: list[str], output: str) -> tuple[list[str], str]:
        # Read from standard input, the text has no path of its own for the object to record.
        _write(path := f"{options.work}/{step}.cpp", os.fsencode(text))
        depfile = ["-MD", "-MF", f"{options.deps}/{step}.d"]
        return [options.cxx, *flags, *action, *depfile, "-o", output, "-x", "c++", "-"], path

    probe = f"{options.work}/probe.i"
    compilers.run([job("probe", probe_text(options.source, options.main_func, entry), ["-E", "-w"], probe)])
    found = find_variants(os.fsdecode(_read(probe)), options.source, options.main_func, options.kernel_template_input)
    variants = {f"{name}_{each.key}": each for each in found if each.key in (options.tiling_key or [each.key])}
    if not variants:
        print(NO_KEY_SELECTED)
        return

    dumps, compiles, objects = [], [], {}
    for symbol, variant in variants.items():
        text = variant_text(options.source, options.main_func, variant, symbol)
        objects[symbol] = f"{options.work}/key_{variant.key}.o"
        compiles.append(job(f"key_{variant.key}", text, ["-c", f"-frandom-seed={symbol}"], objects[symbol]))
        if "dump_cce" in options.op_debug_config:
            dumps.append(job(f"dump_{variant.key}", text, ["-E", "-w"], f"{options.dump}/{symbol}.i"))
    compilers.run(dumps + compiles)

    image = _link(objects, options, compilers)
    support = kernel_json.support_info(op_type, entry, impl_mode, options.simplified_key_mode)
    _write(f"{options.output}/{name}.o", image)
    _write(f"{options.output}/{name}.json", json.dumps(_describe(entry, variants, image, support), indent=2).encode())


def _read_shard(path: str) -> tuple[str, dict[str, Any]]:
    try:
        shard = json.loads(_read(path))
    except ValueError as error:
        raise KilnError(f"not valid JSON: {error}", file=path) from error
    match shard:
        case {"op_type": str(op_type), "op_list": [{"bin_filename": str()} as entry]}:
            return op_type, dict(entry)
    raise KilnError("a shard needs an op_type, and an op_list of one entry with a bin_filename", file=path)


def _check_names(options: argparse.Namespace, name: str) -> None:
    """All three are written into C++ text."""
    if not re.fullmatch(r"[A-Za-z_][\w.]*", name, re.ASCII):
        raise KilnError(f"bin_filename {name!r} cannot name a symbol", remedy="Use letters, digits and underscores.")
    if not options.main_func.isidentifier():
        raise KilnError(f"{options.main_func!r} cannot name a kernel function", remedy="Check opInterface.value.")
    if re.search(r'["\r\n]', options.source):
        raise KilnError("C++ cannot include a path with a quote or a line break", file=options.source)


def _link(objects: dict[str, str], options: argparse.Namespace, compilers: Compilers) -> bytes:
    for symbol, path in objects.items():
        _write(path, elf.isolate(_read(path), symbol))
    if len(objects) == 1:
        return _read(*objects.values())
    linked = f"{options.work}/linked.o"
    command = [options.cxx, "-r", "-nostdlib", "-Wl,--build-id=none", *objects.values(), "-o", linked]
    compilers.run([(command, os.devnull)])
    return _read(linked)


def _describe(
    entry: dict[str, Any], variants: dict[str, Variant], image: bytes, support: dict[str, Any]
) -> dict[str, Any]:
    tensors = len(entry.get("inputs") or []) + len(entry.get("outputs") or [])
    return {
        "binFileName": entry["bin_filename"],
        "binFileSuffix": ".o",
        "blockDim": -1,
        "intercoreSync": 0,
        "kernelName": entry["bin_filename"],
        "memoryStamping": [],
        "opParaSize": elf.largest_symbol(image, "opkiln_tiling_size") + 8,
        "parameters": [None] * (tensors + 1),  # and the workspace
        "sha256": hashlib.sha256(image).hexdigest(),
        "workspace": {"num": 1, "size": [-1], "type": [0]},
        **_cores(variants),
        **{
            key: support[key]
            for key in ("optionalInputMode", "optionalOutputMode", "dynamicParamMode")
            if key in support
        },
        "compileInfo": {},
        "supportInfo": support,
        "toolchain": "host",
    }


def _cores(variants: dict[str, Variant]) -> dict[str, Any]:
    """The kind of core that the kernel declares, and its list of keys."""
    kernels: list[dict[str, Any]] = [{"kernelName": symbol} for symbol in variants]
    types = {variant.kernel_type for variant in variants.values()}
    if types <= {"AIV_ONLY", "VECTORCORE"}:
        cores = {"coreType": "VectorCore", "core_type": "AIV", "magic": "RT_DEV_BINARY_MAGIC_ELF_AIVEC"}
    elif types <= {"AIC_ONLY", "AICORE"}:
        cores = {"coreType": "AiCore", "core_type": "AIC", "magic": "RT_DEV_BINARY_MAGIC_ELF_AICUBE"}
    else:
        ratio = _CUBE_TO_VECTOR.get(types.pop(), "1:2") if len(types) == 1 else "tilingKey"
        cores = {"coreType": "MIX", "magic": "RT_DEV_BINARY_MAGIC_ELF", "taskRation": ratio}
        if ratio == "tilingKey":
            for kernel, variant in zip(kernels, variants.values(), strict=True):
                kernel |= {"tilingKey": variant.key, "taskRation": _CUBE_TO_VECTOR.get(variant.kernel_type, "1:2")}
    return {**cores, "kernelList": kernels}


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _write(path: str, content: bytes) -> None:
    with open(path, "wb") as file:
        file.write(content)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
