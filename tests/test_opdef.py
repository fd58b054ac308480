"""Definitions compiled against our OpDef header, run, and resolved into op info sections."""

import ctypes
import json
import subprocess

import pytest

from opkiln.errors import KilnError
from opkiln.formats.opdef import sections, snake_case
from opkiln.toolchains.opdef.sources import INCLUDE_DIR, LENIENT_LINK_FLAGS, batchable, program

HEAD = '#include "register/op_def_registry.h"\n'
UNIT = 'AICore().AddConfig("u");'
X = 'Input("x").DataType({DT_FLOAT, DT_INT8})'


def definition(body, after="OP_ADD(MyOp);"):
    """Every definition has the same class name, so a batch of them shows that they are kept apart."""
    return f"""{HEAD}using namespace ge;
namespace ops {{
class MyOp : public OpDef {{
public:
    explicit MyOp(const char* name) : OpDef(name) {{ {body} }}
}};
{after}
}}"""


GOOD = {
    "lists": f"""
        Output("y").DataTypeList({{DT_INT8, DT_BOOL}});
        Input("a").DataType({{DT_FLOAT, DT_BF16}}).DataTypeForBinQuery({{DT_INT32, DT_INT16}})
            .FormatList({{FORMAT_NCHW, FORMAT_NHWC}}).FormatForBinQuery({{FORMAT_ND, FORMAT_NC}});
        Input("b").Follow("a");
        Output("z").Follow("b"); {UNIT}""",
    "partial_follow": f"""{X}.Format({{FORMAT_NC, FORMAT_CN}});
        Output("dtype").Follow("x", FollowType::DTYPE);
        Output("format").DataTypeList({{DT_BOOL}}).Follow("x", FollowType::FORMAT);
        Output("lost").DataTypeList({{DT_INT4}}).Follow("nobody"); {UNIT}""",
    "scalars": f"""{X}.Format({{FORMAT_NC, FORMAT_CN}});
        Input("fixed").Scalar().To(DT_INT64).FormatList({{FORMAT_NCHW, FORMAT_NHWC}});
        Input("copied").ScalarList().To("x").ParamType(VIRTUAL);
        Input("k").DataTypeList({{DT_INT32}}).Format({{FORMAT_NC}}).ValueDepend(OPTIONAL, DependScope::TILING);
        {UNIT}""",
    "dropped": f"""{X}.DataType({{}}).DataTypeList({{DT_BOOL}}).DataTypeForBinQuery({{DT_BOOL}})
        .FormatList({{FORMAT_NC, FORMAT_NC}})
        .UnknownShapeFormat({{FORMAT_NULL, FORMAT_HASHTABLE_LOOKUP_KEYS}}); {UNIT}""",
    "overrides": f"""OpAICoreConfig config;
        config.Input("x").DataType({{DT_BOOL, DT_INT4}}).UnknownShapeFormat({{}});
        config.Input("new").DataTypeList({{DT_UINT2}});
        AICore().AddConfig("v").AddConfig("v", config); {UNIT}
        config.Input("late");
        {X}.ParamType(OPTIONAL).UnknownShapeFormat({{FORMAT_ND}});
        Output("y").Follow("x");""",
    "attributes": rf"""
        Attr("none").AttrType(OPTIONAL).AttrType(REQUIRED);
        Attr("needed").Int(3);
        Attr("dtype").AttrType(OPTIONAL).Float().Int(DT_BF16);
        Attr("text").AttrType(OPTIONAL).String("a\"\\é=%s");
        Attr("floats").AttrType(OPTIONAL).ListFloat({{1e-5f, 0.1f, 2}});
        Attr("bools").AttrType(OPTIONAL).ListBool(std::vector<bool>{{true, false}});
        Attr("nested").AttrType(OPTIONAL).ListListInt({{{{1, 2}}, {{}}, {{-3}}}});
        Attr("empty").AttrType(OPTIONAL).ListInt(); {UNIT}""",
    "init": f"""{X};
        Output("zero").Follow("x").InitValue(0);
        Output("one").Follow("x").InitValue({{ScalarType::INT32, -1}});
        Output("each").Follow("x").InitValue({{{{ScalarType::FLOAT32, 0.5}}, {{ScalarType::INT8, 2}}}}); {UNIT}""",
    "config": """EnableFallBack(); MC2().HcclGroup({"a", "b", "a"});
        OpAICoreConfig config;
        config.PrecisionReduceFlag(true).ExtendCfgInfo("jitCompile.flag", "static_true").PrecisionReduceFlag(false)
            .ExtendCfgInfo("opFile.value", "other");
        AICore().AddConfig("u", config);""",
    "no_config": f"{X};",
}
BAD = {
    "differ in length.*'x' has 2 dtypes": f"{X}.Format({{FORMAT_ND}});",
    "'x' has no format: a configuration": f"""{X}.Format({{FORMAT_ND, FORMAT_ND}});
        OpAICoreConfig config; config.Input("x").DataType({{DT_BOOL, DT_INT4}}); AICore().AddConfig("v", config);""",
    "'a' has no dtype": 'Input("a").Follow("b"); Input("b").Follow("a");',
    "from 'nobody'": 'Input("a").Scalar().To("nobody");',
    "must be 0": f"{X}.InitValue(1);",
    "2 dtypes but 3 InitValue": f"{X}.InitValue(std::vector<ScalarVar>(3));",
    "two different InitValue": """Output("y").DataType({DT_INT8, DT_INT8})
        .InitValue({{ScalarType::INT8, 0}, {ScalarType::INT8, 1}});""",
    "one key=value line": r'Attr("a").AttrType(OPTIONAL).String("x\n[Other]");',
    "limit is": """for (char name[] = "a"; name[0] < 'z'; ++name[0]) Input(name).DataTypeList({DT_INT8, DT_BOOL});""",
}
REGISTER = """REGISTER_OP_AICORE_CONFIG(MyOp, %s, []() {
    OpAICoreConfig config; config.ExtendCfgInfo("from", "outside"); return config; });"""
