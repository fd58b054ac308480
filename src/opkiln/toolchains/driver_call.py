"""What the two kernel drivers, the vendor's and the host's, are both told about a shard."""

import json
from functools import cache

from ..engine.includes import Search
from ..engine.tree import BUILD
from ..project.request import Variant
from ..project.shards import Kernel, Shard

STAGED = f"{BUILD}/tbe/ascendc"
COMMON = f"{STAGED}/common"
PARAMETERS = f"{BUILD}/shard.json"  # one name for all, so that a shard's place in its list is not in its key


def with_target(variant: Variant, kernel: Kernel) -> Variant:
    """The command line's flags, over those that the tree gives the op."""
    debug = tuple(dict.fromkeys((*variant.debug, *kernel.target.debug)))
    return Variant(debug, variant.tiling_keys or kernel.target.tiling_keys, variant.template_input)


def shard_flags(shard: Shard) -> list[str]:
    key_mode = shard.kernel.target.key_mode
    return [f"--impl_mode={shard.mode.flag}", *([] if key_mode is None else [f"--simplified_key_mode={key_mode}"])]


def variant_flags(variant: Variant) -> list[str]:
    values = {
        "op_debug_config": ",".join(variant.debug),
        "tiling_key": ",".join(map(str, variant.tiling_keys)),
        "kernel-template-input": variant.template_input,
    }
    return [f"--{name}={value}" for name, value in values.items() if value]


def compiler_options(kernel: Kernel) -> tuple[str, ...]:
    """Every flag that the tree gives the op's compiler."""
    return (*kernel.target.options, *_options_for(kernel.target.compile_option, kernel.unit))


@cache
def _options_for(compile_option: str, unit: str) -> tuple[str, ...]:
    by_unit = json.loads(compile_option).get("compile_options", {})
    return (*by_unit.get("__ALL__", ()), *by_unit.get(unit, ()))


def kernel_search(kernel: Kernel) -> Search:
    search = Search((f"{STAGED}/{kernel.source}",), (COMMON,), widen_to=(STAGED,))
    return search.with_flags(compiler_options(kernel))


def source_map_flags(source_map: dict[str, str], prefix: str) -> list[str]:
    """Name the user's own files in debug information. Inner folders come last, as every compiler then prefers them."""
    pairs = sorted(source_map.items())
    return [f"-ffile-prefix-map={prefix}{staged}={own}" for staged, own in pairs if "=" not in own]
