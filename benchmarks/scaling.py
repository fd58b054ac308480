"""Every command at each size of tree, and the no-op and the edit beside ninja and stock doit."""

import itertools
import os
import shutil
import signal
import statistics
import subprocess
import time
from functools import partial

from support.trees import wait_for

from . import rivals
from .measure import once, side_by_side

_edits = itertools.count()


def edit(tree, op):
    tree.append(op.files[0], f"int edit_{next(_edits)};\n")


def measure(tree, ops, *, with_doit):
    """Row -> cost, for one tree."""
    opkiln, op = partial(once, tree, "opkiln"), ops[len(ops) // 2]
    rows = {"cold build": opkiln("binary"), "report": opkiln("report")}
    ninja = partial(once, tree, "ninja", cwd=rivals.write_ninja(tree, ops))
    tree.write("rivals/empty/dodo.py", "")
    no_ops = {
        "no-op: opkiln": opkiln,
        "no-op: doit binary": partial(once, tree, "doit", "binary"),
        "no-op: ninja": ninja,
        "doit list, empty dodo.py": partial(once, tree, "doit", "list", cwd=tree / "rivals/empty"),
    }
    stock = {"no-op: stock doit": partial(once, tree, "doit", cwd=rivals.write_doit(tree, ops))} if with_doit else {}
    side_by_side(1, **no_ops, **stock)
    rows |= side_by_side(3 if stock and len(ops) > 200 else 7, **no_ops, **stock)

    def edited(run):
        edit(tree, op)
        return run()

    rows |= side_by_side(3, **{"edit: opkiln": partial(edited, opkiln), "edit: ninja": partial(edited, ninja)})
    rows |= save_to_compiler(tree, op, ninja)
    edit(tree, op)
    for words in ("plan", "list", "list --all", "explain", "affected --since HEAD", "graph"):
        rows[words] = opkiln(*words.split())
    opkiln()
    rows["package"] = opkiln("package")
    shutil.rmtree(tree / "build")
    rows["restore from the local cache"] = opkiln()
    parts = [tree.folder / f"part{number}" for number in (1, 2)]
    for number, part in enumerate(parts, 1):
        shutil.rmtree(tree / "build")
        opkiln("--split", f"{number}/2")
        shutil.copytree(tree / "build", part)
    shutil.rmtree(tree / "build")
    rows["merge"] = opkiln("merge", *parts)
    rows["cache gc"] = opkiln("cache", "gc", "--keep-builds", 1)
    return rows


def save_to_compiler(tree, op, ninja):
    """From the save to the start of the first compiler. The save itself starts ninja, with no watcher's delay."""
    started = tree.folder / "home/started"

    def delay(then):
        started.mkdir()
        saved = time.time()
        edit(tree, op)
        then()
        first = min(path.stat().st_mtime for path in wait_for(lambda: list(started.iterdir())))
        shutil.rmtree(started)
        return first - saved

    def until_idle():
        while not watch.stdout.readline().startswith("Watching"):
            assert watch.poll() is None

    watch = tree.start("watch", stderr=subprocess.DEVNULL)
    try:
        until_idle()
        ours = [delay(until_idle) for _ in range(5)]
    finally:
        os.kill(watch.pid, signal.SIGTERM)
        watch.communicate()
    theirs = [delay(ninja) for _ in range(5)]
    return {"save to compiler: watch": statistics.median(ours), "save to compiler: ninja": statistics.median(theirs)}