OPS = {
    **{name: [definition(body)] for name, body in GOOD.items()},
    **{cause: [definition(body + UNIT)] for cause, body in BAD.items()},
    "no operator is registered": [definition(UNIT, after="")],
    "registered more than once": [definition(UNIT), definition(UNIT)],
    "registered": [definition(UNIT), f"{HEAD}namespace ops {{ {REGISTER % 'u'} {REGISTER % 'v'} }}"],
}


def compile_cpp(folder, *arguments):
    subprocess.run(["g++", "-std=c++17", "-O0", "-w", "-I", INCLUDE_DIR, *arguments], cwd=folder, check=True)


def describe(folder, ops, *flags):
    names = [[f"op {op}_{index}.cpp" for index in range(len(texts))] for op, texts in enumerate(ops)]
    for files, texts in zip(names, ops, strict=True):
        for file, text in zip(files, texts, strict=True):
            (folder / file).write_text(text)
    (folder / "unit.cpp").write_text(program(names))
    compile_cpp(folder, "unit.cpp", "-o", "describe", *flags)
    subprocess.run([folder / "describe", folder], check=True)
    return [(folder / str(op)).read_text() for op in range(len(ops))]


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    return dict(zip(OPS, describe(tmp_path_factory.mktemp("batch"), list(OPS.values())), strict=True))


@pytest.fixture
def section(dumps):
    return lambda name, unit="u": sections(dumps[name], "my_op_def.cpp")[unit]["MyOp"]


def test_columns_change_slowest_then_lists_in_port_order(section):
    lines = section("lists")
    assert lines["input0.dtype"].split(",") == ["float32"] * 4 + ["bfloat16"] * 4
    assert lines["input0.for_bin_dtype"].split(",") == ["int32"] * 4 + ["int16"] * 4
    assert lines["input0.format"].split(",") == ["NCHW", "NCHW", "NHWC", "NHWC"] * 2
    assert lines["input0.for_bin_format"].split(",") == ["ND", "ND", "NC", "NC"] * 2
    assert lines["output0.dtype"].split(",") == ["int8", "bool"] * 4


def test_a_chain_of_followers_copies_its_root(section):
    lines = section("lists")
    assert lines["output1.dtype"] == lines["input1.dtype"] == lines["input0.dtype"]
    assert lines["output1.format"] == lines["input1.format"] == lines["input0.format"]
    assert not [key for key in lines if key.startswith("output1.for_bin")]


