"""The host driver, run as the build runs it, and the subset of Ascend C that it compiles against."""

import ctypes
import hashlib
import json
import os
import shutil
import struct
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from support.kernels import Kernel, load, store, values_of

import opkiln
from opkiln.engine.jobserver import Jobserver
from opkiln.toolchains.host.flags import language_flags

COMPILERS = [
    pytest.param(name, marks=pytest.mark.skipif(not shutil.which(name), reason=f"{name} is not installed"))
    for name in ("g++", "clang++")
]
DRIVER = [sys.executable, "-I", "-m", "opkiln.toolchains.host.driver"]
ENTRY = "__global__ __aicore__ void op(GM_ADDR x, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)"
THREE_KEYS = "if (TILING_KEY_IS(1)) *y = 1; else if (TILING_KEY_IS(2)) *y = 2; else if (TILING_KEY_IS(3)) *y = 3;"


def source(body, before=""):
    """A kernel whose `before` starts on line 2, and whose body is on line 4 if that is one line."""
    return f'#include "kernel_operator.h"\n{before}\n{ENTRY} {{\n{body}\n}}\n'


def prepare(folder, text, *options, flags=(), cxx="c++", driver=DRIVER):
    """Lay out a shard, and give the command that compiles it."""
    for name in ("src", "out", "work", "deps"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / "src/op.cpp").write_text(text)
    tensor = {"index": 0, "dtype": "float16", "format": "ND", "paramType": "required", "shape": [-2]}
    entry = {"bin_filename": "K", "inputs": [{"name": "x", **tensor}], "outputs": [{"name": "y", **tensor}]}
    (folder / "shard.json").write_text(json.dumps({"op_type": "Op", "op_list": [entry]}))
    fixed = "src/op.cpp --main_func=op --input_param=shard.json --output=out --work=work --deps=deps --unit=ascend910b"
    return [*driver, *fixed.split(), "--simplified_key_mode=0", f"--cxx={cxx}", *options, "--", *flags]


def drive(folder, text, *options, **settings):
    environment = {**os.environ, "MAKEFLAGS": ""}
    command = prepare(folder, text, *options, **settings)
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def build(folder, text, *options, **settings):
    result = drive(folder, text, *options, **settings)
    assert (result.returncode, result.stderr) == (0, "")
    return Kernel(folder / "out/K.o")


def answer(kernel, key, tiling=b""):
    y = np.zeros(1, np.int32)
    kernel.run(key, y, y, tiling=tiling)
    return y[0]


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def start(folder, command, jobserver):
    environment = {**os.environ, "MAKEFLAGS": jobserver.makeflags}
    return subprocess.Popen(command, cwd=folder, env=environment, pass_fds=jobserver.fds)


