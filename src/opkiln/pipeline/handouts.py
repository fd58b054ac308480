"""What is written out for an op on a unit before it compiles: its adapter module, its shard files and its scripts."""

import os
import shlex

from ..engine.actions import DEPS, DUMP, OUT, WORK, locate, shell_word
from ..engine.files import Observer
from ..engine.sandbox import scratch_parent
from ..engine.steps import Made
from ..engine.tree import BUILD
from ..formats import adapter, binary_json
from ..project.model import Op
from ..project.request import Variant
from ..project.shards import Shard
from ..toolchains.driver_call import PARAMETERS
from .build import Build


def write_adapter(build: Build, op: Op, unit: str) -> Made:
    """Units that share an op file share its module, so each writes one that serves them all."""
    if (kernel := build.kernel(op, unit)) is None:
        return Made()
    kernels = [build.kernel(op, other) for other in op.targets if other == unit or not op.targets[other].problem]
    texts = {other.unit: other.adapter for other in kernels if other and other.op_file == kernel.op_file}
    return Made({build.paths.adapter(kernel): adapter.merge(texts).encode()}, warnings=[op.notice] * bool(op.notice))


def write_shard_files(build: Build, op: Op, unit: str, variant: Variant) -> Made:
    if (kernel := build.kernel(op, unit)) is None:
        return Made()
    paths, seen = build.paths, Observer(build.files)
    generated, name = binary_json.render(kernel.generated_json).encode(), f"{op.name}_binary.json"
    files = {f"{paths.generated(kernel)}/{name}": generated}
    copies = {os.path.basename(path): seen.read(path) for path in kernel.target.config_files}
    copies[name] = seen.read(kernel.target.binary_json) if kernel.target.binary_json else generated
    files |= {f"{paths.config_copy(kernel)}/{name}": data for name, data in copies.items()}
    for shard in kernel.shards:
        files[paths.parameters(shard)] = shard.parameters()
        files[paths.script(shard)] = _script(build, shard, variant).encode()
    return Made(files, facts=seen.facts)


def write_tool_paths(build: Build) -> None:
    """All that the scripts need to know of this machine, so that they are the same on every one."""
    places = build.site.places | {"root": os.getcwd(), "temporary": scratch_parent()}
    lines = [f"{_variable(name)}={shlex.quote(path)}" for name, path in places.items()]
    lines += [f"export {name}={shlex.quote(value)}" for name, value in build.site.env.items()]
    build.outputs.replace("memo:tool_paths", {build.paths.tool_paths: os.fsencode("\n".join(lines) + "\n")})


def _script(build: Build, shard: Shard, variant: Variant) -> str:
    call, paths = build.toolchain.call(shard, variant), build.paths

    def in_build(path: str) -> str:
        return '"$build"' + shlex.quote(path.removeprefix(paths.build))

    lines = [
        "#!/bin/sh",
        "# Repeats one compile by hand, from the staged sources, in a new folder that is kept.",
        "set -eu",
        'build=$(cd "$(dirname "$0")/../../../.." && pwd)',
        f". {in_build(paths.tool_paths)}",
        'scratch=$(mktemp -d "$temporary/opkiln-by-hand-XXXXXX") && cd "$scratch"',
        f"mkdir -p {BUILD}/tbe {OUT} {DUMP} {DEPS} {WORK}",
        'for entry in "$root"/*; do [ -e "${entry##*/}" ] || ln -s "$entry" .; done',
        f'cp -R "$build/tbe/ascendc" "$build/tbe/dynamic" {BUILD}/tbe',
        f"cp {in_build(paths.parameters(shard))} {PARAMETERS}",
        *(f"export {name}={shell_word(value, _variable)}" for name, value in call.env.items()),
        *(" ".join(shell_word(word, _variable) for word in command) for command in call.commands),
        f'echo "The outputs are in $scratch/{OUT}"',
    ]
    return "\n".join(lines) + "\n"


def _variable(place: str) -> str:
    return place.replace(" ", "_")


def command_line(build: Build, shard: Shard, variant: Variant) -> list[str]:
    """A shard's call as it would read if it ran in the build folder."""
    paths, kernel = build.paths, shard.kernel
    real = {
        PARAMETERS: paths.parameters(shard),
        OUT: paths.binaries(kernel),
        f"{BUILD}/tbe/": f"{paths.build}/tbe/",
    }
    places = {"asc_opc": "asc_opc"} | build.site.places
    words = []
    for word in build.toolchain.call(shard, variant).commands[0]:
        word = locate(word.replace("\0scratch\0/", ""), places)
        words.append(next((word.replace(old, new) for old, new in real.items() if old in word), word))
    return words
