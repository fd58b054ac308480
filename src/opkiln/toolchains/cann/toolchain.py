"""The `cann` toolchain: the toolkit's op_build for definitions, and its asc_opc for kernels."""

import json
import re
from typing import Any

import msgspec

from ...engine.actions import DEPS, DUMP, OUT, SCRATCH, WORK, Action, place
from ...engine.files import Observer
from ...engine.records import Records
from ...engine.tree import BUILD
from ...errors import KilnError
from ...formats import ops_info
from ...project import chips
from ...project.model import Op
from ...project.request import Variant
from ...project.settings import Settings
from ...project.shards import Kernel, Shard
from .. import CANN_VARIABLES, Extras, cxx, driver_call
from ..driver_call import PARAMETERS
from ..opdef import describe
from . import launcher, toolkit

TOOLKIT = place("toolkit")
HOST_INCLUDE_FLAGS = tuple(
    f"-I{TOOLKIT}/{folder}"
    for folder in ("include", "include/exe_graph", "include/external", "pkg_inc", "pkg_inc/base", "pkg_inc/op_common")
)
_API_PREFIXES = {"aclnn": "aclnn", "aclnn_inner": "aclnnInner", "aclnn_exclude": "aclnnExc"}
_TBE = "op_impl/ai_core/tbe"
# The driver gets folders of its own in place of the installed packages, which could otherwise supply their own op.
_OPP, _CUSTOM = f"{BUILD}/opp", f"{BUILD}/custom"
_UNREGISTERED_STRUCT = re.compile(r"\[ERROR\].*(?:regist\w* tiling struct|tiling struct.* regist)", re.IGNORECASE)
_NO_SUCH_KEY = "None of the given tiling keys are in the supported list"