def wait_for(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("it never happened")


@pytest.fixture
def gated_compiler(tmp_path):
    """Each compile leaves started.<pid>, then waits for the file `go`."""
    gate = "touch started.$$; until [ -e go ]; do sleep 0.02; done"
    yield script(tmp_path / "cxx", f'case " $* " in *" -c "*) {gate};; esac\nexec c++ "$@"')
    (tmp_path / "go").touch()


@pytest.mark.parametrize("cxx", COMPILERS)
def test_each_key_keeps_its_own_inline_functions_and_globals(tmp_path, cxx):
    before = """
        struct Pick { int value; Pick() : value(TILING_KEY_IS(7) ? 70 : TILING_KEY_IS(3UL) ? 30 : 0) {} };
        inline int& Calls() { static int calls = 0; return calls; }
        int Plain() { return Pick().value + ++Calls(); }
        #if ORIG_DTYPE_X != DT_FLOAT16 || FORMAT_X != FORMAT_ND || __NPU_ARCH__ != 2201 || !HIGH_PERFORMANCE
        bool pruned = TILING_KEY_IS(9);
        #endif"""
    kernel = build(tmp_path, source("*y = Plain();", before), "--op_debug_config=ccec_O0", cxx=cxx)
    assert kernel.keys == [7, 3]
    assert (answer(kernel, 7), answer(kernel, 3)) == (71, 31)


def test_the_json_describes_the_object_and_each_key_reads_its_own_struct(tmp_path):
    body = """
        REGISTER_TILING_DEFAULT(Small);
        REGISTER_TILING_FOR_TILINGKEY("TILING_KEY_VAR == 2", Large);
        GET_TILING_DATA(data, tiling);
        if (TILING_KEY_IS(1) || TILING_KEY_IS(2)) *y = data.value;"""
    kernel = build(tmp_path, source(body, "struct Small { int value; }; struct Large { int skipped[5], value; };"))
    assert [answer(kernel, key, struct.pack("6i", *range(10, 16))) for key in (1, 2)] == [10, 15]
    assert kernel.info["sha256"] == hashlib.sha256(kernel.path.read_bytes()).hexdigest()
    assert kernel.info["kernelList"] == [{"kernelName": "K_1"}, {"kernelName": "K_2"}]
    assert (kernel.info["toolchain"], kernel.info["coreType"], kernel.info["opParaSize"]) == ("host", "VectorCore", 32)
    assert "Op/d=0,p=1/1,2/1,2" in kernel.info["supportInfo"]["simplifiedKey"]
    depfiles = list((tmp_path / "deps").iterdir())
    assert len(depfiles) == 3
    assert all("src/op.cpp" in path.read_text() and "kernel_operator.h" in path.read_text() for path in depfiles)


def test_vendor_options_are_dropped_and_other_flags_kept(tmp_path):
    flags = ["--cce-auto-sync=off", "-mllvm", "-cce-a=1", "-DVALUE=5", "-mllvm -cce-b=2"]
    kernel = build(tmp_path, source("KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIC_1_1); *y = VALUE;"), flags=flags)
    assert (kernel.keys, answer(kernel, 0)) == ([0], 5)
    assert (kernel.info["coreType"], kernel.info["taskRation"]) == ("MIX", "1:1")


def test_only_the_requested_keys_are_built_and_dumped(tmp_path):
    assert build(
        tmp_path, source(THREE_KEYS), "--tiling_key=2,8", "--op_debug_config=dump_cce", "--dump=work"
    ).keys == [2]
    assert [path.name for path in tmp_path.glob("work/K*.i")] == ["K_2.i"]
    assert "(2UL == (2))" in (tmp_path / "work/K_2.i").read_text()


def test_a_shard_without_the_requested_keys_writes_nothing(tmp_path):
    result = drive(tmp_path, source(THREE_KEYS), "--tiling_key=8")
    assert (result.returncode, result.stdout) == (0, "none of the requested tiling keys is in this kernel\n")
    assert not list((tmp_path / "out").iterdir())


TEMPLATE = """#include "ascendc/host_api/tiling/template_argument.h"
ASCENDC_TPL_ARGS_DECL(Op, ASCENDC_TPL_DATATYPE_DECL(T, C_DT_FLOAT, C_DT_FLOAT16, ASCENDC_TPL_OUTPUT(0)),
    ASCENDC_TPL_UINT_DECL(N, ASCENDC_TPL_2_BW, ASCENDC_TPL_UI_MIX, 1, 10, 11, 40U), ASCENDC_TPL_BOOL_DECL(B, 0, 1),);
ASCENDC_TPL_SEL(
    ASCENDC_TPL_ARGS_SEL(ASCENDC_TPL_BOOL_SEL(B, 0), ASCENDC_TPL_DATATYPE_SEL(T, C_DT_FLOAT, C_DT_FLOAT16),
                         ASCENDC_TPL_UINT_SEL(N, ASCENDC_TPL_UI_LIST, 11)),
    ASCENDC_TPL_ARGS_SEL(ASCENDC_TPL_DATATYPE_SEL(T, C_DT_FLOAT16), ASCENDC_TPL_UINT_SEL(N, ASCENDC_TPL_UI_LIST, 40),
                         ASCENDC_TPL_BOOL_SEL(B, 1)),);
template <typename T, int N, bool B>"""


def test_template_keys_pack_their_fields_from_the_lowest_bit(tmp_path):
    text = source("*y = sizeof(T) + N + 100 * B;", TEMPLATE)
    kernel = build(tmp_path / "all", text)
    assert {key: answer(kernel, key) for key in kernel.keys} == {1 | 1 << 8: 13, 1 | 2 << 8 | 1 << 10: 142}
    assert build(tmp_path / "some", text, "--kernel-template-input=T=half;B=false").keys == [257]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (source("if (TILING_KEY_IS(KEY)) {}", "constexpr int KEY = 1;"), "src/op.cpp:4: the tiling key 'KEY' is not"),
        (source("GET_TILING_DATA(data, tiling);"), "src/op.cpp:4: GET_TILING_DATA has no struct"),
        (source("", TEMPLATE.replace("LIST, 11", "LIST, 12")), "N selects a value that is not declared"),
        (source("", TEMPLATE.replace("10, 11", "0, 99999999999")), "more than 65536 values"),
        ("void other() {}", "src/op.cpp: there is no kernel function op"),
    ],
    ids=["constant key", "no struct", "undeclared value", "huge range", "no entry"],
)
def test_a_kernel_that_cannot_be_split_into_keys_gets_a_message(tmp_path, text, message):
    result = drive(tmp_path, text)
    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("cxx", COMPILERS)
