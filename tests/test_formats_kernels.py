"""Kernel JSONs, and the per-op configs and index that are made from them."""

import csv
import hashlib
import json
from pathlib import PurePath

import pytest
from support.golden import GOLDEN, needs_golden

from opkiln.errors import KilnError
from opkiln.formats import index, kernel_json, op_config

SHIPPED = GOLDEN / "shipped-910b"


def tensor(name, dtype="float16", **more):
    return {"name": name, "index": 0, "dtype": dtype, "format": "ND", "paramType": "required", "shape": [-2], **more}


def kernel(name, *inputs, op_type=None, key_mode=0):
    entry = {"inputs": list(inputs), "outputs": [tensor("y")]}
    support = kernel_json.support_info(op_type or name.partition("_")[0], entry, "high_performance", key_mode)
    return {"binFileName": name, "binFileSuffix": ".o", "coreType": "VectorCore", "supportInfo": support}


def rows(name):
    return list(csv.DictReader((SHIPPED / name).read_text().splitlines(), delimiter="\t"))


def shipped_ops():
    """Each shipped config's op file, text, and the kernel JSONs that it was made from."""
    cores = {row["jsonPath"]: row for row in rows("kernels.tsv")}
    for config in sorted((SHIPPED / "config").iterdir()):
        kernels = {}
        for support in json.loads(text := config.read_text())["binList"]:
            path = support.pop("binInfo")["jsonFilePath"]
            names = {"binFileName": PurePath(path).stem, "binFileSuffix": ".o"}
            kernels.setdefault(path, cores.get(path, {}) | names | {"supportInfo": support})
        yield config.stem, text, list(kernels.values())


def test_macros_describe_each_tensor_that_is_present():
    entry = {"inputs": [None, [tensor("x", "bfloat16")]], "outputs": [tensor("x", "float32")]}
    assert " ".join(kernel_json.macros(entry)) == (
        "-DDTYPE_X=bfloat16_t -DORIG_DTYPE_X=DT_BF16 -DFORMAT_X=FORMAT_ND "
        "-DDTYPE_X_REF=float -DORIG_DTYPE_X_REF=DT_FLOAT -DFORMAT_X_REF=FORMAT_ND"
    )
    assert kernel_json.macros(entry, {"input0.name": "a", "input1.name": "b"})[::3] == [
        "-DDTYPE_B=bfloat16_t",
        "-DDTYPE_X=float",
    ]


@needs_golden
def test_support_info_equals_the_real_drivers():
    real = json.loads((GOLDEN / "sample-kernel.json").read_text())["supportInfo"]
    entry = {part: real[part] for part in ("inputs", "outputs", "attrs")}
    assert json.dumps(kernel_json.support_info("RoiAlignRotatedGrad", entry, "high_performance,optional", 0)) == (
        json.dumps(real)
    )


@pytest.mark.parametrize(
    ("inputs", "more", "key_mode", "tails"),
    [
        ([tensor("x", paramType="optional"), None], {}, 0, ["/,/1,2"]),
        ([tensor("x", "float32", dtype_match_mode="DtypeByte")], {}, 0, ["/3,2/1,2"]),
        ([tensor("x", dtypeForBinQuery=["int8", "bool"])], {}, 0, ["/2,2/1,2", "/12,2/1,2"]),
        ([[tensor("x")]], {"attrs": [{"name": "a", "dtype": "bool", "value": True}]}, None, ["/1,2,1/1,2/1"]),
        ([], {"attrs": [{"name": "a", "dtype": "int", "value": 1}]}, 1, []),
        ([], {"simplified_key": "diy,9"}, None, ["/diy,9"]),
    ],
)
def test_lookup_keys_follow_the_key_mode(inputs, more, key_mode, tails):
    info = kernel_json.support_info(
        "A", {"inputs": inputs, "outputs": [tensor("y")]} | more, "high_precision", key_mode
    )
    assert info.get("simplifiedKey", []) == [f"A/d={d},p=2{tail}" for d in (0, 1) for tail in tails]


