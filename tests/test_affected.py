"""`opkiln affected` and `binary --since`: never an op too few, and seldom one too many."""

import json
import os
import shutil
import subprocess

import pytest
from support.trees import UNIT, Tree, definition

from opkiln import cli

ALL = {"alpha", "beta", "gamma", "delta"}
CONFIG = "scripts/kernel/binary_config/ascendc_config.json"
PIN = "cmake/third_party/opbase.cmake"
GIT_ENV = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "PATH": os.environ["PATH"]}


def git(folder, *arguments):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, env=GIT_ENV, check=True, capture_output=True, text=True).stdout


def commit(folder):
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "change")


def config(**auto_sync):
    return json.dumps([{"name": name, "auto_sync": value} for name, value in auto_sync.items()])


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A tree below its repository's root, on a machine without a toolkit."""
    tree = Tree(tmp_path_factory.mktemp("affected"), name="repository/tree")
    files = {
        "ops.toml": '[project]\nops = ["ops/*"]\nstage = { vendored = "../vendored" }\n'
        'host_include_dirs = ["../host"]\n'
        '[kernel.direct]\nsource = "direct/k.cce"\nvalues = { part = ["one"] }\n[op.beta]\ndependencies = ["alpha"]\n',
        ".gitignore": "__pycache__\n",
        "../vendored/v.h": "",
        "../host/outer.h": "",
        "direct/k.cce": '#include "${part}$.h"\n',
        "direct/one.h": "",
        CONFIG: config(Alpha=True, Gamma=True),
        PIN: "set(OPBASE_TAG_ID 1111111)\n",
        "ops/common/op_kernel/shared.h": "",
        "ops/common/op_kernel/hidden.h": "",
        "ops/alpha/op_kernel/alpha.h": '#include "shared.h"\n#include "hidden.h"\n',
        "ops/alpha/op_kernel/hidden.h": "// hides the common one\n",
        "ops/alpha/op_kernel/unused.h": "",
        "ops/gamma/op_host/gamma_tiling.cpp": '#include "structs.h"\n',
        "ops/gamma/op_host/structs.h": "REGISTER_TILING_DATA_CLASS(Beta_1, Data)\n",
        "ops/delta/CMakeLists.txt": "add_ops_compile_options(ALL OPTIONS -DFOR_ALL)\n",
        "ops/delta/op_host/delta_tiling.cpp": "REGISTER_TILING_DATA_CLASS(Delta, Data)\n",
        "linked/real.h": "",
        "third_party/opbase/include/op_common/op_kernel/base.h": "",
        "third_party/opbase/pkg_inc/op_common/atvoss/a.h": "",
    }
    for path, text in files.items():
        tree.write(path, text)
    tree.add_op("alpha", includes=["alpha.h"])
    tree.add_op("beta", includes=["../alpha/alpha.h"])
    tree.add_op("gamma", includes=["../vendored/v.h", "link.h"])
    tree.add_op("delta", includes=["op_kernel/base.h"], body="REGISTER_TILING_DEFAULT(Data);")
    tree.write("ops/gamma/op_host/gamma_def.cpp", '#include "outer.h"\n' + definition("gamma"))
    (tree / "ops/gamma/op_kernel/link.h").symlink_to("../../../linked/real.h")
    git(tree.root.parent, "init", "-qb", "main")
    commit(tree.root.parent)
    return tree


@pytest.fixture
def tree(original, monkeypatch):
    """Put back as it was after each test, but for its build folder, which git is not told to ignore."""
    for name in os.environ.keys() - original.env.keys():
        monkeypatch.delenv(name)
    for name, value in (original.env | GIT_ENV).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(original.root)
    start = git(original.root, "rev-parse", "HEAD").strip()
    yield original
    git(original.root, "checkout", "-qfB", "main", start)
    git(original.root.parent, "clean", "-qffd", "-e", "/tree/build")


@pytest.fixture
def affected(tree, capsys):
    """Each op and direct kernel with its reason. In this process, since the cases are many."""

    def ask(*arguments):
        assert cli.main(["affected", "--json", *map(str, arguments)]) == 0, capsys.readouterr().err
        answer = json.loads(capsys.readouterr().out)
        return {row.get("op") or row["kernel"]: row["reason"] for row in (*answer["ops"], *answer["kernels"])}

    return ask