def test_a_diagnostic_shared_by_keys_is_shown_once(tmp_path, cxx):
    text = source(f"{THREE_KEYS} static_assert(!TILING_KEY_IS(2));", "#warning mind the gap")
    result = drive(tmp_path, text, cxx=cxx)
    assert result.returncode == 1
    assert (result.stderr.count("warning: "), result.stderr.count("error: ")) == (1, 1)
    assert "src/op.cpp:4:" in result.stderr
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize(
    "death", ["kill -9 $$", "echo 'g++: fatal error: Killed signal terminated program cc1plus' >&2; exit 1"]
)
def test_a_killed_compiler_gives_status_137(tmp_path, death):
    assert drive(tmp_path, source(""), cxx=script(tmp_path / "cxx", death)).returncode == 137


@pytest.mark.parametrize("cxx", COMPILERS)
def test_debug_output_does_not_depend_on_folder_install_or_job_count(tmp_path, cxx):
    body = "AscendC::TPipe pipe; __builtin_strcpy((char*)y, TILING_KEY_IS(1) ? __FILE__ : __TIME__); TILING_KEY_IS(2);"
    settings = {"cxx": cxx, "flags": ["-w"]}
    build(first := tmp_path / "first", source(body), "--op_debug_config=ccec_g", **settings)
    second = tmp_path / "second place"
    shutil.copytree(Path(opkiln.__file__).parent, second / "site/opkiln", ignore=shutil.ignore_patterns("__pycache__"))
    moved = ["env", f"PYTHONPATH={second / 'site'}", sys.executable, *DRIVER[2:]]
    command = prepare(second, source(body), "--op_debug_config=ccec_g", driver=moved, **settings)
    assert start(second, command, Jobserver.create(2)).wait() == 0
    assert "site/opkiln" in (second / "deps/probe.d").read_text()
    assert b".debug_info" in (first / "out/K.o").read_bytes()
    for name in ("out/K.o", "out/K.json"):
        assert (first / name).read_bytes() == (second / name).read_bytes()


def test_a_token_that_comes_free_later_is_used_and_returned(tmp_path, gated_compiler):
    jobserver = Jobserver.create(0)
    driver = start(tmp_path, prepare(tmp_path, source(THREE_KEYS), cxx=gated_compiler), jobserver)
    wait_for(lambda: len(list(tmp_path.glob("started.*"))) == 1)
    jobserver.give(b"+")
    wait_for(lambda: len(list(tmp_path.glob("started.*"))) == 2)
    assert len(psutil.Process(driver.pid).children()) == 2
    (tmp_path / "go").touch()
    assert driver.wait() == 0
    assert (jobserver.take(), jobserver.take()) == (b"+", b"")


def test_sigterm_ends_the_compilers_and_returns_their_tokens(tmp_path, gated_compiler):
    jobserver = Jobserver.create(2)
    driver = start(tmp_path, prepare(tmp_path, source(THREE_KEYS), cxx=gated_compiler), jobserver)
    wait_for(lambda: len(list(tmp_path.glob("started.*"))) == 3)
    compilers = psutil.Process(driver.pid).children()
    driver.terminate()
    assert driver.wait() == 143
    assert [jobserver.take() for _ in range(3)] == [b"+", b"+", b""]
    assert not any(compiler.is_running() for compiler in compilers)


def compile_directly(folder, text, cxx="c++"):
    (folder / "kernel.cce").write_text(text)
    command = [cxx, *language_flags("ascend910b"), "-Wall", "-Wextra", "-Werror", "-fPIC", "-c", "-x", "c++"]
    subprocess.run([*command, "kernel.cce", "-o", "kernel.o"], cwd=folder, check=True)
    return load(folder / "kernel.o")


def call(function, *arguments):
    function(*(each.ctypes if isinstance(each, np.ndarray) else each for each in arguments))


@pytest.mark.parametrize("cxx", COMPILERS)
def test_a_hand_written_cce_kernel_compiles_as_cpp(tmp_path, cxx):
    text = 'extern "C" __global__ [aicore] void mark(__gm__ half* y) { y[get_block_idx()] = get_block_num(); }'
    library = compile_directly(tmp_path, text, cxx)
    library.opkiln_set_block(1, 3)
    call(library.mark, y := np.zeros(3, np.float16))
    assert y.tolist() == [0, 3, 0]


