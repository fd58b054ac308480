"""`opkiln report`: its figures, its trace, and its page in a real browser."""

import itertools
import json
import os
import random
import re
import select
import subprocess
from contextlib import closing

import pytest
from support.tools import require

from opkiln.engine.journal import Event, Journal
from opkiln.engine.steps import Work
from opkiln.pipeline.inspection.costs import HeaderCost, ShardCost
from opkiln.ui import report, timeline

HOSTILE = "</script><script>window.hacked=1</script><img src=x onerror='window.hacked=1'>\"&amp;\x1b[2J<!--$data"


class Browser:
    """Headless Chromium, driven through the DevTools protocol on a pair of pipes."""

    def __init__(self, profile):
        flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
        flags += " --disable-component-update --disable-sync --remote-debugging-pipe" + " --no-sandbox" * (
            not os.geteuid()
        )
        command = [require("chromium"), *flags.split(), f"--user-data-dir={profile}", "about:blank"]
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self.numbers, self.buffer, self.events, self.session = itertools.count(1), b"", [], {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setDeviceMetricsOverride", width=1280, height=900, deviceScaleFactor=1, mobile=False)

    def receive(self):
        while b"\0" not in self.buffer:
            assert select.select([self.process.stdout], [], [], 120)[0], "Chromium is silent"
            chunk = self.process.stdout.read(1 << 20)
            assert chunk, "Chromium has ended"
            self.buffer += chunk
        message, _, self.buffer = self.buffer.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        message = {"id": next(self.numbers), "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        while (answer := self.receive()).get("id") != message["id"]:
            pass
        return answer["result"]

    def seen(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def value(self, expression):
        """Once the page has drawn what was last asked of it."""
        later = f"new Promise(requestAnimationFrame).then(() => {expression})"
        answer = self.call("Runtime.evaluate", expression=later, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def click(self, selector):
        element = f"document.querySelector({json.dumps(selector)})"
        box = self.value(
            f"({element}.scrollIntoView({{block: 'nearest'}}), {element}.getBoundingClientRect().toJSON())"
        )
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        for kind in ("mouseMoved", "mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def assert_quiet(self, path):
        assert self.seen("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded") == []
        urls = [each["request"]["url"] for each in self.seen("Network.requestWillBeSent")]
        assert [url for url in urls if not url.startswith("data:")] == [path.as_uri()]

    def close(self):
        self.process.communicate(timeout=60)  # it ends when its pipe does


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with closing(Browser(tmp_path_factory.mktemp("profile"))) as started:
        yield started


def compiled(name, started, seconds, slot=0, reason="it has not been built here"):
    work = Work("tool", seconds, 300_000_000, "no entry has this source with these options and tools", slot, started)
    return Event(name, "compiled", reason, 0, started + seconds, name.startswith("compile:"), work)


def large_journal(shards, slots=32):
    chance, free = random.Random(1), [0.0] * slots
    journal = Journal(0, jobs=slots, total=shards)
    for op in range(shards // 10):
        definition, group, usual = f"op_info:op_{op}", f"compile:ascend950:op_{op}", chance.lognormvariate(2.5, 0.7)
        journal.waits |= {definition: [], group: [f"{group}:Op{op}_{number}" for number in range(10)]}
        for name in (definition, *journal.waits[group]):
            seconds, slot = 1 if name == definition else usual * chance.uniform(0.8, 1.2), free.index(min(free))
            journal.events[name] = compiled(name, free[slot], seconds, slot)
            journal.waits.setdefault(name, [definition])
            free[slot] += seconds
    journal.ended = max(free)
    return journal


def write_page(path, journal, title="tree", header="common/shared.h"):
    shards = [ShardCost(name, timeline.seconds_of(event), 1 << 28, 9000) for name, event in journal.events.items()]
    path.write_bytes(report.page(title, journal, timeline.spans(journal), shards, [HeaderCost(header, 2, 3.0)]))
    return path


def data_of(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page.read_text())[1])


def test_a_real_build_is_reported_and_the_next_one_compiles_nothing(tree, browser):
    tree.append("ops/common/op_kernel/shared.h", "// edited\n")
    tree.control.tell("exit_1", "Beta")
    tree.build("--continue", status=1)
    page = tree / "build/report.html"
    assert str(page) in tree.run("report").out
    data = data_of(page)
    assert data["shards"] == {"total": 6, "compiled": 2, "restored": 0, "failed": 2, "up_to_date": 2, "not_reached": 0}
    readers = {path: count for path, _, count in data["headers"]}
    assert readers == {"ops/common/op_kernel/shared.h": 2, "ops/alpha/op_kernel/alpha.h": 2}
    assert data["misses"] == [["ops/common/op_kernel/shared.h changed", 2]]
    assert sorted(size for _, size in data["largest"]) == sorted(path.stat().st_size for path in tree.objects())

    browser.open(page)
    text = browser.value("document.body.innerText")
    assert text.count("told to fail") == 1
    assert "1 more step failed the same way" in text
    browser.assert_quiet(page)

    events = json.loads((tree / "build/trace.json").read_text())["traceEvents"]
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    assert [tracks[event["tid"]][:4] for event in events if event.get("cat") == "compiled"] == ["slot"] * 2

    tree.control.stop("exit_1")
    assert tree.build().compiled_ops == {"beta"}
    tree.run("clean")
    assert not page.exists()


def test_without_a_readable_journal_it_says_what_to_do(tree):
    tree.write("build/.opkiln/last-build.json", "{")
    assert "Run `doit binary` first" in tree.run("report", status=3).err


def test_the_critical_path_is_the_longest_chain_not_the_longest_step():
    events = [compiled("a", 0, 4), compiled("b", 4, 4), compiled("long", 0, 7, 1), compiled("end", 8, 1)]
    waits = {"a": [], "b": ["a"], "long": [], "all": ["b", "long"], "end": ["all"]}
    journal = Journal(0, events={event.name: event for event in events}, waits=waits)
    assert timeline.critical_path(journal) == ["a", "b", "end"]


def test_slices_of_one_track_never_overlap():
    events = [Event(f"copy_src:{number}", "ran", "", number, number + 2.5) for number in range(9)]
    trace = json.loads(timeline.trace(timeline.spans(Journal(0, events={event.name: event for event in events}))))
    slices = sorted((each["tid"], each["ts"], each["dur"]) for each in trace["traceEvents"] if each["ph"] == "X")
    assert len(slices) == 9
    assert len({track for track, _, _ in slices}) == 3
    assert all(one[0] != other[0] or one[1] + one[2] <= other[1] for one, other in itertools.pairwise(slices))


def test_markup_in_names_and_diagnostics_stays_text(browser, tmp_path):
    events = [
        compiled(f"compile:u:op:{HOSTILE}", 0, 2, reason=HOSTILE),
        Event(f"op_info:{HOSTILE}", "failed", HOSTILE, 0, 1, error=HOSTILE, diagnostic=HOSTILE),
    ]
    journal = Journal(0, 2, 1, 1, events={event.name: event for event in events})
    browser.open(page := write_page(tmp_path / "report.html", journal, HOSTILE, HOSTILE))
    browser.click("#panels button")
    shown = HOSTILE.replace("\x1b", "\\x1b")
    for selector in ("h1", "#failures pre", "#chosen", "#panels"):
        assert shown in browser.value(f"document.querySelector('{selector}').textContent")
    assert browser.value("[window.hacked ?? 0, document.images.length, document.scripts.length]") == [0, 0, 2]
    browser.assert_quiet(page)


def test_five_thousand_shards_can_be_searched_zoomed_and_picked(browser, tmp_path):
    browser.open(page := write_page(tmp_path / "report.html", large_journal(5000)))
    assert browser.value("document.querySelectorAll('*').length") < 2000
    picture = "document.querySelector('canvas').toDataURL()"
    whole = browser.value(picture)
    browser.click("#zoom-in")
    assert browser.value(picture) != whole
    browser.click("#fit")
    assert browser.value(picture) == whole
    browser.click("#timeline")
    assert "Because: it has not been built here" in browser.value("document.querySelector('#chosen').textContent")
    browser.click("#search")
    browser.call("Input.insertText", text="OP_123: compiled")
    assert browser.value("document.querySelector('#found h3').textContent").startswith("10 steps")
    browser.click("#found button")
    assert browser.value("document.querySelector('#chosen').textContent").startswith("compile:ascend950:op_123:")
    browser.assert_quiet(page)


def test_the_page_grows_in_step_with_the_build(tmp_path):
    small, large = (write_page(tmp_path / f"{count}.html", large_journal(count)) for count in (2000, 20_000))
    assert len(data_of(large)["steps"]) == 22_000
    assert large.stat().st_size < 11 * small.stat().st_size
