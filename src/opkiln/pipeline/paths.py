"""Where everything goes in the build folder: the places that the tree's own CMake uses."""

from msgspec import Struct

lazy from ..project.shards import Kernel, Shard

STAGED = "tbe/ascendc"
_GROUP_FOLDERS = {"aclnn": "", "aclnn_inner": "/inner", "aclnn_exclude": "/exc"}


class Paths(Struct, frozen=True):
    build: str

    @property
    def state(self) -> str:
        return f"{self.build}/.opkiln"

    @property
    def journal(self) -> str:
        return f"{self.state}/last-build.json"

    @property
    def tool_paths(self) -> str:
        return f"{self.state}/tools.sh"

    def staged(self, below: str = "") -> str:
        return f"{self.build}/{STAGED}/{below}".rstrip("/")

    def autogen(self, group: str) -> str:
        return f"{self.build}/autogen{_GROUP_FOLDERS[group]}"

    def group_ini(self, group: str, unit: str) -> str:
        return f"{self.autogen(group)}/aic-{unit}-ops-info.ini"

    def merged_ini(self, unit: str) -> str:
        return f"{self.build}/tbe/config/aic-{unit}-ops-info.ini"

    def ops_info(self, unit: str, suffix: str) -> str:
        return f"{self.build}/tbe/op_info_cfg/ai_core/{unit}/aic-{unit}-ops-info{suffix and '-' + suffix}.json"

    def proto(self, suffix: str) -> str:
        """Without its .h or .cpp."""
        return f"{self.build}/tbe/graph/ops_proto{suffix and '_' + suffix}"

    def adapter(self, kernel: Kernel) -> str:
        return f"{self.build}/tbe/dynamic/{kernel.op_file}.py"

    def config_copy(self, kernel: Kernel) -> str:
        return f"{self.build}/tbe/config/{kernel.unit}/{kernel.op.name}"

    def parameters(self, shard: Shard) -> str:
        return f"{self.config_copy(shard.kernel)}/{_shard_file(shard)}"

    def generated(self, kernel: Kernel) -> str:
        return f"{self.build}/binary/{kernel.unit}/gen/{kernel.op.name}"

    def script(self, shard: Shard) -> str:
        kernel = shard.kernel
        number = kernel.target.modes.index(shard.mode) * len(kernel.shards) // len(kernel.target.modes) + shard.number
        return f"{self.generated(kernel)}/{kernel.type}-{kernel.op_file}-{number}.sh"

    def bin(self, unit: str) -> str:
        return f"{self.build}/binary/{unit}/bin"

    def binaries(self, kernel: Kernel) -> str:
        return f"{self.bin(kernel.unit)}/{kernel.unit}/{kernel.op_file}"

    def dumps(self, unit: str) -> str:
        return f"{self.bin(unit)}/kernel_metas"

    def shard_log(self, shard: Shard) -> str:
        return f"{self.bin(shard.kernel.unit)}/build_logs/{_shard_file(shard)}.log"

    def log(self, step: str) -> str:
        return f"{self.state}/logs/{step.replace(':', '.')}.log"

    def op_config(self, unit: str, op_file: str) -> str:
        return f"{self.bin(unit)}/config/{unit}/{op_file}.json"

    def index(self, unit: str) -> str:
        return self.op_config(unit, "binary_info_config")


def _shard_file(shard: Shard) -> str:
    return f"{shard.kernel.op.name}_binary_{shard.mode.suffix}.json_{shard.number}"