def change(tree, path, text):
    if text is None:
        shutil.rmtree(tree / path) if (tree / path).is_dir() else (tree / path).unlink()
    elif text.startswith("+"):
        tree.append(path, text[1:])
    else:
        tree.write(path, text)


# The path; its new text, `+` and more text, or None; what git's answer names; what a list's names, if that is more.
CHANGES = {
    "shared header": ("ops/common/op_kernel/shared.h", "+//", {"alpha", "beta"}),
    "unused header": ("ops/alpha/op_kernel/unused.h", "+//", set()),
    "hidden header": ("ops/common/op_kernel/hidden.h", "+//", set()),
    "new shadowing header": ("ops/alpha/op_kernel/shared.h", "", {"alpha", "beta"}),
    "deleted shadowing header": ("ops/alpha/op_kernel/hidden.h", None, {"alpha", "beta"}),
    "target of a link": ("linked/real.h", "+//", {"gamma"}),
    "staged folder outside the tree": ("../vendored/v.h", "+//", {"gamma"}),
    "definition": ("ops/alpha/op_host/alpha_def.cpp", "+//", {"alpha"}),
    "header of a definition": ("../host/outer.h", "+//", {"gamma"}),
    "own config": (f"ops/beta/op_host/config/{UNIT}/beta_simplified_key.ini", "[Beta]\ndefault=1\n", {"beta"}),
    "one entry of the tree's config": (CONFIG, config(Alpha=True, Gamma=False), {"gamma"}, {*ALL, "direct"}),
    "comment in CMake": ("ops/delta/CMakeLists.txt", "+# why", set(), {*ALL, "direct"}),
    "option that CMake gave every op": ("ops/delta/CMakeLists.txt", "", ALL, {*ALL, "direct"}),
    "struct that another op registers": ("ops/gamma/op_host/structs.h", "+//", {"beta"}, {"alpha", "beta", "gamma"}),
    "registration removed": ("ops/gamma/op_host/gamma_tiling.cpp", "", {"beta"}, {"alpha", "beta", "gamma"}),
    "tiling of a kernel with its own struct": (
        "ops/delta/op_host/delta_tiling.cpp",
        "+//",
        set(),
        {"alpha", "gamma"},
    ),
    "one op's settings": ("ops.toml", '+options = ["-DX"]', {"beta"}, {*ALL, "direct"}),
    "cache settings": ("ops.toml", '+[cache]\nmax_size = "1 GB"', set(), {*ALL, "direct"}),
    "toolchain": ("ops.toml", '+[build]\ntoolchain = "host"', {*ALL, "direct"}),
    "opbase pin": (PIN, "set(OPBASE_TAG_ID 2222222)\n", {"beta", "gamma", "delta"}, {*ALL, "direct"}),
    "header of a template": ("direct/one.h", "+//", {"direct"}),
}


@pytest.mark.parametrize("case", CHANGES)
def test_a_change_names_what_it_can_affect(tree, affected, tmp_path, case):
    path, text, expected, *from_a_list = CHANGES[case]
    change(tree, path, text)
    assert affected("--since", "HEAD") == dict.fromkeys(expected, path)
    (tmp_path / "list").write_text(path)
    assert affected("--changed", tmp_path / "list") == dict.fromkeys(expected.union(*from_a_list), path)


def test_docs_tests_and_aclnn_affect_nothing(tree, affected, tmp_path):
    paths = ["README.md", "docs/a.md", "tests/CMakeLists.txt", "op_host/op_api/aclnn_delta.cpp", "op_api/delta.h"]
    for path in paths:
        tree.write(f"ops/delta/{path}", "text(new)\n")
    (tmp_path / "list").write_text("".join(f"ops/delta/{path}\n" for path in paths))
    assert affected("--since", "HEAD") == affected("--changed", tmp_path / "list") == {}


def test_a_removed_or_renamed_sibling_affects_those_that_include_it(tree, affected, tmp_path):
    git(tree.root, "mv", "ops/common", "ops/moved")
    commit(tree.root)
    expected = dict.fromkeys(("alpha", "beta"), "ops/common/op_kernel/shared.h")
    assert affected("--since", "HEAD~1") == expected
    (tmp_path / "list").write_text(git(tree.root, "diff", "--name-status", "HEAD~1"))
    assert affected("--changed", tmp_path / "list") == expected
    (tmp_path / "list").write_text("ops/common/")
    assert affected("--changed", tmp_path / "list").keys() >= expected.keys()


