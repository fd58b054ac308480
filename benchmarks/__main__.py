"""Print the tables of docs/performance.md. The compiler is a stand-in throughout."""

import argparse
import compileall
import os
import platform
import shutil
import tempfile
from pathlib import Path

import opkiln.tasks

import opkiln

from . import scaling, spreading
from .trees import generate


def table(heading, rows):
    for row in (heading, ["---"] * len(heading), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)


def by_size(folder, sizes):
    results = {}
    for size in sizes:
        results[size] = scaling.measure(*generate(folder / str(size), size), with_doit=size <= 5000)
        shutil.rmtree(folder / str(size))
    pairs = [(small, small * 10) for small in sizes if small * 10 in sizes]

    def cell(cost):
        return f"{cost:.3f} s" if isinstance(cost, float) else cost

    def growth(name, small, large):
        before, after = results[small].get(name), results[large].get(name)
        if after is None or isinstance(after, float):
            return "-"
        return f"{after.seconds / before.seconds:.1f}x, {after.megabytes / before.megabytes:.1f}x"

    table(
        ["Shards", *(f"{size:,}" for size in sizes), *(f"{small:,} to {large:,}" for small, large in pairs)],
        [
            [name, *(cell(results[size].get(name, "-")) for size in sizes), *(growth(name, *pair) for pair in pairs)]
            for name in results[sizes[0]]
        ],
    )


def spread(folder):
    bound, first, second = spreading.makespan(*generate(folder / "makespan", 200))
    one_slot, clustered = spreading.cluster(*generate(folder / "cluster", 200))
    tree, ops = generate(folder / "remote", 2000)
    work = spreading.split_work(tree, ops)
    rows = [
        ["makespan at -n 16, first build", f"{first:.1f} s over a bound of {bound:.1f} s: +{first / bound - 1:.1%}"],
        ["makespan at -n 16, with past times", f"{second:.1f} s: +{second / bound - 1:.1%}"],
        ["16 cluster slots", f"{clustered:.1f} s for {one_slot} s of work: {one_slot / clustered:.1f}x"],
        ["four splits of 2,000 shards", f"the largest has {max(work) / min(work) - 1:.1%} more work than the smallest"],
        ["remote restore of 2,000 shards, 20 ms latency", f"{spreading.remote_restore(tree) * 1000:.1f} ms each"],
    ]
    table(["Work", "Result"], rows)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[500, 2000, 5000, 20000], metavar="SHARDS")
    parser.add_argument("--only", choices=["sizes", "spread"])
    options = parser.parse_args()
    for package in (opkiln, opkiln.tasks):  # as an install would have done
        compileall.compile_dir(os.path.dirname(package.__file__), quiet=1)
    print(f"{platform.machine()}, {os.process_cpu_count()} cores, Python {platform.python_version()}\n")
    with tempfile.TemporaryDirectory(prefix="opkiln-bench-") as folder:
        if options.only != "spread":
            by_size(Path(folder), sorted(options.sizes))
        if options.only != "sizes":
            spread(Path(folder))


main()
