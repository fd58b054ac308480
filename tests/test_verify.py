"""`--verify`: fresh compiles expose a result that no digest can."""

import hashlib
import json

from opkiln.cache import entries
from opkiln.cache.folder import Folder

KEPT = "build/.opkiln/verify"


def poison(cache, stem):
    """Give every cached object of that name other bytes, and make all that describes it agree."""
    store, count = Folder(str(cache)), 0
    for name in (f"ac/{path.name}" for path in list((cache / "ac").iterdir())):
        for old in entries.decode_list((cache / name).read_bytes(), name):
            result = entries.decode_result((cache / entries.blob_name(old.result)).read_bytes(), name, old)
            if (image := f"build/out/{stem}.o") not in result.files:
                continue
            result.files[image] += b"wrong"
            if (path := f"build/out/{stem}.json") in result.files:
                sha256 = hashlib.sha256(result.files[image]).hexdigest()
                result.files[path] = json.dumps(json.loads(result.files[path]) | {"sha256": sha256}).encode()
            body = entries.encode_result(name, old.reads, old.outside, result)
            new = entries.Candidate(old.reads, old.outside, entries.digest_of(body))
            store.put(entries.blob_name(new.result), body)
            store.change_list(name, lambda candidates, new=new: entries.merged(new, candidates))
            count += 1
    assert count


def test_every_shard_is_compiled_again_and_nothing_is_shared(tree):
    before = tree.outputs()
    outcome = tree.build("--verify")
    assert (outcome.shards, outcome.summary["verified"]) == ({"up_to_date": 6}, 6)
    assert len({call[1] for call in tree.control.calls()}) == 6
    assert tree.outputs() == before
    assert not list(tree.folder.glob("cache-runs-*/*"))


def test_a_sample_is_verified_every_time_it_is_asked_for(tree):
    for calls in (1, 2):
        tree.build("--verify-sample", 1)
        assert len(tree.control.calls()) == calls


def test_a_named_compile_task_is_verified_alone(tree):
    tree.build("--verify", task="compile:ascend910b:gamma")
    assert [call[1][:5] for call in tree.control.calls()] == ["Gamma"] * 2


def test_a_well_formed_but_wrong_entry_is_exposed_and_never_served_again(either_tree):
    tree = either_tree
    right, target = tree.outputs(), tree.objects("gamma")[0]
    image = target.read_bytes()
    poison(tree.cache, target.stem)
    target.unlink()

    outcome = tree.build("--verify", task="compile:ascend910b:gamma", status=1)
    assert "1 of 2 shards" in outcome.err
    assert f"gamma for ascend910b ({target.stem}): {target.relative_to(tree.root)}" in outcome.err
    assert (tree / f"{KEPT}/fresh/ascend910b/gamma/{target.name}").read_bytes() == image
    assert (tree / f"{KEPT}/built/ascend910b/gamma/{target.name}").read_bytes() == image + b"wrong"
    assert not target.exists()
    assert "Gamma" not in tree.index()

    tree.build()
    assert tree.outputs() == right


def test_a_wrong_direct_kernel_is_exposed(host_tree):
    tree, target = host_tree, host_tree / "build/kernels/ascend910b/plain.o"
    tree.append("ops.toml", '[kernel.plain]\nsource = "plain.cce"\n')
    tree.write("plain.cce", 'extern "C" void plain(int* x) { *x = 1; }\n')
    tree.build(task="kernel")
    image = target.read_bytes()
    poison(tree.cache, "plain")
    target.unlink()
    assert (
        "plain for ascend910b: build/kernels/ascend910b/plain.o" in tree.build("--verify", task="kernel", status=1).err
    )
    assert not target.exists()
    tree.build(task="kernel")
    assert target.read_bytes() == image


def test_a_fresh_compile_that_fails_names_its_shard(tree):
    tree.control.tell("no_object", "Gamma")
    outcome = tree.build("--verify", task="compile:ascend910b:gamma", status=1)
    assert "compiling gamma for ascend910b (Gamma_" in outcome.err
