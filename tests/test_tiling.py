"""The host tiling library: who gets one, what it is built from, and what of it a shard rests on."""

import json
import os
import shutil
import subprocess

import pytest
from support.toolkit import HERE, make_toolkit, write_program
from support.trees import Tree, definition, kernel

from opkiln.toolchains.cann import tiling_text
from opkiln.toolchains.opdef.sources import INCLUDE_DIR

STAND_INS = HERE / "tiling"
SETTINGS = '[project]\nops = ["ops/*"]\n'
READS_TILING = "GET_TILING_DATA(data, tiling);"
BASE = '#include "register/tilingdata_base.h"\n'


def struct(name, *registered_as, fields="TILING_DATA_FIELD_DEF(int, rows)"):
    registrations = "".join(f"REGISTER_TILING_DATA_CLASS({each}, {name})\n" for each in registered_as)
    return f"BEGIN_TILING_DATA_DEF({name})\n{fields}\nEND_TILING_DATA_DEF\n{registrations}"


def source(op):
    return f"ops/{op}/op_host/{op}_tiling.cpp"


@pytest.fixture(scope="module")
def tiling_toolkit(tmp_path_factory):
    home = make_toolkit(tmp_path_factory.mktemp("toolkit"))
    shutil.copytree(INCLUDE_DIR, home / "include", dirs_exist_ok=True)
    shutil.copy(STAND_INS / "tilingdata_base.h", home / "include/register")
    (home / "lib64").mkdir()
    subprocess.run(
        ["g++", "-shared", "-fPIC", STAND_INS / "register.cpp", "-o", home / "lib64/libregister.so"], check=True
    )
    write_program(home / "logging-c++", '#!/bin/sh\necho "$@" >> "$HOME/stand-in/c++"\nexec g++ "$@"\n')
    return home


def watched(tree):
    tree.env["CXX"] = str(tree.toolkit / "logging-c++")
    return tree


def host_work(tree):
    """The tiling sources that were compiled since the last call, and `link` if anything was linked."""
    lines = tree.control.lines("c++")
    tree.control.stop("c++")
    compiled = {os.path.basename(line.partition(" -MD ")[0]) for line in lines if "-DOP_TILING_LIB" in line}
    return compiled | {"link" for line in lines if "liboptiling.so" in line}


def put_opbase(tree):
    tree.third_party = folder = tree.folder / "third party"
    for path, text in {
        "include/op_common/op_kernel/empty.h": "",
        "pkg_inc/op_common/atvoss/empty.h": "",
        "include/op_common/log/log.h": "int Log();\n",
        "src/log/log.cpp": '#include "log/log.h"\nint Log() { return __FILE__[0]; }\n',
    }.items():
        (folder / "opbase" / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / "opbase" / path).write_text(text)


def build(tree, *arguments, **more):
    return tree.build("--cann_3rd_lib_path", tree.third_party, *arguments, **more)


@pytest.fixture(scope="module")
def built(tmp_path_factory, tiling_toolkit):
    """`owner` registers its struct in a header, and `guest`'s in a source. `plain` names its struct in its kernel.

    `guest` also has a struct for one tiling key, in which is nested one that `plain` registers. opbase lies outside.
    """
    tree = watched(Tree(tmp_path_factory.mktemp("tiling"), tiling_toolkit))
    tree.write("ops.toml", SETTINGS)
    tree.write("cmake/third_party/opbase.cmake", "")
    tree.write("cmake/func.cmake", "file(GLOB_RECURSE SOURCES ${OPBASE_SOURCE_PATH}/src/log/*.cpp)\n")
    put_opbase(tree)
    tree.add_op("owner", dtypes=["FLOAT"], body=READS_TILING)
    tree.add_op("guest", dtypes=["FLOAT"], body=READS_TILING)
    tree.add_op("plain", dtypes=["FLOAT"], body=f"REGISTER_TILING_DEFAULT(Own); {READS_TILING}")
    tree.add_op("remark", dtypes=["FLOAT"])
    tree.write("ops/owner/op_host/owner_tiling.h", BASE + struct("OwnerData", "Owner"))
    tree.write(
        source("owner"),
        '#include "owner_tiling.h"\n#include "log/log.h"\n'
        + struct("GuestData", "Guest", fields="TILING_DATA_FIELD_DEF(int, guests)")
        + struct("KeyData", "Guest_1", fields="TILING_DATA_FIELD_DEF_STRUCT(Inner, inner)")
        + "int Tile() { return Log() + 1; }\n",
    )
    tree.write(source("plain"), BASE + struct("Inner", "InnerOp") + struct("PlainData", "Plain"))
    tree.write(source("remark"), "// REGISTER_TILING_DATA_CLASS(Remark, Data)\nint Far() { return 2; }\n")
    tree.run("init")
    tree.first = build(tree), host_work(tree)
    return tree


