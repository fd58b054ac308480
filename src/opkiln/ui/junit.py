"""A run as JUnit XML: a suite for each op on each unit, and a case for each shard."""

from collections import Counter
from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ..engine.journal import Event, Journal
from .lines import failure_text
from .text import printable


def render(journal: Journal, outcomes: Iterable[tuple[str, str]]) -> bytes:
    root = Element("testsuites", name="opkiln", time=f"{journal.ended - journal.started:.3f}")
    suites: dict[str, Element] = {}
    for step, outcome in outcomes:
        suite, _, name = printable(step).rpartition(":")
        if (suite := suite or name) not in suites:
            suites[suite] = SubElement(root, "testsuite", name=suite)
        _fill(SubElement(suites[suite], "testcase", classname=suite, name=name), outcome, journal.events.get(step))
    for suite_element in suites.values():
        suite_element.set("time", f"{sum(float(case.attrib['time']) for case in suite_element):.3f}")
    for element in (root, *suites.values()):
        tags = Counter(each.tag for each in element.iter())
        counts = {"tests": tags["testcase"], "failures": tags["failure"], "errors": 0, "skipped": tags["skipped"]}
        element.attrib |= {name: str(count) for name, count in counts.items()}
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _fill(case: Element, outcome: str, event: Event | None) -> None:
    case.set("time", f"{event.work.seconds if event and event.work and outcome == 'compiled' else 0:.3f}")
    SubElement(SubElement(case, "properties"), "property", name="outcome", value=outcome)
    if outcome == "not_reached":
        SubElement(case, "skipped", message="the build stopped before it")
    elif event and outcome == "failed":
        message = (event.diagnostic or event.error).partition("\n")[0]
        SubElement(case, "failure", message=printable(message)).text = printable(failure_text(event))
    elif event:
        SubElement(case, "system-out").text = printable("\n".join([f"{outcome}: {event.reason}", *event.warnings]))
