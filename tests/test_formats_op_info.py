"""Op info inis, the ops-info JSON, binary JSONs and prototype headers."""

import json

import pytest
from support.golden import GOLDEN, needs_golden

from opkiln.errors import KilnError
from opkiln.formats import binary_json, ini, ops_info, proto

BLEND = """\
[Blend]
input0.name=a
input0.dtype=float16,float32,float16
input0.format=ND,ND,ND
input0.paramType=dynamic
input1.name=k
input1.dtype=int32,int32,int64
input1.format=ND,ND,ND
input1.paramType=optional
output0.name=y
output0.dtype=float16,float32,float16
output0.format=ND,ND,ND
output0.paramType=required
attr.list=sizes
attr_sizes.type=listInt
attr_sizes.value=all
"""


def blend():
    return ini.parse(BLEND, "x.ini")["Blend"]


def read(path):
    return ini.parse(path.read_text(), str(path))


def test_an_ini_reads_the_same_however_it_was_saved():
    saved = "\ufeff; note\r\n\r\n" + BLEND.replace("=", " = ").replace("\n", " \r\n")
    assert ini.render(ini.parse(saved, "x.ini")) == BLEND


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[A]\n[B]\n[A]", "x.ini:3: op type A is described twice"),
        ("[A]\na.b=1\na.b=1", "x.ini:3: A sets a.b twice"),
        ("a.b=1", "x.ini:1: a.b comes before"),
        ("[A\n", "x.ini:1: expected"),
    ],
)
def test_a_faulty_ini_is_refused_with_its_line(text, message):
    with pytest.raises(KilnError, match=message):
        ini.parse(text, "x.ini")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"input1.format": None}, r"input1 \(k\) has no format list"),
        ({"output0.dtype": "float16"}, "has 1 dtypes, but input0"),
        ({"input1.dtype": "int32,int32,in64"}, "Did you mean 'int64'"),
        ({"input1.format": "ND,ND,nd"}, "Did you mean 'ND'"),
        ({"input1.paramType": "ignore"}, "cannot be 'ignore'"),
        ({"input0.name": None}, "input0 has no name"),
        ({"input1.name": "a"}, "more than one input named a"),
        ({"attr_sizes.type": None}, "attr_sizes.type is missing"),
        ({"attr_sizes.value": None}, "attr_sizes.value is missing"),
        ({"heavyOp.flag": "yes"}, "heavyOp.flag cannot be 'yes'"),
        ({"a.b.c": "1"}, "one dot"),
        ({"opFile.value": "../up"}, "not a plain file name"),
    ],
)
def test_a_section_that_cannot_be_built_from_is_refused(change, message):
    section = {key: value for key, value in (blend() | change).items() if value is not None}
    with pytest.raises(KilnError, match=message):
        ops_info.check("Blend", section, "blend_def.cpp")


@needs_golden
def test_every_real_section_passes_and_is_written_back_unchanged():
    count = 0
    for path in (GOLDEN / "opdef").rglob("*.ini"):
        sections = read(path)
        assert ini.render(sections) == path.read_text()
        for op_type, section in sections.items():
            ops_info.check(op_type, section, str(path))
        count += len(sections)
    assert count == 577


@needs_golden
@pytest.mark.parametrize("unit", ["ascend910b", "ascend950"])
def test_merged_ini_ops_info_and_binary_jsons_equal_the_vendors(unit):
    name, expected = f"aic-{unit}-ops-info", GOLDEN / "ops-cv" / unit
    sections = read(GOLDEN / "opdef/ops-cv" / f"{name}.ini") | read(GOLDEN / "opdef/ops-cv/exc" / f"{name}.ini")
    order = read(expected / f"{name}.ini")
    assert order.keys() == sections.keys()
    assert ini.render_merged({key: sections[key] for key in order}) == (expected / f"{name}.ini").read_text()
    assert ops_info.render(sections) == (expected / f"{name}.json").read_text()

    documents = [binary_json.parse(path.read_text(), str(path)) for path in (expected / "generated").rglob("*.json")]
    assert len(documents) > 20
    for document in documents:
        ours = binary_json.generate(document["op_type"], sections[document["op_type"]])
        ours["op_list"].sort(key=lambda entry: entry["bin_filename"])
        document["op_list"].sort(key=lambda entry: entry["bin_filename"])
        assert binary_json.render(ours) == binary_json.render(document)


def test_variants_that_differ_in_optional_tensors_alone_share_an_entry():
    entries = binary_json.generate("Blend", blend())["op_list"]
    assert [binary_json.dtypes(entry) for entry in entries] == [{"float16", "int32"}, {"float32", "int32"}]
    assert entries[0]["inputs"][0][0]["name"] == "a"
    assert entries[0]["attrs"] == [{"name": "sizes", "dtype": "list_int", "value": []}]


def own(*entries):
    return '{"op_type": "A", "op_list": [\n' + ",\n".join(map(json.dumps, entries)) + "]}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"op_type": ,}', "a.json:2: not valid JSON"),
        ("[]", "expected an object"),
        ("[" * 200_000, "not valid JSON"),
        ('{"op_list": []}', "op_type"),
        ('{"a": {"b": "{"}, "b": 1,\n"a": 2}', "a.json:2: key 'a' occurs twice"),
        (own({"bin_filename": "A_1"}, {"bin_filename": "A_1"}), r"a.json:3: op_list\[1\].*also that of op_list\[0\]"),
        *((own({"bin_filename": name}), "a.json:2: .*must be 1 to 200") for name in ("", "../a", "a b", "$(a)", "-a")),
        (own({}), "is missing"),
        (own({"bin_filename": "A", "inputs": [3]}), r"inputs\[0\] must be"),
        (own({"bin_filename": "A", "outputs": [{"dtype": "flaot16", "format": "ND"}]}), "Did you mean 'float16'"),
    ],
    ids=lambda value: value[:30],
)
def test_a_faulty_binary_json_is_refused(text, message):
    with pytest.raises(KilnError, match=message):
        binary_json.parse(text, "a.json")


def test_an_own_binary_json_passes_through_untouched():
    text = own({"bin_filename": "A_x", "inputs": [None], "more": 1})
    assert binary_json.parse("\ufeff" + text.replace("\n", "\r\n"), "a.json") == json.loads(text)


def test_dtypes_are_known_by_their_usual_names():
    words = ["FP16", "half", "float", "bf16", "DT_INT8", "uint8_t"]
    assert " ".join(map(binary_json.normal_dtype, words)) == "float16 float16 float32 bfloat16 int8 uint8"
    with pytest.raises(KilnError, match="Did you mean 'bfloat16'"):
        binary_json.normal_dtype("bflaot16")


def test_prototypes_are_merged_without_what_surrounds_them():
    first = 'REG_OP(A)\n  .ATTR(s, String, "//") // kept\n  .OP_END_FACTORY_REG(A)'
    second = "REG_OP(B).OP_END_FACTORY_REG(B)"
    text = f"/* REG_OP(Old).OP_END_FACTORY_REG(Old) */\n// see REG_OP(A)\n#ifndef G\n{first}\n#endif\n{second};"
    assert proto.definitions(text.replace("\n", "\r\n")) == [first, second]
    header = proto.render("cv", [first, second])
    assert header.startswith("#ifndef OP_CV_PROTO_H_\n")
    assert f"namespace ge{{\n\n{first}\n\n{second}\n\n}}" in header
    assert proto.render("", []).startswith("#ifndef OP_PROTO_H_\n")
