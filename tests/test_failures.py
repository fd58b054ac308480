"""A failure is a failure: it is reported in the user's terms, and nothing of it is kept."""

import contextlib
import os
import shutil
import signal
import sqlite3
import subprocess

import psutil
import pytest
from support.trees import UNIT, definition, kernel, wait_for

GAMMA = "ops/gamma/op_kernel/gamma.cpp"
SHARED = "ops/common/op_kernel/shared.h"


def is_running(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    return False


def start_held(tree, *arguments):
    """A build in which gamma's first shard has started and waits."""
    tree.control.tell("hold", "Gamma")
    process = tree.start("binary", *arguments)
    wait_for(lambda: any(name.startswith("Gamma") for _, name, *_ in tree.control.calls()))
    return process


def test_a_kill_and_a_revert_leave_no_extra_binary(tree):
    before, path = tree.outputs(), "ops/gamma/op_host/gamma_def.cpp"
    tree.write(path, definition("gamma", ["FLOAT16", "FLOAT", "INT32", "INT8"]))
    tree.control.tell("slow", 0.3)
    with tree.start("binary", "-n", 1) as process:
        wait_for(lambda: len(tree.objects("gamma")) > 2)
        process.kill()
    tree.control.stop("slow")
    tree.write(path, definition("gamma"))
    tree.build()
    assert tree.outputs() == before


def test_two_ops_with_one_op_file_are_an_error_and_lose_the_op_info(tree):
    config = 'OpAICoreConfig c; c.ExtendCfgInfo("opFile.value", "gamma"); this->AICore().AddConfig("ascend910b", c);'
    tree.write("ops/delta/op_host/delta_def.cpp", definition("delta", units=(), more=config))
    tree.write("ops/delta/op_kernel/gamma.cpp", kernel("delta"))
    assert "the op file gamma on ascend910b is also that of" in tree.build(status=1).err
    assert not list(tree.root.glob("build/**/aic-*-ops-info*.json"))
    shutil.rmtree(tree / "ops/delta")
    tree.build()
    tree.assert_clean()


def test_a_compile_error_names_the_users_own_file_once(either_tree):
    tree = either_tree
    tree.append("ops/alpha/op_kernel/alpha.h", "#error no good\n")
    outcome = tree.build("--continue", status=1)
    assert outcome.shards == {"failed": 4, "up_to_date": 2}
    assert outcome.err.count("ops/alpha/op_kernel/alpha.h:11:2: error: #error no good") == 1
    assert "build/tbe/ascendc" not in outcome.err
    assert f"for {UNIT}" in outcome.err
    for failure in outcome.summary["failures"]:
        assert "ops/alpha/op_kernel/alpha.h:11" in (tree / failure["log"]).read_text()
    assert set(tree.index()) == {"Gamma"}
    assert tree.objects() == tree.objects("gamma")


@pytest.mark.parametrize(
    "behaviour",
    [
        "exit_1",
        "no_output",
        "empty_object",
        "no_object",
        "cut_json",
        "wrong_name",
        "wrong_digest",
        "no_kernels",
        "extra_file",
    ],
)
def test_a_bad_result_is_never_kept_whatever_the_exit_status(tree, behaviour):
    failing = tree.objects("gamma")[0].stem
    tree.append(GAMMA, "int more;\n")
    tree.control.tell(behaviour, failing)
    outcome = tree.build("--continue", status=1)
    assert outcome.shards == {"failed": 1, "compiled": 1, "up_to_date": 4}
    assert all(word in outcome.err for word in ("gamma", UNIT, "build_logs"))
    assert (tree.objects("gamma"), set(tree.index())) == ([], {"Alpha", "Beta"})
    tree.control.stop(behaviour)
    assert tree.build().shards == {"compiled": 1, "restored": 1, "up_to_date": 4}
    assert not list(tree.root.glob("build/binary/*/bin/build_logs"))


def test_a_key_that_fails_is_not_replaced_by_an_earlier_object(tree):
    tree.append("ops/alpha/op_kernel/alpha.cpp", "#if TILING_KEY_VAR == 2\n#error only this key\n#endif\n")
    assert "ops/alpha/op_kernel/alpha.cpp:9:2: error: #error only this key" in tree.build(status=1).err
    assert tree.objects("alpha") == []


def test_an_unregistered_tiling_struct_is_a_failure(tree):
    tree.append(GAMMA, "GET_TILING_DATA(data, tiling);\n")
    assert "tiling struct" in tree.build(status=1).err


def test_a_missing_kernel_source_is_a_failure(tree):
    (tree / GAMMA).unlink()
    assert f"{GAMMA}: the kernel of gamma for {UNIT} is missing" in tree.build(status=1).err
    assert set(tree.index()) == {"Alpha", "Beta"}


def test_a_broken_definition_fails_its_own_op_alone(tree):
    tree.write("ops/gamma/op_host/gamma_def.cpp", '#include "tiling/needs_toolkit.h"\n' + definition("gamma"))
    tree.add_op("delta")
    outcome = tree.build("--continue", status=1)
    assert "ops/gamma/op_host/gamma_def.cpp:1:10: fatal error: tiling/needs_toolkit.h" in outcome.err
    assert set(tree.index()) == {"Alpha", "Beta", "Delta"}
    assert "[Gamma]" not in (tree / f"build/tbe/config/aic-{UNIT}-ops-info.ini").read_text()


def test_without_continue_nothing_new_starts_and_nothing_stale_stays(tree):
    tree.append(SHARED, "int more;\n")
    tree.control.tell("exit_1", "Alpha", "Beta")
    assert tree.build("-n", 1, status=1).shards["failed"] == len(tree.control.calls()) <= 2  # one may be on its way
    assert tree.objects() == tree.objects("gamma")


def test_warnings_and_dumps_come_back_from_the_cache(host_tree):
    tree = host_tree
    tree.append(GAMMA, "#warning mind this\n")
    flags = "--ops=gamma", "--dump_cce"
    assert tree.build(*flags).err.count(f"{GAMMA}:6:2: warning: #warning mind this") == 1
    dumps = tree.outputs(f"build/binary/{UNIT}/bin/kernel_metas")
    shutil.rmtree(tree / "build")
    outcome = tree.build(*flags)
    assert (outcome.shards, outcome.err.count(f"{GAMMA}:6:2: warning")) == ({"restored": 2}, 1)
    assert len(dumps) == 2
    assert tree.outputs(f"build/binary/{UNIT}/bin/kernel_metas") == dumps


def test_a_compile_that_runs_too_long_is_stopped(tree):
    tree.append("ops.toml", "[op.gamma]\ntimeout = 0.3\n")
    tree.append(GAMMA, "int more;\n")
    tree.control.tell("hold", "Gamma")
    assert "ran past the limit of 0.3 s" in tree.build(status=1).err
    assert not any(is_running(pid) for _, _, pid, _ in tree.control.calls())


def test_a_killed_compiler_is_taken_for_lack_of_memory_and_tried_again(tree):
    tree.append(GAMMA, "int more;\n")
    tree.control.tell("kill_once", tree.objects("gamma")[0].stem)
    outcome = tree.build()
    assert "lack of memory" in outcome.err
    assert (outcome.shards["compiled"], len(tree.control.calls())) == (2, 3)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_after_a_signal_only_unfinished_shards_run_again(tree, number):
    tree.append(SHARED, "int more;\n")
    tree.append(GAMMA, "int more;\n")
    process = start_held(tree, "-n", 6)
    assert len([process.stdout.readline() for _ in range(4)]) == 4  # a line for each of the others
    process.send_signal(number)
    _, errors = process.communicate()
    assert "Traceback" not in errors
    if number != signal.SIGKILL:
        assert process.returncode == 128 + number
        assert not any(is_running(pid) for _, _, pid, _ in tree.control.calls())
        assert (tree.objects("gamma"), set(tree.index())) == ([], {"Alpha", "Beta"})
    tree.control.stop("hold")
    outcome = tree.build()
    assert (outcome.shards["compiled"], outcome.compiled_ops) == (2, {"gamma"})
    tree.assert_clean()


@pytest.mark.parametrize("reverted", [True, False])
def test_an_edit_during_a_build_is_never_filed_under_the_older_text(tree, reverted):
    tree.replace(GAMMA, "30", "111")
    process = start_held(tree, "-n", 1)  # its second shard has not been laid out yet
    tree.replace(GAMMA, "111", "222")
    tree.control.stop("hold")
    if reverted:
        tree.control.tell("slow", 0.1)
        wait_for(lambda: len(tree.control.calls()) == 2)
        tree.replace(GAMMA, "222", "111")
    _, errors = process.communicate()
    assert process.returncode == 0
    assert all(b"= 111" in path.read_bytes() for path in tree.objects("gamma"))
    assert reverted or f"{GAMMA} changed during the build" in errors
    tree.control.stop("slow")
    assert tree.build().shards.get("compiled", 0) == (0 if reverted else 2)
    tree.assert_clean()


def test_a_result_is_not_kept_if_an_unstaged_input_changed_meanwhile(tree):
    (header := tree.folder / "far.h").write_text("int far_1;\n")
    tree.append(GAMMA, f'#include "{header}"\n')
    process = start_held(tree)
    header.write_text("int far_2;\n")
    tree.control.stop("hold")
    assert f"{header}: changed while a compile was using it" in process.communicate()[1]
    assert process.returncode == 1
    assert tree.build().compiled_ops == {"gamma"}


@pytest.mark.parametrize("second", ["binary", "clean"])
def test_a_second_command_waits_and_names_the_holder(tree, second):
    tree.append(GAMMA, "int more;\n")
    first = start_held(tree)
    waiting = tree.start(second)
    assert f"Waiting for process {first.pid}" in waiting.stderr.readline()
    tree.build("--build-dir", "other", "--ops", "alpha")
    first.kill()
    first.communicate()
    tree.control.stop("hold")
    waiting.communicate()
    assert (waiting.returncode, len(tree.objects())) == (0, 6 if second == "binary" else 0)


def set_version(path):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 999")


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b"noise" * 5000),
        lambda path: path.write_bytes(path.read_bytes()[:8192] + b"noise" * 20000),
        lambda path: os.truncate(path, 5000),
        lambda path: os.truncate(path, 0),
        os.unlink,
        set_version,
    ],
    ids=["noise", "noise inside", "cut", "empty", "deleted", "version"],
)
def test_damaged_state_is_rebuilt_from_the_cache(tree, damage):
    before = tree.outputs()
    damage(tree / "build/.opkiln/state.db")
    outcome = tree.build()
    assert outcome.shards == {"restored": 6}
    assert outcome.err.count("state.db") == 1
    assert tree.outputs() == before


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: b"", lambda data: data[:-1] + b"?"])
def test_a_damaged_cache_is_compiled_past_and_mended(tree, damage):
    before = tree.outputs()
    for path in tree.cache.glob("cas/*"):
        path.write_bytes(damage(path.read_bytes()))
    for expected in ("compiled", "restored"):
        shutil.rmtree(tree / "build")
        outcome = tree.build()
        assert outcome.shards == {expected: 6}
        assert ("cache" in outcome.err) == (expected == "compiled")
        assert tree.outputs() == before


