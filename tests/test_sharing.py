"""The launcher around bisheng: which runs it shares, and that no byte shows it."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.toolkit import write_program
from support.trees import wait_for

from opkiln import toolchains
from opkiln.engine.actions import DEPS, WORK
from opkiln.toolchains import cxx
from opkiln.toolchains.cann import launcher, precompiling, run_store
from opkiln.toolchains.driver_call import STAGED

PROBE = "-D__GET_CODE_CHANNEL__"
SOURCE = """#include "toolkit.h"
#ifdef WIDE
#include "wide.h"
#endif
extern "C" int ENTRY(Tiling* tiling) { return twice(tiling->size) + SCALE; }
"""
COMPILER = """#!/bin/sh
case " $* " in *" -E "*) ;; *" -emit-pch "*) echo headers >> {folder}/calls ;; *) echo compile >> {folder}/calls
    while [ -f {folder}/hold ]; do sleep 0.01; done ;; esac
exec {real} "$@"
"""


class Bench:
    """Calls the launcher as the vendor's driver does, around a real compiler."""

    def __init__(self, folder, real="g++"):
        self.folder, self.store, self.count = folder, folder / "store", 0
        write_program(folder / "bisheng", COMPILER.format(folder=folder, real=real))
        (folder / "toolkit").mkdir()
        self.set_toolkit("+ x")

    def set_toolkit(self, term):
        (self.folder / "toolkit/toolkit.h").write_text(
            f"#pragma once\ninline int twice(int x) {{ return x {term}; }}\n"
        )
        time.sleep(0.03)  # a file this new is not trusted

    def runs(self, kind="compile"):
        path = self.folder / "calls"
        return path.read_text().split().count(kind) if path.exists() else 0

    def start(self, *flags, shard="A", source=SOURCE, files=None, **env):
        self.count += 1
        root, name = self.folder / f"root{self.count}", f"Op_{shard}_high_performance"
        contents = {f"{STAGED}/op/op.cpp": source, f"{STAGED}/op/wide.h": "\n", f"{DEPS}/.keep": ""}
        contents |= {f"{WORK}/{name}_tiling_data.h": "struct Tiling { int size; };\n"} | (files or {})
        for path, text in contents.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(text)
        write_program(root / launcher.PATH, launcher.script(cxx.REPRODUCIBLE).decode())
        variables = {"SCRATCH": root, "SHARD": name, "PYTHON": sys.executable, "WRAPPER": toolchains.__path__[0]}
        variables |= {"TOOLS": "1", "SHARE": "1", "STORE": self.store, "STORE_BYTES": 10**9} | env
        command = [root / launcher.PATH, self.folder / "bisheng", "-c", "-O1", f"-I{self.folder}/toolkit", "-DSCALE=1"]
        command += [*([] if PROBE in flags else [f"-DENTRY={name}_1"]), *flags, root / STAGED / "op/op.cpp"]
        command += ["-include", root / WORK / f"{name}_tiling_data.h", "-o", root / WORK / f"{name}.o"]
        environment = {"PATH": os.environ["PATH"], "TMPDIR": str(root / WORK)}
        environment |= {f"OPKILN_{key}": str(value) for key, value in variables.items()}
        process = subprocess.Popen(
            command, cwd=root, env=environment, stderr=subprocess.PIPE, text=True, process_group=0
        )
        process.root, process.output = root, command[-1]
        return process

    def finish(self, process, status=0):
        process.log = process.communicate(timeout=120)[1]
        assert process.returncode == status, process.log
        process.image = process.output.read_bytes() if not status else None
        process.depends = "".join(path.read_text() for path in (process.root / DEPS).iterdir())
        return process

    def compile(self, *flags, status=0, **more):
        return self.finish(self.start(*flags, **more), status)


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def test_shards_with_one_text_share_a_probe_and_keep_their_own_depfiles(bench):
    first, second = bench.compile(PROBE, "-DDTYPE_X=half"), bench.compile(PROBE, "-DDTYPE_X=float", shard="B")
    assert bench.runs() == 1
    assert first.image == second.image == bench.compile(PROBE, "-DDTYPE_X=float", shard="B", SHARE="").image
    assert f"{second.root}/{WORK}/Op_B_" in second.depends and "toolkit.h" in second.depends
    assert str(first.root) not in second.depends


@pytest.mark.parametrize("kind", [(), (PROBE,)], ids=["key", "probe"])
def test_any_difference_runs_the_compiler(bench, kind):
    bench.compile(*kind)
    again = bench.compile(*kind)
    assert bench.runs() == 1
    assert f"{again.root}/{STAGED}/op/op.cpp" in again.depends
    bench.compile(*kind, "-O2")
    bench.compile(*kind, "-DWIDE")
    bench.compile(*kind, TOOLS="2")
    bench.compile(*kind, source=SOURCE.replace("return ", "return  "))
    bench.compile(*kind, files={f"{STAGED}/op/toolkit.h": "int twice(int);\n"})
    bench.compile(*kind, files={f"{WORK}/Op_A_high_performance_tiling_data.h": "struct Tiling { char size; };\n"})
    bench.set_toolkit("* x")
    assert bench.compile(*kind).image != again.image
    assert bench.runs() == 8


@pytest.mark.parametrize(
    ("flag", "line"), [("-g", ""), ("-fsanitize=undefined", ""), ("-O1", 'asm(".incbin \\"/bin/sh\\",0,1");\n')]
)
def test_a_run_that_rests_on_more_than_its_text_is_not_shared(bench, flag, line):
    for _ in range(2):
        assert "toolkit.h" in bench.compile(PROBE, flag, source=SOURCE + line).depends
    assert bench.runs() == 2


