"""Each ingredient of a shard's key, changed alone: no earlier result may be taken for the new one."""

import json
import shutil

import pytest
from support.toolkit import ARCH, make_toolkit, write_program
from support.trees import UNIT, definition

ONE_SHARD = "--ops=gamma", "--dtype=float16"
COMPILED = {"compiled": 1}
BUILT_IN = f"opp/built-in/op_impl/ai_core/tbe/config/{UNIT}/aic-{UNIT}-ops-info.json"


@pytest.fixture
def own_toolkit(tree):
    tree.env["ASCEND_HOME_PATH"] = str(home := make_toolkit(tree.folder / "toolkit"))
    return home


@pytest.mark.parametrize(
    "path",
    [
        "compiler/version.info",
        f"{ARCH}/data/platform_config/Ascend910B1.ini",
        f"{ARCH}/ccec_compiler/bin/ld.lld",
        f"{ARCH}/ccec_compiler/bin/llvm-objcopy",
        f"{ARCH}/asc/a_header_that_could_hide_another.h",
        "opp/scene.info",
    ],
)
def test_a_file_of_the_toolkit(tree, own_toolkit, path):
    write_program(own_toolkit / path, "#!/bin/sh\n")
    assert tree.build(*ONE_SHARD).shards == COMPILED


def test_the_toolkits_own_record_of_the_op(tree, own_toolkit):
    record = json.loads(next(tree.root.glob(f"build/**/aic-{UNIT}-ops-info*.json")).read_text())["Gamma"]
    write_program(own_toolkit / BUILT_IN, json.dumps({"Other": record}))
    assert "compiled" not in tree.build(*ONE_SHARD).shards
    write_program(own_toolkit / BUILT_IN, json.dumps({"Gamma": record | {"coreType": {"value": "VectorCore"}}}))
    assert tree.build(*ONE_SHARD).shards == COMPILED


def test_the_version_of_the_drivers_python(tree, own_toolkit):
    write_program(python := tree.folder / "python3.9", f'#!/bin/sh\nexec {own_toolkit}/{ARCH}/bin/python3 "$@"\n')
    assert tree.build(*ONE_SHARD, env={"HI_PYTHON": str(python)}).shards == COMPILED


def test_the_toolkits_place_in_a_debug_build(tree, own_toolkit):
    for home in (own_toolkit, shutil.copytree(own_toolkit, tree.folder / "moved", symlinks=True)):
        assert tree.build(*ONE_SHARD, "--build-type=Debug", env={"ASCEND_HOME_PATH": str(home)}).shards == COMPILED


def test_the_users_folder_in_a_debug_build(tree):
    tree.replace("ops.toml", '["ops/*"]', '["ops/*", "other/*"]')
    tree.add_op("delta", category="other")
    tree.build(*ONE_SHARD, "--build-type=Debug")
    (tree / "ops/gamma").rename(tree / "other/gamma")
    assert tree.build(*ONE_SHARD, "--build-type=Debug").shards == COMPILED


def test_an_entry_of_the_binary_json(tree):
    for layout in ("ND", "NCHW"):
        tensor = {"index": 0, "dtype": "float16", "format": layout, "shape": [-2]}
        entry = {"bin_filename": "Gamma_own", "inputs": [tensor | {"name": "x"}], "outputs": [tensor | {"name": "y"}]}
        text = json.dumps({"op_type": "Gamma", "op_list": [entry]})
        tree.write(f"ops/gamma/op_host/config/{UNIT}/gamma_binary.json", text)
        assert tree.build(*ONE_SHARD).shards == COMPILED


def test_what_only_the_impl_module_holds(tree):
    tree.write("scripts/kernel/binary_config/ascendc_config.json", json.dumps([{"name": "Gamma", "auto_sync": False}]))
    assert tree.build(*ONE_SHARD).shards == COMPILED


def test_a_new_header_in_a_kernels_include_folder_outside_the_tree(either_tree):
    tree, outside = either_tree, either_tree.folder / "outside"
    outside.mkdir()
    tree.append("ops.toml", f'[op.gamma]\noptions = ["-I{outside}"]\n')
    tree.append("ops/gamma/op_kernel/gamma.cpp", "#if __has_include(<far.h>)\n#error found\n#endif\n")
    tree.build(*ONE_SHARD)
    (outside / "far.h").touch()
    assert "#error found" in tree.build(*ONE_SHARD, status=1).text


def test_a_header_that_hides_another_outside_the_tree_is_not_replayed_by_the_launcher(tree):
    first, second = tree.folder / "first", tree.folder / "second"
    first.mkdir()
    write_program(second / "far.h", "int from_second;\n")
    tree.append("ops.toml", f'[op.gamma]\noptions = ["-I{first}", "-I{second}"]\n')
    tree.append("ops/gamma/op_kernel/gamma.cpp", "#include <far.h>\n")
    tree.build(*ONE_SHARD)
    (first / "far.h").write_text("int from_first;\n")
    tree.build(*ONE_SHARD)
    assert [b"from_first" in path.read_bytes() for path in tree.objects("gamma")] == [True]


def test_a_new_header_on_the_compilers_own_search_path(host_tree):
    (outside := host_tree.folder / "outside").mkdir()
    host_tree.env["CPATH"] = str(outside)
    host_tree.append("ops/gamma/op_kernel/gamma.cpp", "#if __has_include(<far.h>)\n#error found\n#endif\n")
    host_tree.build(*ONE_SHARD)
    (outside / "far.h").touch()
    assert "#error found" in host_tree.build(*ONE_SHARD, status=1).text


def test_a_new_header_in_a_definitions_include_folder_outside_the_tree(tree):
    (outside := tree.folder / "outside").mkdir()
    tree.replace("ops.toml", "[project]", '[project]\nhost_include_dirs = ["../outside"]')
    tree.write(
        "ops/gamma/op_host/gamma_def.cpp", "#if __has_include(<far.h>)\n#error found\n#endif\n" + definition("gamma")
    )
    tree.build(*ONE_SHARD)
    (outside / "far.h").touch()
    assert "#error found" in tree.build(*ONE_SHARD, status=1).text
