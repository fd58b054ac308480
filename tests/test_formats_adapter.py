"""The generated impl module, run against a recording stand-in for the vendor's Python package."""

import ast
import inspect
import math
import sys
from unittest.mock import MagicMock

import pytest
from support.golden import GOLDEN, needs_golden

from opkiln.errors import KilnError
from opkiln.formats import adapter, binary_json, ini, kernel_json

SECTION = {
    "input0.name": "x",
    "input0.dtype": "float16",
    "input0.format": "ND",
    "input0.paramType": "dynamic",
    "input1.name": "v",
    "input1.dtype": "int32",
    "input1.format": "ND",
    "input1.paramType": "optional",
    "output0.name": "x",
    "output0.dtype": "float16",
    "output0.format": "ND",
    "output0.paramType": "required",
    "attr.list": "options",
    "attr_options.type": "str",
    "attr_options.defaultValue": "a \"b' \\ é {}",
    "opInterface.value": "zip",
}
HALF = {"dtype": "float16", "format": "ND"}


def render(section=SECTION, options=(), source="zip/arch35/zip.cpp"):
    return adapter.render("Zip", section, source=source, compile_option='{"auto_sync": false}', options=options)


@pytest.fixture
def vendor(monkeypatch):
    package = MagicMock()
    common = package.common
    common.register.register_operator = common.utils.para_check.check_op_params = lambda *_, **__: lambda f: f
    common.register.register_param_generalization = common.register.register_operator
    package.settings = {}
    common.buildcfg.get_current_build_config = package.settings.get
    package.asc_op_compiler.OpInfo = dict
    monkeypatch.setitem(sys.modules, "asc_op_compile_base", package)
    monkeypatch.setitem(sys.modules, "asc_op_compile_base.common", common)
    for name in ("buildcfg", "platform", "utils"):
        monkeypatch.setitem(sys.modules, f"asc_op_compile_base.common.{name}", getattr(common, name))
    monkeypatch.setenv("BISHENG_REAL_PATH", "/kit/ccec_compiler/bin/bisheng")
    return package


def load(text):
    module = {"__file__": "/build/tbe/dynamic/zip.py"}
    exec(compile(ast.parse(text, feature_version=(3, 7)), "zip.py", "exec"), module)
    return module


def test_the_entry_hands_its_source_and_options_to_the_compiler(vendor):
    vendor.settings["enable_deterministic_mode"] = 1
    flag = '-DTEXT="a\'b\n\\"'
    load(render(options=[flag]))["zip"]([HALF, HALF], None, HALF, kernel_name="K", impl_mode="high_precision")
    source, entry, info, options, _, compile_option = vendor.asc_op_compiler.compile_op.call_args.args
    assert source == "/build/tbe/dynamic/../ascendc/zip/arch35/zip.cpp"
    assert (entry, compile_option) == ("zip", '{"auto_sync": false}')
    assert options[:9:3] == ["-DDTYPE_X=half", "-DDTYPE_X_REF=half", "-x"]
    assert options[8] == "-I/kit/tikcpp"
    assert options[-3:] == ["-DHIGH_PRECISION=1", "-DDETERMINISTIC_MODE=1", flag]
    assert (info["inputs"], info["origin_inputs"]) == ([HALF, None], [[HALF, HALF], None])
    assert info["attrs"] == [{"name": "options", "dtype": "str", "value": SECTION["attr_options.defaultValue"]}]


def test_a_prebuild_compiles_nothing(vendor):
    vendor.settings["enable_op_prebuild"] = True
    load(render())["zip"]([HALF])
    vendor.asc_op_compiler.compile_op.assert_not_called()


def test_a_virtual_input_and_an_empty_list_keep_the_names_of_the_others(vendor):
    load(render(SECTION | {"input1.virtual": "true"}))["zip"]([], None, HALF)
    options = vendor.asc_op_compiler.compile_op.call_args.args[3]
    assert options[:6:3] == ["-DDTYPE_V=int32_t", "-DDTYPE_X_REF=half"]


def test_defaults_that_python_has_no_literal_for_survive(vendor):
    section = SECTION | {"attr_options.type": "listFloat", "attr_options.defaultValue": "[-inf,1e-05]"}
    assert inspect.signature(load(render(section))["zip"]).parameters["options"].default == [-math.inf, 1e-05]


def test_flags_add_the_functions_that_ask_the_host_library(vendor):
    assert "check_supported" not in load(render())
    flags = {"needCheckSupport.flag": "true", "dynamicFormat.flag": "true", "rangeLimit.value": "limited"}
    module = load(render(SECTION | flags))
    vendor.asc_op_compiler.check_op_cap.return_value = b'{"ret_code": 1, "reason": "odd"}'
    vendor.asc_op_compiler.generalize_op_params.return_value = "[2]"
    assert module["check_supported"]([HALF]) == ("False", "odd")
    assert module["op_select_format"]([HALF]) == '{"ret_code": 1, "reason": "odd"}'
    assert module["zip_generalization"]([HALF]) == [[2]]


@pytest.mark.parametrize(
    "change",
    [
        {"input0.initValue": "0"},
        {"attr.list": "lambda", "attr_lambda.type": "int"},
        {"attr.list": "kernel_name", "attr_kernel_name.type": "int"},
        {"opInterface.value": "f(): pass"},
        {"attr_options.type": "int"},
    ],
)
def test_what_python_cannot_express_is_refused(change):
    with pytest.raises(KilnError, match=r"^Zip: "):
        render(SECTION | change)


def test_a_merged_module_follows_the_chip(vendor):
    old, new = render(options=["-DOLD"]), render(options=["-DNEW"])
    assert adapter.merge({"ascend910b": old, "ascend950": old}) == old
    merged = adapter.merge({"ascend910b": old, "ascend950": new, "ascend910_93": old})
    for short, flag in {"Ascend910B": "-DOLD", "Ascend910_93": "-DOLD", "Ascend950": "-DNEW"}.items():
        vendor.common.platform.get_soc_spec.return_value = short
        load(merged)["zip"]([HALF])
        assert vendor.asc_op_compiler.compile_op.call_args.args[3][-1] == flag
    vendor.common.platform.get_soc_spec.return_value = "Ascend310P"
    with pytest.raises(RuntimeError, match="not for ascend310p"):
        load(merged)


@needs_golden
def test_real_ops_get_the_same_macros_from_both_toolchains(vendor):
    sections = ini.parse((GOLDEN / "opdef/ops-cv/exc/aic-ascend950-ops-info.ini").read_text(), "ini")
    assert sections
    for op_type, section in sections.items():
        entry = binary_json.generate(op_type, section)["op_list"][-1]
        values = [attr["value"] for attr in entry.get("attrs", ())]
        load(render(section))[section["opInterface.value"]](*entry["inputs"], *entry["outputs"], *values, "K")
        options = vendor.asc_op_compiler.compile_op.call_args.args[3]
        assert options[: options.index("-x")] == kernel_json.macros(entry)
