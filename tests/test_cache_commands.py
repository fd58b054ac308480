"""`opkiln cache`, and the cache folder as CI saves and restores it."""

import json
import os
import re
import shutil
import subprocess
from compression import zstd

import pytest
from support import tools
from support.toolkit import make_toolkit
from support.trees import REPOSITORY

from opkiln.toolchains.cann import run_store


def stats(tree, **more):
    return json.loads(tree.run("cache", "stats", "--json", **more).out)


def test_the_cache_is_counted_checked_and_emptied_outside_a_tree(tree):
    runs = f"{tree.cache}-runs-{os.getuid()}"
    assert run_store.is_usable(runs)
    run_store.put(runs, run_store.key_of("a run"), (b"an object",), 10**9)
    before = stats(tree, cwd=tree.folder)
    assert (before["dir"], before["results"], before["max_size"]) == (str(tree.cache), 9, 20 * 10**9)
    assert before["shared_runs"]["size"] > 0
    (damaged := next((tree.cache / "ac").iterdir())).write_bytes(b"noise")
    out = tree.run("cache", "verify", cwd=tree.folder).out
    assert f"removed: ac/{damaged.name} is damaged" in out and "1 damaged. Left: 8 results" in out
    assert "Left: 0 results in 0 files" in tree.run("cache", "gc", "--max-size", "0", cwd=tree.folder).out
    assert run_store.get(runs, run_store.key_of("a run")) is None
    assert not (tree.folder / "build").exists()


def test_a_folder_that_ci_carries_from_job_to_job_does_not_grow(built_cann, tmp_path):
    tree, left = built_cann.copy(tmp_path), []
    assert "all of it would go" in tree.run("cache", "gc", "--keep-builds", "2", status=3).err
    for number in range(3):
        shutil.rmtree(tree / "build")
        tree.append("ops/gamma/op_kernel/gamma.cpp", f"int version_{number};\n")
        assert tree.build().shards == {"compiled": 2, "restored": 4}
        left += re.findall(r"Left: (\d+) results", tree.run("cache", "gc", "--keep-builds", "2").out)
    assert left == ["9", "11", "11"]


@pytest.mark.parametrize("built", ["built_cann", "built_host"])
def test_the_folder_holds_no_absolute_path(request, built):
    tree = request.getfixturevalue(built)
    bodies = [path.read_bytes() for path in tree.cache.rglob("*") if path.is_file()]
    text = b"\0".join(zstd.decompress(body) if body.startswith(b"\x28\xb5\x2f\xfd") else body for body in bodies)
    assert b"tbe/ascendc/alpha/alpha.h" in text
    assert not re.findall(rb"(?<![\w>./])/(?:usr|tmp|home|opt|lib|var)/[\w/.+-]*", text)
    assert not [place for place in (tree.folder.parent, REPOSITORY) if bytes(place) in text]


def test_the_key_follows_sources_and_tools_but_not_places(built_cann, tmp_path):
    def key(tree, *arguments):
        return tree.run("cache", "key", *arguments).out.strip()

    first, second = built_cann.copy(tmp_path / "a"), built_cann.copy(tmp_path / "b", cache=False)
    whole, prefix = key(first), key(first, "--prefix")
    assert re.fullmatch(r"opkiln-1-cann-ascend910b-\w+-", prefix) and re.fullmatch(rf"{prefix}\w+", whole)
    second.env["ASCEND_HOME_PATH"] = str(toolkit := make_toolkit(tmp_path / "toolkit"))
    second.write("ops/alpha/README.md", "text")
    assert key(second) == whole
    second.append("ops/common/op_kernel/shared.h", "//")
    assert (edited := key(second)).startswith(prefix) and edited != whole
    (toolkit / "compiler/version.info").write_text("Version=9.2.0\n")
    assert not key(second).startswith(prefix)
    assert not second.cache.exists()


def test_a_misused_command_says_what_is_right(built_cann):
    assert "Did you mean 'stats'" in built_cann.run("cache", "stat", status=3).err
    assert "belongs to `cache gc`" in built_cann.run("cache", "verify", "--max-size", "1G", status=3).err


def test_the_documented_github_workflow_passes_actionlint():
    [workflow] = re.findall(r"```yaml\n(name: .*?)```", (REPOSITORY / "docs/ci.md").read_text(), re.DOTALL)
    linted = subprocess.run([tools.require("actionlint"), "-"], input=workflow, capture_output=True, text=True)
    assert (linted.returncode, linted.stdout) == (0, "")
