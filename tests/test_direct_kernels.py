"""Direct kernels, templates and simulator images, through the real commands and a stand-in ccec."""

import json
import re
import subprocess

import pytest
from support.toolkit import ARCH, make_toolkit, write_program
from support.tools import require
from support.trees import Tree

RECORD = '#!/bin/sh\necho "${0##*/} $*" >> "$HOME/stand-in/direct"\n'
# It really compiles, for this CPU, unless it is told to be quick.
CCEC = """\
skip=
for word; do
    shift
    [ "$previous" = -o ] && output=$word
    previous=$word
    [ -n "$skip" ] && skip= && continue
    case $word in
        -mllvm) skip=1 ;;
        --cce-*) ;;
        *) set -- "$@" "$word" ;;
    esac
done
[ -f "$HOME/stand-in/quick" ] && { echo object > "$output"; exit; }
exec g++ -c -x c++ -fno-toplevel-reorder '-Daicore=[]' -D__global__= -D__gm__= "$@"
"""
LINKER = """\
shift 3
[ -f "$HOME/stand-in/quick" ] && { for word; do :; done; echo linked > "$word"; exit; }
exec ld -r "$@"
"""
OLDER = "-mllvm -cce-aicore-function-stack-size=16000 -mllvm -cce-aicore-record-overflow=true"
NEWER = (
    "-mllvm -cce-aicore-stack-size=0x8000 -mllvm -cce-aicore-function-stack-size=0x8000"
    " -mllvm -cce-aicore-record-overflow=false -mllvm -cce-aicore-dcci-insert-for-scalar=false"
    " -mllvm -cce-aicore-dcci-before-kernel-end=false"
)
CHIPS = {
    "ascend910b": ("dav-c220-cube", "dav-c220-vec", OLDER),
    "ascend910_93": ("dav-c220-cube", "dav-c220-vec", OLDER),
    "ascend950": ("dav-c310-cube", "dav-c310-vec", NEWER),
    "ascend310p": ("dav-m200", "dav-m200-vec", OLDER),
    "ascend310b": ("dav-m300", "dav-m300", OLDER),
    "ascend910": ("dav-c100", "dav-c100", OLDER),
    "mc62": ("dav-510r2", "dav-510r2", NEWER),
}
LEAF = """\
#include "runtime.h"
static [aicore] __attribute__((noinline)) long twice(long x) { return 2 * x; }
[aicore] void leaf(CoreFuncParam* p, long stack, long*, TaskStat*) { p->attrs[0] = twice(stack); }
"""
RUNTIME = """\
#include <stdint.h>
namespace npu::tile_fwk {
struct Start { long* commContexts; };
struct DynFuncData { uint64_t* exprTbl; long stackWorkSpaceAddr; Start* startArgs; };
}
struct CoreFuncParam { npu::tile_fwk::DynFuncData* data; uint64_t* attrs; uint64_t* table; };
struct TaskStat;
"""


def source(entry, body="*y = 1;", head=""):
    return f'{head}extern "C" __global__ [aicore] void {entry}(__gm__ int* y) {{\n{body}\n}}\n'


def toolkit_with_ccec(home):
    make_toolkit(home)
    for name, text in {"ccec": CCEC, "ld.lld": LINKER, "llvm-objcopy": 'exec objcopy "$@"\n'}.items():
        write_program(home / ARCH / "ccec_compiler/bin" / name, RECORD + text)
    return home


@pytest.fixture(scope="module")
def ccec(tmp_path_factory):
    return toolkit_with_ccec(tmp_path_factory.mktemp("ccec"))


def project(folder, toolkit, tables, files):
    tree = Tree(folder, toolkit)
    tree.write("ops.toml", ("" if toolkit else '[build]\ntoolchain = "host"\n') + tables)
    for path, text in files.items():
        tree.write(path, text)
    return tree


@pytest.fixture(params=["cann", "host"])
def either(request, ccec):
    return ccec if request.param == "cann" else None


def compiled(outcome):
    return set(re.findall(r"^compiled +\w+:\w+:(\S+)", outcome.out, re.MULTILINE))


def names(tree, pattern="kernels/*/*"):
    return {str(path.relative_to(tree / "build")).partition("/")[2] for path in (tree / "build").glob(pattern)}