class Cann:
    name = "cann"
    driver = "asc_opc"

    def __init__(
        self,
        compiler: cxx.Cxx,
        settings: Settings,
        records: Records,
        environment: dict[str, str],
        *,
        fresh: bool = False,
    ) -> None:
        self.cxx = compiler
        tools = toolkit.find(settings.build.toolkit, environment, records)
        self.site = compiler.site | tools | launcher.site(tools, settings, records, fresh=fresh)
        self._settings = settings
        self._env = {name: environment[name] for name in CANN_VARIABLES if name in environment}
        self._units = ";".join(settings.project.units)
        self.keyed_env = compiler.env | self._env | {"CXX": " ".join(compiler.flags), "units": self._units}
        self.keyed_env |= launcher.keyed_env(settings)
        self._built_in: dict[str, dict[str, Any]] = {}

    def describe(self, op: Op) -> Action | None:
        if "op_build" in self.site.missing:
            return None
        flags = ["-std=c++17", "-O0", "-w", "-fPIC", "-fno-common", "-D_GLIBCXX_USE_CXX11_ABI=0"]
        flags += (*HOST_INCLUDE_FLAGS, *self.cxx.include_flags)
        objects = [f"{WORK}/{number}.o" for number in range(len(op.definitions))]
        libraries = [name for name in toolkit.LIBRARIES if f"lib{name}" in self.site.tools]
        link = (f"-L{TOOLKIT}/lib64", *(f"-l{name}" for name in libraries), "-lpthread")
        commands = [
            (cxx.CXX, *self.cxx.flags, *flags, "-c", f"./{source}", "-MD", "-MF", f"{DEPS}/{number}.d", "-o", output)
            for number, (source, output) in enumerate(zip(op.definitions, objects, strict=True))
        ]
        commands.append((cxx.CXX, *self.cxx.flags, "-shared", *objects, *link, "-o", f"{WORK}/libdefinition.so"))
        commands.append((place("op_build"), f"{SCRATCH}/{WORK}/libdefinition.so", f"{SCRATCH}/{OUT}"))
        env = {
            "OPS_PROTO_SEPARATE": "1",
            "OPS_PROJECT_NAME": _API_PREFIXES[op.group],
            "OPS_ACLNN_GEN": str(int(op.group != "aclnn_exclude")),
            "OPS_PRODUCT_NAME": self._units,
            "ASCEND_SLOG_PRINT_TO_STDOUT": "1",
        }
        tools = (cxx.TOOL, "op_build", "headers", *(f"lib{name}" for name in libraries))
        search = describe.search([op], self.cxx)
        return Action(tuple(commands), tools, search, env=self.cxx.env | env, notes=self.cxx.notes)

    def call(self, shard: Shard, variant: Variant) -> Action:
        kernel = shard.kernel
        variant = driver_call.with_target(variant, kernel)
        keeps_scratch = any(word.startswith("dump_") for word in variant.debug)
        command = (
            *(place("asc_opc"), f"{SCRATCH}/{_adapter(kernel)}", f"--main_func={kernel.main_func}"),
            *(f"--input_param={SCRATCH}/{PARAMETERS}", f"--soc_version={chips.soc_version(kernel.unit)}"),
            *(f"--output={SCRATCH}/{OUT}", f"--debug_dir={SCRATCH}/{DUMP if keeps_scratch else WORK}"),
            *(*driver_call.shard_flags(shard), "--op_mode=dynamic", *driver_call.variant_flags(variant)),
        )
        env = self._env | {
            "ASCEND_OPP_PATH": f"{SCRATCH}/{_OPP}",
            "ASCEND_CUSTOM_OPP_PATH": f"{SCRATCH}/{_CUSTOM}",
            "ASCEND_SLOG_PRINT_TO_STDOUT": "1",
            "BIN_FILENAME_HASHED": "1",
            "TILINGKEY_PAR_COMPILE": "1",
        }
        no_key = _NO_SUCH_KEY if variant.tiling_keys else ""
        return Action(
            (command,), toolkit.DRIVER_TOOLS, driver_call.kernel_search(kernel), env=env, nothing_to_do=no_key
        )

    def compile(self, shard: Shard, variant: Variant, extras: Extras, seen: Observer) -> Action:
        kernel, call = shard.kernel, self.call(shard, variant)
        notes = {"the compiler options": " ".join(driver_call.compiler_options(kernel)) or "none"} | extras.listings
        flags = list(cxx.REPRODUCIBLE)
        for prefix in (f"{SCRATCH}/", f"{SCRATCH}/{BUILD}/tbe/dynamic/../../../"):
            flags += driver_call.source_map_flags(extras.source_map, prefix)
        if extras.source_map or self._env.get("ASCENDC_COV") == "1":
            notes["the toolkit's place"] = self.site.places.get("toolkit", "")  # a debugger must find its headers
        else:
            flags.append(f"-ffile-prefix-map={TOOLKIT}=/usr/local/Ascend/cann")
        files = {
            PARAMETERS: shard.parameters(),
            _adapter(kernel): kernel.adapter.encode(),
            launcher.PATH: launcher.script(flags),
            **self._installed_files(kernel, seen),
        }
        borrowed = {}
        if extras.tiling:
            borrowed[f"{_CUSTOM}/{_TBE}/op_tiling/liboptiling.so"] = extras.tiling.path
            notes["the layout of the tiling data"] = "#" + extras.tiling.identity
        env, tools = call.env | launcher.env(shard.name, self._settings, extras.listings), (*call.tools, launcher.TOOL)
        headers = tuple(f"{TOOLKIT}/{folder}" for folder in toolkit.HEADER_FOLDERS)
        return msgspec.structs.replace(
            call, tools=tools, files=files, env=env, notes=notes, borrowed=borrowed, unreported=headers
        )

    def _installed_files(self, kernel: Kernel, seen: Observer) -> dict[str, bytes]:
        """All that the driver is shown of the toolkit's own ops: its record of this one, if it still fits."""
        opp = self.site.places.get("opp", "")
        files = {f"{_OPP}/vendors/config.ini": b"load_priority=\n"}
        if seen.is_file(f"{opp}/scene.info"):
            files[f"{_OPP}/scene.info"] = seen.read(f"{opp}/scene.info")
        info = f"built-in/{_TBE}/config/{kernel.unit}/aic-{kernel.unit}-ops-info.json"
        if seen.is_file(path := f"{opp}/{info}"):
            if (fact := seen.fact(path)) not in self._built_in:
                try:
                    self._built_in[fact] = json.loads(seen.read(path))
                except ValueError as error:
                    raise KilnError(f"is not valid JSON: {error}", file=path) from None
            record = self._built_in[fact].get(kernel.type)
            if record and _signature(record) == _signature(ops_info.record(kernel.section)):
                files[f"{_OPP}/{info}"] = json.dumps({kernel.type: record}).encode()
        return files

    def check_log(self, log: str) -> None:
        if _UNREGISTERED_STRUCT.search(log):
            raise KilnError("no tiling struct is registered for it")


def _adapter(kernel: Kernel) -> str:
    return f"{BUILD}/tbe/dynamic/{kernel.op_file}.py"


def _signature(record: dict[str, Any]) -> dict[str, object]:
    """The driver would bend an op's tensors and attributes to fit these."""
    tensors = {key: port.get("paramType") for key, port in record.items() if re.fullmatch(r"(?:in|out)put\d+", key)}
    return tensors | {"attr": record.get("attr")}
