"""`opkiln install`: an update in place, in one step, that never pairs kernels with other sources' host libraries."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from support.toolkit import make_toolkit
from support.trees import UNIT

from opkiln.pipeline.packages import installed, swapping

TBE = "op_impl/ai_core/tbe"
LIBRARY = f"{TBE}/op_tiling/liboptiling.so"
STRUCT = "ops/gamma/op_kernel/gamma_tiling_data.h"
# Like build.sh, it deletes the kernels' folders; and it calls opkiln, which works only if the build folder is free.
HOST_BUILD = f"""set -e
rm -rf build/tbe build/binary
"{sys.executable}" -m opkiln list > /dev/null
echo "$OPKILN_OPS $OPKILN_SOC" >> ../host-builds
into="$OPKILN_PREFIX/vendors/$OPKILN_VENDOR"
mkdir -p "$into/{TBE}/op_tiling" "$into/{TBE}/kernel/{UNIT}"
cat {STRUCT} > "$into/{LIBRARY}"
touch "$into/{TBE}/kernel/{UNIT}/not_ours.o"
"""


@pytest.fixture
def vendor(tmp_path):
    return tmp_path / "o p p/vendors/custom"


def install(tree, vendor, *arguments, **more):
    return tree.run("install", "--prefix", vendor.parents[1], *arguments, **more)


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def add_tiling(tree):
    tree.write(STRUCT, "struct Tiling { int size; };\n")
    tree.write("ops/gamma/op_host/gamma_tiling.cpp", '#include "../op_kernel/gamma_tiling_data.h"\n')


def host_builds(tree):
    return (tree.folder / "host-builds").read_text().splitlines()


def test_ops_installed_one_by_one_give_the_package_of_them_all(tree, vendor, tmp_path):
    first = install(tree, vendor, "--ops", "beta")
    assert "no host libraries" in first.err
    script = '. "$0"; echo "$ASCEND_CUSTOM_OPP_PATH"'
    said = subprocess.check_output(["bash", "-c", script, vendor / "bin/set_env.bash"], env=tree.env, text=True)
    assert said == f"{vendor}\n"
    tree.write("ops/gamma/op_kernel/old.h", "")
    install(tree, vendor, "--ops", "gamma")

    (vendor / "version.info").write_text("the vendor's")
    (vendor / "link").symlink_to("version.info")
    vendor.chmod(0o550)
    (tree / "ops/gamma/op_kernel/old.h").unlink()
    tree.add_op("gamma", dtypes=("INT32",), body="*x = 31;")
    install(tree, vendor, "--ops", "gamma")
    assert (vendor / "link").readlink().name == "version.info"
    assert vendor.stat().st_mode & 0o777 == 0o550
    assert os.listdir(vendor.parent) == ["custom"]

    tree.run("package")
    shutil.unpack_archive(tree / "build/package/kernels.tar.gz", tmp_path / "unpacked")
    assert files(vendor / TBE) == files(tmp_path / "unpacked/packages/vendors/custom" / TBE)


def test_the_host_build_runs_only_when_the_hosts_sources_change(tree, vendor):
    add_tiling(tree)
    tree.write("host.sh", HOST_BUILD)
    tree.append("ops.toml", '[install]\nhost_build = "sh host.sh"\n')
    install(tree, vendor)
    assert host_builds(tree) == [f"alpha,beta,gamma {UNIT}"]
    assert not list(vendor.rglob("not_ours.o"))
    assert not tree.control.calls()

    tree.replace("ops/gamma/op_kernel/gamma.cpp", "30", "31")
    install(tree, vendor, "--ops", "gamma")
    assert len(host_builds(tree)) == 1
    assert b"*x = 31;" in next(vendor.glob(f"{TBE}/kernel/{UNIT}/gamma/*.o")).read_bytes()

    # Alpha is not selected, but the new libraries would hold its new definition, so its kernels must follow.
    tree.replace(STRUCT, "int size", "long size")
    tree.replace("ops/alpha/op_host/alpha_def.cpp", "DT_FLOAT16", "DT_BF16")
    assert "new kernels of alpha, beta too" in install(tree, vendor, "--ops", "gamma").out
    assert host_builds(tree)[1:] == [f"alpha,beta,gamma {UNIT}"]
    assert "long size" in (vendor / LIBRARY).read_text()
    assert "bfloat16" in (vendor / f"{TBE}/kernel/config/{UNIT}/alpha.json").read_text()

    before = files(vendor)
    (vendor / LIBRARY).write_text("someone else's")
    edit = f"cp {STRUCT} ../kept; echo >> {STRUCT}; sh host.sh; cat ../kept > {STRUCT}"
    assert "changed during the host build" in install(tree, vendor, "--host-build", edit, status=3).err
    assert "status 7" in install(tree, vendor, "--host-build", "exit 7", status=3).err
    assert files(vendor) == before | {LIBRARY: b"someone else's"}


def test_the_trees_own_libraries_are_kept_and_any_others_refused(tree, vendor):
    add_tiling(tree)
    tree.write("ops/alpha/op_host/alpha_tiling.cpp", "IMPL_OP_OPTILING(Gamma);\n")
    install(tree, vendor)
    tree.write(vendor / LIBRARY, "library")
    before = files(vendor)
    tree.replace("ops/gamma/op_kernel/gamma.cpp", "30", "31")
    refusal = install(tree, vendor, "--ops", "gamma", status=3).err
    assert "nothing says what they were built from" in refusal
    assert f"build_out/*.run --install-path='{vendor.parents[1]}'" in refusal
    assert files(vendor) == before

    tree.write("build/CMakeCache.txt", f"CMAKE_HOME_DIRECTORY:INTERNAL={tree.root}\n")
    tree.write("build/liboptiling.so", "library")
    install(tree, vendor, "--ops", "gamma")
    assert (vendor / LIBRARY).read_text() == "library"
    assert b"*x = 31;" in next(vendor.glob(f"{TBE}/kernel/{UNIT}/gamma/*.o")).read_bytes()

    tree.append(STRUCT, "// a kernel's header, but the host includes it\n")
    assert f"{STRUCT} has changed" in install(tree, vendor, "--ops", "gamma", status=3).err
    add_tiling(tree)
    tree.append("ops/alpha/op_host/alpha_tiling.cpp", "// gamma's tiling is registered here\n")
    for op in ("gamma", "alpha"):  # by the receipt, and by the files' times
        assert "alpha_tiling.cpp has changed" in install(tree, vendor, "--ops", op, status=3).err


def test_the_toolkit_is_the_default_place_and_its_own_tiling_is_never_met(tree, tmp_path):
    opp = make_toolkit(tmp_path / "toolkit") / "opp"
    tree.write(opp / "vendors/config.ini", "\ufeffload_priority=first, custom,last\r\n")
    tree.write(opp / f"built-in/{TBE}/config/{UNIT}/aic-{UNIT}-ops-info-cv.json", '{"Alpha": {}}')
    env = {"ASCEND_OPP_PATH": str(opp)}
    assert "toolkit's own tiling for Alpha" in tree.run("install", status=3, env=env).err
    tree.run("install", "--ops", "gamma", env=env)
    assert (opp / "vendors/config.ini").read_text() == "load_priority=custom,first,last\n"
    assert [*json.loads((opp / f"vendors/custom/{TBE}/config/{UNIT}/aic-{UNIT}-ops-info.json").read_text())] == [
        "Gamma"
    ]


def test_ops_that_share_an_index_key_keep_each_others_kernels(tree, vendor):
    for op in ("beta", "gamma"):
        generated = (tree / f"build/binary/{UNIT}/gen/{op}/{op}_binary.json").read_text()
        shared = generated.replace(f'"{op.title()}_', f'"Shared_{op}')
        tree.write(f"ops/{op}/op_host/config/{UNIT}/{op}_binary.json", shared)
    install(tree, vendor)
    index = vendor / f"{TBE}/kernel/config/{UNIT}/binary_info_config.json"
    assert len(json.loads(index.read_text())["Shared"]["binaryList"]) == 4
    assert "is up to date" in install(tree, vendor, "--ops", "gamma").out


def test_a_refused_or_failed_build_installs_nothing(tree, vendor):
    assert "--allow-partial" in install(tree, vendor, "--oom", status=3).err
    assert not tree.control.calls()
    tree.append("ops/gamma/op_kernel/gamma.cpp", "#error broken\n")
    install(tree, vendor, status=1)
    assert not vendor.exists()


def test_it_can_be_called_again_and_again_in_one_process(tree, vendor):
    program = f"""
