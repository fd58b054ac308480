"""`--split` and `merge`: the parts add up to a one-machine build, and anything else is refused."""

import json
import random
import shutil

import msgspec
import pytest
from support.toolkit import make_toolkit
from support.trees import Tree

from opkiln.cache import entries
from opkiln.pipeline.spread import splitting
from opkiln.pipeline.spread.parts import Carried, Part


def deliver(tree, folder):
    """As a CI artifact: new times and modes, and no hidden or empty folders."""
    for path in (tree / "build").rglob("*"):
        below = path.relative_to(tree / "build")
        if path.is_file() and not any(name.startswith(".") for name in below.parts):
            (folder / below).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / below)
    return folder


def compiled(tree):
    return {name for _, name, *_ in tree.control.calls()}


def scripts(tree):
    return {str(path.relative_to(tree.root)) for path in (tree / "build").rglob("*.sh") if path.stat().st_mode & 0o100}


@pytest.fixture(scope="module")
def jobs(built_cann, tmp_path_factory):
    """Two jobs at different paths: one with an empty cache, and one with none."""
    trees = [built_cann.copy(tmp_path_factory.mktemp("job"), name, cache=False) for name in ("one", "job two")]
    trees[0].build("--split", "1/2")
    trees[1].build("--split", "2/2", "--no-cache")
    return trees


@pytest.fixture
def parts(jobs, tmp_path):
    return [deliver(job, tmp_path / f"artifact{number}") for number, job in enumerate(jobs, 1)]


@pytest.fixture
def fresh(built_cann, tmp_path):
    return built_cann.copy(tmp_path / "merging", cache=False)


def refusal(tree, *arguments, **more):
    before = tree.outputs()
    outcome = tree.run("merge", *arguments, status=3, **more)
    assert tree.outputs() == before
    return outcome.err


def test_merged_parts_equal_a_one_machine_build(built_cann, jobs, parts, fresh):
    assert [len(compiled(job)) for job in jobs] == [3, 3]
    assert compiled(jobs[0]).isdisjoint(compiled(jobs[1]))
    assert not any(job.index() for job in jobs)

    deliver(jobs[1], fresh / "build")
    assert "6 restored" in fresh.run("merge", "build", parts[0]).out
    assert fresh.outputs() == built_cann.outputs()
    assert scripts(fresh) == scripts(built_cann)
    shutil.rmtree(fresh.cache)
    assert fresh.build().shards == {"up_to_date": 6}
    assert fresh.build(task="package").shards == {"up_to_date": 6}
    assert not compiled(fresh)


def test_a_built_tree_whose_cache_is_gone_makes_its_part_and_merges_into_itself(built_cann, tree, parts):
    shutil.rmtree(tree.cache)
    assert tree.build("--split", "2/2").shards == {"up_to_date": 3}
    assert tree.build("--split", "2/2").shards == {"up_to_date": 3}
    assert not tree.index()
    assert "part" in tree.run("package", "--split", "2/2", status=3).err
    calls = tree.control.calls()

    tree.run("merge", "build", parts[0], "--no-cache")
    assert tree.outputs() == built_cann.outputs()
    assert tree.control.calls() == calls


def test_direct_kernels_and_an_empty_part_merge_from_one_folder(tmp_path):
    tree = Tree(tmp_path)
    tables = "".join(f'[kernel.{name}]\nsource = "{name}.cce"\n' for name in ("first", "second"))
    tree.write("ops.toml", f'[project]\nops = []\n[build]\ntoolchain = "host"\n{tables}')
    for name in ("first", "second"):
        tree.write(f"{name}.cce", f'extern "C" __global__ __aicore__ void {name}(__gm__ int* x) {{ *x = 1; }}\n')
    totals = []
    for number in (1, 2, 3):
        totals.append(tree.build("--split", f"{number}/3").summary["shards"]["total"])
        deliver(tree, tmp_path / "all")
    assert totals == [0, 1, 1]
    other = tree.copy(tmp_path / "merging", cache=False)
    assert "2 restored" in other.run("merge", tmp_path / "all/part").out
    assert other.outputs() == tree.clean_outputs()


