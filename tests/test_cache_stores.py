"""What holds for every kind of store, against real servers."""

import itertools
import os
from compression import zstd
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
from support import servers
from support.caches import OUTSIDE, READS, Client, result_of

from opkiln.cache import entries
from opkiln.cache.cache import Hit, Miss
from opkiln.cache.entries import Candidate, Result, list_name
from opkiln.errors import KilnError


@pytest.fixture(scope="module", params=["local", *servers.KINDS])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def server(kind):
    with servers.KINDS.get(kind, servers.shared_folder)() as store:
        yield store


@pytest.fixture
def store(server, monkeypatch):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    return server.fresh()


@pytest.fixture
def machine(kind, store, tmp_path):
    """Makes clients that have nothing but the store."""
    numbers = itertools.count()

    def make(**options):
        if kind == "local":
            return Client(store.url)
        return Client(tmp_path / str(next(numbers)), store.url, **options)

    return make


def assert_refused_and_replaced(machine, why):
    with machine(push=True) as client:
        assert isinstance(client.find("a"), Miss)
        assert isinstance(client.find("a"), Miss)
        client.store("a")
    assert [why in warning for warning in client.warnings] == ([True] if why else [])
    with machine() as client:
        assert client.find("a").result == result_of("a")
    assert client.warnings == []


def plant(store, body):
    """Put a blob under the key "a", with every digest right."""
    outside, digest = entries.outside_id(OUTSIDE), entries.digest_of(body)
    store.write(f"cas/{outside}", entries.encode_outside(OUTSIDE))
    store.write(f"cas/{digest}", body)
    candidate = Candidate(entries.pack_facts(READS), outside, digest)
    store.write(list_name("a"), entries.encode_list(list_name("a"), [candidate]))


def blob(**changes):
    packed, outside = entries.pack_facts(READS), entries.outside_id(OUTSIDE)
    record = {"format": 1, "key": list_name("a"), "reads": packed, "outside": outside, "result": result_of("a")}
    return zstd.compress(msgspec.msgpack.encode(record | changes))


def test_a_second_machine_gets_the_same_bytes_and_keeps_them(kind, machine, store):
    keys = [f"key {number}" for number in range(24)]
    large = os.urandom(6_000_000)
    with machine(push=True) as first, ThreadPoolExecutor(8) as pool:
        stored = list(pool.map(first.store, keys))
        first.store("large", body=large)
    with machine() as second, ThreadPoolExecutor(8) as pool:
        hits = list(pool.map(second.find, keys))
        assert second.find("large").result.files["K.o"] == large
    assert hits == [Hit(entry, READS, OUTSIDE, result_of(entry.key), kind != "local") for entry in stored]
    assert all(map(Client(second.folder).hits, keys))
    assert first.warnings == second.warnings == []
    assert len(store.names()) <= 2 * 25 + 2
    assert all(name == f"cas/{entries.digest_of(store.read(name))}" for name in store.names("cas"))


def test_machines_add_to_one_list(machine):
    for version in "12":
        with machine(push=True) as client:
            client.store("a", {"h": version})
    client = machine()
    assert client.find("a", {"h": "3"}) == Miss("h changed")
    assert client.hits("a", {"h": "1"}) and client.hits("a", {"h": "2"})


