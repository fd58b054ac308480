"""Only what a change can affect is compiled, and the result is that of a clean build."""

import os
import shutil
import subprocess
import sys

import pytest
from support.toolkit import ARCH, make_toolkit, write_program
from support.trees import UNIT, definition, only_for, standard_tree

SHARED = "ops/common/op_kernel/shared.h"
GAMMA = "ops/gamma/op_kernel/gamma.cpp"


def test_a_second_run_starts_no_process_and_touching_compiles_nothing(either_tree):
    tree = either_tree
    forbid = "import sys\nsys.addaudithook(lambda event, _: event in {%r, %r, %r} and sys.exit(f'started: {event}'))\n"
    tree.write("dodo.py", forbid % ("subprocess.Popen", "os.posix_spawn", "os.fork"))
    assert tree.build().shards == {"up_to_date": 6}
    written = {path: path.stat().st_mtime_ns for path in tree.objects()}
    assert tree.build(program="doit").shards == {"up_to_date": 6}
    assert {path: path.stat().st_mtime_ns for path in tree.objects()} == written
    for path in tree.root.rglob("*"):
        os.utime(path)
    assert tree.build("--no-cache").shards == {"up_to_date": 6}


def test_a_header_edit_rebuilds_its_users_and_its_revert_is_restored(either_tree):
    tree, before = either_tree, either_tree.outputs()
    tree.replace(SHARED, "SHARED 1", "SHARED 2")
    assert tree.build().compiled_ops == {"alpha", "beta"}
    assert tree.outputs() != before
    tree.assert_clean()
    tree.replace(SHARED, "SHARED 2", "SHARED 1")
    assert tree.build().shards == {"restored": 4, "up_to_date": 2}
    assert tree.outputs() == before


@pytest.mark.parametrize("c_type", ["half", "float"])
def test_a_header_that_only_one_shard_reads_rebuilds_that_shard(either_tree, c_type):
    tree = either_tree
    tree.write("ops/gamma/op_kernel/one.h", "int one = 1;\n")
    tree.append(GAMMA, only_for(c_type, '#include "one.h"\n'))
    tree.build()
    tree.write("ops/gamma/op_kernel/one.h", "int one = 2;\n")
    assert tree.build().shards == {"compiled": 1, "up_to_date": 5}


def test_a_new_op_file_moves_the_binaries(host_tree):
    host_tree.append("ops.toml", '[op.gamma]\nsource = "gamma.cpp"\n')
    host_tree.build()
    config = 'OpAICoreConfig c; c.DynamicShapeSupportFlag(true).ExtendCfgInfo("opFile.value", "other");'
    config += 'this->AICore().AddConfig("ascend910b", c);'
    host_tree.write("ops/gamma/op_host/gamma_def.cpp", definition("gamma", units=(), more=config))
    host_tree.build()
    assert (len(host_tree.objects("other")), host_tree.objects("gamma")) == (2, [])


def test_a_copied_build_folder_leaves_the_original_alone(tree):
    before = tree.outputs()
    shutil.copytree(tree / "build", tree / "debug")
    shutil.rmtree(tree / "ops/gamma")
    tree.build("--build-dir=debug", "--oom")
    assert tree.outputs() == before
    assert not list(tree.root.glob("debug/**/gamma"))


def test_a_header_that_no_shard_reads_compiles_nothing(either_tree):
    either_tree.append("ops/common/op_kernel/unread.h", "#error\n")
    assert either_tree.build("--no-cache").shards == {"up_to_date": 6}
    assert b"#error" in either_tree.outputs()["build/tbe/ascendc/common/unread.h"]


def test_a_driver_that_leaves_no_depfile_rests_on_all_that_it_could_read(tmp_path):
    tree = standard_tree(tmp_path, make_toolkit(tmp_path / "toolkit"))
    tree.control.tell("no_launcher", "Alpha", "Beta", "Gamma")
    tree.build()
    tree.append("ops/common/op_kernel/unread.h", "\n")
    assert tree.build().compiled_ops == {"alpha", "beta"}
    (tree.toolkit / "include/kernel_operator.h").write_text("int toolkit_header_version_2;\n")
    assert tree.build().shards == {"compiled": 6}


def test_a_definition_edit_compiles_only_the_new_shards(tree):
    tree.write("ops/gamma/op_host/gamma_def.cpp", "// note\n" + definition("gamma", ("INT32", "FLOAT16", "FLOAT")))
    assert tree.build().shards == {"compiled": 1, "up_to_date": 6}
    assert len(tree.index()["Gamma"]["binaryList"]) == 3