def test_a_range_counts_only_its_own_commits(tree, affected):
    git(tree.root, "checkout", "-qB", "other")
    tree.append("linked/real.h", "//")
    git(tree.root, "commit", "-qam", "on another branch")
    git(tree.root, "checkout", "-q", "main")
    tree.append("ops/common/op_kernel/shared.h", "//")
    git(tree.root, "commit", "-qam", "while alpha still includes it")
    tree.write("ops/alpha/op_kernel/alpha.h", "")
    tree.append("ops/delta/op_kernel/delta.cpp", "//")
    git(tree.root, "commit", "-qam", "later")
    tree.append("direct/one.h", "// uncommitted")
    assert affected("--since", "HEAD~2..HEAD~1") == dict.fromkeys(("alpha", "beta"), "ops/common/op_kernel/shared.h")
    assert affected("--since", "other...HEAD").keys() == {"alpha", "beta", "delta", "direct"}
    assert affected("--since", "other..").keys() == {*ALL, "direct"}


def test_what_a_job_adds_to_its_checkout_is_no_change(tree, affected):
    git(tree.root, "rm", "-qr", "--cached", "ops.toml", "third_party")
    git(tree.root, "commit", "-qm", "a tree that knows nothing of opkiln")
    git(tree / "third_party/opbase", "init", "-q")
    try:
        assert affected("--since", "HEAD") == {}
    finally:
        shutil.rmtree(tree / "third_party/opbase/.git")


@pytest.mark.parametrize(
    "line",
    [
        "\ufeff./linked/real.h\r\n\r\n",
        "  linked\\real.h  ",
        "tree/Linked/Real.h\0",
        ' M "linked/\\162eal.h"',
        "R  old.h -> {root}/linked/real.h",
    ],
)
def test_paths_are_read_as_people_list_them(tree, affected, tmp_path, line):
    (tmp_path / "list").write_bytes(line.format(root=tree.root).encode())
    assert affected("--changed", tmp_path / "list") == {"gamma": "linked/real.h"}


def test_the_command_lists_shards_from_standard_input_and_an_empty_build_folder(tree, tmp_path):
    (tmp_path / "list").write_text("linked/real.h\n")
    with open(tmp_path / "list") as listed:
        arguments = "--changed", "-", "--build-dir", tmp_path / "build", "--dtype", "float16"
        first, shard, last = tree.run("affected", *arguments, stdin=listed).out.splitlines()
    assert (first, last) == ("gamma: linked/real.h", "Affected: 1 op, 1 shard.")
    assert shard.startswith(f"  {UNIT}  Gamma_")


def test_missing_history_is_explained(tree, tmp_path, capsys, monkeypatch):
    def error(*arguments):
        assert cli.main(["affected", *arguments]) == 3
        return capsys.readouterr().err

    assert "no change is named" in error()
    assert "there is no commit '--output=x'" in error("--since=--output=x")
    git(tree.root, "commit", "-qm", "second", "--allow-empty")
    git(tmp_path, "clone", "-q", "--depth=1", tree.root.parent.as_uri(), "shallow")
    monkeypatch.chdir(tmp_path / "shallow/tree")
    assert "no commit 'HEAD~1' in this shallow clone\n  Run `git fetch --unshallow`" in error("--since", "HEAD~1")
    shutil.rmtree(tmp_path / "shallow/.git")
    assert "give it to --changed" in error("--since", "HEAD")


def test_a_build_since_a_revision_compiles_only_what_is_affected(built_cann, tmp_path):
    tree = built_cann.copy(tmp_path)
    git(tree.root, "init", "-q")
    commit(tree.root)
    assert tree.build("--since", "HEAD").summary["shards"]["total"] == 0
    tree.replace("ops/gamma/op_kernel/gamma.cpp", "30", "31")
    outcome = tree.build("--since", "HEAD")
    assert (outcome.shards, outcome.compiled_ops) == ({"compiled": 2}, {"gamma"})
    assert tree.objects() == tree.objects("gamma")