@pytest.fixture
def tree(built, tmp_path):
    tree = watched(built.copy(tmp_path, build=True))
    tree.third_party = built.third_party
    return tree


def libraries(tree):
    return sorted(path.stem for path in tree.root.glob("build/.opkiln/tiling/*/*.so"))


def test_only_kernels_that_load_a_library_get_one(built):
    outcome, work = built.first
    assert outcome.shards == {"compiled": 4}
    assert work == {"owner_tiling.cpp", "plain_tiling.cpp", "log.cpp", "link"}
    assert libraries(built) == ["guest", "owner"]
    assert b"LAYOUT Guest 0 int guests" in built.objects("guest")[0].read_bytes()


def test_a_second_checkout_compiles_nothing_wherever_its_opbase_is(built, tree):
    put_opbase(tree)
    shutil.rmtree(tree / "build")
    assert build(tree).shards == {"restored": 4}
    assert host_work(tree) == set()
    assert tree.outputs() == built.outputs()


def test_an_edit_to_logic_compiles_no_kernel_and_one_to_a_struct_compiles_its_users(tree):
    tree.replace(source("owner"), "+ 1", "+ 2")
    assert build(tree).shards == {"up_to_date": 4}
    assert host_work(tree) == {"owner_tiling.cpp", "link"}
    tree.replace("ops/owner/op_host/owner_tiling.h", "rows", "columns")
    assert build(tree).compiled_ops == {"owner"}
    assert b"LAYOUT Owner 0 int columns" in tree.objects("owner")[0].read_bytes()
    tree.replace(source("owner"), "inner)", "renamed)")
    assert build(tree).compiled_ops == {"guest"}
    tree.replace(source("plain"), "rows", "nested_rows")
    assert build(tree).compiled_ops == {"guest"}


def test_a_kernel_edit_and_another_selection_leave_the_libraries_alone(tree):
    build(tree)
    tree.append("ops/owner/op_kernel/owner.cpp", "int edited;\n")
    tree.add_op("newcomer", dtypes=["FLOAT"])
    tree.write(source("newcomer"), "#error never compiled\n")
    outcome = build(tree, "--ops", "owner", "--no-cache")
    assert outcome.compiled_ops == {"owner"}
    assert host_work(tree) == set()
    assert set(tree.index()) == {"Owner", "Guest", "Plain", "Remark"}

    tree.replace(source("owner"), "guests", "visitors")
    build(tree, "--ops", "plain")
    assert set(tree.index()) == {"Plain", "Remark"}
    assert host_work(tree) == set()


def test_a_missing_symbol_links_the_source_that_defines_it_or_is_named(tree):
    tree.append(source("owner"), "int Far();\nint Near() { return Far(); }\n")
    assert build(tree).shards == {"up_to_date": 4}
    assert host_work(tree) == {"owner_tiling.cpp", "remark_tiling.cpp", "link"}
    tree.replace(source("remark"), "Far", "Gone")
    assert "does not load: nothing defines Far (_Z3Farv)" in build(tree, "--continue", status=1).text
    assert set(tree.index()) == {"Plain", "Remark"}


def test_an_error_in_tiling_code_names_its_line(tree):
    tree.write(source("plain"), "int broken = ;\n" + (tree / source("plain")).read_text())
    assert "ops/plain/op_host/plain_tiling.cpp:1:" in build(tree, status=1).text


def test_a_choice_by_if_gets_the_library_and_host_tiling_overrides(tree):
    choice = f"\n#if 0\nREGISTER_TILING_DEFAULT(Own);\n#endif\n{READS_TILING}"
    tree.write("ops/plain/op_kernel/plain.cpp", kernel("plain", body=choice))
    tree.append("ops.toml", "[op.remark]\nhost_tiling = true\n[op.guest]\nhost_tiling = false\n")
    assert "no tiling struct is registered" in build(tree, "--continue", status=1).text
    assert libraries(tree) == ["owner", "plain", "remark"]
    assert b"LAYOUT Plain" in tree.objects("plain")[0].read_bytes()
    assert not tree.objects("guest")


