"""How well work is spread: over job slots, over split jobs, over a cluster, and over a slow remote store."""

import json
import random
import shutil

from support import servers
from support.clusters import Cluster

from .measure import once


def let_sleep(tree, seconds):
    (folder := tree.folder / "home/sleep").mkdir(exist_ok=True)
    for name, each in seconds.items():
        (folder / name).write_text(f"{each:.3f}\n")


def uneven_seconds(ops, total, seed=2):
    """Longer with more tiling keys, as real shards are, and off that line by a factor of up to two either way."""
    chance = random.Random(seed)
    weights = {op.name: (2 + op.keys) * 2 ** chance.uniform(-1, 1) for op in ops}
    scale = total / sum(weights[op.name] * op.shards for op in ops)
    return {name: weight * scale for name, weight in weights.items()}


def makespan(tree, ops, slots=16):
    """The whole command's time over the lower bound: first with no history, then with the first run's times."""
    seconds = uneven_seconds(ops, total=slots * 50)
    bound = max(sum(seconds[op.name] * op.shards for op in ops) / slots, *seconds.values())
    once(tree, "opkiln", "op_info")
    let_sleep(tree, seconds)
    first = once(tree, "opkiln", "-n", slots).seconds
    tree.append("ops.toml", 'options = ["-DAGAIN"]\n')
    return bound, first, once(tree, "opkiln", "-n", slots).seconds


def cluster(tree, ops, workers=4, threads=4):
    """Against one slot, which would take the sum of the sleeps at the very least."""
    total = workers * threads * 20
    once(tree, "opkiln", "op_info")
    let_sleep(tree, uneven_seconds(ops, total))
    with Cluster(tree.folder / "cluster", tree.env) as running:
        running.add_workers(workers, threads=threads)
        return total, once(tree, "opkiln", "--cluster", running.address).seconds


def split_work(tree, ops, parts=4):
    """Each part's share of the true work, which the split cannot see."""
    seconds, work = uneven_seconds(ops, total=1), []
    for part in range(1, parts + 1):
        plan = json.loads(tree.run("plan", "--json", "--split", f"{part}/{parts}").out)
        work.append(sum(seconds[shard["op"]] for shard in plan))
    return work


def remote_restore(tree, latency=0.02):
    with servers.faulty() as server:
        env = {"OPKILN_REMOTE": server.http.url} | server.http.environment
        once(tree, "opkiln", env=env | {"OPKILN_PUSH": "1"})
        shutil.rmtree(tree / "build")
        shutil.rmtree(tree.cache)
        server.latency = latency
        cost = once(tree, "opkiln", "--summary", summary := tree.folder / "summary.json", env=env)
    figures = json.loads(summary.read_text())
    assert figures["cache"]["remote_hits"] == figures["shards"]["total"]
    return cost.seconds / figures["shards"]["total"]