DAMAGE = {
    "truncated": lambda body: body[:-1],
    "emptied": lambda body: b"",
    "altered": lambda body: body[:-20] + bytes([body[-20] ^ 1]) + body[-19:],
    "deleted": None,
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("part", ["list", "result", "outside"])
def test_damage_is_refused_and_replaced(kind, machine, store, part, damage):
    with machine(push=True) as client:
        entry = client.store("a")
    name = list_name("a") if part == "list" else f"cas/{getattr(entry, part)}"
    if damage == "deleted":
        store.delete(name)
        assert_refused_and_replaced(machine, "lacks a part" if kind == "local" and part != "list" else "")
    else:
        store.write(name, DAMAGE[damage](store.read(name)))
        assert_refused_and_replaced(machine, "is damaged")


def test_another_keys_list_is_refused(machine, store):
    with machine(push=True) as client:
        client.store("c")
    store.write(list_name("a"), store.read(list_name("c")))
    assert_refused_and_replaced(machine, "another key")


def files(*names):
    return blob(result=Result(dict.fromkeys(("K.o", *names), b"x"), "", 0, 0))


UNUSABLE = {
    "another key": (blob(key=list_name("c")), "another key"),
    "other reads": (blob(reads=b"x\0y"), "another key"),
    "another format": (blob(format=2), "another format"),
    "parent": (files("dump/../../x"), "plain relative path"),
    "absolute": (files("/x"), "plain relative path"),
    "below a file": (files("K.o/x"), "plain relative path"),
    "link": (blob(result={"files": {"K.o": {"link": ".."}}, "log": "", "seconds": 0, "memory": 0}), "is damaged"),
    "a terabyte": (b"\x28\xb5\x2f\xfd\xc0\x00" + (1 << 40).to_bytes(8, "little") + b"\x01\0\0", "size limit"),
}


@pytest.mark.parametrize("case", UNUSABLE)
def test_an_unusable_result_is_refused_whole(machine, store, case):
    plant(store, UNUSABLE[case][0])
    assert_refused_and_replaced(machine, UNUSABLE[case][1])


def test_an_oversized_object_is_refused(machine, store, monkeypatch):
    monkeypatch.setattr("opkiln.cache.cache.MAX_RESULT_BYTES", 5000)
    plant(store, blob(result=result_of("a", os.urandom(6000))))
    assert_refused_and_replaced(machine, "size limit")


def test_a_result_that_fails_the_callers_check_is_damage(machine, store):
    def check(result):
        raise KilnError("K.o is empty")

    plant(store, blob())
    client = machine()
    assert client.find("a", check=check) == Miss("its entry holds outputs that are not usable")
    assert len(client.warnings) == 1
    assert client.hits("a")


@pytest.mark.parametrize("kind", servers.KINDS, indirect=True)
class TestRemote:
    def test_a_read_only_client_never_uploads(self, machine, store):
        plant(store, blob(key=list_name("c")))
        before = store.contents()
        with machine() as client:
            assert not client.hits("a")
            assert client.cache.push([client.store("a"), client.store("b")]) == []
        assert store.contents() == before

    def test_an_up_to_date_tree_pushes_what_the_remote_lacks(self, machine, store, tmp_path):
        with Client(tmp_path / "ours") as client:
            kept, evicted, gone, damaged = map(client.store, "abcd")
        (tmp_path / "ours/cas" / gone.result).unlink()
        (tmp_path / "ours/cas" / damaged.result).write_bytes(b"noise")
        for _ in range(2):
            with Client(tmp_path / "ours", store.url, push=True) as client:
                assert set(client.cache.push([kept, evicted, gone, damaged])) == {gone, damaged}
            assert list(filter(machine().hits, "abcd")) == ["a", "b"]
            store.delete(f"cas/{evicted.result}")

    def test_a_remote_serves_and_takes_results_without_a_local_cache(self, store, tmp_path):
        (tmp_path / "file").touch()
        with Client(tmp_path / "file", store.url, push=True) as client:
            client.store("a")
        with Client(tmp_path / "file", store.url) as client:
            assert client.find("a").remote
        assert len(client.warnings) == 1

    def test_wrong_credentials_or_folders_cost_one_warning(self, store, tmp_path, monkeypatch):
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-word")
        url = store.url.replace("s3cr3t", "wrong-word") if "://" in store.url else f"{store.url}/not/mounted"
        with Client(tmp_path, url, push=True) as client:
            assert not client.hits("a")
            client.store("a")
        assert ["without it" in warning and "wrong-word" not in warning for warning in client.warnings] == [True]
        assert store.names() == []