def test_a_prebuilt_library_is_known_by_its_layouts(tree):
    def prebuild(more=""):
        tree.write("prebuilt.cpp", f'#include "{source("owner")}"\n#include "{source("plain")}"\n{more}')
        folders = f"-I{tree.toolkit}/include", f"-I{tree.third_party}/opbase/include/op_common"
        link = f"-L{tree.toolkit}/lib64", "-lregister", "-o", "given.so"
        subprocess.run(["g++", "-shared", "-fPIC", *folders, "prebuilt.cpp", *link], cwd=tree.root, check=True)

    tree.append("ops.toml", '[build]\ntiling_lib = "given.so"\n')
    prebuild("int Log() { return 0; }")
    assert build(tree).compiled_ops == {"remark"}  # nothing says that it does not load this one
    tree.replace(source("owner"), "guests", "visitors")
    prebuild("int Log() { return 1; }")
    assert build(tree).compiled_ops == {"guest"}
    assert (host_work(tree), libraries(tree)) == (set(), [])
    prebuild()
    assert "given.so: does not load: nothing defines Log" in build(tree, status=1).text


def test_a_library_is_known_by_its_bytes_if_the_toolkit_cannot_be_asked(built_cann, tmp_path):
    tree = built_cann.copy(tmp_path, build=True)
    tree.replace("ops.toml", "[build]\n", '[build]\ntiling_lib = "given.so"\n')
    tree.append("ops/gamma/op_kernel/gamma.cpp", READS_TILING)
    assert "there is no such tiling library" in tree.build("--ops", "gamma", status=1).text
    for layout in (b"LAYOUT Gamma one", b"LAYOUT Gamma two"):
        tree.write("given.so", layout)
        assert tree.build("--ops", "gamma").shards == {"compiled": 2}
        assert tree.objects("gamma")[0].read_bytes().endswith(layout)


def test_installed_vendor_packages_never_reach_a_shard(built, tree):
    vendor = tree.folder / "opp/vendors/rival"
    write_program(vendor / "op_impl/ai_core/tbe/op_tiling/liboptiling.so", "LAYOUT Owner of a rival")
    (vendor.parent / "config.ini").write_text("load_priority=rival\n")
    installed = {"ASCEND_CUSTOM_OPP_PATH": str(vendor), "ASCEND_OPP_PATH": str(tree.folder / "opp")}
    assert build(tree, env=installed).compiled_ops == set()
    assert build(tree, "--ops", "owner", "--always-execute", env=installed).compiled_ops == {"owner"}
    assert tree.outputs() == built.outputs()


def test_plan_builds_no_library_and_needs_no_toolkit(tree):
    shutil.rmtree(tree / "build")
    tree.replace(source("owner"), "+ 1", "+ 3")
    for toolkit in (tree.toolkit, tree.folder / "nowhere"):
        planned = json.loads(tree.run("plan", "--json", "--ops", "owner", env={"ASCEND_HOME_PATH": str(toolkit)}).out)
        assert [shard["state"] for shard in planned] == ["compile"]
    assert (host_work(tree), libraries(tree)) == (set(), [])


def test_a_flat_project_builds_its_library_from_its_definitions(tmp_path, tiling_toolkit):
    tree = Tree(tmp_path, tiling_toolkit)
    tree.write("ops.toml", '[project]\nops = ["."]\n')
    tree.write("op_host/flat_tiling.h", BASE + struct("FlatData", "Flat"))
    tree.write("op_host/flat.cpp", '#include "flat_tiling.h"\n' + definition("flat", ["FLOAT"]))
    tree.write("op_kernel/flat.cpp", kernel("flat", body=READS_TILING))
    tree.run("init")
    tree.build()
    assert b"LAYOUT Flat 0 int rows" in tree.objects("flat")[0].read_bytes()


@pytest.mark.parametrize(
    ("text", "own"),
    [
        (b"\xef\xbb\xbf#if A\r\n#endif\r\nvoid f() { REGISTER_TILING_DEFAULT (T); }", True),
        (b"REGISTER_NONE_TILING;", True),
        (b"/* \nREGISTER_TILING_DEFAULT(T); */ // \\\nREGISTER_NONE_TILING", False),
        (b"#ifndef A\n#if B\n#endif\nREGISTER_TILING_DEFAULT(T);\n#endif", False),
        (b"#define MAYBE \\\n REGISTER_TILING_DEFAULT(T)", False),
    ],
)
def test_only_an_unconditional_struct_in_the_kernel_rules_out_the_library(text, own):
    assert tiling_text.names_own_struct(text) == own


def test_registrations_are_found_through_keys_and_the_trees_own_macros():
    assert "Add" in tiling_text.registered([b"REGISTER_TILING_DATA_CLASS (\r\n Add_10, Data)"])
    assert "Add" in tiling_text.registered([b"#define KEY(k) REGISTER_TILING_DATA_CLASS(Add_##k, Data)"])
    assert "Add" in tiling_text.registered([b"#define BIND(op) \\\n REGISTER_TILING_DATA_CLASS(op, D)", b"BIND(Add)"])
    assert not tiling_text.registered([b'const char* s = "REGISTER_TILING_DATA_CLASS(Add, Data)";'])