def test_follow_takes_only_the_axis_asked_for(section):
    lines = section("partial_follow")
    assert [(lines[f"output{index}.dtype"], lines[f"output{index}.format"]) for index in range(3)] == [
        ("float32,int8", "ND,ND"),
        ("bool,bool", "NC,CN"),
        ("int4,int4", "ND,ND"),
    ]


def test_scalars_and_value_dependent_ports_are_forced(section):
    lines = section("scalars")
    assert [lines[f"input{index}.format"] for index in (1, 2, 3)] == ["ND,ND"] * 3
    assert (lines["input1.dtype"], lines["input2.dtype"]) == ("int64,int64", "float32,int8")
    assert (lines["input2.paramType"], lines["input2.virtual"]) == ("optional", "true")
    assert lines["input3.valueDepend"] == "optional"


def test_contradictory_calls_are_dropped_and_defaults_fill_the_section(section):
    assert [f"{key}={value}" for key, value in section("dropped").items()] == [
        "input0.name=x",
        "input0.dtype=float32,int8",
        "input0.format=ND,ND",
        "input0.unknownshape_format=UNKNOWN,LOOKUP_KEYS",
        "input0.shape=all",
        "input0.paramType=required",
        "dynamicCompileStatic.flag=true",
        "dynamicFormat.flag=true",
        "dynamicRankSupport.flag=true",
        "dynamicShapeSupport.flag=true",
        "needCheckSupport.flag=false",
        "precision_reduce.flag=true",
        "prebuildPattern.value=Opaque",
        "coreType.value=AiCore",
        "opFile.value=my_op",
        "opInterface.value=my_op",
    ]


def test_an_override_changes_its_own_unit_as_it_was_when_added(section):
    plain, changed = section("overrides"), section("overrides", "v")
    assert (plain["input0.dtype"], plain["input0.paramType"]) == ("float32,int8", "optional")
    assert (changed["input0.dtype"], changed["input0.paramType"]) == ("bool,int4", "required")
    assert (changed["input1.dtype"], changed["output0.dtype"]) == ("unknow,unknow", "float32,int8")
    assert not changed.keys() & {"input0.unknownshape_format", "input2.name", "dynamicFormat.flag"}


def test_attributes_have_a_default_only_when_optional(section):
    lines = section("attributes")
    names = lines["attr.list"].split(",")
    assert [(lines[f"attr_{name}.type"], lines.get(f"attr_{name}.defaultValue")) for name in names] == [
        ("bool", "false"),
        ("int", None),
        ("int", "27"),
        ("str", 'a"\\é=%s'),
        ("listFloat", "[1e-05,0.1,2]"),
        ("listBool", "[true,false]"),
        ("listListInt", "[[1,2],[],[-3]]"),
        ("listInt", "[]"),
    ]


def test_initial_values_are_json(section):
    assert [json.loads(section("init")[f"output{index}.initValue"]) for index in range(3)] == [
        0,
        {"is_list": False, "type": "int32", "value": -1},
        {"is_list": True, "float32": {"type": "float32", "value": 0.5}, "int8": {"type": "int8", "value": 2}},
    ]


def test_a_config_keeps_the_order_of_first_mention(section):
    assert list(section("config").items()) == [
        ("precision_reduce.flag", "false"),
        ("jitCompile.flag", "static_true"),
        ("opFile.value", "other"),
        ("aclnnSupport.value", "support_aclnn"),
        ("prebuildPattern.value", "Opaque"),
        ("opInterface.value", "my_op"),
        ("mc2.ctx", "mc2_context_0,mc2_context_1"),
    ]


def test_a_config_registered_from_another_file_yields_to_the_constructor(section):
    assert section("registered", "v")["from"] == "outside"
    assert "from" not in section("registered", "u")


def test_an_op_without_a_config_has_no_section(dumps):
    assert sections(dumps["no_config"], "my_op_def.cpp") == {}


@pytest.mark.parametrize("cause", [*BAD, "no operator is registered", "registered more than once"])
def test_an_unusable_definition_is_refused_with_its_file_and_cause(dumps, cause):
    with pytest.raises(KilnError, match=f"^my_op_def.cpp: .*{cause}"):
        sections(dumps[cause], "my_op_def.cpp")


