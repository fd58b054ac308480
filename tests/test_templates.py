"""Kernel templates: placeholders, values and matrices."""

import math
import re
import shutil
import struct
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opkiln.errors import KilnError
from opkiln.formats.templates import combinations, expand, spell

seeded = settings(derandomize=True, deadline=None, database=None)


def test_placeholders_are_replaced_in_one_pass():
    assert expand("${a}$ ${open ${b}$${b}$ ${", {"a": "${b}$", "b": r"\1"}, "k") == r"${b}$ ${open \1\1 ${"


def test_an_unknown_name_is_reported_with_its_line():
    with pytest.raises(KilnError, match=r"k.cce:2: \$\{SIZ\}\$ has no value\n  Did you mean 'SIZE'"):
        expand("\n${SIZ}$", {"SIZE": "1"}, "k.cce")


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (True, "true"),
        (-3, "-3"),
        (1.0, "1.0"),
        ({"shape": [4, 8], "rank": 4}, "1, 1, 4, 8"),
        ({"axes": [0, 1], "of": 2, "rank": 4}, "2, 3"),
        ({"offset": [1, 2], "shape": [4, 8]}, "10"),
        ({"storage": "bf16"}, "uint16_t"),
        ({"float": 0.5, "dtype": "fp16"}, "0.5f"),
        ({"float": "-inf", "dtype": "fp16"}, "__builtin_bit_cast(half, static_cast<unsigned short>(0xFC00))"),
        ({"float": "nan", "dtype": "bf16"}, "__builtin_bit_cast(bfloat16_t, static_cast<unsigned short>(0x7FC0))"),
    ],
)
def test_values_are_spelt_as_cpp(value, text):
    assert spell(value) == text


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"shape": [1, 2, 3], "rank": 2}, "does not fit rank 2"),
        ({"shape": [1], "rank": 10**9}, "up to 64"),
        ({"shape": "4", "rank": 2}, "whole numbers"),
        ({"axes": [2], "of": 2, "rank": 4}, "axis 2 is outside"),
        ({"axes": [-1], "of": 2, "rank": 4}, "from 0 up"),
        ({"offset": [1], "shape": [4, 8]}, "differ in rank"),
        ({"storage": "int8"}, "no storage type"),
        ({"float": "big", "dtype": "fp32"}, "not a float"),
        ({"float": 1e5, "dtype": "fp16"}, "too large"),
        ({"float": 1, "dtype": "int8"}, "cannot have the dtype"),
        ({"shape": [1], "rank": 2, "rnak": 3}, "known tables"),
        (2**64, "64 bits"),
    ],
)
def test_a_faulty_value_is_refused(value, message):
    with pytest.raises(KilnError, match=message):
        spell(value)


@seeded
@given(st.floats(allow_nan=False, allow_infinity=False), st.floats(width=32, allow_nan=False, allow_infinity=False))
def test_floats_read_back_exactly(double, single):
    assert float(spell(double)).hex() == double.hex()
    text = spell({"float": single, "dtype": "fp32"})
    assert struct.pack("f", float(text.removesuffix("f"))) == struct.pack("f", single)


@pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")
def test_a_compiler_reads_the_same_bits_back():
    singles = [0.1, -0.0, 1e-45, 3.4028234e38, 16777217.0, 1e9, math.inf, -math.inf, math.nan]
    checks = [
        f"__builtin_bit_cast(unsigned, {spell({'float': x, 'dtype': 'fp32'})}) == 0x{struct.pack('>f', x).hex()}U"
        for x in singles
    ]
    checks += [f"{spell(x)} == {x.hex()}" for x in (0.1, 5e-324, 1.7976931348623157e308, 1e22)]
    checks += [f"{spell(-(2**63))} < 0", f"{spell(2**64 - 1)} == ~0ULL"]
    source = "".join(f"static_assert({check});\n" for check in checks)
    command = ["g++", "-std=c++17", "-Werror", "-fsyntax-only", "-x", "c++", "-"]
    result = subprocess.run(command, input=source, text=True, capture_output=True)
    assert result.returncode == 0, result.stderr


def test_a_matrix_gives_a_readably_named_kernel_per_combination():
    assert combinations("scale", {"T": ["half", "int8_t"], "N": 128}) == {
        "scale-N_128-T_half": {"N": "128", "T": "half"},
        "scale-N_128-T_int8_t": {"N": "128", "T": "int8_t"},
    }
    assert combinations("scale", {}) == {"scale": {}}


@seeded
@given(st.lists(st.text("a_-/. $é", max_size=40) | st.floats(), min_size=2, max_size=5, unique_by=spell))
def test_names_are_unique_safe_and_survive_a_new_value(values):
    fixed = dict.fromkeys("CD", "x" * 32)
    before = combinations("k", {"A": values[1:], "B": values, **fixed})
    after = combinations("k", {**fixed, "B": values, "A": values})
    assert len(after) == len(values) ** 2
    assert before.items() <= after.items()
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,130}", name) for name in after)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ({key: list(range(100)) for key in "ABCDEFGH"}, "limit of 4096"),
        ({"T": []}, "empty list"),
        ({"T": [1, "1"]}, "lists 1 twice"),
        ({"a/b": 1}, "cannot name a value"),
        ({"T": [[1]]}, "kernel k, value T: "),
    ],
)
def test_a_faulty_matrix_is_refused(matrix, message):
    with pytest.raises(KilnError, match=message):
        combinations("k", matrix)
