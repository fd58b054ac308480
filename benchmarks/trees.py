"""Generated operator trees, shaped like the real ones: about ten shards to an op, and about ten files to a closure."""

import hashlib
import os
import random
import subprocess
from dataclasses import dataclass
from pathlib import Path

from support.toolkit import ARCH, write_program
from support.trees import Tree, definition, kernel

OBJECT_BYTES = 20_000
DTYPES = "FLOAT16 FLOAT BF16 INT8 UINT8 INT16 UINT16 INT32 UINT32 INT64 UINT64 DOUBLE BOOL COMPLEX64 COMPLEX128".split()  # noqa: SIM905
_COMMON_HEADERS = 60
_FILLER = "".join(f"inline int filler_{line}(int value) {{ return value + {line}; }}\n" for line in range(60))


@dataclass
class GeneratedOp:
    name: str
    shards: int
    keys: int
    files: list[str]  # its own kernel sources
    closure: list[str]  # all that its kernel includes
    exported: set[str]  # the closure of its first header, which siblings include


def make_toolkit(home):
    script = (Path(__file__).parent / "asc_opc.sh").read_text().replace("${SIZE}", str(OBJECT_BYTES))
    digest = hashlib.sha256(b"0" * OBJECT_BYTES).hexdigest()
    write_program(home / ARCH / "bin/asc_opc", script.replace("$DIGEST", digest))
    (home / "include").mkdir(exist_ok=True)
    (home / "include/kernel_operator.h").write_text("")
    return home


def generate(folder, shards, seed=1):
    """The tree, in a git repository, and its ops. One op in seven includes a sibling's header."""
    chance, tree = random.Random(seed), Tree(folder, make_toolkit(folder / "toolkit"))
    common = {}
    for number in range(_COMMON_HEADERS):
        includes = [f"ops/common/op_kernel/base_{chance.randrange(number)}.h"] if number else []
        _header(tree, f"ops/common/op_kernel/base_{number}.h", includes, common)
    ops, left = [], shards
    while left:
        name, count = f"op{len(ops):04}", min(left, chance.randint(5, 15))
        own, closures = (
            [f"ops/{name}/op_kernel/{name}_part{part}.h" for part in range(chance.randint(1, 5))],
            dict(common),
        )
        for path in own:
            _header(tree, path, chance.sample(sorted(common), chance.randint(0, 1)), closures)
        includes, closure = [os.path.basename(path) for path in own], {path for each in own for path in closures[each]}
        if ops and chance.random() < 1 / 7:
            sibling = chance.choice(ops)
            includes.append(f"../{sibling.name}/{os.path.basename(sibling.files[1])}")
            closure |= sibling.exported
        keys, entry = min(40, int(chance.paretovariate(1.1))), f"ops/{name}/op_kernel/{name}.cpp"
        tree.write(entry, kernel(name, includes, range(keys), "REGISTER_TILING_DEFAULT(Tiling);"))
        tree.write(f"ops/{name}/op_host/{name}_def.cpp", definition(name, DTYPES[:count]))
        ops.append(GeneratedOp(name, count, keys, [entry, *own], [entry, *sorted(closure)], closures[own[0]]))
        left -= count
    tree.write("ops.toml", '[project]\nops = ["ops/*"]\nname = "bench"\n')
    tree.write(".gitignore", "build\nrivals\n__pycache__\n")
    tree.run("init")
    identity = "-c", "user.name=bench", "-c", "user.email=bench@example.org", "-c", "gc.auto=0"
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Generated"]):
        subprocess.run(["git", *identity, *words], cwd=tree.root, check=True)
    return tree, ops


def _header(tree, path, includes, closures):
    tree.write(
        path, "#pragma once\n" + "".join(f'#include "{os.path.basename(each)}"\n' for each in includes) + _FILLER
    )
    closures[path] = {path}.union(*(closures[each] for each in includes))
