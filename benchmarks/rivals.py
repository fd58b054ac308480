"""The same steps, inputs and number of outputs, for ninja and for stock doit. Their commands only touch."""

import json
from dataclasses import asdict, dataclass, field

_DODO = """
import json, pathlib
DOIT_CONFIG = {"reporter": "zero"}

def touch(targets):
    for path in map(pathlib.Path, targets):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()

def task_step():
    for number, edge in enumerate(json.loads(pathlib.Path("graph.json").read_text())):
        inputs = edge["inputs"] + edge["closure"]
        yield {"name": str(number), "file_dep": inputs, "targets": edge["outputs"], "actions": [touch]}
"""


@dataclass
class Edge:
    outputs: list[str]
    inputs: list[str]
    closure: list[str] = field(default_factory=list)  # the staged files that a shard reads


def edges(tree, ops):
    def staged(path):
        return path.replace("ops/", "out/tbe/ascendc/", 1).replace("/op_kernel", "")

    common = [str(path.relative_to(tree.root)) for path in sorted(tree.root.glob("ops/common/op_kernel/*"))]
    for files in (common, *(op.files for op in ops)):
        yield from (Edge([staged(path)], [f"../../{path}"]) for path in files)
    for op in ops:
        ini, adapter = f"out/ops/{op.name}.ini", f"out/tbe/dynamic/{op.name}.py"
        yield Edge([ini], [f"../../ops/{op.name}/op_host/{op.name}_def.cpp"])
        yield Edge([adapter], [ini])
        config, gen = f"out/tbe/config/ascend910b/{op.name}/{op.name}_binary", f"out/binary/ascend910b/gen/{op.name}"
        parameters = [f"{config}_high_performance.json_{number}" for number in range(op.shards)]
        scripts = [f"{gen}/{op.name}-{op.name}-{number}.sh" for number in range(op.shards)]
        yield Edge([f"{config}.json", f"{gen}/{op.name}_binary.json", *parameters, *scripts], [ini])
        folder = f"out/binary/ascend910b/bin/ascend910b/{op.name}"
        stems = [f"{folder}/{op.name}_{number:032}_high_performance" for number in range(op.shards)]
        for stem, parameter in zip(stems, parameters, strict=True):
            yield Edge([f"{stem}.o", f"{stem}.json"], [parameter, adapter], list(map(staged, op.closure)))
        yield Edge([f"out/config/{op.name}.json"], [f"{stem}.json" for stem in stems])
    yield Edge(["out/ops-info.ini", "out/ops-info.json"], [f"out/ops/{op.name}.ini" for op in ops])
    yield Edge(["out/binary_info_config.json"], [f"out/config/{op.name}.json" for op in ops])


def write_ninja(tree, ops):
    """An op's shards share one phony list of headers, which is the quickest form for ninja to load."""
    lines = [
        "rule touch\n  command = touch $out",
        "rule compile\n  command = [ ! -e $$HOME/started ] || : >> $$HOME/started/$$$$; touch $out",
    ]
    lists = {}
    for edge in edges(tree, ops):
        rule, inputs = "touch", " ".join(edge.inputs)
        if closure := " ".join(edge.closure):
            if closure not in lists:
                lists[closure] = f"headers{len(lists)}"
                lines.append(f"build {lists[closure]}: phony {closure}")
            rule, inputs = "compile", f"{inputs} | {lists[closure]}"
        lines.append(f"build {' '.join(edge.outputs)}: {rule} {inputs}")
    tree.write("rivals/ninja/build.ninja", "\n".join(lines) + "\n")
    return tree / "rivals/ninja"


def write_doit(tree, ops):
    tree.write("rivals/doit/graph.json", json.dumps([asdict(edge) for edge in edges(tree, ops)]))
    tree.write("rivals/doit/dodo.py", _DODO)
    return tree / "rivals/doit"
