"""Small operator trees, and the real commands run in them."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from .toolkit import Control

PROGRAMS = Path(sys.executable).parent
REPOSITORY = Path(__file__).resolve().parents[2]
UNIT = "ascend910b"
_OUR_VARIABLES = re.compile(
    r"OPKILN_(?!TEST)|ASCEND|AWS_|XDG_CACHE_HOME|MAKEFLAGS|CXX$|HI_PYTHON|DOIT_|PYTHONDONTWRITE"
)


def type_of(op):
    return op.title().replace("_", "")


def definition(op, dtypes=("FLOAT16", "FLOAT"), units=(UNIT,), more=""):
    types = ", ".join(f"ge::DT_{dtype}" for dtype in dtypes)
    port = f".ParamType(REQUIRED).DataType({{{types}}}).Format({{{', '.join(['ge::FORMAT_ND'] * len(dtypes))}}});"
    configs = "".join(f'        this->AICore().AddConfig("{unit}");\n' for unit in units)
    return f"""#include "register/op_def_registry.h"
namespace ops {{
class {type_of(op)} : public OpDef {{
public:
    explicit {type_of(op)}(const char* name) : OpDef(name) {{
        this->Input("x"){port}
        this->Output("y"){port}
        {more}
{configs}    }}
}};
OP_ADD({type_of(op)});
}}
"""


def only_for(c_type, lines):
    """Preprocessor lines that count only in the shard of this type."""
    macros = f"#define JOINED(a, b) a##b\n#define IS(type) JOINED(IS_, type)\n#define IS_{c_type} 1\n"
    return f"{macros}#if IS(DTYPE_X)\n{lines}#endif\n"


def kernel(op, includes=(), keys=(1,), body=""):
    """Valid for the host toolchain, and for the stand-in."""
    lines = "".join(f'#include "{name}"\n' for name in ("kernel_operator.h", *includes))
    branches = "".join(f"    if (TILING_KEY_IS({key})) {{ *y = sizeof(DTYPE_X) + {key}; }}\n" for key in keys)
    parameters = "GM_ADDR x, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling"
    return f'{lines}extern "C" __global__ __aicore__ void {op}({parameters}) {{\n{branches}    {body}\n}}\n'


@dataclass
class Outcome:
    status: int
    out: str
    err: str
    summary: dict | None

    @property
    def text(self):
        return self.out + self.err

    @property
    def shards(self):
        """The summary's counts, without the total and the zeros."""
        return {name: count for name, count in self.summary["shards"].items() if count and name != "total"}

    @property
    def compiled_ops(self):
        return set(re.findall(r"^compiled +compile:\w+:(\w+):", self.out, re.MULTILINE))