def test_missing_repeated_and_failed_parts_are_refused(built_cann, parts, fresh, tmp_path):
    assert "part 2/2 is missing" in refusal(fresh, parts[0])
    assert f"{parts[0]}: part 1/2 is repeated" in refusal(fresh, *parts, parts[0])
    failing = built_cann.copy(tmp_path / "failing", cache=False)
    failing.control.tell("exit_1", "Gamma")
    failing.build("--split", "2/2", status=1)
    failed = deliver(failing, tmp_path / "failed")
    assert f"{failed}: holds no finished part" in refusal(fresh, parts[0], failed)


def test_foreign_parts_are_refused(tree, parts, fresh, tmp_path):
    tree.build("--split", "2/3")
    assert "part 2/3 is of another split" in refusal(fresh, parts[0], tree / "build")
    assert "part 1/2 is of another build: the choice of debug settings differs" in refusal(fresh, *parts, "--oom")

    toolkit = make_toolkit(tmp_path / "toolkit")
    (toolkit / "include/kernel_operator.h").write_text("int version_2;\n")
    assert "kernel_operator.h changed" in refusal(fresh, *parts, env={"ASCEND_HOME_PATH": str(toolkit)})
    (toolkit / "compiler/version.info").write_text("Version=9.2.0\n")
    assert "toolkit data differs" in refusal(fresh, *parts, env={"ASCEND_HOME_PATH": str(toolkit)})

    fresh.replace("ops/gamma/op_host/gamma_def.cpp", "DT_FLOAT16", "DT_INT32")
    assert "gamma_def.cpp changed" in refusal(fresh, *parts)
    fresh.append("ops/common/op_kernel/shared.h", "// new\n")
    assert "common/shared.h differs" in refusal(fresh, *parts)


def test_damaged_and_incomplete_parts_are_refused(parts, fresh):
    description = parts[1] / "part/2-of-2.json"
    described = json.loads(description.read_text())
    bundle = parts[1] / "part" / described["bundles"][-1]
    bundle.write_bytes(bundle.read_bytes()[:-1])
    assert f"{parts[1]}: part 2/2 cannot be used: its file {bundle.name} is damaged" in refusal(fresh, *parts)
    bundle.unlink()
    assert f"{parts[1]}: part 2/2 is incomplete" in refusal(fresh, *parts)
    description.write_text(json.dumps(described | {"bundles": described["bundles"][:-1]}))
    assert f"{parts[1]}: 2-of-2.json is damaged" in refusal(fresh, *parts)
    assert not fresh.cache.exists()


def test_file_names_that_leave_the_build_folder_are_refused(parts, fresh, monkeypatch):
    description = parts[1] / "part/2-of-2.json"
    part = msgspec.json.decode(description.read_bytes(), type=Part)
    carried = msgspec.msgpack.decode((parts[1] / "part" / part.bundles[0]).read_bytes(), type=list[Carried])[-1]
    monkeypatch.setattr(entries, "_check_names", lambda files: None)
    result = entries.Result({"build/out/../../../stray.o": b"x"}, "", 1.0, 0)
    candidate = carried.candidate
    body = entries.encode_result(entries.list_name(carried.key), candidate.reads, candidate.outside, result)
    candidate = msgspec.structs.replace(candidate, result=entries.digest_of(body))
    packed = msgspec.msgpack.encode([Carried(carried.step, carried.key, candidate, body)])
    (parts[1] / "part" / entries.digest_of(packed)).write_bytes(packed)

    for bundle, words in ((entries.digest_of(packed), "no plain relative path"), ("../x", "outside its folder")):
        description.write_bytes(msgspec.json.encode(msgspec.structs.replace(part, bundles=[bundle]).checksummed()))
        assert words in refusal(fresh, *parts)


def test_four_parts_are_even_although_the_guesses_are_wrong_by_up_to_three_times():
    chance = random.Random(1)
    ops = {f"op{number}": (7 + 3 * chance.randint(1, 30), 3 ** chance.uniform(-1, 1)) for number in range(60)}
    costs = [((op, "unit", str(n)), guess) for op, (guess, _) in ops.items() for n in range(chance.randint(2, 24))]
    hands = splitting.deal(costs, 4)
    work = [sum(ops[op][0] * ops[op][1] * len(names) for (op, _), names in hand.items()) for hand in hands]
    assert max(work) < 1.1 * min(work)
    dealt = [(*pair, name) for hand in hands for pair, names in hand.items() for name in names]
    assert sorted(dealt) == sorted(shard for shard, _ in costs)
    chance.shuffle(costs)
    assert splitting.deal(costs, 4) == hands
