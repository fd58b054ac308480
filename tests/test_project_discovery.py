"""Discovery, on small trees and with the real cmake."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from opkiln.engine.files import Files, Observer
from opkiln.errors import KilnError
from opkiln.project.discovery import discover
from opkiln.project.model import Mode
from opkiln.project.op_types import snake_case, types_in
from opkiln.project.ops_toml import load
from opkiln.project.recognise import starter_settings

OLD, NEW = UNITS = "ascend910b", "ascend950"
SHARED = "scripts/kernel/binary_config"
EACH_CHILD = """file(GLOB children RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/*)
list(REMOVE_ITEM children skipped)
FOREACH(child ${children})
  if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/${child}/CMakeLists.txt")
    add_subdirectory(${child})
  endif()
endforeach()
"""
needs_cmake = pytest.mark.skipif(not shutil.which("cmake"), reason="cmake is not installed")


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    root = tmp_path / "work/area/算子 [tree]; $x"
    root.mkdir(parents=True)
    monkeypatch.chdir(root)
    configure()
    return root


def write(files):
    for path, text in files.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(text.encode())


def configure(text="", ops="ops/*"):
    write({"ops.toml": f'[project]\nops = ["{ops}"]\n{text}'})


def add_op(name, cmake=None, parent="ops", op_type=None):
    folder = f"{parent}/{name}"
    write(
        {
            f"{folder}/op_host/{name}_def.cpp": f"OP_ADD({op_type or name.title()});",
            f"{folder}/op_kernel/{name}.cpp": "",
        }
    )
    if cmake is not None:
        write({f"{folder}/CMakeLists.txt": cmake})


def register(name, more=""):
    return f"add_all_modules_sources(OPTYPE {name} ACLNNTYPE aclnn_exclude {more})\n"


def find(seen=None, **given):
    given = {"experimental": False, "third_party": None, "vendor": None} | given
    return discover(seen or Observer(Files()), load(), UNITS, **given)


def holds_after(edits):
    """Whether a result would be kept, for each edit in turn."""
    for edit in edits:
        find(seen := Observer(Files()))
        write(edit)
        files = Files()
        yield all(files.holds(path, fact) for path, fact in seen.facts.items())


def test_a_definition_and_a_kernel_are_enough_and_need_no_cmake(monkeypatch):
    monkeypatch.setenv("PATH", "")
    add_op("add")
    write({"ops/add/op_host/add_aicpu_def.cpp": "OP_ADD(Cpu);", "ops/headers/op_kernel/a.h": "", "ops/docs/a.md": ""})
    ops = find().ops
    assert [(op.name, op.type, list(op.targets)) for op in ops.values()] == [
        ("add", "Add", [*UNITS]),
        ("headers", None, []),
    ]
    assert ops["add"].definitions == ("ops/add/op_host/add_def.cpp",)
    add_op("add", register("add"))
    with pytest.raises(KilnError, match="Install CMake"):
        find()


def test_types_are_found_only_in_live_code():
    source = '// OP_ADD(A)\n/* OP_ADD(B) */ f("OP_ADD(C) //", \'"\');\n#if 0\nOP_ADD(D)\n#endif\n'
    source += "  OP_ADD(\n Real, X);MY_OP_ADD(E)"
    assert types_in(source) == ["Real"]
    assert list(map(snake_case, ("IOUGrad", "Pool3D", "ResizeV2"))) == ["iou_grad", "pool3_d", "resize_v2"]


def test_named_and_experimental_ops_stand_apart():
    for parent, name in (("ops", "add"), ("ops", "base"), ("examples", "add"), ("examples", "demo")):
        add_op(name, parent=parent)
    add_op("trial", parent="experimental/ops")
    configure('[op.trial]\ndependencies = ["base"]')

    def folders(**given):
        return {op.folder: op.by_default for op in find(**given).ops.values() if not op.problem}

    assert folders() == {"ops/add": True, "ops/base": True, "examples/demo": False}
    others = dict.fromkeys(("examples/add", "examples/demo", "ops/base"), False)
    assert folders(experimental=True) == {"experimental/ops/trial": True} | others


def test_shared_files_give_an_op_only_its_own_entries():
    add_op("add")
    add_op("mul")
    entries = [
        {"name": "Add", "compute_units": [*UNITS], "auto_sync": {NEW: False}, "compile_options": {NEW: ["-DX=1"]}},
        {"name": "Mul", "compute_units": [NEW], "impl_mode": "high_performance,high_precision"},
    ]
    write(
        {
            f"{SHARED}/ascendc_config.json": "\ufeff" + json.dumps(entries, indent=1),
            f"{SHARED}/all_ops_impl_mode.ini": "Add=high_performance,high_precision\r\n",
            f"ops/add/op_host/config/{OLD}/add_simplified_key.ini": ";\r\n[Add]\r\ndefault=None\r\n[B]\r\ndefault=2",
            f"ops/add/op_host/config/{NEW}/add_simplified_key.ini": f"[Add]\ndefault=0\n{NEW} = 1",
        }
    )
    add, mul = (op.targets for op in find().ops.values())
    assert add[NEW].compile_option == '{"auto_sync": false, "compile_options": {"ascend950": ["-DX=1"]}}'
    assert [mode.flag for mode in add[OLD].modes] == ["high_performance,optional", "high_precision"]
    assert (add[OLD].key_mode, add[NEW].key_mode, mul[NEW].key_mode) == (None, 1, 0)
    assert mul[NEW].modes == (Mode("all", "high_performance,high_precision,optional"),)
    assert (len(mul[OLD].modes), mul[OLD].compile_option) == (1, "{}")


def test_settings_beat_discovery_and_units_beat_the_op():
    add_op("add")
    add_op("mul")
    configure(
        f"""options = ["-DALL"]
        [op.add]
        type = "Plus"
        options = ["-DOP", "--oom", "--tiling_key=4,1-2"]
        key_mode = "none"
        auto_sync = false
        [op.add.unit.{NEW}]
        options = ["-DUNIT"]
        key_mode = 0
        source = "arch35/add.cpp"
        tiling_keys = []
        [op.mul]
        units = ["{NEW}"]"""
    )
    add, mul = find().ops.values()
    old, new = add.targets.values()
    assert (add.type, list(mul.targets)) == ("Plus", [NEW])
    assert (old.options, old.debug, old.tiling_keys, old.key_mode) == (("-DALL", "-DOP"), ("oom",), (1, 2, 4), None)
    assert (new.options, new.tiling_keys, new.key_mode) == (("-DALL", "-DOP", "-DUNIT"), (), 0)
    assert (new.source, new.compile_option) == ("arch35/add.cpp", '{"auto_sync": false}')
    configure("\n[op.mull]")
    with pytest.raises(KilnError, match=r"(?s)ops.toml:4: .*Did you mean 'mul'"):
        find()


def test_a_fault_stays_with_its_op():
    for name in ("good", "json", "ini", "lonely", "twin"):
        add_op(name)
    add_op("copy", op_type="Twin")
    add_op("double", parent="ops")
    add_op("double", parent="ops2")
    configure('[op.lonely]\ndependencies = ["god"]', ops="ops*/*")
    write(
        {
            f"ops/json/op_host/config/{NEW}/json_binary.json": "{",
            f"ops/ini/op_host/config/{NEW}/ini_simplified_key.ini": "[Ini]\ndefault=seven",
        }
    )
    ops = find().ops
    problems = {name: op.problem or op.targets[NEW].problem for name, op in ops.items()}
    assert problems["good"] == ops["json"].targets[OLD].problem == ""
    assert "json_binary.json" in problems["json"]
    assert "ini_simplified_key.ini:2: 'seven'" in problems["ini"]
    assert "Did you mean 'good'" in problems["lonely"]
    assert "copy_def.cpp" in problems["twin"]
    assert "ops/double and ops2/double" in problems["double"]


@needs_cmake
def test_cmake_calls_are_evaluated_for_each_unit(root, monkeypatch):
    write({"ops/CMakeLists.txt": "set(LEVEL 3)\nmacro(Shared)\nadd_dependent_ops(mul)\nendmacro()\n" + EACH_CHILD})
    add_op("skipped", register("skipped"))
    add_op("mul", EACH_CHILD + register("mul") + "message(FATAL_ERROR unreachable)")
    add_op("fork", "register_our_way(fork)")
    add_op(
        "add",
        "\ufeff#[[ a\r\ncomment ]]\r\nshared()\r\n"
        + register("add", f"COMPUTE_UNIT {NEW} TILING_DIR arch35")
        + f"""add_kernel_sources(KERNEL_SRC arch35/add COMPUTE_UNITS {NEW} AUTO_SYNC false OPTIONS "-mllvm -x" --oom)
        add_ops_compile_options(Add COMPUTE_UNIT Ascend910B1 OPTIONS -I${{CMAKE_CURRENT_LIST_DIR}} --tiling_key=3;1)
        add_ops_compile_options(ALL OPTIONS -DLEVEL=${{LEVEL}})
        if(ASCEND_COMPUTE_UNIT STREQUAL "{OLD}" AND TARGET ${{OPHOST_NAME}}_tiling_obj)
          target_sources(${{OPHOST_NAME}}_tiling_obj PRIVATE ./op_host/old.cpp)
        endif()""",
    )
    write(
        {
            "ops/mul/op_host/CMakeLists.txt": "add_modules_sources(OPTYPE mul ACLNNTYPE aclnn_inner)",
            "ops/add/op_host/arch35/add_tiling.cpp": "",
        }
    )
    project = find()
    add, fork, mul = project.ops.values()
    old, new = add.targets.values()
    assert [(op.group, op.problem) for op in (add, fork, mul)] == [
        ("aclnn_exclude", ""),
        ("aclnn", ""),
        ("aclnn_inner", ""),
    ]
    assert (add.dependencies, project.unknown_calls) == (("mul",), {"register_our_way": "ops/fork/CMakeLists.txt:1"})
    assert (old.options, old.tiling_keys, old.source) == (("-DLEVEL=3", "-I./ops/add"), (1, 3), None)
    assert (new.source, new.debug, mul.targets[NEW].options) == ("arch35/add.cpp", ("oom",), ("-DLEVEL=3",))
    assert json.loads(new.compile_option) == {"auto_sync": False, "compile_options": {NEW: ["-mllvm -x"]}}
    assert old.tiling_sources + new.tiling_sources == (
        "ops/add/op_host/old.cpp",
        "ops/add/op_host/arch35/add_tiling.cpp",
    )
    monkeypatch.chdir(shutil.copytree(root, root.with_name("elsewhere")))
    assert find() == project


@needs_cmake
def test_a_failing_cmake_file_names_its_line_and_spares_the_rest():
    faults = {
        "fatal": '\nmessage(FATAL_ERROR "no " "luck")',
        "index": "fork_call()\nlist(GET CMAKE_BUILD_TYPE 5 x)",
        "loop": "\nwhile(TRUE)\nendwhile()",
        "missing": "\nadd_subdirectory(nowhere)",
        "quote": '\nset(x "open)',
        "secret": "\nadd_ops_compile_options(Secret OPTIONS -I$ENV{HOME}/include)",
    }
    write({"ops/CMakeLists.txt": EACH_CHILD})
    for name, text in (faults | {"zero": register("zero")}).items():
        add_op(name, text)
    ops = find().ops
    for name in faults:
        assert ops[name].targets[OLD].problem.startswith(f"ops/{name}/CMakeLists.txt:2: ")
    assert "no luck" in ops["fatal"].problem
    assert (ops["zero"].problem, ops["zero"].group) == ("", "aclnn_exclude")
    configure('[op.fatal]\ndefinitions = ["ops/fatal/op_host/fatal_def.cpp"]')
    assert find().ops["fatal"].problem == ""


@needs_cmake
def test_folders_may_lie_outside_the_tree_or_have_odd_names():
    write({"../flags.cmake": "set(flag -DUP)"})
    for parent, name in (("../beside", "add"), ("a;b [c", "mul")):
        text = "include(${CMAKE_SOURCE_DIR}/../flags.cmake)\nadd_kernel_sources(OPTIONS ${flag})"
        add_op(name, text, parent=parent)
        configure(ops=f"{parent}/*")
        op = find().ops[name]
        assert (op.problem, "-DUP" in op.targets[OLD].compile_option) == ("", True)


@needs_cmake
def test_evaluating_changes_nothing(root):
    add_op(
        "add",
        """set(here ${CMAKE_CURRENT_SOURCE_DIR})
        file(WRITE ${here}/written x)
        file(REMOVE_RECURSE ${here}/op_kernel)
        configure_file(${here}/CMakeLists.txt ${here}/configured COPYONLY)
        execute_process(COMMAND touch ${here}/ran)
        cmake_language(CALL file TOUCH ${here}/called)
        """
        + register("add"),
    )
    before = sorted(root.rglob("*"))
    assert find().ops["add"].group == "aclnn_exclude"
    assert sorted(root.rglob("*")) == before


@needs_cmake
def test_the_facts_cover_what_cmake_looked_at_and_no_sources():
    add_op(
        "add",
        register("add")
        + """include(${CMAKE_SOURCE_DIR}/cmake/flags.cmake)
        file(STRINGS flags.txt flags)
        file(GLOB_RECURSE extra extra/*.cpp ${CMAKE_BINARY_DIR}/*.cpp)
        if(FALSE)
        elseif(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/marker)
        endif()
        add_ops_compile_options(Add OPTIONS ${flags} ${more})""",
    )
    sources = {"ops/add/op_host/add_tiling.cpp": "", "ops/add/extra/deep/a.cpp": ""}
    write(sources | {"cmake/flags.cmake": "set(more -DB)", "ops/add/flags.txt": "-DA\n"})
    assert find().ops["add"].targets[OLD].options == ("-DA", "-DB")
    harmless = dict.fromkeys((*sources, "ops/add/op_kernel/add.cpp", "ops/add/op_kernel/new.h", "build/a.cpp"), "new")
    relevant = ["cmake/flags.cmake", "ops/add/flags.txt", "ops/add/marker", "ops/add/extra/deep/b.cpp", "ops/new/a"]
    assert list(holds_after([harmless, *({path: "\n"} for path in relevant)])) == [True] + [False] * len(relevant)


@needs_cmake
def test_a_classic_flat_project_shares_its_folders():
    presets = {"ASCEND_COMPUTE_UNIT": {"value": "ascend310p;Ascend910B"}, "vendor_name": {"value": "acme"}}
    write(
        {
            "CMakePresets.json": json.dumps({"configurePresets": [{"name": "default", "cacheVariables": presets}]}),
            "CMakeLists.txt": "project(p)\ninclude(cmake/func.cmake)\n" + EACH_CHILD,
            "cmake/func.cmake": "function(add_ops_compile_options)\nmessage(FATAL_ERROR theirs)\nendfunction()",
            "op_host/CMakeLists.txt": "aux_source_directory(. sources)\nopbuild(OPS_SRC ${sources})",
            "op_host/both.cpp": "OP_ADD(AddCustom); OP_ADD(IOUGrad);",
            "op_kernel/CMakeLists.txt": "add_ops_compile_options(IOUGrad OPTIONS -g)\nadd_kernels_compile()",
        }
    )
    write({"ops.toml": starter_settings(".")})
    assert load().project.units == ("ascend310p", OLD)
    project = find()
    found = [(op.name, op.shares_definition, op.staged_as, op.targets[OLD].options) for op in project.ops.values()]
    assert found == [("add_custom", True, "op_kernel", ()), ("iou_grad", True, "op_kernel", ("-g",))]
    assert (project.vendor, find(vendor="other").vendor) == ("acme", "other")


@needs_cmake
def test_a_newer_flat_project_may_nest_its_ops():
    configure(ops=".")
    write(
        {
            "CMakeLists.txt": "find_package(ASC REQUIRED)\nnpu_op_package(acme)\n" + EACH_CHILD,
            "framework/CMakeLists.txt": "message(FATAL_ERROR offline)",
            "op_host/CMakeLists.txt": "file(GLOB sources add/*.cpp)\nnpu_op_code_gen(SRC ${sources})",
            "op_host/add/host.cpp": "OP_ADD(Add);",
            "op_host/add/sizes.cpp": "",
            "op_kernel/CMakeLists.txt": "npu_op_kernel_sources(k OP_TYPE Add KERNEL_DIR add KERNEL_FILE main.cpp)\n"
            "npu_op_kernel_options(k ALL OPTIONS --save-temp-files)",
        }
    )
    project = find()
    target = (add := project.ops["add"]).targets[OLD]
    assert add.definitions == target.tiling_sources == ("op_host/add/host.cpp", "op_host/add/sizes.cpp")
    assert (target.source, target.debug, target.problem, project.vendor) == ("add/main.cpp", ("dump_cce",), "", "acme")


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_the_commands_given_for_opbase_mend_it(tmp_path):
    def run(command):
        environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        return subprocess.run(command, shell=True, check=True, capture_output=True, text=True, env=environment).stdout

    origin = tmp_path / "origin"
    write({f"{origin}/pkg_inc/op_common/atvoss/a.h": "", f"{origin}/include/op_common/op_kernel/b.h": ""})
    git = f"git -C {origin} -c user.name=a -c user.email=a@example.invalid"
    pin = run(f"{git} init -q && {git} add . && {git} commit -qm one && {git} rev-parse HEAD").strip()
    run(f"{git} commit -qm two --allow-empty")
    add_op("add")
    write(
        {"cmake/third_party/opbase.cmake": f"set(OPBASE_TAG_ID {pin})\nFetchContent_Declare(o GIT_REPOSITORY {origin})"}
    )

    run(find(third_party="3rd party").missing_stage.partition("Run: ")[2])
    project = find(third_party=os.path.abspath("3rd party"))
    assert (project.missing_stage, project.notices) == ("", ())
    assert project.stage["common/atvoss"] == "3rd party/opbase/pkg_inc/op_common/atvoss"

    run(f"git clone -q {origin} third_party/opbase")
    (notice,) = find().notices
    run(notice.partition("Run: ")[2])
    assert find().notices == ()

    shutil.copytree(origin, "../../ops-base")
    configure('stage = { "common/atvoss" = "ops" }')
    assert find().stage == {"common/op_kernel": "../../ops-base/include/op_common/op_kernel", "common/atvoss": "ops"}


def test_starter_settings_follow_the_trees_own_build(root):
    for parent in ("zeta", "alpha", "unused", "examples", "experimental/zeta", "build/copy"):
        add_op("add", parent=parent)
    assert 'ops = ["alpha/*", "unused/*", "zeta/*"]' in starter_settings(str(root))
    write({"CMakeLists.txt": "set(PKG_NAME nn)\nadd_subdirectory(zeta)\nadd_subdirectory(alpha)"})
    write({"ops.toml": starter_settings(str(root))})
    assert (load().project.ops, load().project.name) == (("zeta/*", "alpha/*"), "nn")
    write({"cmake/variables.cmake": 'set(OPS_CATEGORY_LIST\n "unused"\n)'})
    assert 'ops = ["unused/*", "zeta/*", "alpha/*"]' in starter_settings(str(root))
