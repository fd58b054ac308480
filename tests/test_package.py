"""`doit package`: what the archive holds, that it is reproducible, and when there must be none."""

import json
import os
import tarfile

import pytest
from support.trees import UNIT, Tree, definition, kernel

ARCHIVE = "build/package/kernels.tar.gz"
TBE = "op_impl/ai_core/tbe"
OTHER = "ascend950"


def members(tree, root):
    with tarfile.open(tree / ARCHIVE) as archive:
        assert all(entry.name.startswith(f"{root}/{TBE}/") for entry in archive)
        return {entry.name.removeprefix(f"{root}/{TBE}/"): archive.extractfile(entry).read() for entry in archive}


def identity(tree):
    status = (tree / ARCHIVE).stat()
    return status.st_ino, status.st_ctime_ns


def test_the_built_in_layout_is_packed_once_and_goes_when_a_source_changes(tree):
    tree.replace("ops.toml", "[project]\n", '[project]\nname = "cv"\n')
    tree.write(f"build/binary/{UNIT}/bin/{UNIT}/gamma/stray.o", "not the build's")
    tree.run("package", program="doit")
    held = members(tree, "opp/built-in")
    built = {path.name: path.read_bytes() for path in tree.objects("gamma") if path.name != "stray.o"}
    folder = f"kernel/{UNIT}/ops_cv/gamma/"
    assert {
        name.removeprefix(folder): held[name] for name in held if name.startswith(folder) and name[-2:] == ".o"
    } == built
    assert json.loads(held[f"kernel/config/{UNIT}/ops_cv/binary_info_config.json"]) == tree.index()
    assert {
        f"kernel/config/{UNIT}/ops_cv/alpha.json",
        f"config/{UNIT}/aic-{UNIT}-ops-info-cv.json",
        "impl/ops_cv/ascendc/common/shared.h",
        "impl/ops_cv/dynamic/beta.py",
    } < held.keys()

    first = identity(tree)
    for command in ("package", "binary", "package"):
        tree.run(command)
        assert identity(tree) == first

    tree.write("ops/gamma/op_kernel/notes.h", "// no shard reads this, but the package holds it\n")
    tree.run("binary")
    assert not (tree / ARCHIVE).exists()


def test_a_selection_gives_the_same_bytes_whatever_the_place_umask_or_history(tree, tmp_path):
    tree.replace("ops.toml", '[op.beta]\ndependencies = ["alpha"]\n', "")
    tree.add_op("beta", units=(UNIT, OTHER), includes=["../alpha/alpha.h"], body="*x = ALPHA;")
    tree.replace("ops.toml", "[project]\n", f'[project]\nname = "cv"\nunits = ["{UNIT}", "{OTHER}"]\n')
    selection = "--ops", "beta", "--soc", UNIT, "--vendor_name", "acme", "--dtype", "float16", "--allow-partial"
    tree.build()
    tree.run("package", *selection)
    held = members(tree, "packages/vendors/acme_cv")
    index = json.loads(held.pop(f"kernel/config/{UNIT}/binary_info_config.json"))
    [binary] = index.pop("Beta")["binaryList"]
    assert not index
    assert len(json.loads(held.pop(f"kernel/config/{UNIT}/beta.json"))["binList"]) == 1
    assert [*json.loads(held.pop(f"config/{UNIT}/aic-{UNIT}-ops-info.json"))] == ["Beta"]
    sources = "beta/beta.cpp", "alpha/alpha.h", "common/shared.h", "common/unread.h"
    assert held.keys() == {
        f"kernel/{binary['binPath']}",
        f"kernel/{binary['jsonPath']}",
        "acme_cv_impl/dynamic/beta.py",
        *(f"acme_cv_impl/ascendc/{name}" for name in sources),
    }

    fresh = tree.copy(tmp_path / "elsewhere", "算子 tree")
    for path in fresh.root.rglob("*"):
        os.utime(path, (1e9, 1e9))
    fresh.run("package", *selection, umask=0o077, env={"TZ": "Asia/Shanghai", "USER": "other"})
    assert (fresh / ARCHIVE).read_bytes() == (tree / ARCHIVE).read_bytes()


def test_a_selections_archive_stays_through_a_full_build_but_not_through_a_failure(tree):
    tree.run("package", "--ops", "gamma")
    first = identity(tree)
    tree.replace("ops/beta/op_kernel/beta.cpp", "+ 10", "+ 11")
    assert tree.build().compiled_ops == {"beta"}
    assert identity(tree) == first

    tree.append("ops/gamma/op_kernel/gamma.cpp", "#error broken\n")
    tree.run("package", "--ops", "gamma", status=1)
    assert not (tree / ARCHIVE).exists()


def test_a_flat_project_is_always_a_vendors(tmp_path, toolkit):
    tree = Tree(tmp_path, toolkit)
    tree.write("op_host/add_custom.cpp", definition("add_custom", dtypes=("FLOAT",)))
    tree.write("op_kernel/add_custom.cpp", kernel("add_custom"))
    tree.write("ops.toml", '[project]\nops = ["."]\n')
    tree.run("package")
    assert "customize_impl/ascendc/op_kernel/add_custom.cpp" in members(tree, "packages/vendors/customize")


@pytest.mark.parametrize(
    ("flags", "settings", "cause"),
    [
        (["--toolchain", "host", "--allow-partial"], "", "host toolchain"),
        (["--split", "1/2", "--allow-partial"], "", "split build"),
        (["--oom"], "", "debug shards (oom)"),
        (["--dtype", "float16"], "", "some dtypes"),
        (["--tiling_key", "1"], "", "some tiling keys"),
        ([], '[op.gamma]\ndebug = ["ccec_g"]\n', "(ccec_g) of gamma"),
        ([], "[op.gamma]\ntiling_keys = [1]\n", "tiling keys of gamma"),
    ],
)
def test_an_unfit_build_is_refused_before_it_compiles(tree, flags, settings, cause):
    tree.append("ops.toml", settings)
    assert cause in tree.run("package", *flags, status=3).err
    assert not tree.control.calls()
    assert not (tree / ARCHIVE).exists()
