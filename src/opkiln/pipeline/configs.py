"""The per-op configs and the index through which the runtime finds a binary. Made from records, never from listings."""

import json

from ..engine.steps import Made
from ..formats import index, op_config
from ..project.model import Op
from .build import Build
from .compiled import Compiled


def write_op_config(build: Build, op: Op, unit: str) -> Made:
    compiled = build.records.value(f"compile:{unit}:{op.name}", Compiled)
    if not compiled.kernel_jsons or build.request.split:  # a part must not look whole
        return Made(value=b"")
    kernels = [json.loads(build.files.read(path)) for path in compiled.kernel_jsons]
    config = op_config.render(unit, compiled.op_file, kernels).encode()
    return Made(
        {build.paths.op_config(unit, compiled.op_file): config}, index.summarise(unit, compiled.op_file, kernels)
    )


def write_index(build: Build, unit: str, op_configs: list[str]) -> Made:
    text, warnings = index.render(filter(None, (build.records.value(name, bytes) for name in op_configs)))
    return Made({build.paths.index(unit): text.encode()} if text else {}, warnings=[f"{unit}: {w}" for w in warnings])
