import errno
import fcntl
import os
import resource
import stat
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.caches import OUTSIDE, READS, Client, result_of

from opkiln.cache import entries, folder, maintenance
from opkiln.cache.cache import NO_ENTRY, Hit, Miss
from opkiln.cache.entries import Result, outside_id
from opkiln.errors import KilnError

IMPORTS = "import os, sys; from support.caches import *\n"


def python(code, *arguments):
    command = [sys.executable, "-c", IMPORTS + code, *map(str, arguments)]
    return subprocess.Popen(command, cwd=Path(__file__).parent, stdout=subprocess.PIPE, text=True)


def output_of(process):
    output = process.communicate()[0].strip()
    assert process.returncode == 0
    return output


def snapshot(root):
    return {path: (path.stat().st_mtime_ns, path.stat().st_ino) for path in root.rglob("*")}


def test_a_result_comes_back_whole_in_a_moved_cache(tmp_path):
    with Client(tmp_path / "a") as first:
        entry = first.store("any / key é")
    (tmp_path / "a").rename(tmp_path / "b")
    assert Client(tmp_path / "b").find("any / key é") == Hit(entry, READS, OUTSIDE, result_of("any / key é"), False)


def test_a_miss_says_what_differs_from_the_newest_candidate(tmp_path):
    client = Client(tmp_path)
    assert client.find("k") == Miss(NO_ENTRY)
    client.store("k", {"old.h": "1"})
    client.store("k", {"new.h": "1"})
    assert client.find("k", {}) == client.has("k", {}) == Miss("new.h changed")
    assert client.find("k", {"new.h": "1"}, outside={}) == Miss("toolkit/include/0.h changed")
    assert client.hits("k", {"old.h": "1"})


def test_only_the_newest_candidates_are_kept(tmp_path):
    client = Client(tmp_path)
    for version in range(66):
        client.store("k", {"a": str(version)})
    assert [version for version in range(66) if not client.hits("k", {"a": str(version)})] == [0, 1]


def test_the_name_of_outside_files_is_fixed_and_ignores_order():
    assert outside_id({}) == "dc84027cb4d94b38bc1830038527ff592ba48fcd07ca6efa4eb14c0c17895592"
    assert outside_id({"a": "1", "b": "2"}) == outside_id({"b": "2", "a": "1"}) != outside_id({"a": "2", "b": "1"})


def test_reads_need_not_be_utf8(tmp_path):
    reads = {os.fsdecode(b"caf\xe9.h"): "1"}
    Client(tmp_path).store("k", reads, reads)
    assert Client(tmp_path).find("k", reads, reads).reads == reads


def test_looking_writes_nothing(tmp_path):
    with Client(tmp_path / "absent") as client:
        assert client.has("k") == client.find("k") == Miss(NO_ENTRY)
    assert not list(tmp_path.iterdir())
    entry = Client(tmp_path).store("k")
    before = snapshot(tmp_path)
    with Client(tmp_path) as client:
        assert client.has("k") == entry
    assert snapshot(tmp_path) == before
    (tmp_path / "cas" / entry.result).unlink()
    assert isinstance(client.has("k"), Miss)


def test_obstore_is_not_imported_until_a_remote_is_asked(tmp_path):
    code = "with Client(sys.argv[1], 'http://127.0.0.1:1') as c: c.store('k'); c.find('k')\n"
    assert output_of(python(code + "print('obstore' in sys.modules)", tmp_path)) == "False"


def test_a_result_that_the_format_cannot_hold_only_warns(tmp_path, monkeypatch):
    monkeypatch.setattr(entries, "MAX_RESULT_BYTES", 1000)
    client = Client(tmp_path)
    for result in Result({"../x": b""}, "", 0, 0), Result({"x": bytes(2000)}, "", 0, 0), Result({}, "\udcff", 0, 0):
        assert client.cache.store("k", {}, {}, result).result == ""
    assert len(client.warnings) == 3
    assert not client.hits("k")