def test_a_truncated_dump_is_refused(dumps):
    with pytest.raises(KilnError, match="damaged"):
        sections(dumps["lists"][:-9], "my_op_def.cpp")


def test_a_definition_beside_tiling_code_dumps_as_it_does_in_a_batch(tmp_path, dumps):
    host = """\ufeff#include "register/op_def_registry.h"
        #include "register/device_op_impl_registry.h"
        #include "tiling/tiling_api.h"
        #include "ascendc/host_api/tiling/template_argument.h"
        ASCENDC_TPL_ARGS_DECL(MyOp, ASCENDC_TPL_BOOL_DECL(SPLIT, 0, 1));
        namespace optiling {
        BEGIN_TILING_DATA_DEF(Plan)
        TILING_DATA_FIELD_DEF(uint32_t, size);
        TILING_DATA_FIELD_DEF_ARR(int64_t, 4, dims);
        END_TILING_DATA_DEF;
        REGISTER_TILING_DATA_CLASS(MyOp, Plan)
        ge::graphStatus Elsewhere(gert::InferShapeContext*);
        ge::graphStatus Tile(gert::TilingContext* context) {
            Plan plan;
            plan.set_size(context->GetInputShape(0)->GetStorageShape().GetDim(0));
            plan.SaveToBuffer(context->GetRawTilingData()->GetData(), context->GetRawTilingData()->GetCapacity());
            context->SetTilingKey(GET_TPL_TILING_KEY(C_DT_FLOAT, 1));
            return context->SetBlockDim(platform_ascendc::PlatformAscendC(context->GetPlatformInfo()).GetCoreNum());
        }
        DEVICE_IMPL_OP_OPTILING(MyOp).Tiling(Tile);
        }
        """
    body = GOOD["lists"] + "SetInferShape(optiling::Elsewhere).AICore().SetTiling(optiling::Tile);"
    assert describe(tmp_path, [[host + definition(body)]], *LENIENT_LINK_FLAGS) == [dumps["lists"]]


def test_a_shared_library_dumps_all_its_translation_units(tmp_path, dumps):
    for name, text in zip(("a.cpp", "b.cpp"), OPS["registered"], strict=True):
        (tmp_path / name).write_text(text)
    compile_cpp(tmp_path, "-shared", "-fPIC", "-fvisibility=hidden", "a.cpp", "b.cpp", "-o", "ops.so")
    ctypes.CDLL(tmp_path / "ops.so").opkiln_dump(bytes(tmp_path / "dump"))
    assert (tmp_path / "dump").read_text() == dumps["registered"]


def test_ordinary_definitions_may_join_a_batch_however_they_are_saved():
    assert all(batchable(text) for texts in OPS.values() for text in texts)
    text = "/* licence\n # author */\n#include <cstdint>\n" + definition('Attr("#}"); /* extern */')
    assert batchable("\ufeff" + text.replace("\n", "\r\n"))


@pytest.mark.parametrize(
    "extra",
    [
        "#define N 1",
        "/**/ #pragma pack(1)",
        "%:define N 1",
        '#include "helper.h"',
        "#include <regex>",
        "int n = __COUNTER__;",
        "int n = rand();",
        'extern "C" int shared;',
        "namespace ge { int n; }",
        "int n; int m = ::n;",
        "} namespace other {",
        "int n = 1'000; _Pragma(\"pack(1)\") char c = '1';",
    ],
)
def test_what_could_reach_a_neighbour_is_compiled_alone(extra):
    assert not batchable(f"{definition(UNIT)}\n{extra}\n")


def test_a_definition_that_lacks_the_header_cannot_borrow_it_from_a_batch():
    assert not batchable(definition(UNIT).removeprefix(HEAD))


def test_a_path_cannot_inject_source():
    with pytest.raises(KilnError, match="double quote"):
        program([['a"\n#error b.cpp']])


def test_file_names_derive_from_op_types():
    types = ["ResizeV2", "IOUGrad", "Pool3D", "Pool3d", "A_Bc"]
    assert [snake_case(name) for name in types] == ["resize_v2", "iou_grad", "pool3_d", "pool3d", "a_bc"]