def test_the_commands_for_each_chip_core_and_debug_config(tmp_path, ccec):
    cores = {  # the table's keys, and each part's suffix, core and -D
        "vec": ("", [("", "vector", "")]),
        "cube": ('core = "cube"', [("", "cube", "")]),
        "both": ('core = "mix"\nratio = [1, 2]', [("_mix_aic", "cube", "aic"), ("_mix_aiv", "vector", "aiv")]),
        "aic": ('core = "mix"\nratio = [1, 0]', [("", "cube", "aic")]),
        "aiv": ('core = "mix"\nratio = [0, 1]', [("", "vector", "aiv")]),
    }
    debugs = {"": [], "-O0": ["ccec_O0"], "-g": ["ccec_g"], "-O0 -g": ["ccec_O0", "ccec_g"]}
    tables, files, expected = f"[project]\nunits = {list(CHIPS)}\n", {}, []
    for kind, (keys, parts) in cores.items():
        for number, (flags, words) in enumerate(debugs.items()):
            name = f"{kind}{number}"
            tables += f'[kernel.{name}]\nentry = "run"\ndebug = {words}\n{keys}\n'
            files |= {f"{name}{suffix}.cce": "" for suffix, _, _ in parts}
            for unit, (cube, vector, chip) in CHIPS.items():
                inline = "--cce-ignore-always-inline=false" * (unit == "ascend950" and len(words) == 2)
                for suffix, core, half in parts:
                    expected.append(
                        f"ccec -O2 {name}{suffix}.cce --cce-aicore-arch={cube if core == 'cube' else vector}"
                        f" --cce-aicore-only {flags} {inline} {half and f'-Drun=run_mix_{half}'} -o build/work/{core}.o"
                        f" -mllvm --cce-aicore-jump-expand=true -mllvm -cce-aicore-addr-transform {chip}"
                        f" -MD -MF build/deps/{core}.d {'-ffile-prefix-map=SCRATCH=.' * ('-g' in flags)}"
                    )
                objects = " ".join(f"build/work/{core}.o" for _, core, _ in parts)
                expected.append(f"ld.lld -m aicorelinux -Ttext=0 {objects} -static -o build/out/{name}.o")
    tree = project(tmp_path, ccec, tables, files)
    tree.control.tell("quick")
    assert tree.build("--no-cache", task="kernel").shards == {"compiled": 20 * len(CHIPS)}
    recorded = [re.sub(r"map=/\S+=", "map=SCRATCH=", line).split() for line in tree.control.lines("direct")]
    assert sorted(recorded) == sorted(map(str.split, expected))


def test_a_toolkits_platform_file_beats_the_table(tmp_path):
    toolkit = toolkit_with_ccec(tmp_path / "toolkit")
    tree = project(tmp_path, toolkit, "[kernel.k]\n", {"k.cce": source("k")})
    tree.build()
    (folder := toolkit / ARCH / "data/platform_config").mkdir(parents=True)
    (folder / "Ascend910B1.ini").write_text("[version]\nCCEC_VECTOR_version=dav-new\n[SoCInfo]\nvector_core_cnt=7\n")
    (folder / "Future1.ini").write_text("[version]\nSoC_version=Future1\n[SoCInfo]\nai_core_cnt=99\n")
    assert tree.build().shards == {"compiled": 1}
    assert "--cce-aicore-arch=dav-new" in tree.control.lines("direct")[-2]

    chips = {chip["name"]: chip for chip in json.loads(tree.run("socs", "--json", cwd=tmp_path).out)}
    assert (chips["Ascend910B1"]["vector_cores"], chips["Ascend910B1"]["cube_cores"]) == (7, 24)
    assert (chips["Future1"]["cube_cores"], chips["Ascend910B3"]["platform_file"]) == (99, None)


def test_socs_needs_neither_a_tree_nor_a_toolkit(tmp_path):
    tree = Tree(tmp_path)
    assert re.search(r"Ascend910B3 +ascend910b +20 +40 +1800 +192 KiB", tree.run("socs").out)
    assert re.search(r"L1 +BT +MTE1 +64", tree.run("socs", "ASCEND910b1").out)
    assert "Did you mean" in tree.run("socs", "asend910b", status=3).err
    assert not list(tree.root.iterdir())