@pytest.mark.parametrize("make", [lambda path: path.symlink_to("../copy"), os.mkfifo], ids=["link", "pipe"])
def test_only_regular_files_are_read(tmp_path, make):
    blob = tmp_path / "cas" / Client(tmp_path).store("k").result
    blob.rename(tmp_path / "copy")
    make(blob)
    client = Client(tmp_path)
    assert not client.hits("k")
    client.store("k")
    assert client.hits("k")
    assert len(client.warnings) == 1


def test_concurrent_builds_lose_no_candidate(tmp_path):
    code = """
from concurrent.futures import ThreadPoolExecutor
with Client(sys.argv[1]) as c, ThreadPoolExecutor(8) as pool:
    list(pool.map(lambda n: c.store(f"k{n % 5}", {"a": f"{sys.argv[2]} {n}"}), range(100)))
print(c.warnings)"""
    assert [output_of(build) for build in [python(code, tmp_path, name) for name in "abc"]] == ["[]"] * 3
    assert maintenance.verify(str(tmp_path)).damaged == []
    assert maintenance.stats(str(tmp_path)).results == 300


# The first result loads every module that is needed, as another user may be unable to read this Python.
AS_USER = """
with Client(sys.argv[1]) as c: c.store("warm"); c.find("warm")
root, user, umask, shared = sys.argv[2], *map(int, sys.argv[3:])
if os.geteuid() == 0:
    os.setgroups([60000]); os.setgid(user); os.setuid(user)
os.umask(umask)
with Client(root, shared=bool(shared)) as c:
    for n in range(20): c.store(f"k{n}", {"a": str(user)})
    print(sum(c.hits(f"k{n}", {"a": str(other)}) for n in range(20) for other in (60001, 60002)), c.warnings)
"""


@pytest.fixture
def public():
    with tempfile.TemporaryDirectory() as path:
        yield Path(path)


@pytest.mark.parametrize(("mode", "shared"), [(0o2775, 0), (0o775, 1)], ids=["setgid", "setting"])
def test_users_with_different_umasks_share_a_cache(tmp_path, public, mode, shared):
    if os.geteuid() == 0:
        os.chown(public, 0, 60000)
    public.chmod(mode)
    builds = [python(AS_USER, tmp_path, public, user, umask, shared) for user, umask in ((60001, 0o77), (60002, 0o22))]
    assert all(output_of(build).endswith(" []") for build in builds)
    assert output_of(python(AS_USER, tmp_path, public, 60003, 0o77, shared)) == "40 []"
    assert {stat.S_IMODE(path.stat().st_mode) for path in public.rglob("*")} == {0o2775, 0o664}


def test_a_read_only_cache_serves_hits_and_warns_once(tmp_path, public):
    for number in range(20):
        Client(public).store(f"k{number}", {"a": "60001"})
    for path in public, *public.rglob("*"):
        path.chmod(0o555)
    warning = f"the cache {public} cannot be written: Permission denied; going on"
    assert output_of(python(AS_USER, tmp_path, public, 60002, 0o22, 0)) == f"20 {[warning]}"