def test_a_shadowing_header_and_a_probed_one_are_noticed(either_tree):
    tree, before = either_tree, either_tree.outputs()
    for path, text in (("ops/alpha/op_kernel/shared.h", "#define SHARED 7\n"), ("ops/common/op_kernel/extra.h", "")):
        tree.write(path, text)
        assert tree.build().compiled_ops == {"alpha", "beta"}
        assert all(path.read_bytes() != before[str(path.relative_to(tree.root))] for path in tree.objects("beta"))
        (tree / path).unlink()
        assert tree.build().shards == {"restored": 4, "up_to_date": 2}
        assert tree.outputs() == before


def test_a_sibling_that_comes_to_exist_and_a_computed_include_are_noticed(tree):
    tree.append(GAMMA, '#if __has_include("../later/later.h")\nint has_later;\n#endif\n')
    tree.append("ops/beta/op_kernel/beta.cpp", '#define NAME "../gamma/picked.h"\n#include NAME\n')
    tree.write("ops/gamma/op_kernel/picked.h", "int picked_1;\n")
    tree.build()
    tree.write("ops/gamma/op_kernel/picked.h", "int picked_2;\n")
    assert tree.build().compiled_ops == {"beta"}
    tree.write("ops/later/op_kernel/later.h", "")
    assert "gamma" in tree.build().compiled_ops
    assert b"has_later" in tree.objects("gamma")[0].read_bytes()
    assert b"picked_2" in tree.objects("beta")[0].read_bytes()


def test_include_folders_in_the_tree_and_outside_it_are_tracked(tree):
    outside = tree.folder / "outside"
    outside.mkdir()
    (outside / "far.h").write_text("int far_1;\n")
    tree.write("inc/near.h", "int near_1;\n")
    tree.append("ops.toml", f'[op.gamma]\noptions = ["-I./inc", "-I{outside}"]\n')
    tree.append(GAMMA, "#include <near.h>\n#include <far.h>\n")
    tree.build()
    tree.write("inc/near.h", "int near_2;\n")
    assert tree.build().compiled_ops == {"gamma"}
    (outside / "far.h").write_text("int far_2;\n")
    assert tree.build().compiled_ops == {"gamma"}
    assert all(word in tree.objects("gamma")[0].read_bytes() for word in (b"near_2", b"far_2"))


def test_what_is_removed_leaves_nothing_and_foreign_files_stay(tree):
    tree.replace("ops.toml", "[build]", 'units = ["ascend910b", "ascend950"]\n[build]')
    tree.write("ops/gamma/op_host/gamma_def.cpp", definition("gamma", units=(UNIT, "ascend950")))
    tree.build()
    assert tree.objects("gamma", "ascend950")
    foreign = ["build/CMakeCache.txt", f"build/binary/{UNIT}/bin/{UNIT}/alpha/notes.txt"]
    for path in foreign:
        tree.write(path, "mine")
    tree.write("ops.toml", '[project]\nops = ["ops/*"]\n')
    shutil.rmtree(tree / "ops/beta")
    (tree / "ops/alpha").rename(tree / "ops/delta")
    (tree / "ops/delta/op_host/alpha_def.cpp").unlink()
    tree.add_op("delta", dtypes=["FLOAT"], includes=["alpha.h"])
    tree.write("ops/gamma/op_host/gamma_def.cpp", definition("gamma", ["FLOAT"], units=(UNIT, "ascend950")))
    assert tree.build().summary["shards"]["total"] == 2
    assert tree.outputs() == tree.clean_outputs() | dict.fromkeys(foreign, b"mine")
    assert set(tree.index()) == {"Delta", "Gamma"}
    assert not (tree / "build/binary/ascend950").exists()


def test_a_moved_tree_and_a_second_checkout_compile_nothing(either_tree):
    tree, before = either_tree, either_tree.outputs()
    old, tree.root = tree.root, tree.root.rename(tree.folder / "moved 树")
    assert tree.build().shards == {"up_to_date": 6}
    assert not old.exists()
    shutil.rmtree(tree / "build")
    assert tree.build().shards == {"restored": 6}
    assert tree.outputs() == before
    other = tree.copy(tree.folder / "else where")
    other.replace(GAMMA, "30", "31")
    outcome = other.build()
    assert (outcome.shards, outcome.compiled_ops) == ({"restored": 4, "compiled": 2}, {"gamma"})


def test_debug_mode_and_back_compiles_once(host_tree):
    tree, release = host_tree, host_tree.outputs()
    assert tree.build("--build-type=Debug").shards == {"compiled": 6}
    debug = tree.outputs()
    assert tree.build().shards == {"restored": 6}
    assert tree.outputs() == release
    other = tree.copy(tree.folder / "other")
    assert other.build("--build-type", "debug").shards == {"restored": 6}
    assert other.outputs() == debug == tree.clean_outputs("--build-type=Debug")


def test_switching_a_branch_and_back_compiles_nothing(tree):
    def git(*words):
        subprocess.run(
            ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *words], cwd=tree.root, check=True
        )

    git("init", "-qb", "main")
    git("add", "ops")
    git("commit", "-qm", "one")
    git("switch", "-qc", "topic")
    tree.replace(SHARED, "1", "5")
    git("commit", "-qam", "two")
    tree.build()
    for branch in ("main", "topic"):
        git("switch", "-q", branch)
        assert tree.build().shards == {"restored": 4, "up_to_date": 2}


