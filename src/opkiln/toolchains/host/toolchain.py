"""The `host` toolchain: kernels as objects for this CPU, from the machine's C++ compiler."""

import os

import msgspec

from ...engine.actions import DEPS, DUMP, OUT, WORK, Action, Site, place
from ...engine.files import Observer
from ...engine.records import Records
from ...formats import kernel_json
from ...project.model import Op
from ...project.request import Variant
from ...project.shards import Shard
from .. import Extras, cxx, driver_call, installation, programs
from ..driver_call import COMMON, PARAMETERS
from . import NO_KEY_SELECTED

_DRIVER = "host driver"
_DRIVER_IMPORTS = ("formats/kernel_json.py", "formats/binary_json.py", "formats/op_config.py", "formats/ops_info.py")


class Host:
    name = "host"
    driver = cxx.TOOL

    def __init__(self, compiler: cxx.Cxx, records: Records) -> None:
        self.cxx = compiler
        self.keyed_env = compiler.env | {"CXX": " ".join(compiler.flags)}
        self.site = compiler.site | records.remember("memo:host", installation(), Site, _survey)

    def describe(self, op: Op) -> None:
        return None

    def call(self, shard: Shard, variant: Variant) -> Action:
        kernel = shard.kernel
        variant, search = driver_call.with_target(variant, kernel), driver_call.kernel_search(kernel)
        command = (
            *(place("python"), "-I", "-m", f"{__package__}.driver", search.sources[0]),
            *(f"--main_func={kernel.main_func}", f"--input_param={PARAMETERS}", f"--unit={kernel.unit}"),
            *(f"--output={OUT}", f"--work={WORK}", f"--deps={DEPS}", f"--dump={DUMP}", f"--cxx={cxx.CXX}"),
            *driver_call.shard_flags(shard),
            *driver_call.variant_flags(variant),
            *("--", *self.cxx.flags, *_renamed_macros(shard), f"-I{COMMON}", *driver_call.compiler_options(kernel)),
        )
        no_key = NO_KEY_SELECTED if variant.tiling_keys else ""
        return Action(
            (command,), (cxx.TOOL, _DRIVER), search, env=self.cxx.env, inherits_env=True, nothing_to_do=no_key
        )

    def compile(self, shard: Shard, variant: Variant, extras: Extras, seen: Observer) -> Action:
        call = self.call(shard, variant)
        maps = [flag for prefix in ("", "./") for flag in driver_call.source_map_flags(extras.source_map, prefix)]
        command = (*call.commands[0], *cxx.REPRODUCIBLE, *maps)
        files, notes = {PARAMETERS: shard.parameters()}, self.cxx.env_notes | extras.listings
        return msgspec.structs.replace(call, commands=(command,), files=files, notes=notes)

    def check_log(self, log: str) -> None:
        """The host driver's exit status can be trusted."""


def _renamed_macros(shard: Shard) -> list[str]:
    """The driver sees only the entry, which may name its tensors otherwise than the definition does."""
    if not shard.kernel.own_json:
        return []
    known = kernel_json.macros(shard.entry)
    return [macro for macro in kernel_json.macros(shard.entry, shard.kernel.section) if macro not in known]


def _survey(seen: Observer) -> Site:
    """The driver by its code. Its headers are known from the depfiles."""
    package, here = installation()["opkiln"], os.path.dirname(__file__)
    own = [f"{here}/{name}" for name in sorted(os.listdir(here)) if name.endswith(".py")]
    code = [*own, *(f"{package}/{path}" for path in _DRIVER_IMPORTS)]
    return Site(tools={_DRIVER: programs.identity(code, seen)})
