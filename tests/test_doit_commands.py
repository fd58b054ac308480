"""doit's own commands and users' own tasks work in an opkiln tree."""

import json

from support.trees import UNIT

GAMMA = "ops/gamma/op_kernel/gamma.cpp"
GROUP = f"compile:{UNIT}:gamma"


def test_options_go_before_or_after_task_names(tree):
    for arguments in ([], ["-n", 16], ["binary", "-n", 16], ["--soc", UNIT, "binary", "-j4"], ["run", "-c", "binary"]):
        assert "6 shards: 6 up to date" in tree.run(*arguments, program="doit").out
    assert "6 up to date" in tree.run(cwd=tree / "ops/alpha").out
    assert "6 up to date" in tree.run("-d", tree.root, cwd=tree.folder).out


def test_one_step_alone(tree):
    shard = tree.objects("gamma")[0].stem
    tree.append(GAMMA, "int more;\n")
    assert tree.build(task=f"{GROUP}:{shard}", program="doit").shards == {"compiled": 1}
    assert tree.build(task="compile:*:gamma").shards == {"compiled": 1, "up_to_date": 1}
    tree.append(GAMMA, "int yet_more;\n")
    assert tree.build(task=GROUP).shards == {"compiled": 2}
    assert tree.build(task=f"compile:{UNIT}").shards == {"up_to_date": 6}
    assert "no shard 'Nothing'" in tree.run(f"{GROUP}:Nothing", status=1).err
    tree.build()
    tree.assert_clean()


def test_always_compiles_again(tree):
    assert tree.build("-a", "--ops=gamma").shards == {"compiled": 2}
    assert len(tree.index()) == 3


def test_list_and_info_see_the_shards(tree):
    shard = f"{GROUP}:{tree.objects('gamma')[0].stem}"
    assert {"binary", "compile", "copy_src"} <= set(tree.run("list", "-q", program="doit").out.split())
    tree.append(GAMMA, "int more;\n")
    listed = tree.run("list", "--all", "--status", "-q", program="doit").out
    assert f"R {shard}" in listed
    assert f"U compile:{UNIT}:alpha:Alpha_" in listed
    assert f"{GAMMA} changed" in tree.run("info", shard, status=1).out
    assert "up-to-date" in tree.run("info", f"compile:{UNIT}:alpha").out
    assert "no task 'nothing'" in tree.run("info", "nothing", status=3).err


def test_clean_removes_only_what_was_built(tree):
    tree.write("build/CMakeCache.txt", "mine")
    assert "would remove" in tree.run("clean", "--dry-run").out
    tree.run("clean", GROUP, program="doit")
    assert (tree.objects("gamma"), len(tree.objects()), set(tree.index())) == ([], 4, {"Alpha", "Beta"})
    assert tree.build().shards == {"restored": 2, "up_to_date": 4}
    tree.run("clean", program="doit")
    assert sorted(path.name for path in (tree / "build").iterdir()) == [".opkiln", "CMakeCache.txt"]


def test_forget_reaches_through_the_seals(tree):
    tree.build()
    tree.run("forget", f"{GROUP}:{tree.objects('gamma')[0].stem}", program="doit")
    assert tree.build().shards == {"restored": 1, "up_to_date": 5}
    tree.run("forget", "compile")
    assert tree.build().shards == {"restored": 6}
    tree.run("forget")
    assert tree.build("--no-cache").shards == {"compiled": 6}
    assert "stale" in tree.run("ignore", GROUP, status=3).err


def test_users_tasks_depend_on_ours_and_keep_their_own_state(tree):
    tree.write(
        "dodo.py",
        f"""
def task_count():
    return {{"actions": ["ls build/b*/*/bin/*/gamma/*.o > count"], "task_dep": ["{GROUP}"], "file_dep": ["{GAMMA}"]}}

def task_greet():
    parameter = {{"name": "who", "long": "who", "default": "nobody"}}
    return {{"actions": ["echo hello %(who)s"], "params": [parameter], "verbosity": 2}}

def task_fail():
    return {{"actions": ["false"], "task_dep": ["binary"]}}
""",
    )
    tree.append(GAMMA, "int more;\n")
    assert "hello you" in tree.run("greet", "--who", "you", program="doit").out
    assert not tree.control.calls()
    assert tree.build(task="count").shards == {"compiled": 2}
    assert len((tree / "count").read_text().split()) == 2
    assert "-- count" in tree.run("count").out
    tree.run("forget", "count")
    assert ".  count" in tree.run("count").out
    assert "fail" in tree.run("fail", status=1).out


def test_doits_own_reporters_work(tree):
    tree.append(GAMMA, "int more;\n")
    tasks = json.loads(tree.run("-r", "json").out)["tasks"]
    assert sum(task["name"].startswith(f"{GROUP}:") and task["result"] == "success" for task in tasks) == 2


def test_init_keeps_what_is_there(tree):
    tree.write("doit.cfg", "# ours\n[GLOBAL]\n; why\nverbosity = 2\n")
    tree.write("dodo.py", "# ours\n")
    settings = (tree / "ops.toml").read_text()
    tree.run("init")
    assert all(
        text in (tree / "doit.cfg").read_text() for text in ("# ours", "; why", "verbosity = 2", "loader = opkiln")
    )
    assert ((tree / "ops.toml").read_text(), (tree / "dodo.py").read_text()) == (settings, "# ours\n")
    assert "up to date" in tree.run(program="doit").out


def test_help_works_outside_a_tree(tree):
    assert "plan" in tree.run("--help", cwd=tree.folder).out
    assert "--tiling_key" in tree.run("help", "run", cwd=tree.folder).out
    assert "--json" in tree.run("plan", "--help", cwd=tree.folder).out
    assert "opkiln init" in tree.run(cwd=tree.folder, status=3).err