@pytest.fixture(scope="module")
def subset(tmp_path_factory):
    """Small functions over the subset's instructions."""
    text = """
        #include "kernel_operator.h"
        using namespace AscendC;
        template <typename T> LocalTensor<T> View(T* data, int count) { return {data, uint32_t(count * sizeof(T))}; }
        #define CAST(name, To, From) extern "C" void name(To* to, From* from, int mode, int count) \\
            { Cast(View(to, count), View(from, count), RoundMode(mode), count); }
        CAST(from_float16, float, half) CAST(to_float16, half, float)
        CAST(from_bfloat16, float, bfloat16_t) CAST(to_bfloat16, bfloat16_t, float) CAST(to_int8, int8_t, float)
        extern "C" void copy_rows(int32_t* to, int32_t* from) {
            GlobalTensor<int32_t> global;
            global.SetGlobalBuffer(from);
            DataCopyPad(View(to, 32), global, {2, 12, 4, 1, 0}, {true, 1, 2, -1});
            DataCopy(View(to, 40)[24], global, 15);
            DataCopyPad(View(to, 48)[40], global, DataCopyParams{1, 8, 0, 0}, {true, 0, 1, 9});
        }
        extern "C" void largest_below(float* to, float* from, float limit) {
            uint8_t bits[2];
            CompareScalar(View(bits, 2), View(from, 10), limit, CMPMODE::LT, 10);
            Select(View(from, 10), View(bits, 2), View(from, 10), 0.0f, SELMODE::VSEL_TENSOR_SCALAR_MODE, 10);
            ReduceMax(View(to, 2), View(from, 10), View(to, 2), 10, true);
        }"""
    return compile_directly(tmp_path_factory.mktemp("subset"), text)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_16_bit_float_widens_exactly_and_ties_round_to_even(subset, dtype):
    every = np.arange(2**16, dtype=np.uint16).view(store([0], dtype).dtype)
    call(subset[f"from_{dtype}"], wide := np.zeros(every.size, np.float32), every, 0, every.size)
    np.testing.assert_array_equal(wide, values_of(every, dtype))
    ties = wide[:-1] / 2 + wide[1:] / 2
    samples = np.concatenate([wide, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), [65520, 3.4e38]])
    samples = samples[~np.isnan(samples)].astype(np.float32)
    call(subset[f"to_{dtype}"], narrow := np.zeros(samples.size, every.dtype), samples, 1, samples.size)
    assert narrow.tobytes() == store(samples, dtype).tobytes()


def test_casts_to_integers_follow_the_round_mode_and_saturate(subset):
    x = np.array([-300, -2.5, -0.4, 1.5, 2.5, 300], np.float32)
    rint, floor, ceil, away, trunc = [-2, 0, 2, 2], [-3, -1, 1, 2], [-2, 0, 2, 3], [-3, 0, 2, 3], [-2, 0, 1, 2]
    for mode, expected in enumerate([rint, floor, ceil, away, trunc], start=1):
        call(subset.to_int8, y := np.zeros(6, np.int8), x, mode, 6)
        assert y.tolist() == [-128, *expected, 127]


def test_copies_work_in_32_byte_blocks(subset):
    call(subset.copy_rows, y := np.zeros(48, np.int32), np.arange(1, 17, dtype=np.int32))
    padded = [[-1, 1, 2, 3, -1, -1, -1, -1], [0] * 8, [-1, 5, 6, 7, -1, -1, -1, -1]]
    assert y.reshape(6, 8).tolist() == [*padded, list(range(1, 9)), [0] * 8, [1, 2, *[9] * 6]]


def test_masks_select_and_a_reduction_gives_its_index(subset):
    x = np.array([1, 9, 3, 8, 2, 7, 4, 6, 5.5, 9], np.float32)
    call(subset.largest_below, y := np.zeros(2, np.float32), x, ctypes.c_float(6))
    assert (y[0], y.view(np.uint32)[1]) == (5.5, 8)


def test_overrunning_the_unified_buffer_stops_the_kernel_with_a_message(tmp_path):
    text = """#include "kernel_operator.h"
        int main() { AscendC::TPipe pipe; AscendC::TBuf<> buffer; pipe.InitBuffer(buffer, 193 * 1024); }"""
    command = ["c++", *language_flags("ascend910b"), "-x", "c++", "-", "-o", tmp_path / "kernel"]
    subprocess.run(command, input=text, text=True, check=True)
    result = subprocess.run([tmp_path / "kernel"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode != 0
    assert "more than the unified buffer holds" in result.stderr
