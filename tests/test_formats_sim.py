"""Giving a simulator image its entry."""

import pytest

from opkiln.errors import KilnError
from opkiln.formats.sim import with_entry

LEAVES = """\
#include "a.h"
#ifdef EXTRA
#include "b.h"
#endif
// [aicore] void commented(CoreFuncParam* p) {}
constexpr int SIZE = 1'024;
[aicore] void first(CoreFuncParam* p, /* stack */ int64_t s) { puts("}"); }
extern "C" {
[aicore] void second(CoreFuncParam* p, int64_t s) {}
}
"""


def test_a_source_with_an_entry_stays_as_it_is():
    text = 'extern "C" __global__ [aicore] void run() {}'
    assert with_entry(text, "k.cce", None) == text


def test_functions_are_marked_but_not_helpers_or_comments():
    before = (
        "/* __global__ [aicore] void no() {} */\n#define G __global__\n"
        "template <int N> [aicore] void a() {}\nstatic [aicore] void b() {}\n[aicore] int c() { return 1; }\n"
        "struct S { [aicore] void d() {} };\n"
    )
    text = f'{before}[aicore] void run();\n[aicore] void run() {{}}\nextern "C" __aicore__\nvoid more() {{}}\n'
    mark = 'extern "C" __global__ '
    assert with_entry(text, "k.cce", None) == (
        f"{before}{mark}[aicore] void run();\n{mark}[aicore] void run() {{}}\n{mark}__aicore__\nvoid more() {{}}\n"
    )


@pytest.mark.parametrize(
    ("leaf", "declaration"),
    [
        (None, "[aicore] void first(CoreFuncParam* p, int64_t s);"),
        ("second", 'extern "C" [aicore] void second(CoreFuncParam* p, int64_t s);'),
    ],
)
def test_a_leaf_gets_a_wrapper_between_the_includes_and_the_code(leaf, declaration):
    includes, code = LEAVES.split("#endif\n")
    text = with_entry(LEAVES, "k.cpp", leaf)
    assert text.startswith(f'{includes}#endif\n{declaration}\nextern "C" __global__ [aicore] void PvModelKernelEntry(')
    assert f"    {leaf or 'first'}(&param, data->stackWorkSpaceAddr" in text
    assert text.endswith(f"#line 5\n{code}")


def test_a_missing_entry_is_an_error():
    with pytest.raises(KilnError, match="Did you mean 'second'"):
        with_entry(LEAVES, "k.cpp", "secnod")
    with pytest.raises(KilnError, match=r"k\.cce: no function"):
        with_entry("// [aicore] void run() {}\n", "k.cce", None)
