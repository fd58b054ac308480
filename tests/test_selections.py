"""Building part of a tree: what is built, what stays, and what must go."""

import json
import subprocess

import pytest
from support.trees import UNIT, definition

IMPL_MODES = "scripts/kernel/binary_config/all_ops_impl_mode.ini"
GAMMA = "ops/gamma/op_kernel/gamma.cpp"


def test_dependencies_are_built_transitively(tree):
    tree.write("ops/bundle/op_host/bundle_def.cpp", definition("bundle", units=()))
    tree.append("ops.toml", '[op.bundle]\ndependencies = ["beta"]\n')
    for name in ("beta", "bundle"):
        tree.run("clean")
        assert tree.build("--ops", name).summary["shards"]["total"] == 4
        assert set(tree.index()) == {"Alpha", "Beta"}
    assert (tree / "build/tbe/ascendc/gamma/gamma.cpp").exists()


def test_other_ops_stay_only_while_they_are_current(tree):
    before = tree.outputs("build/binary")
    tree.build("--ops", "gamma", "--oom")
    assert set(tree.index()) == {"Alpha", "Beta", "Gamma"}
    tree.build("--ops", "alpha")
    assert set(tree.index()) == {"Alpha", "Beta", "Gamma"}
    tree.replace("ops/common/op_kernel/shared.h", "1", "2")
    tree.build("--ops", "gamma")
    assert set(tree.index()) == {"Gamma"}
    assert tree.objects() == tree.objects("gamma")
    assert [path.name for path in tree.root.glob("build/binary/*/bin/config/*/*a.json")] == ["gamma.json"]
    tree.replace("ops/common/op_kernel/shared.h", "2", "1")
    assert "compiled" not in tree.build().shards
    assert tree.outputs("build/binary") == before


def test_one_dtype_and_one_key(tree):
    assert tree.build("--ops=alpha", "--dtype=fp16", "--tiling_key=2").shards == {"compiled": 1}
    keys = [len(json.loads(path.with_suffix(".json").read_text())["kernelList"]) for path in tree.objects("alpha")]
    assert sorted(keys) == [1, 2]
    tree.append("ops/alpha/op_kernel/alpha.cpp", "int more;\n")
    tree.build("--ops=alpha", "--dtype=fp16")
    assert len(tree.objects("alpha")) == len(tree.index()["Alpha"]["binaryList"]) == 1
    assert "int8" in tree.run("--dtype=int8", status=3).err


def test_a_shard_without_the_key_is_skipped_and_not_failed(either_tree):
    either_tree.build("--ops=beta", "--tiling_key=2")
    assert (len(either_tree.objects("alpha")), either_tree.objects("beta")) == (2, [])
    assert set(either_tree.index()) == {"Alpha", "Gamma"}


def test_a_key_that_no_shard_has_is_refused_every_time(either_tree):
    for _ in range(2):
        assert "--tiling_key: no selected shard" in either_tree.run("--ops=gamma", "--tiling_key=7", status=3).err
    either_tree.append("ops.toml", "[op.gamma]\ntiling_keys = [7]\n")
    assert "gamma has no binary on ascend910b" in either_tree.build().err


def test_several_units_in_one_run_and_one_at_a_time(tree):
    tree.add_op("gamma", units=(UNIT, "ascend950"))
    tree.append("ops.toml", '[op.gamma.unit.ascend950]\noptions = ["-DNEWER"]\n')
    assert tree.build("--soc", "Ascend950").shards == {"compiled": 2}
    assert set(tree.index()) == {"Alpha", "Beta"}
    assert tree.build("--soc", "ascend910b,ascend950").shards == {"compiled": 2, "up_to_date": 6}
    assert {soc for soc, *_ in tree.control.calls()} == {"Ascend910B1", "Ascend950PR_9599"}
    both = tree.outputs()
    assert b"-DNEWER" in both["build/tbe/dynamic/gamma.py"]
    tree.build("--soc", UNIT)
    assert tree.outputs() == both
    tree.build()
    tree.assert_clean()


def test_an_example_or_a_new_op_builds_by_name_and_experimental_ops_replace_the_others(tree):
    before = tree.outputs()
    tree.add_op("sample", category="examples", dtypes=["FLOAT"])
    tree.add_op("gamma", category="experimental/ops", dtypes=["INT8"])
    assert tree.build().shards == {"up_to_date": 6}
    assert tree.build("--ops", "sample").shards == {"compiled": 1}
    tree.build("--ops", "gamma")
    assert set(tree.index()) == {"Alpha", "Beta", "Gamma", "Sample"}
    assert tree.build("--experimental").shards == {"compiled": 1}
    assert set(tree.index()) == {"Gamma"}
    tree.build()
    assert tree.outputs() == before


def test_a_deterministic_variant_is_indexed_too(tree):
    tree.append(GAMMA, "int ENABLE_DETERMINISTIC;\n")
    tree.build()
    assert len(tree.objects("gamma")) == len(tree.index()["Gamma"]["binaryList"]) == 4