from doit.doit_cmd import DoitMain
from opkiln.cli import PLUGINS
from opkiln.commands.install import Install
from opkiln.tasks.loader import Loader
main, loader = DoitMain(config_filenames=(), extra_config=PLUGINS), Loader()
for number in (41, 42):
    open("ops/gamma/op_kernel/gamma.cpp", "a").write(f"int saved{{number}};\\n")
    command = Install(task_loader=loader, config=main.config, cmds=main.get_cmds())
    assert command.parse_execute(["--ops", "gamma", "--prefix", {str(vendor.parents[1])!r}]) == 0
"""
    subprocess.run([sys.executable, "-c", program], cwd=tree.root, env=tree.env, check=True)
    assert b"saved42" in next(vendor.glob(f"{TBE}/kernel/{UNIT}/gamma/*.o")).read_bytes()


@pytest.mark.parametrize(("dies_in", "expected"), [("_exchange", b"old"), ("remove", b"new")])
def test_a_kill_leaves_all_old_or_all_new_and_the_next_swap_tidies(tmp_path, dies_in, expected):
    folder = tmp_path / "vendor"
    swapping.swap(str(folder), dict.fromkeys(("a/one", "b/two"), lambda: b"old"))
    program = f"""
import os
from opkiln.pipeline.packages import swapping
swapping.{dies_in} = lambda beside, *rest: os.path.exists(beside) and os.kill(os.getpid(), 9)
swapping.swap({str(folder)!r}, dict.fromkeys(("a/one", "b/two"), lambda: b"new"))
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == -9
    assert files(folder) == {"a/one": expected, "b/two": expected}
    swapping.swap(str(folder), swapping.files_below(str(folder)))
    assert os.listdir(tmp_path) == ["vendor"]


@pytest.mark.parametrize("before", [None, "load_priority=\n", "load_priority=new\n"])
def test_a_vendor_is_listed_once(tmp_path, before):
    if before:
        (tmp_path / "config.ini").write_text(before)
    installed.put_first(str(tmp_path), "new")
    assert (tmp_path / "config.ini").read_text() == "load_priority=new\n"