def test_a_cache_that_cannot_be_written_only_warns(tree):
    tree.append(GAMMA, "int more;\n")
    outcome = tree.build(env={"OPKILN_CACHE_DIR": str(tree / "ops.toml/cache")})
    assert outcome.compiled_ops == {"gamma"}
    assert "ops.toml/cache" in outcome.err


def test_a_linked_build_folder_works(tree):
    before = tree.outputs()
    shutil.rmtree(tree / "build")
    (tree.folder / "elsewhere").mkdir()
    (tree / "build").symlink_to(tree.folder / "elsewhere")
    assert tree.build().shards == {"restored": 6}
    assert tree.outputs() == before


@contextlib.contextmanager
def small_disk(folder):
    shutil.rmtree(folder)
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", folder], capture_output=True).returncode:
        pytest.skip("a small file system cannot be mounted here")

    def leave(free):
        (folder / "ballast").unlink(missing_ok=True)
        (folder / "ballast").write_bytes(b"x" * max(0, shutil.disk_usage(folder).free - free))

    try:
        yield leave
    finally:
        subprocess.run(["umount", "-l", folder], check=True)


def test_a_full_build_folder_is_a_clear_error_and_does_no_harm(tree):
    before = tree.outputs()
    with small_disk(tree / "build") as leave:
        for free in (0, 20_000, 150_000, 400_000, 700_000):
            leave(free)
            outcome = tree.build(status=None)
            assert outcome.status == 0 or "No space left" in outcome.err or "disk is full" in outcome.err, outcome.err
            assert free or outcome.status
            assert all(before[path] == data for path, data in tree.outputs().items() if path.endswith(".o"))
        (tree / "build/ballast").unlink()
        assert "compiled" not in tree.build().shards
        assert tree.outputs() == before


def test_a_full_cache_only_warns(tree):
    tree.append(GAMMA, "int more;\n")
    with small_disk(tree.cache) as leave:
        leave(0)
        assert "No space left" in tree.build().err
        (tree.cache / "ballast").unlink()
        tree.assert_clean()
