"""`--junit`: a case for each shard, whatever became of it."""

from collections import Counter
from xml.etree import ElementTree

from opkiln.engine.journal import Event, Journal
from opkiln.ui import junit


def build(tree, *arguments, **more):
    outcome = tree.build(*arguments, "--junit", path := tree.folder / "reports/junit.xml", **more)
    return outcome, ElementTree.parse(path).getroot()


def outcomes(root):
    return Counter(each.get("value") for each in root.iter("property"))


def test_the_cases_agree_with_the_summary(tree):
    for _ in range(2):  # the second run is sealed, and looks at no shard
        _, root = build(tree)
        assert outcomes(root) == {"up_to_date": 6}
    assert {case.get("name") for case in root.iter("testcase")} == {path.stem for path in tree.objects()}

    tree.objects("alpha")[0].unlink()
    tree.append("ops/gamma/op_kernel/gamma.cpp", "// edited\n")
    outcome, root = build(tree)
    assert outcomes(root) == outcome.shards == {"compiled": 2, "restored": 1, "up_to_date": 3}

    tree.append("ops/common/op_kernel/shared.h", '#error <script>"no"</script>\n')
    outcome, root = build(tree, "-n", 1, status=1)
    assert outcomes(root) == outcome.shards
    assert (root.get("tests"), root.get("skipped")) == ("6", str(outcome.shards["not_reached"]))
    failure = root.find(".//failure")
    assert failure.get("message").startswith("ops/common/op_kernel/shared.h:3")
    assert '<script>"no"</script>' in failure.text
    assert "Repeat it by hand" in failure.text


def test_a_failed_definition_is_a_failed_case(tree):
    tree.append("ops/gamma/op_host/gamma_def.cpp", "#error broken\n")
    _, root = build(tree, "--continue", status=1)
    assert [case.attrib["classname"] for case in root.iterfind(".//failure/..")] == ["op_info"]
    assert outcomes(root) == {"up_to_date": 4, "failed": 1, "not_reached": 1}


def test_control_characters_and_markup_stay_text():
    odd = "]]></failure><a b='c'>\"&\x00\x1b[31m\udc80\uffff"
    event = Event(f"compile:unit:op:{odd}", "failed", "", 0, 1, True, error="it failed", diagnostic=odd)
    root = ElementTree.fromstring(junit.render(Journal(0, 1, events={event.name: event}), [(event.name, "failed")]))
    shown = "]]></failure><a b='c'>\"&\\x00\\x1b[31m\\udc80\\uffff"
    assert root.find(".//testcase").get("name") == root.find(".//failure").get("message") == shown