def test_a_matrix_compiles_only_what_is_new_and_leaves_nothing_behind(tmp_path, either):
    files = {
        "k/fill.cce": source("fill", "*y = ${N}$ + BASE + MORE;", '#include "base.h"\n#include "${HEADER}$"\n'),
        "k/base.h": "#define BASE 1\n",
        "lib/more.h": "#define MORE 1\n",
        "other.cce": source("other"),
    }
    table = '[kernel.fill]\nsource = "k/fill.cce"\ninclude_dirs = ["lib"]\nvalues = { N = [1, 2], HEADER = "more.h" }\n'
    tree = project(tmp_path, either, f"[kernel.other]\n{table}", files)
    assert tree.build().shards == {"compiled": 3}
    assert tree.build().shards == {"up_to_date": 3}
    tree.replace("ops.toml", "[1, 2]", "[3, 2, 1]")
    planned = [row["bin_filename"] for row in json.loads(tree.run("plan", "--json").out) if row["state"] == "compile"]
    (new,) = compiled(tree.build())
    assert planned == [new]
    assert re.fullmatch(r"fill-HEADER_more_h-\w+-N_3", new)
    assert {path: (tree / path).read_text() for path in files} == files

    # The header that a value names; then one beside the template that hides it.
    for header, number in (("lib/more.h", 5), ("k/more.h", 6)):
        before = tree.outputs("build/kernels")
        tree.write(header, f"#define MORE {number}\n")
        assert tree.build().shards == {"compiled": 3, "up_to_date": 1}
        assert len(before.items() - tree.outputs("build/kernels").items()) == 3
    tree.replace("ops.toml", "[3, 2, 1]", "[3]")
    tree.replace("ops.toml", "[kernel.other]\n", "")
    assert tree.build().shards == {"up_to_date": 1}
    assert names(tree) == {f"ascend910b/{new}.o"}
    tree.assert_clean()


def test_bytes_hold_neither_the_place_nor_the_time_and_come_from_the_cache(tmp_path, either):
    text = source("k", 'static const char* where = __FILE__ " " __TIME__;\n*(const char**)y = where;')
    tree = project(tmp_path, either, "[kernel.k]\n", {"k.cce": text})
    tree.build("--build-type", "Debug")
    built = (tree / "build/kernels/ascend910b/k.o").read_bytes()
    assert b"k.cce 00:00:00" in built
    assert b".debug_info" in built
    tree.assert_clean("--build-type", "Debug")
    assert tree.copy(tmp_path / "elsewhere").build("--build-type", "Debug").shards == {"restored": 1}


def test_selections_keep_other_kernels_only_while_they_are_current(tmp_path, ccec):
    tables = '[kernel.a]\n[kernel.b]\n[kernel.c]\nunits = ["ascend310p"]\n'
    tree = project(tmp_path, ccec, tables, {f"{name}.cce": source(name) for name in "abc"})
    assert compiled(tree.build("--soc", "ascend950")) == {"a", "b"}
    assert compiled(tree.build("--ops", "b,c", "--bisheng_flags", "ccec_g")) == {"b", "c"}
    assert compiled(tree.build("--ops", "a")) == {"a"}
    kept = {"ascend950/a.o", "ascend910b/a.o", "ascend310p/c.o"}
    assert names(tree) == kept | {"ascend950/b.o", "ascend910b/b.o"}
    (tree / "b.cce").unlink()
    tree.append("ops.toml", "[kernel.broken]\nvalues = { N = [] }\n")
    assert tree.build("--ops", "a").shards == {"up_to_date": 1}
    assert names(tree) == kept


def test_a_prebuilt_object_is_the_result_until_a_source_appears(tmp_path, ccec):
    tree = project(tmp_path, ccec, "[kernel.k]\n", {"k.o": "prebuilt"})
    assert tree.build().shards == {"restored": 1}
    assert (tree / "build/kernels/ascend910b/k.o").read_text() == "prebuilt"
    tree.write("k.cce", source("k"))
    assert tree.build().shards == {"compiled": 1}
    assert (tree / "build/kernels/ascend910b/k.o").read_bytes().startswith(b"\x7fELF")