def test_warnings_are_replayed_and_failures_are_not(bench):
    unused = SOURCE + "static int idle;\n"
    first, second = (bench.compile(PROBE, "-Wall", source=unused, shard=shard) for shard in "AB")
    assert "idle" in second.log and second.log == first.log.replace(str(first.root), str(second.root))
    for _ in range(2):
        assert "idle" in bench.compile("-Wall", "-Werror", source=unused, status=1).log
    assert bench.runs() == 3


def test_a_second_launcher_waits_for_the_first_and_outlives_a_killed_one(bench):
    (bench.folder / "hold").touch()
    killed = bench.start()
    wait_for(bench.runs)
    others = [bench.start(), bench.start()]
    wait_for(lambda: all(len(list((each.root / DEPS).iterdir())) == 2 for each in others))
    os.killpg(killed.pid, signal.SIGKILL)
    bench.finish(killed, -signal.SIGKILL)
    wait_for(lambda: bench.runs() == 2)
    (bench.folder / "hold").unlink()
    assert len({bench.finish(each).image for each in others}) == 1
    assert bench.runs() == 2


def test_a_damaged_or_unusable_store_only_costs_a_compile(bench):
    image = bench.compile().image
    [entry] = (path for path in bench.store.iterdir() if len(path.name) == 64)
    entry.write_bytes(entry.read_bytes().replace(b"ELF", b"FLE"))
    assert bench.compile().image == image
    assert bench.runs() == 2
    for _ in range(2):  # the build's own folder takes over
        assert bench.compile(STORE=entry / "below a file").image == image
    assert bench.runs() == 3


def test_the_store_keeps_the_most_recently_used_within_its_size(tmp_path):
    keys = [run_store.key_of(number) for number in range(40)]
    for number, key in enumerate(keys):
        run_store.put(str(tmp_path), key, (bytes(10_000),), 100_000)
        os.utime(tmp_path / key, (number, number))
        assert run_store.get(str(tmp_path), keys[0])
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 100_000
    assert not run_store.get(str(tmp_path), keys[1])
    shutil.copy(tmp_path / keys[0], tmp_path / keys[1])
    assert not run_store.get(str(tmp_path), keys[1])


@pytest.mark.skipif(not shutil.which("clang++"), reason="precompiling needs clang++")
def test_precompile_shares_headers_and_keys_between_shards(tmp_path):
    bench = Bench(tmp_path, "clang++")
    bench.compile(PRECOMPILE="1")
    second = bench.compile(shard="B", PRECOMPILE="1")
    assert (bench.runs("headers"), bench.runs()) == (1, 1)
    assert b"Op_B_high_performance_1" in second.image and "toolkit.h" in second.depends
    assert bench.compile(shard="B", PRECOMPILE="1", SHARE="").image == second.image
    bench.compile("-USCALE", "-DSCALE=2", PRECOMPILE="1")
    assert (bench.runs("headers"), bench.runs()) == (1, 3)
    bench.set_toolkit("* x")
    assert bench.compile(shard="B", PRECOMPILE="1").image != second.image
    assert "op.cpp:6:" in bench.compile(source=SOURCE + "oops;\n", PRECOMPILE="1", status=1).log


def test_precompile_gives_the_bytes_of_a_plain_compile(tmp_path):
    """An object's layout follows the order in which templates are instantiated."""
    bench = Bench(tmp_path, "clang++")
    (tmp_path / "toolkit/toolkit.h").write_text("""
        int puts(const char*);
        template <int N> __attribute__((noinline)) int say() { return puts(__PRETTY_FUNCTION__); }
        template <int N> int said = say<N>();
        inline int twice(int x) { return x + said<2>; }
    """)
    source = SOURCE + 'int early = puts("early");\nint more() { return said<1>; }\n'
    assert bench.compile(source=source, PRECOMPILE="1").image == bench.compile(source=source, SHARE="").image
    assert bench.runs("headers") == 1


def test_precompile_falls_back_where_the_compiler_cannot_do_it(bench):
    assert bench.compile(PRECOMPILE="1").image == bench.compile(SHARE="").image


def test_headers_are_not_moved_past_the_kernels_own_code():
    text = b'# 1 "k.cpp"\n# 1 "/a.h" 1\nint a;\n# 2 "k.cpp" 2\n#pragma pack(1)\n# 1 "/b.h" 1\nint b;\n# 4 "k.cpp" 2\n'
    head, rest = precompiling.split(text, [])
    assert head.split() == [b"#", b"1", b'"/a.h"', b"int", b"a;"]
    assert rest.index(b"#pragma pack(1)") < rest.index(b"int b;")


def test_builds_share_runs_beside_the_cache_unless_it_is_off(tree):
    def compiler_runs(*arguments):
        for path in (tree.cache, tree / "build"):
            shutil.rmtree(path, ignore_errors=True)
        before = tree.control.lines("compilers").count("+")
        assert tree.build(*arguments, task="compile:ascend910b:gamma").shards == {"compiled": 2}
        assert [path.read_bytes() for path in tree.objects("gamma")] == images
        return tree.control.lines("compilers").count("+") - before

    images = [path.read_bytes() for path in tree.objects("gamma")]
    assert [compiler_runs(), compiler_runs(), compiler_runs("--no-cache")] == [4, 2, 4]  # two only preprocess
    assert list(Path(f"{tree.cache}-runs-{os.getuid()}").iterdir())


def test_precompile_is_in_a_shards_key_and_share_is_not(tree):
    tree.replace("ops.toml", "[build]\n", "[build]\nshare = false\n")
    assert "compiled" not in tree.build().shards
    tree.replace("ops.toml", "[build]\n", "[build]\nprecompile = true\n")
    assert tree.build(task="compile:ascend910b:gamma").shards == {"compiled": 2}