class Tree:
    """A tree in `folder`/tree, with a home folder and a cache of its own beside it."""

    def __init__(self, folder, toolkit=None, name="tree"):
        self.folder = folder
        self.root = folder / name
        self.root.mkdir(parents=True, exist_ok=True)
        self.cache = folder / "cache"
        self.control = Control(folder / "home")
        self.env = {name: value for name, value in os.environ.items() if not _OUR_VARIABLES.match(name)}
        self.env |= {"HOME": str(folder / "home"), "OPKILN_CACHE_DIR": str(self.cache)}
        self.env |= {"ASCEND_HOME_PATH": str(toolkit)} if toolkit else {}
        self.toolkit = toolkit

    def __truediv__(self, path):
        return self.root / path

    def write(self, path, text):
        (self / path).parent.mkdir(parents=True, exist_ok=True)
        (self / path).write_bytes(text.encode() if isinstance(text, str) else text)

    def append(self, path, text):
        self.write(path, (self / path).read_text() + text)

    def replace(self, path, old, new):
        text = (self / path).read_text()
        assert old in text
        self.write(path, text.replace(old, new))

    def add_op(self, op, *, dtypes=("FLOAT16", "FLOAT"), units=(UNIT,), category="ops", **kernel_parts):
        self.write(f"{category}/{op}/op_host/{op}_def.cpp", definition(op, dtypes, units))
        self.write(f"{category}/{op}/op_kernel/{op}.cpp", kernel(op, **kernel_parts))

    def copy(self, folder, name="tree", *, build=False, cache=True):
        """Another checkout, with new times and a copy of the cache."""
        other = Tree(folder, self.toolkit, name)
        ignore = None if build else lambda parent, names: ["build"] if Path(parent) == self.root else []
        shutil.copytree(self.root, other.root, dirs_exist_ok=True, ignore=ignore, copy_function=shutil.copy)
        if cache and self.cache.exists():
            shutil.copytree(self.cache, other.cache, dirs_exist_ok=True)
        return other

    def start(self, *arguments, program="opkiln", env=None, **more):
        return subprocess.Popen(
            [PROGRAMS / program, *map(str, arguments)],
            **{"cwd": self.root, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | more,
            env=self.env | (env or {}),
        )

    def run(self, *arguments, status=0, **more):
        """Run a command, which must end with this status (None: any) and without a traceback."""
        process = self.start(*arguments, **more)
        out, err = process.communicate(timeout=300)
        assert "Traceback" not in out + err, out + err
        assert status in (None, process.returncode), f"exit status {process.returncode}\n{out}{err}"
        return Outcome(process.returncode, out, err, None)

    def build(self, *arguments, **more):
        """Run `binary`, or the tasks given with `task`, and read its summary."""
        summary = self.folder / "summary.json"
        summary.unlink(missing_ok=True)
        outcome = self.run(more.pop("task", "binary"), *arguments, "--summary", summary, **more)
        outcome.summary = json.loads(summary.read_text()) if summary.exists() else None
        return outcome

    def outputs(self, below="build"):
        """Every file's bytes, but for the state and what names the tree's place."""
        paths = sorted(path for path in (self / below).rglob("*") if path.is_file())
        left_out = {".opkiln", "compile_commands.json"}
        return {str(p.relative_to(self.root)): p.read_bytes() for p in paths if not left_out & {*p.parts}}

    def objects(self, op="*", unit="*"):
        return sorted(self.root.glob(f"build/binary/{unit}/bin/{unit}/{op}/*.o"))

    def index(self, unit=UNIT):
        path = self / f"build/binary/{unit}/bin/config/{unit}/binary_info_config.json"
        return json.loads(path.read_text()) if path.exists() else {}

    def clean_outputs(self, *arguments):
        """What a build with no state and no cache gives, in another place."""
        shutil.rmtree(self.folder / "clean", ignore_errors=True)
        other = self.copy(self.folder / "clean", cache=False)
        other.env = self.env | {name: other.env[name] for name in ("HOME", "OPKILN_CACHE_DIR")}
        other.build("--no-cache", *arguments)
        return other.outputs()

    def assert_clean(self, *arguments):
        assert self.outputs() == self.clean_outputs(*arguments)


def standard_tree(folder, toolkit=None):
    """`alpha` reaches a shared header through its own; `beta` depends on it and includes it; `gamma` stands alone.

    Two shards each. With a toolkit, the toolchain is cann.
    """
    tree = Tree(folder, toolkit)
    toolchain = "cann" if toolkit else "host"
    tree.write(
        "ops.toml",
        f'[project]\nops = ["ops/*"]\n\n[build]\ntoolchain = "{toolchain}"\n\n[op.beta]\ndependencies = ["alpha"]\n',
    )
    tree.write("ops/common/op_kernel/shared.h", "#pragma once\n#define SHARED 1\n")
    tree.write("ops/common/op_kernel/unread.h", "#pragma once\n")
    tree.write(
        "ops/alpha/op_kernel/alpha.h",
        '#pragma once\n#include "shared.h"\n#ifdef NEVER\n#include "unread.h"\n#endif\n'
        '#if __has_include("extra.h")\n#define ALPHA (SHARED + 50)\n#else\n#define ALPHA SHARED\n#endif\n',
    )
    tree.add_op("alpha", includes=["alpha.h"], keys=(1, 2), body="*x = ALPHA;")
    tree.add_op("beta", includes=["../alpha/alpha.h"], body="*x = ALPHA + 10;")
    tree.add_op("gamma", body="*x = 30;")
    tree.run("init")
    return tree


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result