def outputs(stem="K", deterministic="ignore", binary=b"code", **change):
    described = {
        "binFileName": stem,
        "binFileSuffix": ".o",
        "sha256": hashlib.sha256(binary).hexdigest(),
        "kernelList": [{"kernelName": "K_0"}],
        "supportInfo": {"deterministic": deterministic},
    }
    return {f"{stem}.o": binary, f"{stem}.json": json.dumps(described | change).encode()}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "did not write K.json, K.o"),
        (outputs() | {"K_deterministic.o": b"x"}, "did not write K_deterministic.json"),
        (outputs() | {"other.o": b"x"}, "unexpected other.o"),
        (outputs(binary=b""), "empty K.o"),
        (outputs() | {"K.json": b"{\xff"}, "not JSON"),
        (outputs() | {"K.json": b"[]"}, "no supportInfo"),
        (outputs() | {"K.o": b"stale"}, "sha256"),
        (outputs(binFileName="L"), "describes L.o"),
        (outputs(kernelList=[]), "kernelList"),
        (outputs(deterministic="false"), "call for 'ignore'"),
    ],
)
def test_only_a_whole_result_counts_as_success(files, message):
    kernel_json.check_outputs("K", outputs())
    kernel_json.check_outputs("K", outputs(deterministic="false") | outputs("K_deterministic", "true"))
    with pytest.raises(KilnError, match=message):
        kernel_json.check_outputs("K", files)


@needs_golden
def test_configs_equal_the_shipped_ones():
    for op_file, text, kernels in shipped_ops():
        assert json.loads(op_config.render("ascend910b", op_file, kernels)) == json.loads(text), op_file
    expected = json.loads((SHIPPED / "kernel-json/detect_mat_mul.json").read_text())
    paths = [SHIPPED / "kernel-json" / item["binInfo"]["jsonFilePath"] for item in expected["binList"]]
    kernels = [json.loads(path.read_text()) for path in paths]
    assert op_config.render("ascend910b", "detect_mat_mul", kernels) == json.dumps(expected, indent=2)


@needs_golden
def test_the_index_equals_the_shipped_one_and_every_loss_is_reported():
    summaries = [index.summarise("ascend910b", op_file, kernels) for op_file, _, kernels in shipped_ops()]
    text, warnings = index.render(reversed(summaries))
    assert text == json.dumps(json.loads((SHIPPED / "binary_info_config.json").read_text()), indent=2)
    dropped = {row["index_keys"] for row in rows("cases.tsv") if row["in_index"] == "no"}
    assert sorted(warning.split()[0] for warning in warnings if "is left out" in warning) == sorted(dropped)
    misfiled = [warning.split()[0] for warning in warnings if "is indexed as" in warning]
    assert misfiled == ["GridSampler2DGrad", *["HistogramV2"] * 7]


def test_a_summary_ignores_the_code_of_its_kernels():
    one = kernel("A_1", tensor("x"))
    assert index.summarise("u", "a", [one | {"sha256": "1"}]) == index.summarise("u", "a", [one | {"sha256": "2"}])


@pytest.mark.parametrize(
    ("kernels", "reason"),
    [
        (
            [kernel("A_1", tensor("x")), kernel("A_2", tensor("z"))],
            "A_1 and A_2 differ in the name of inputs[0]: x and z",
        ),
        ([kernel("A_1"), kernel("A_2", key_mode=1)], "simplifiedKeyMode is 0 in A_1 but 1 in A_2"),
        ([kernel("A_1", None)], "each of its kernels has a null input or output"),
    ],
)
def test_kernels_that_disagree_across_op_files_leave_no_index(kernels, reason):
    text, [warning] = index.render(index.summarise("u", f"a{n}", [one]) for n, one in enumerate(kernels))
    assert text is None
    assert warning.endswith(reason)


def test_split_v_serves_int64_with_its_int32_binary():
    kernels = [kernel("SplitV_1", tensor("x"), tensor("sizes", "int32"), tensor("dim", "int32"))]
    first, second = json.loads(op_config.render("ascend910b", "split_v", kernels))["binList"]
    assert second["simplifiedKey"][0] == "SplitV/d=0,p=1/1,2/3,2/9,2/1,2"
    assert (first["inputs"][2]["dtype"], second["inputs"][2]["dtype"]) == ("int32", "int64")
    assert second["binInfo"] == first["binInfo"]
    assert second["staticKey"] != first["staticKey"]
    binaries = json.loads(index.render([index.summarise("ascend910b", "split_v", kernels)])[0])["SplitV"]["binaryList"]
    assert [item["simplifiedKey"] for item in binaries] == [first["simplifiedKey"], second["simplifiedKey"]]
    assert len(json.loads(op_config.render("ascend310b", "split_v", kernels))["binList"]) == 1
