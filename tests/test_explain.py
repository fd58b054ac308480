"""`opkiln explain`: the scheduler's reasons, and comparisons of two builds."""

import json
import shutil

from support.toolkit import make_toolkit
from support.trees import definition

from opkiln.pipeline.inspection.portable import FORMAT, Saved, SavedShard, compare

SHARED = "ops/common/op_kernel/shared.h"


def explained(tree, *arguments):
    return json.loads(tree.run("explain", "--json", *arguments).out)


def differences(tree, other):
    return {each["name"].split(":")[2]: each["differences"] for each in explained(tree, "--against", other)}


def test_it_names_the_header_before_and_after_the_build(tree):
    tree.append(SHARED, "// edited\n")
    assert tree.run("explain").out.splitlines()[:6] == [
        "4 shards to compile",
        f"  Because: {SHARED} changed",
        f"  Not in the local cache: {SHARED} changed",
        "    compile:ascend910b:alpha (2 shards)",
        "    compile:ascend910b:beta (2 shards)",
        "",
    ]
    assert tree.build().shards == {"compiled": 4, "up_to_date": 2}
    assert tree.run("explain", "beta", program="doit").out.splitlines() == [
        "2 shards up to date",
        f"  Last compiled because: {SHARED} changed",
        f"  It missed the cache: {SHARED} changed",
        "    compile:ascend910b:beta (2 shards)",
    ]
    tree.replace(SHARED, "// edited\n", "")
    shard = tree.objects("alpha")[0].stem
    [answer] = explained(tree, f"compile:ascend910b:alpha:{shard}")
    assert (answer["state"], answer["reason"], answer["miss"]) == ("restore", f"{SHARED} changed", "")


def test_it_names_a_flag_and_costs_the_next_build_nothing(tree):
    assert all("with --op_debug_config=oom" in each["reason"] for each in explained(tree, "--oom"))
    assert tree.build().shards == {"up_to_date": 6}


def test_only_the_op_asked_about_is_described(tree):
    tree.write("ops/alpha/op_host/alpha_def.cpp", "#error broken\n" + definition("alpha"))
    assert [each["state"] for each in explained(tree, "beta")] == ["up_to_date"] * 2  # though it depends on alpha
    assert tree.run("explain", "op_config:ascend910b:alpha").out.splitlines()[:2] == [
        "1 step to run",
        "  Because: it waits for op_info:alpha, because ops/alpha/op_host/alpha_def.cpp changed",
    ]


def test_a_failure_is_remembered(tree):
    tree.append("ops/gamma/op_kernel/gamma.cpp", "#error on purpose\n")
    tree.build("--continue", status=1)
    text = tree.run("explain", "gamma").out
    assert "Last tried because: ops/gamma/op_kernel/gamma.cpp changed" in text
    assert text.count("#error on purpose") == 1


def test_bad_names_and_files_are_refused(tree):
    assert "Did you mean 'alpha'?" in tree.run("explain", "alpah", status=3).err
    assert "holds no build's records" in tree.run("explain", "--against", "ops.toml", status=3).err
    assert "no build has run in this folder" in tree.run("explain", "--against", "ops", status=3).err


def test_two_builds_differ_only_by_content(tree, tmp_path):
    other = tree.copy(tmp_path / "ci", "elsewhere")
    toolkit = make_toolkit(tmp_path / "ci/toolkit")
    other.env |= {"ASCEND_HOME_PATH": str(toolkit), "AWS_SECRET_ACCESS_KEY": "hunter2", "CI_JOB_TOKEN": "hunter2"}
    other.build("--build-dir", "out")
    other.run("explain", "--build-dir", "out", "--save", saved := tmp_path / "new/ci.json")
    assert not any(word in saved.read_text() for word in ("hunter2", str(tmp_path)))
    assert tree.run("explain", "--against", saved).out.startswith("6 shards the same in both")

    (toolkit / "include/kernel_operator.h").write_text("int toolkit_header_version_2;\n")
    other.append(SHARED, "// edited\n")
    other.append("ops.toml", '[op.gamma]\noptions = ["-DFAST"]\n')
    other.build("--build-dir", "out")
    shutil.move(other / "out", artifact := tmp_path / "artifact")
    before = {path: path.stat().st_mtime_ns for path in artifact.rglob("*")}
    found = differences(tree, artifact)
    header = "<toolkit>/include/kernel_operator.h changed"
    assert header in found["alpha"]
    assert f"{SHARED} changed" in found["alpha"]
    assert f"{SHARED} changed" not in found["gamma"]
    assert any("without -DFAST" in line for line in found["gamma"])
    assert before == {path: path.stat().st_mtime_ns for path in artifact.rglob("*")}


def test_a_comparison_tells_every_kind_of_difference_apart():
    def saved(files, **shards):
        return Saved(FORMAT, {name: SavedShard({}, (reads,), made) for name, (reads, made) in shards.items()}, files)

    here = saved(
        {"a": {"x.h": "1", "y.h": "2"}, "b": {"x.h": "1"}},
        new=("a", ""),
        more=("a", ""),
        dated=("b", "1"),
        ours=("b", ""),
    )
    there = saved(
        {"a": {"x.h": "1", "y.h": "absent"}, "b": {"x.h": "1"}}, new=("a", ""), more=("b", ""), dated=("b", "2")
    )
    assert {each.name: each.differences or each.state for each in compare(here, there)} == {
        "new": ("y.h appeared",),
        "more": ("y.h was read only here",),
        "dated": ("the outputs differ although the inputs do not: the compile is not reproducible",),
        "ours": "only_here",
    }
