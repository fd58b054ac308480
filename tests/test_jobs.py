"""One pool of job slots covers shards, their tiling keys and users' tasks, within the machine's limits."""

import os
import subprocess
import threading

import pytest
from support.trees import PROGRAMS, kernel, wait_for

from opkiln.engine import limits
from opkiln.engine.slots import Slots

GAMMA = "ops/gamma/op_kernel/gamma.cpp"


def test_one_shard_with_many_keys_uses_every_slot(tree):
    tree.write(GAMMA, kernel("gamma", keys=range(12)))
    tree.control.tell("slow", 0.4)
    tree.build("--ops=gamma", "--dtype=float16", "-n", 5)
    assert tree.control.most_at_once() == 5


def test_never_more_compilers_than_slots(tree):
    tree.write(GAMMA, kernel("gamma", keys=range(6)))
    tree.append("ops/common/op_kernel/shared.h", "int more;\n")
    tree.control.tell("slow", 0.1)
    tree.run("-n", 3, program="doit")
    assert 2 <= tree.control.most_at_once() <= 3


def test_the_host_toolchain_shares_the_slots_too(host_tree):
    log, compiler = host_tree.control.folder / "compilers", host_tree.folder / "bin/counting-c++"
    compiler.parent.mkdir()
    compiler.write_text(f'#!/bin/sh\necho + >> {log}; sleep 0.2; g++ "$@"; status=$?; echo - >> {log}; exit $status\n')
    compiler.chmod(0o755)
    host_tree.write(GAMMA, kernel("gamma", keys=range(6)))
    host_tree.build("--ops=gamma", "--dtype=float16", "-n", 3, env={"CXX": str(compiler)})
    assert host_tree.control.most_at_once() == 3


def test_an_outer_make_lends_its_slots_and_gets_them_back(tree):
    tree.write(GAMMA, kernel("gamma", keys=range(8)))
    tree.write("Makefile", f"all:\n\t+{PROGRAMS}/opkiln binary\n")
    tree.control.tell("slow", 0.4)
    make = subprocess.run(["make", "-j5"], cwd=tree.root, env=tree.env, capture_output=True, text=True)
    assert make.returncode == 0, make.stderr
    assert tree.control.most_at_once() == 5
    assert "jobserver" not in make.stderr


def test_shards_are_admitted_by_the_memory_that_they_used(tree):
    tree.replace("ops.toml", "[build]", '[build]\nmemory = "300 MB"')
    tree.control.tell("hog", "Gamma")
    for expected in (2, 1):
        tree.append(GAMMA, "int more;\n")
        tree.control.stop("hogs")
        tree.build("-n", 2)
        assert tree.control.most_at_once("hogs") == expected


def test_the_longest_shards_start_first(tree):
    tree.control.tell("hog", "Beta")
    tree.build("-a", "-n", 6)
    tree.control.stop("hog")
    tree.control.stop("calls")
    tree.append("ops/common/op_kernel/shared.h", "int more;\n")
    tree.append(GAMMA, "int more;\n")
    tree.build("-n", 1)
    assert [name[:4] for _, name, *_ in tree.control.calls()[:2]] == ["Beta", "Beta"]


def test_any_order_of_work_gives_the_same_bytes(tree):
    """Each kind of step is slowed down in turn, by a hook on the writing of its files."""
    before = tree.outputs()
    for slow in ("/ascendc/", "/dynamic/", "/gen/", "-ops-info", "/bin/config/"):
        hook = f"lambda event, about: event == 'os.rename' and {slow!r} in about[1] and time.sleep(0.03)"
        tree.write("dodo.py", f"import sys, time\nsys.addaudithook({hook})\n")
        tree.run("clean")
        tree.build("-n", 16, *["-a"] * (slow == "/ascendc/"))
        assert tree.outputs() == before


def test_tokens_lost_with_a_killed_make_are_replaced():
    slots = Slots(3, memory=1 << 40)
    with slots.hold(0):
        assert slots.jobserver.take() + slots.jobserver.take() + slots.jobserver.take() == b"++"
        slots.tokens_may_be_lost()
    with slots.hold(0), slots.hold(0), slots.hold(0):
        assert slots.jobserver.take() == b""


def test_a_retry_runs_alone():
    slots, order = Slots(4, memory=1 << 40), []

    def work(name, **how):
        with slots.hold(**how):
            order.append(name)

    with slots.hold(0):
        threads = [threading.Thread(target=work, args=["alone"], kwargs={"priority": 9, "alone": True})]
        threads[0].start()
        threads[0].join(0.2)
        assert order == []
    wait_for(lambda: order == ["alone"])


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/job/step", {"job/cpu.max": "100000 100000", "job/step/cpu.max": "max 100000", "job/memory.max": 3 << 30}),
        (
            "2:cpu,cpuacct:/docker/1\n1:memory:/docker/1",
            {"cpu/cpu.cfs_quota_us": 50000, "cpu/cpu.cfs_period_us": 100000, "memory/memory.limit_in_bytes": 3 << 30},
        ),
    ],
)
def test_defaults_follow_the_containers_limits(tmp_path, membership, files):
    for path, value in ({"../../../proc/self/cgroup": membership} | files).items():
        path = os.path.normpath(tmp_path / "sys/fs/cgroup" / path)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "w") as file:
            print(value, file=file)
    assert (limits.cores(tmp_path), limits.memory(tmp_path), limits.default_jobs(tmp_path)) == (1, 3 << 30, 1)


def test_little_memory_lowers_the_default_jobs(tmp_path):
    for path, value in (("proc/self/cgroup", "0::/"), ("sys/fs/cgroup/memory.max", 1 << 30)):
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).write_text(f"{value}\n")
    assert limits.default_jobs(tmp_path) == 1


def test_a_free_slot_is_kept_for_longer_work_that_is_on_its_way(monkeypatch):
    monkeypatch.setattr("opkiln.engine.slots._PATIENCE_SECONDS", 60)
    slots, order = Slots(1, 1), []

    def run(name, priority):
        with slots.hold(priority, name=name):
            order.append(name)

    slots.expect("long", 3)
    slots.expect("restored", 2)
    (short := threading.Thread(target=run, args=("short", 1))).start()
    short.join(0.1)
    run("long", 3)
    slots.stop_expecting("restored")
    short.join(30)
    assert order == ["long", "short"]