def test_each_option_reruns_the_shards_that_it_affects(tree):
    settings = (tree / "ops.toml").read_text()
    for options in ('["-DA=1", "-DB=1"]', '["-DB=1", "-DA=1"]'):
        tree.write("ops.toml", f"{settings}[op.gamma]\noptions = {options}\n")
        assert tree.build().shards == {"compiled": 2, "up_to_date": 4}
    assert tree.build("-n", 7, "-v", 2).shards == {"up_to_date": 6}
    for flags in (["--oom"], ["--tiling_key", "1"], ["--kernel_template_input", "A=1;B=2"]):
        assert tree.build("--ops", "gamma", *flags, program="doit").shards == {"compiled": 2}
    assert "A=1;B=2" in next(tree.root.glob("build/binary/*/gen/gamma/*.sh")).read_text()
    assert tree.build("--ops", "gamma", env={"ASCENDC_COV": "1"}).shards == {"compiled": 2}


def test_a_variable_that_the_host_compiler_reads_is_in_the_key(host_tree):
    (host_tree.folder / "extra.h").touch()
    before = host_tree.objects("beta")[0].read_bytes()
    host_tree.build("--ops", "beta", env={"CPATH": str(host_tree.folder)})
    assert host_tree.objects("beta")[0].read_bytes() != before


def test_changes_that_keep_size_and_time_are_noticed(tree):
    tree.build()
    before = tree.outputs()

    def overwrite(path, old, new):
        status = path.stat()
        path.write_bytes(path.read_bytes().replace(old, new))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    shutil.copy2(tree / GAMMA, tree.folder / "older")
    overwrite(tree / GAMMA, b"30", b"31")
    assert tree.build().compiled_ops == {"gamma"}
    shutil.copy2(tree.folder / "older", tree / GAMMA)
    assert tree.build().shards == {"restored": 2, "up_to_date": 4}
    overwrite(tree.objects("gamma")[0], b"30", b"99")
    overwrite(tree / "build/tbe/ascendc/common/shared.h", b"1", b"9")
    overwrite(tree / f"build/binary/{UNIT}/bin/config/{UNIT}/binary_info_config.json", b"Gamma", b"Wrong")
    assert tree.build().shards == {"restored": 1, "up_to_date": 5}
    assert tree.outputs() == before


def test_the_toolkit_is_known_by_content_and_not_by_place(tree):
    first, second, link = (tree.folder / name for name in ("first", "second", "latest"))
    make_toolkit(first)
    make_toolkit(second)
    link.symlink_to(first)
    tree.env["ASCEND_HOME_PATH"] = str(link)
    assert "compiled" not in tree.build("--ops", "gamma").shards
    (second / "include/kernel_operator.h").write_text("int toolkit_header_version_2;\n")
    tree.build("--ops", "gamma")
    link.unlink()
    link.symlink_to(second)
    assert tree.build("--ops", "gamma").shards == {"compiled": 2}
    for path in (
        "include/kernel_operator.h",
        f"{ARCH}/ccec_compiler/bin/bisheng",
        "python/site-packages/asc_opc_tool/opc.py",
    ):
        (second / path).write_text((second / path).read_text() + "\n")
        assert tree.build("--ops", "gamma").shards == {"compiled": 2}, path


def test_the_host_compiler_is_known_by_content(host_tree):
    compiler = host_tree.folder / "tools/bin/my-c++"
    for flag in ("-DRELEASE_1", "-DRELEASE_2"):
        write_program(compiler, f'#!/bin/sh\nexec g++ {flag} "$@"\n')
        assert host_tree.build("--ops=gamma", "--dtype=half", env={"CXX": str(compiler)}).shards == {"compiled": 1}


def test_host_and_cann_results_never_mix(tree):
    assert tree.build("--toolchain=host", "--ops=gamma").shards == {"compiled": 2}
    assert [path.read_bytes()[:4] for path in tree.objects()] == [b"\x7fELF"] * 2


def test_the_vendors_tools_run_under_the_vendors_python(tree):
    foreign = tree.folder / "foreign"
    for name in ("msgspec", "networkx", "xxhash", "tomli"):
        write_program(foreign / name / "__init__.py", "raise ImportError('built for another Python')\n")
    write_program(python := tree.folder / "python3.9", f'#!/bin/sh\ntouch "$HOME/used"\nexec {sys.executable} "$@"\n')
    for program in ("opkiln", "doit"):
        tree.append(GAMMA, "int more;\n")
        tree.build("--ops=gamma", program=program, env={"PYTHONPATH": str(foreign), "HI_PYTHON": str(python)})
    assert (tree.folder / "home/used").exists()
