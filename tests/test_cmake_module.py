"""A CMake project that hands its kernel build to opkiln."""

import shutil
import subprocess

import pytest
from support.trees import PROGRAMS, UNIT

PROJECT = """cmake_minimum_required(VERSION 3.16)
project(small NONE)
execute_process(COMMAND opkiln cmake OUTPUT_VARIABLE module OUTPUT_STRIP_TRAILING_WHITESPACE)
include("${module}")
opkiln_add_kernels(kernels ALL INSTALL)
"""


def run(tree, *command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    env = tree.env | {"PATH": f"{PROGRAMS}:{tree.env['PATH']}"}
    done = subprocess.run(command, cwd=tree.root, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def configure(tree, *arguments):
    tree.write("CMakeLists.txt", PROJECT)
    run(tree, "cmake", "-S", ".", "-B", "build", *arguments)


def test_make_compiles_once_within_its_jobs_and_installs_the_package(built_cann, tmp_path):
    tree = built_cann.copy(tmp_path, "my tree", cache=False)
    tree.replace("ops.toml", "[build]\n", "[build]\njobs = 1\n")
    configure(tree, "-DASCEND_OP_NAME=alpha;gamma", "-DENABLE_CUSTOM=ON", "-DVENDOR_NAME=acme")
    run(tree, "make", "-C", "build", "-n")
    assert not tree.control.calls()

    tree.control.tell("slow", 0.3)
    run(tree, "make", "-C", "build", "-j3")
    assert 1 < tree.control.most_at_once() <= 3  # make's slots, and not the one of ops.toml
    assert tree.index().keys() == {"Alpha", "Gamma"}
    assert len(tree.control.calls()) == 4

    assert "4 up to date" in run(tree, "make", "-C", "build")
    for folder in ("tbe", "autogen", "binary"):
        shutil.rmtree(tree / "build" / folder)
    run(tree, "cmake", "--install", "build", "--prefix", "out")
    assert len(tree.control.calls()) == 4
    kernels = tree / f"out/packages/vendors/acme/op_impl/ai_core/tbe/kernel/{UNIT}"
    assert sorted(path.name for path in kernels.glob("*/*.o")) == sorted(path.name for path in tree.objects())


def test_ninja_passes_the_flags_on_as_text(tree):
    if not shutil.which("ninja"):
        pytest.skip("ninja is not installed")
    tree.add_op("gamma", dtypes=("FLOAT",), units=("ascend950",))
    values = "A=1,2;B=it's $(touch pwned)"
    flags = "-DASCEND_COMPUTE_UNIT=ascend950", "-DENABLE_OOM=TRUE", f"-DKERNEL_TEMPLATE_INPUT={values}"
    configure(tree, "-GNinja", *flags)
    run(tree, "ninja", "-C", "build")
    [binary] = tree.objects(unit="ascend950")
    assert binary.read_bytes().startswith(b"Ascend950PR_9599 oom")
    [script] = tree.root.glob("build/binary/ascend950/gen/gamma/*.sh")
    assert values in script.read_text().replace("'\"'\"'", "'")
    assert "1 up to date" in run(tree, "ninja", "-C", "build")
