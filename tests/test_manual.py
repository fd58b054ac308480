"""The commands that the README and the manual show, run in order, as a reader would."""

import os
import re
import shutil
import subprocess

import pytest
from support.tools import require
from support.trees import PROGRAMS, REPOSITORY, Tree, wait_for

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
# These need the network, a real toolkit, other machines or another user; see test_cluster and test_distribution.
NOT_HERE = re.compile(r"python3\.15 |~/\.opkiln|^(?:source|cd|dask|install|export) |--cluster")


def commands(page):
    lines = []
    for kind, block in re.findall(r"^```(sh|console)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        lines += re.findall(r"^\$ (.+)" if kind == "console" else r"^(.+)", block.replace("\\\n", ""), re.MULTILINE)
    return [line for line in lines if not NOT_HERE.search(line)]


def shell(tree, line):
    env = tree.env | {"PATH": f"{PROGRAMS}{os.pathsep}{tree.env['PATH']}", "SHELL": "bash"}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(["bash", "-o", "pipefail", "-c", line], cwd=tree.root, env=env, **options)


def run(tree, line):
    process = shell(tree, line)
    output = process.communicate(timeout=300)[0]
    assert process.returncode == 0, f"{line}\n{output}"


def readers_tree(page, folder, toolkit):
    tree = Tree(folder, shutil.copytree(toolkit, folder / "toolkit", symlinks=True))
    if page.stem == "host":
        shutil.copytree(REPOSITORY / "examples", tree / "examples")
        shutil.copy(REPOSITORY / "ops.toml", tree.root)
        tree.build("--ops=leaky_relu", "--soc=ascend910b")
        return tree
    for op in ("add", "gelu", "grid_sample"):
        tree.add_op(op, dtypes=["FLOAT16"], units=["ascend910b", "ascend950"], category="examples")
    tree.write("ops.toml", '[project]\nops = ["examples/*"]\n')
    if not any(line.startswith("opkiln init") for line in commands(page)):
        tree.run("init")
    if page.stem == "inspecting":
        require("dot")
        tree.build()
    if page.stem in ("ci", "README"):
        run(tree, "git init -q && git add . && git -c user.name=t -c user.email=t@example.org commit -qm first")
        run(tree, "git update-ref refs/remotes/origin/main HEAD")
    return tree


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda page: page.stem)
def test_the_commands_of_a_page_succeed(page, tmp_path, toolkit):
    tree = readers_tree(page, tmp_path, toolkit)
    for line in commands(page):
        if " watch " in line:
            with shell(tree, f"exec {line}") as process:
                seen = wait_for(lambda: "Watching" in process.stdout.readline() or process.poll() is not None)
                still_running = seen and process.poll() is None
                process.terminate()
            assert still_running, line
        elif "--split 1/4" in line:
            for part in "1234":
                run(tree, line.replace("1/4", f"{part}/4"))
                (tree / "build").rename(tree / f"part{part}")
        else:
            run(tree, line)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], path
