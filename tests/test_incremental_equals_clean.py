"""After any sequence of edits, selections, failures and kills, a build leaves the bytes that a clean one would.

OPKILN_TEST_RUNS and OPKILN_TEST_STEPS make it longer, and OPKILN_TEST_SEED makes it different.
"""

import hashlib
import json
import os
import shutil
import signal
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test
from support.trees import UNIT, definition, kernel, only_for, type_of

NAMES = st.sampled_from(["alpha", "beta", "gamma", "delta"])
VERSIONS = st.integers(1, 3)  # few, so that edits often revert earlier ones
HEADERS = [
    "common/op_kernel/shared.h",
    "common/op_kernel/unread.h",
    "common/op_kernel/extra.h",
    "alpha/op_kernel/shared.h",
]
SELECTIONS = [["--ops=alpha"], ["--ops=gamma", "--dtype=float16"], ["--soc=ascend950"], ["--tiling_key=2"], ["--oom"]]
SELECTIONS += [["--no-cache"], ["--ops=beta", "--build-type=Debug"], ["-n", "1"], ["--continue"]]


class History(RuleBasedStateMachine):
    def __init__(self, built, clean_builds, counts):
        super().__init__()
        self.tree = built.copy(Path(tempfile.mkdtemp(dir=built.folder.parent)), build=True)
        self.clean_builds, self.counts = clean_builds, counts
        self.units, self.options = [UNIT], []
        self.write_settings()

    def teardown(self):
        try:
            self.build_everything()
        finally:
            shutil.rmtree(self.tree.folder, ignore_errors=True)

    def write_settings(self):
        project = f'ops = ["ops/*"]\nunits = {json.dumps(self.units)}\noptions = {json.dumps(self.options)}'
        self.tree.write("ops.toml", f"[project]\n{project}\n")

    def put(self, path, text, keep_time):
        status = (self.tree / path).stat() if keep_time and (self.tree / path).exists() else None
        self.tree.write(path, text)
        if status:
            os.utime(self.tree / path, ns=(status.st_atime_ns, status.st_mtime_ns))

    @rule(header=st.sampled_from(HEADERS), version=VERSIONS, keep_time=st.booleans())
    def write_header(self, header, version, keep_time):
        self.put(f"ops/{header}", f"#pragma once\n#define SHARED {version}\n", keep_time)

    @rule(header=st.sampled_from(HEADERS[1:]))
    def remove_header(self, header):
        (self.tree / f"ops/{header}").unlink(missing_ok=True)

    @rule(op=NAMES, version=VERSIONS, sibling=NAMES, keep_time=st.booleans())
    def write_kernel(self, op, version, sibling, keep_time):
        probe = (
            f'#if __has_include("../{sibling}/alpha.h")\n#include "../{sibling}/alpha.h"\nint seen = ALPHA;\n#endif\n'
        )
        probe += only_for("half", '#include "shared.h"\nint narrow = SHARED;\n')
        self.put(f"ops/{op}/op_kernel/{op}.cpp", probe + kernel(op, keys=range(1, version + 1)), keep_time)

    @rule(op=NAMES, dtypes=st.sampled_from([["FLOAT16"], ["FLOAT16", "FLOAT"]]), both_units=st.booleans())
    def write_definition(self, op, dtypes, both_units):
        self.tree.write(f"ops/{op}/op_host/{op}_def.cpp", definition(op, dtypes, [UNIT, "ascend950"][: 1 + both_units]))
        if not (self.tree / f"ops/{op}/op_kernel/{op}.cpp").exists():
            self.write_kernel(op, 1, op, False)

    @rule(op=NAMES, version=st.none() | VERSIONS)
    def set_own_binary_json(self, op, version):
        folder = f"ops/{op}/op_host/config/{UNIT}"
        shutil.rmtree(self.tree / folder, ignore_errors=True)
        if version:
            tensor = {"index": 0, "dtype": ["int8", "float16", "int32"][version - 1], "format": "ND", "shape": [-2]}
            entry = {
                "bin_filename": f"{type_of(op)}_own",
                "inputs": [tensor | {"name": "x"}],
                "outputs": [tensor | {"name": "y"}],
            }
            self.tree.write(f"{folder}/{op}_binary.json", json.dumps({"op_type": type_of(op), "op_list": [entry]}))

    @rule(op=st.sampled_from(["gamma", "delta"]))
    def remove_op(self, op):
        shutil.rmtree(self.tree / f"ops/{op}", ignore_errors=True)

    @precondition(lambda self: (self.tree / "ops/gamma").exists() != (self.tree / "ops/delta").exists())
    @rule()
    def rename_op(self):
        old, new = ("gamma", "delta") if (self.tree / "ops/gamma").exists() else ("delta", "gamma")
        for path in [path for path in (self.tree / f"ops/{old}").rglob("*") if path.is_file()]:
            text = path.read_text().replace(old, new).replace(type_of(old), type_of(new))
            self.tree.write(str(path.relative_to(self.tree.root)).replace(old, new), text)
        self.remove_op(old)

    @rule(units=st.sampled_from([[UNIT], [UNIT, "ascend950"], ["ascend950"]]), version=st.none() | VERSIONS)
    def change_settings(self, units, version):
        self.units, self.options = units, [f"-Dtiling=tiling_{version}"] * bool(version)
        self.write_settings()

    @rule(pick=st.integers(0, 10_000), remove=st.booleans())
    def damage_an_output(self, pick, remove):
        if paths := list(self.tree.outputs()):
            path = paths[pick % len(paths)]
            (self.tree / path).unlink() if remove else self.put(path, "x" * (self.tree / path).stat().st_size, True)

    @rule(arguments=st.sampled_from([["clean"], ["clean", f"compile:{UNIT}"], ["forget"], ["plan"], ["ops_info"]]))
    def run_another_command(self, arguments):
        self.tree.run(*arguments, status=None)

    @rule(flags=st.sampled_from(SELECTIONS))
    def build_a_selection(self, flags):
        self.tree.build(*flags, status=None)

    @rule(op=NAMES, behaviour=st.sampled_from(["exit_1", "no_output", "empty_object"]), keep_going=st.booleans())
    def build_and_fail(self, op, behaviour, keep_going):
        self.tree.control.tell(behaviour, type_of(op))
        outcome = self.tree.build(*["--continue"] * keep_going, status=None)
        self.tree.control.stop(behaviour)
        for failure in outcome.summary["failures"]:
            _, unit, op, _ = failure["task"].split(":")
            assert not self.tree.objects(op, unit)
            assert type_of(op) not in self.tree.index(unit)
        self.assert_nothing_stale()

    @rule(number=st.sampled_from([signal.SIGKILL, signal.SIGTERM]), writes=st.integers(1, 12))
    def build_and_kill(self, number, writes):
        """Just after its nth file is in place, which is when its records are furthest behind."""
        self.tree.write("dodo.py", _KILLER.format(writes=writes, number=int(number)))
        self.tree.run(status=None)
        self.tree.write("dodo.py", "")

    @rule()
    def build_everything(self):
        self.tree.build()
        assert self.tree.outputs() == self.clean()
        self.counts["comparisons"] += 1

    def assert_nothing_stale(self):
        clean = self.clean()
        binaries = {path: data for path, data in self.tree.outputs().items() if path.endswith(".o")}
        assert binaries == {path: clean.get(path) for path in binaries}

    def clean(self):
        sources = [self.tree.outputs("ops"), (self.tree / "ops.toml").read_bytes()]
        key = hashlib.sha256(repr(sources).encode()).digest()
        if key not in self.clean_builds:
            self.clean_builds[key] = self.tree.clean_outputs()
        return self.clean_builds[key]

    def check_invariants(self, *arguments, **keywords):
        self.counts["steps"] += 1
        super().check_invariants(*arguments, **keywords)


_KILLER = """
import itertools, os, sys
renames = itertools.count(1)
def hook(event, about):
    if event == "os.rename" and str(about[1]).startswith("build/") and next(renames) == {writes}:
        os.replace(about[0], about[1]) if {number} == 9 else None
        os.kill(os.getpid(), {number})
sys.addaudithook(hook)
"""


def test_incremental_equals_clean(built_cann):
    clean_builds, counts = {}, {"steps": 0, "comparisons": 0}
    runs, steps = (int(os.environ.get(f"OPKILN_TEST_{name}", usual)) for name, usual in (("RUNS", 3), ("STEPS", 14)))

    @seed(int(os.environ.get("OPKILN_TEST_SEED", 1)))
    def history():
        return History(built_cann, clean_builds, counts)

    limits = {"max_examples": runs, "stateful_step_count": steps, "deadline": None, "database": None}
    run_state_machine_as_test(
        history, settings=settings(**limits, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    )
    print(counts)
    assert counts["steps"] > steps
