"""What editors and debuggers are told: compile_commands.json, and the file names in debug information."""

import json
import re
import shutil
import subprocess

import pytest
from support.tools import require
from support.trees import REPOSITORY, Tree

DATABASE = "build/compile_commands.json"


def commands(tree, path=DATABASE):
    entries = json.loads((tree / path).read_text())
    return {entry["file"].removeprefix(f"{tree.root}/"): entry["arguments"] for entry in entries}


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """With the cann toolchain but no toolkit, and with nothing staged."""
    tree = Tree(tmp_path_factory.mktemp("editors"), name="算子 tree")
    shutil.copytree(REPOSITORY / "examples", tree / "examples")
    shutil.copy(REPOSITORY / "ops.toml", tree.root)
    tree.run("compile_commands", "--toolchain", "cann")
    return tree


@pytest.mark.parametrize(
    "file",
    [
        "add_relu/op_kernel/add_relu.cpp",
        "leaky_relu/op_kernel/leaky_relu.cpp",
        "leaky_relu/op_kernel/leaky_relu_tiling.h",
        "swish/op_kernel/swish_apt.cpp",
        "kernels/two_jobs_mix_aic.cce",
    ],
)
def test_clangd_reads_the_examples(examples, file):
    check = subprocess.run([require("clangd"), f"--check=examples/{file}"], cwd=examples.root, capture_output=True)
    assert b"Compile command from CDB" in check.stderr
    assert check.returncode == 0, check.stderr.decode()


def test_a_siblings_header_is_the_users_own_file(examples):
    _, *arguments = commands(examples)["examples/add_relu/op_kernel/add_relu.cpp"]
    ran = subprocess.run([require("clang++"), *arguments, "-fsyntax-only", "-H"], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    for header in ("add/op_kernel/add.h", "common/op_kernel/tiles.h"):
        assert f"{examples.root}/examples/{header}" in ran.stderr


def test_each_file_has_the_flags_of_its_op_and_unit(examples):
    found = commands(examples)
    assert "-DDTYPE_X1=half" in found["examples/add/op_kernel/add.h"]
    assert "-D__NPU_ARCH__=2201" in found["examples/swish/op_kernel/swish.cpp"]
    assert "-D__NPU_ARCH__=3510" in found["examples/swish/op_kernel/arch35/swish_formula.h"]
    assert "-D__DAV_C220_CUBE__" in found["examples/kernels/matmul.cce"]
    assert {"examples/common/op_kernel/tiles.h", "examples/kernels/blocks.h"} <= found.keys()


def test_it_is_written_again_for_a_new_file_or_a_move_but_not_for_an_edit(tree):
    tree.run("compile_commands")
    tree.append("ops/alpha/op_kernel/alpha.h", "// edited\n")
    assert "compile_commands" not in tree.run("compile_commands", "-v", "2").out
    tree.write("ops/alpha/op_kernel/new.h", "")
    assert "compile_commands" in tree.run("compile_commands", "-v", "2").out
    tree.run("compile_commands")
    tree.root = tree.root.rename(tree.folder / "moved")
    tree.run("compile_commands")
    assert "ops/alpha/op_kernel/new.h" in commands(tree)
    tree.run("clean", "compile_commands")
    assert not (tree / DATABASE).exists()


def test_cmakes_own_file_is_neither_overwritten_nor_removed(tree):
    theirs = '[\n{\n  "directory": "/x",\n  "command": "c++ -c a.cpp",\n  "file": "a.cpp"\n}\n]'
    tree.write(DATABASE, theirs)
    tree.run("clean", "compile_commands")
    assert "--compile-commands-dir=build/clangd" in tree.run("compile_commands").err
    assert (tree / DATABASE).read_text() == theirs
    assert "ops/beta/op_kernel/beta.cpp" in commands(tree, "build/clangd/compile_commands.json")
    (tree / DATABASE).unlink()
    tree.run("compile_commands")
    assert "ops/beta/op_kernel/beta.cpp" in commands(tree)
    assert not (tree / "build/clangd").exists()


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_debug_information_names_the_users_own_files(tmp_path, compiler):
    tree = Tree(tmp_path)
    tree.write("ops.toml", '[project]\nops = ["ops/*"]\n[build]\ntoolchain = "host"\n')
    tree.write("ops/common/op_kernel/shared.h", "inline int Shared() { return 1; }\n")
    tree.write("ops/alpha/op_kernel/deep/inner.h", "inline int Inner() { return 2; }\n")
    text = '#include "shared.h"\n#include "deep/inner.h"\ninline int Alpha() { return Shared() + Inner(); }\n'
    tree.write("ops/alpha/op_kernel/alpha.h", text)
    tree.write("ops/delta/op_kernel/farther.h", "inline int Farther() { return 3; }\n")
    tree.write("ops/gamma/op_kernel/far.h", '#include "../delta/farther.h"\ninline int Far() { return Farther(); }\n')
    tree.write("ops/beta/op_kernel/arch/near.h", '#include "../../gamma/far.h"\ninline int Near() { return Far(); }\n')
    tree.add_op("beta", dtypes=["FLOAT"], includes=["../alpha/alpha.h", "arch/near.h"], body="*x = Alpha() + Near();")
    tree.build("--build-type", "Debug", env={"CXX": require(compiler)})
    dump = subprocess.run([require("llvm-dwarfdump"), *tree.objects()], capture_output=True, text=True, check=True)
    named = {(tree / path).resolve() for path in re.findall(r'DW_AT_decl_file\s+\("(.*)"\)', dump.stdout)}
    own = {path for path in (tree / "ops").rglob("*.*") if "op_kernel" in path.parts}
    assert own <= named, named
    assert not [path for path in named if "tbe" in path.parts]
