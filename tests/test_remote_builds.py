"""Real builds that share their results through SeaweedFS, nginx and a shared folder."""

import base64
import os
import shutil
import subprocess
import sys
import tempfile
from compression import zstd
from pathlib import Path
from urllib.parse import quote

import msgspec
import pytest
from support import servers
from support.toolkit import make_toolkit

from opkiln.cache import entries

PUSH = {"OPKILN_PUSH": "1"}
LOGIN = base64.b64encode(f"{servers.USER}:{servers.SECRET}".encode()).decode()
SECRETS = [text.encode() for text in (servers.SECRET, quote(servers.SECRET, safe=""), LOGIN)]


@pytest.fixture(scope="module", params=servers.KINDS)
def pushed(request, built_cann, tmp_path_factory):
    """A store that an up-to-date tree has filled."""
    with servers.KINDS[request.param]() as server:
        tree, store = built_cann.copy(tmp_path_factory.mktemp("pusher"), build=True), server.fresh()
        assert build(tree, store, PUSH).shards == {"up_to_date": 6}
        yield store


@pytest.fixture
def store(pushed):
    store = pushed.fresh()
    for name, body in pushed.contents().items():
        store.write(name, body)
    return store


@pytest.fixture
def job(built_cann, tmp_path):
    """Gives fresh checkouts with empty caches."""
    return lambda name: built_cann.copy(tmp_path / name, cache=False)


def build(tree, store, env=None, *arguments, **more):
    """Also checks that no credential gets into anything that the build prints or writes."""
    env = store.environment | {"OPKILN_REMOTE": store.url} | (env or {})
    outcome = tree.build("--junit", tree.folder / "junit.xml", *arguments, env=env, **more)
    written = b"".join(path.read_bytes() for path in tree.folder.rglob("*") if path.is_file())
    assert not [secret for secret in SECRETS if secret in written + outcome.text.encode()]
    return outcome


def shards_in(store, op_type):
    """The name of each shard's list, its one candidate, and its result as a dict."""
    found = []
    for name in store.names("ac"):
        [candidate] = entries.decode_list(store.read(name), name)
        blob = msgspec.msgpack.decode(zstd.decompress(store.read(f"cas/{candidate.result}")))
        if any(f"/{op_type}_" in path for path in blob["result"]["files"]):
            found.append((name, candidate, blob))
    return found


def plant(store, name, candidate, blob):
    """Replace a result, with every digest right."""
    body = zstd.compress(msgspec.msgpack.encode(blob))
    store.write(f"cas/{entries.digest_of(body)}", body)
    store.write(name, entries.encode_list(name, [msgspec.structs.replace(candidate, result=entries.digest_of(body))]))


def another_user():
    """Arguments for Popen, or why there can be none."""
    if os.geteuid():
        return "only root can run a build as another user"
    user = {"user": 60001, "group": 60001, "extra_groups": []}
    try:
        subprocess.run([sys.executable, "-c", "import opkiln"], cwd="/", check=True, capture_output=True, **user)
    except OSError, subprocess.CalledProcessError:
        return "another user cannot read this Python or this checkout"
    return user


def test_a_second_machine_compiles_nothing_and_gets_the_same_bytes(built_cann, pushed):
    user = another_user()
    with tempfile.TemporaryDirectory() as folder:
        tree = built_cann.copy(Path(folder, "job"), "another place", cache=False)
        tree.env["ASCEND_HOME_PATH"] = str(make_toolkit(Path(folder, "toolkit")))
        for path in (Path(folder), *Path(folder).rglob("*")) if isinstance(user, dict) else ():
            os.lchown(path, user["user"], user["group"])
        outcome = build(tree, pushed, umask=0o077, **user if isinstance(user, dict) else {})
        assert (outcome.shards, outcome.summary["tool_seconds"]) == ({"restored": 6}, 0)
        assert "cache" not in outcome.err
        assert outcome.summary["cache"]["remote_hits"] == 6
        assert tree.control.calls() == []
        assert tree.outputs() == built_cann.outputs()
    if isinstance(user, str):
        pytest.skip(f"passed with another path and umask, but {user}")


def test_bad_entries_are_refused_and_only_a_pusher_replaces_them(built_cann, store, job, tmp_path):
    (cut, gone), (swapped, escaping), (other, _) = (shards_in(store, name) for name in ("Alpha", "Beta", "Gamma"))
    store.write(f"cas/{cut[1].result}", store.read(f"cas/{cut[1].result}")[:-9])
    store.delete(f"cas/{gone[1].result}")
    store.write(swapped[0], store.read(other[0]))
    escaping[2]["result"]["files"] |= {"build/out/../../../../../../escaped": b"x", f"{tmp_path}/escaped": b"x"}
    plant(store, *escaping)
    before = store.contents()

    reader = job("reader")
    (tmp_path / "elsewhere").mkdir()
    (reader / "build").symlink_to(tmp_path / "elsewhere")
    outcome = build(reader, store)
    assert (outcome.shards, outcome.compiled_ops) == ({"compiled": 4, "restored": 2}, {"alpha", "beta"})
    for cause in entries.CORRUPT, entries.FOREIGN, entries.ESCAPING:
        assert outcome.err.count(cause) == 1
    assert not list(tmp_path.rglob("escaped"))
    assert reader.outputs() == built_cann.outputs()
    assert store.contents() == before

    assert build(job("pusher"), store, PUSH).shards == {"compiled": 4, "restored": 2}
    outcome = build(job("later"), store)
    assert outcome.shards == {"restored": 6}
    assert "cache" not in outcome.err


def test_a_well_formed_lie_is_believed_unless_the_cache_is_bypassed(built_cann, store, job):
    name, candidate, blob = shards_in(store, "Gamma")[0]
    files = blob["result"]["files"]
    [path] = [path for path in files if path.endswith(".json")]
    files[path] = files[path].replace(b"VectorCore", b"AiCore")
    plant(store, name, candidate, blob)
    tree = job("reader")

    def gamma(tree):
        return [path.with_suffix(".json").read_bytes() for path in tree.objects("gamma")]

    assert build(tree, store, {}, "--ops", "gamma").shards == {"restored": 2}
    assert gamma(tree) != gamma(built_cann)
    assert build(tree, store, {}, "--ops", "gamma", "--no-cache", "-a").shards == {"compiled": 2}
    assert gamma(tree) == gamma(built_cann)


def test_an_up_to_date_tree_pushes_what_its_own_cache_has_lost(store, tree, job):
    for name, _, _ in shards_in(store, "Gamma"):
        store.delete(name)
    shutil.rmtree(tree.cache)
    assert build(tree, store, PUSH).shards == {"compiled": 2, "up_to_date": 4}
    assert build(job("later"), store).shards == {"restored": 6}


@pytest.mark.parametrize(("kind", "fault"), [("s3", 503), ("http", 401), ("http", "stall"), ("folder", "unmounted")])
def test_a_remote_that_fails_costs_one_warning(tree, kind, fault):
    tree.append("ops.toml", "[cache]\ntimeout = 0.5\n" * (fault == "stall"))
    tree.replace("ops/gamma/op_kernel/gamma.cpp", "30", "31")
    with servers.faulty(fault) as server:
        server.after = 1  # so the build is under way
        missing = servers.Store(f"{tree.folder}/not/mounted", {}, None)
        outcome = build(tree, missing if kind == "folder" else getattr(server, kind), PUSH)
    assert outcome.shards == {"compiled": 2, "up_to_date": 4}
    assert outcome.err.count("warning: the remote cache") == 1