def test_a_script_repeats_a_compile_by_hand(either_tree, tmp_path):
    either_tree.build(env={"TMPDIR": str(tmp_path)})
    script = either_tree / f"build/binary/{UNIT}/gen/beta/Beta-beta-0.sh"
    ran = subprocess.run([script], env=either_tree.env, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    [made] = tmp_path.glob("opkiln-by-hand-*/build/out/*.o")
    assert made.name in [path.name for path in either_tree.objects("beta")]
    assert str(made.parent) in ran.stdout


def test_plan_tells_what_a_build_would_do(tree):
    def states(*flags, **more):
        return {(row["op"], row["state"]) for row in json.loads(tree.run("plan", "--json", *flags, **more).out)}

    tree.replace(GAMMA, "30", "31")
    tree.objects("beta")[0].unlink()
    expected = {("alpha", "up_to_date"), ("beta", "up_to_date"), ("beta", "restore"), ("gamma", "compile")}
    assert states() == expected
    assert not tree.control.calls()
    assert tree.build().shards == {"compiled": 2, "restored": 1, "up_to_date": 3}
    assert states("--ops=gamma", env={"ASCEND_HOME_PATH": ""}) == {("gamma", "compile")}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--ops", "alpha,gamme"], ["'gamme'", "'gamma'"]),
        (["--soc", "ascend910x"], ["'ascend910x'", "Did you mean"]),
        (["--tiling_key", "3-1"], ["'3-1'"]),
        (["--bisheng_flags", "ccec_G3"], ["'ccec_G3'", "'ccec_g'"]),
        (["--opps", "alpha"], ["--opps", "'--ops'"]),
        (["compile:ascend910b:alhpa"], ["'compile:ascend910b:alpha'"]),
        (["compile:*:nothing"], ["no task"]),
        (["binray"], ["'binary'"]),
        (["soc=ascend950"], ["--soc"]),
        (["-n", "-2"], ["-2"]),
    ],
)
def test_bad_usage_is_refused_before_anything_compiles(tree, arguments, words):
    tree.append(GAMMA, "int more;\n")
    error = tree.run(*arguments, status=3).err
    assert all(word in error for word in words), error
    assert not tree.control.calls()


@pytest.mark.parametrize(
    ("path", "text", "words"),
    [
        ("ops.toml", '[project]\nops = ["ops/*"]\n[build]\njob = 3\n', ["ops.toml:4", "'jobs'"]),
        ("ops.toml", "[project\n", ["ops.toml:1"]),
        (f"ops/beta/op_host/config/{UNIT}/beta_binary.json", '{"op_list": [,]}', ["beta_binary.json:1"]),
        (f"ops/beta/op_host/config/{UNIT}/beta_simplified_key.ini", "[Beta]\ndefault=x\n", ["beta_simplified_key.ini"]),
        (IMPL_MODES, '[modes]\nBeta="high_precision"\n', [f"{IMPL_MODES}:2"]),
        (
            f"ops/beta/op_host/config/{UNIT}/beta_binary.json",
            '{"op_type": "Beta", "op_list": [{"bin_filename": "B", "inputs": [{"dtype": "int8", "format": "ND", '
            '"shape": ["-2"]}]}]}',
            ["beta_binary.json", "whole numbers"],
        ),
    ],
)
def test_a_bad_file_is_named_before_anything_compiles(tree, path, text, words):
    tree.append(GAMMA, "int more;\n")
    tree.write(path, text)
    error = tree.run(status=3).err
    assert all(word in error for word in words), error
    assert not tree.control.calls()
    assert len(tree.objects()) == 6


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_config_files_are_read_as_people_save_them(tree, line_end):
    files = {
        IMPL_MODES: "\ufeff; modes\n\n[modes]\nBeta = high_precision\ngamma=high_precision\n",
        f"ops/beta/op_host/config/{UNIT}/beta_simplified_key.ini": "; key\n[beta]\nDefault=1\n",
        "ops/beta/CMakeLists.txt": "# flags\nadd_ops_compile_options(Beta OPTIONS -DFROM_CMAKE)\n",
    }
    for path, text in files.items():
        tree.write(path, text.replace("\n", line_end))
    outcome = tree.build()
    assert outcome.compiled_ops == {"beta"}
    assert "'gamma' is no op type, so it is ignored. Did you mean 'Gamma'?" in outcome.text
    script = next(tree.root.glob("build/binary/*/gen/beta/*.sh")).read_text()
    assert "--impl_mode=high_precision --simplified_key_mode=1" in script
    assert "-DFROM_CMAKE" in (tree / "build/tbe/dynamic/beta.py").read_text()


def test_a_missing_toolkit_stops_only_the_compiling(tree):
    tree.env["ASCEND_HOME_PATH"] = str(tree.folder / "nowhere")
    error = tree.run("binary", status=3).err
    assert "nowhere" in error
    assert "set_env.sh" in error
    tree.run("clean")
    tree.run("ops_info", "gen_impl", "gen_bin_scripts")
    assert (tree / f"build/tbe/config/aic-{UNIT}-ops-info.ini").read_text().count("[") == 3