def test_a_full_disk_warns_once_and_leaves_nothing_half_written(tmp_path):
    client = Client(tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        for key in "ab":
            client.store(key, body=os.urandom(10_000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [os.strerror(errno.EFBIG) in warning for warning in client.warnings] == [True]
    assert not list(tmp_path.rglob("*.tmp"))
    assert client.find("a") == Miss(NO_ENTRY)
    client.store("a")
    assert client.hits("a")


def test_a_cache_deleted_during_a_build_is_made_again(tmp_path):
    client = Client(tmp_path / "cache")
    client.store("a")
    (tmp_path / "cache").rename(tmp_path / "gone")
    client.store("b")
    assert Client(tmp_path / "cache").hits("b")
    assert client.warnings == []


def test_a_suspended_holder_of_the_lock_costs_a_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "_LOCK_PATIENCE", 0.05)
    with open(tmp_path / "lock", "w") as lock, Client(tmp_path) as client:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(client.store, "abcdefgh"))
    assert ["keeps it locked" in warning for warning in client.warnings] == [True]


def test_closing_removes_the_least_recently_used(tmp_path):
    with Client(tmp_path) as client:
        for age, key in enumerate("abcd"):
            os.utime(tmp_path / "cas" / client.store(key, body=os.urandom(10_000)).result, (age, age))
    with Client(tmp_path, max_bytes=40_000) as client:
        client.find("a")
        client.store("e", body=os.urandom(10_000))
        client.store("larger than the cache", body=os.urandom(50_000))
    client = Client(tmp_path)
    assert [key for key in "abcde" if client.hits(key)] == ["a", "d", "e"]
    assert client.warnings == []
    assert maintenance.stats(str(tmp_path)).size <= 40_000


def test_the_size_is_known_without_a_scan(tmp_path, monkeypatch):
    with Client(tmp_path) as client:
        client.store("first")
    with monkeypatch.context() as patch:
        patch.delattr(maintenance, "_Scan")
        with Client(tmp_path) as client:
            client.store("second")
            client.store("first", {"a": "2"}, {"b": "2"})
    assert folder.Folder(str(tmp_path)).noted_size() == maintenance.stats(str(tmp_path)).size


def test_pruning_keeps_what_the_last_builds_used_whatever_the_times(tmp_path):
    client = Client(tmp_path)
    used = [client.store("k", {"a": str(number)}, {"b": str(number)}) for number in range(3)]
    client.store("never used")
    for path in tmp_path.rglob("*"):
        os.utime(path, (0, 0))
    assert maintenance.keep_builds(str(tmp_path), used, 2).left.results == 3
    assert maintenance.keep_builds(str(tmp_path), used[1:], 2).removed_files == 0
    pruned = maintenance.keep_builds(str(tmp_path), used[2:], 2)
    assert (pruned.removed_files, pruned.left.results, pruned.left.files) == (2, 2, 5)
    client = Client(tmp_path)
    found = [client.find("k", {"a": str(number)}, {"b": str(number)}) for number in range(3)]
    assert [type(each) for each in found] == [Miss, Hit, Hit]
    assert client.warnings == []
    (tmp_path / "builds").write_bytes(b"noise")
    assert maintenance.keep_builds(str(tmp_path), used[2:], 2).left.results == 1


def test_verify_removes_and_names_what_is_damaged(tmp_path):
    client = Client(tmp_path)
    stored = {key: client.store(key) for key in "abcd"}
    (tmp_path / "cas" / stored["a"].result).write_bytes(b"noise")
    (tmp_path / entries.list_name("b")).write_bytes(b"")
    (tmp_path / "cas" / stored["c"].result).unlink()
    assert set(maintenance.verify(str(tmp_path)).damaged) == {
        f"cas/{stored['a'].result} is damaged",
        f"{entries.list_name('b')} is damaged",
        f"{entries.list_name('c')} has a result that lacks a part",
    }
    assert maintenance.verify(str(tmp_path)).damaged == []
    client = Client(tmp_path)
    assert [key for key in stored if client.hits(key)] == ["d"]
    assert client.warnings == []


def test_maintenance_deletes_only_its_own_files(tmp_path):
    Client(tmp_path).store("k")
    stale, in_use = (f"cas/{'0' * 64}.{digit * 16}.tmp" for digit in "01")
    foreign = ["notes.txt", "cas/readme", "ac/x.tmp", "0" * 64]
    for name in stale, *foreign:
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (0, 0))
    (tmp_path / in_use).touch()
    assert maintenance.collect(str(tmp_path), 0).removed_files == 4
    left = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*")}
    assert left == {*foreign, in_use, "ac", "cas", "lock"}


def test_maintenance_of_no_cache_makes_none(tmp_path):
    path = str(tmp_path / "absent")
    assert maintenance.stats(path) == maintenance.verify(path).left == maintenance.collect(path, 1).left
    assert not os.path.exists(path)
    Path(path).touch()
    with pytest.raises(KilnError, match="Not a directory"):
        maintenance.stats(path)