@pytest.mark.parametrize(
    ("keys", "files", "message"),
    [
        ("", {}, "neither k.cce nor a prebuilt k.o"),
        ("values = { SIZE = 1 }", {"k.cce": "\n${SIZ}$"}, "k.cce:2: ${SIZ}$ has no value"),
        ('core = "mix"\nratio = [1, 1]', {"k_mix_aic.cce": "", "k.o": "old"}, "k_mix_aiv.cce: the source of kernel k"),
        ('core = "mix"\nratio = [0, 0]', {}, "mix kernel without tasks"),
        ('units = ["ascend911"]', {}, "unknown compute unit 'ascend911'"),
        (f"values = {{ A = {list(range(99))}, B = {list(range(99))} }}", {"k.cce": ""}, "more than the limit of 4096"),
        ('source = "../k.cce"', {"../k.cce": ""}, "must lie in the tree"),
    ],
    ids=["missing", "name", "half", "ratio", "chip", "matrix", "outside"],
)
def test_a_faulty_kernel_is_refused_before_anything_runs(tmp_path, ccec, keys, files, message):
    tree = project(tmp_path, ccec, f"[kernel.fine]\n[kernel.k]\n{keys}\n", files | {"fine.cce": source("fine")})
    assert message in tree.build(status=3).err
    assert not tree.control.lines("direct")


def test_a_toolkit_without_ccec_is_named(tmp_path, toolkit):
    tree = project(tmp_path, toolkit, "[kernel.k]\n", {"k.cce": source("k")})
    assert "this toolkit has no ccec" in tree.build(status=3).err


def test_an_error_names_the_users_line_and_removes_the_old_results(tmp_path, either):
    tables = '[kernel.k]\nsource = "src/k.cce"\nsim = true\nvalues = { SETUP = "int a = 1;\\nint b = 2;" }\n'
    tree = project(tmp_path, either, tables, {"src/k.cce": source("k", "${SETUP}$\n*y = a + b;")})
    tree.run("binary", "sim")
    tree.replace("src/k.cce", "a + b", "a + unknown")
    assert "\nsrc/k.cce:3:" in tree.build(status=1).err
    assert not names(tree) | names(tree, "sim/*/*")
    assert "\nsrc/k.cce:3:" in tree.build(task="sim", status=1).err


def test_an_image_is_its_objects_text_starts_with_the_entry_and_equal_leaves_are_built_once(tmp_path, either):
    tables = "".join(f'[kernel.{name}]\nsource = "leaves/{name}.cpp"\nsim = true\n' for name in ("one", "two"))
    files = {"leaves/one.cpp": LEAF, "leaves/two.cpp": LEAF, "leaves/runtime.h": RUNTIME}
    tree = project(tmp_path, either, tables + "[kernel.plain]\n", files)
    assert tree.build("--no-cache", "-n", "2", task="sim").shards == {"compiled": 1, "restored": 1}
    stem = tree / "build/sim/ascend910b/two_pvmodel"
    subprocess.run([require("objcopy"), "-O", "binary", "-j", ".text", f"{stem}.o", tmp_path / "text"], check=True)
    assert stem.with_suffix(".bin").read_bytes() == (tmp_path / "text").read_bytes() != b""
    symbols = subprocess.run([require("nm"), f"{stem}.o"], capture_output=True, text=True, check=True).stdout
    assert re.search(r"^0+ T PvModelKernelEntry$", symbols, re.MULTILINE)
    assert (tree / "leaves/two.cpp").read_text() == LEAF

    tree.append("leaves/runtime.h", "// edited\n")
    tree.replace("ops.toml", 'two.cpp"\nsim = true', 'two.cpp"')
    assert tree.build(task="sim").shards == {"compiled": 1}
    assert names(tree, "sim/*/*") == {"ascend910b/one_pvmodel.o", "ascend910b/one_pvmodel.bin"}


def test_an_image_that_is_empty_or_starts_elsewhere_is_an_error(tmp_path, ccec):
    files = {"late.cce": source("late", head="int helper() { return 7; }\n"), "empty.cce": "__global__ int data;\n"}
    tree = project(tmp_path, ccec, "[kernel.late]\nsim = true\n[kernel.empty]\nsim = true\n", files)
    errors = tree.build("--continue", task="sim", status=1).err
    assert "late.cce: the image does not start with its entry, late" in errors
    assert "the image is empty" in errors
    assert not names(tree, "sim/*/*")
