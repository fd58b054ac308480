"""The examples are built once; then each direct kernel, and every key of every shard, is compared with NumPy."""

import ctypes
import math
import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.kernels import Kernel, load, store, values_of

REPOSITORY = Path(__file__).parent.parent
UNITS = ["ascend910b", "ascend950"]
TILE = 96
# Fewer elements than blocks; whole tiles; and a ragged tail.
LENGTHS_AND_BLOCKS = [(3, 4), (2 * TILE, 1), (1003, 3)]
TOLERANCE = {"int32": 0, "float32": 2e-6, "float16": 1e-3, "bfloat16": 8e-3}
GUARD = 77


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    tree = tmp_path_factory.mktemp("examples")
    shutil.copytree(REPOSITORY / "examples", tree / "examples")
    shutil.copy(REPOSITORY / "ops.toml", tree)
    environment = {**os.environ, "OPKILN_CACHE_DIR": str(tmp_path_factory.mktemp("cache"))}
    command = [sys.executable, "-m", "opkiln", "binary", "sim"]
    result = subprocess.run(command, cwd=tree, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return tree / "build/binary"


def shards(built, unit, op_file):
    """An op's kernels, by dtype and impl mode."""
    kernels = [Kernel(path) for path in (built / unit / "bin" / unit / op_file).glob("*.o")]
    return {(dtype_of(kernel), kernel.info["supportInfo"]["implMode"]): kernel for kernel in kernels}


def in_default_mode(built, unit, op_file, dtypes):
    kernels = shards(built, unit, op_file)
    assert set(kernels) == {(dtype, "high_performance") for dtype in dtypes}
    return kernels.values()


def dtype_of(kernel):
    return kernel.info["supportInfo"]["inputs"][0]["dtype"]


def check(kernel, key, inputs, formula, tiling, blocks, tolerance=None):
    dtype = dtype_of(kernel)
    tensors = [store(values, dtype) for values in inputs]
    expected = formula(*(values_of(tensor, dtype) for tensor in tensors))
    output = store(np.full(expected.size + 32, GUARD), dtype)
    kernel.run(key, *tensors, output, tiling=tiling, blocks=blocks)
    result, beyond = np.split(values_of(output, dtype), [expected.size])
    tolerance = tolerance or TOLERANCE[dtype]
    np.testing.assert_allclose(result, expected, rtol=tolerance, atol=tolerance, err_msg=f"{kernel.path}, key {key}")
    assert (beyond == GUARD).all()


def check_elementwise(kernel, formula, attributes=b""):
    random = np.random.default_rng(0)
    for key in kernel.keys:
        for length, blocks in LENGTHS_AND_BLOCKS:
            inputs = [random.uniform(-6, 6, length) for _ in kernel.info["supportInfo"]["inputs"]]
            check(kernel, key, inputs, formula, struct.pack("QQ", length, TILE) + attributes, blocks)


@pytest.mark.parametrize("unit", UNITS)
def test_add_sums_with_single_and_double_buffers(built, unit):
    for kernel in in_default_mode(built, unit, "add", ["float16", "float32", "int32"]):
        assert kernel.keys == [1, 2]
        check_elementwise(kernel, np.add)


@pytest.mark.parametrize("unit", UNITS)
def test_add_relu_builds_on_its_siblings_header(built, unit):
    for kernel in in_default_mode(built, unit, "add_relu", ["float16"]):
        check_elementwise(kernel, lambda a, b: np.maximum(a + b, 0))


@pytest.mark.parametrize("unit", UNITS)
def test_gelu_has_a_formula_for_each_impl_mode(built, unit):
    formulas = {
        "high_precision": lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
        "high_performance": lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    }
    kernels = shards(built, unit, "gelu")
    assert set(kernels) == {(dtype, mode) for dtype in ("float16", "float32") for mode in formulas}
    for (_, mode), kernel in kernels.items():
        check_elementwise(kernel, formulas[mode])


@pytest.mark.parametrize("unit", UNITS)
def test_leaky_relu_takes_its_slope_and_has_only_the_template_keys_of_its_dtype(built, unit):
    for kernel in in_default_mode(built, unit, "leaky_relu", ["float16", "float32"]):
        assert kernel.keys == {"float32": [0, 256], "float16": [1, 257]}[dtype_of(kernel)]
        check_elementwise(kernel, lambda x: np.where(x < 0, x * 0.3, x), attributes=struct.pack("f4x", 0.3))


def test_leaky_relus_own_binary_json_names_its_shards(built):
    names = {path.stem for path in built.glob("ascend910b/bin/ascend910b/leaky_relu/*.o")}
    assert names == {"LeakyRelu_float16_high_performance", "LeakyRelu_float32_high_performance"}


@pytest.mark.parametrize(("unit", "op_file"), [("ascend910b", "swish"), ("ascend950", "swish_apt")])
def test_swish_has_an_entry_file_for_each_unit(built, unit, op_file):
    for kernel in in_default_mode(built, unit, op_file, ["bfloat16", "float32"]):
        check_elementwise(kernel, lambda x: x / (1 + np.exp(-x)))


def test_row_sum_handles_short_and_long_rows_on_its_one_unit(built):
    assert not shards(built, "ascend950", "row_sum")
    (kernel,) = in_default_mode(built, "ascend910b", "row_sum", ["float32"])
    assert kernel.keys == [1, 2]
    for key, columns in [(1, TILE - 7), (2, 5), (2, 3 * TILE + 5)]:
        x = np.random.default_rng(0).uniform(-6, 6, (11, columns))
        check(kernel, key, [x], lambda x: x.sum(axis=1), struct.pack("QQQ", *x.shape, TILE), 3, tolerance=1e-4)


def launch(path, entry, *arguments, blocks=3):
    """Run a direct kernel. Arrays go by address, and ints as int64_t."""
    library = load(path)
    passed = [
        each.ctypes if isinstance(each, np.ndarray) else ctypes.c_int64(each) if isinstance(each, int) else each
        for each in arguments
    ]
    for block in range(blocks):
        library.opkiln_set_block(block, blocks)
        library[entry](*passed)


@pytest.mark.parametrize("unit", UNITS)
def test_the_vector_cube_and_mixed_kernels_give_the_right_numbers(built, unit):
    folder = built.parent / "kernels" / unit
    a, b = np.random.default_rng(0).integers(-9, 9, (2, 5, 5)).astype(np.float32)
    y, product, c, d = b.copy(), *np.zeros((3, 5, 5), np.float32)
    launch(folder / "axpy.o", "axpy", a, y, ctypes.c_float(0.5), a.size)
    launch(folder / "matmul.o", "matmul", a, b, product, 5)
    for half in ("aic", "aiv"):
        launch(folder / "two_jobs.o", f"two_jobs_mix_{half}", a, b, c, d, 5)
    np.testing.assert_array_equal([y, product, c, d], [a / 2 + b, a @ b, a @ b, a + b])


@pytest.mark.parametrize("width", [8, 32])
def test_the_template_has_a_kernel_for_each_width(built, width):
    (path,) = built.parent.glob(f"kernels/ascend910b/pad-FILL_neg_inf_fp32-*-WIDTH_{width}.o")
    x, y = np.arange(5, dtype=np.float32), np.full(40, GUARD, np.float32)
    launch(path, "pad", x, y, x.size)
    assert y.tolist() == [*x, *[-math.inf] * (width - 5), *[GUARD] * (40 - width)]


def test_the_simulator_image_is_the_code_of_its_entry(built):
    image, y = (built.parent / "sim/ascend910b/iota_pvmodel.bin").read_bytes(), np.zeros(6, np.int32)
    library = load(built.parent / "sim/ascend910b/iota_pvmodel.o")
    assert image
    assert ctypes.string_at(library.iota, len(image)) == image
    library.iota(y.ctypes, 5)
    assert y.tolist() == [0, 1, 2, 3, 4, 0]
