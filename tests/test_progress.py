"""Progress on a terminal, and plain lines off one."""

import os
import pty
import re
import select
import signal
import termios
import time

import pytest

from opkiln.engine.journal import Event
from opkiln.engine.steps import Work
from opkiln.ui.tally import Tally

SHARED = "ops/common/op_kernel/shared.h"


class Terminal:
    """A command on a terminal of its own, and all that it writes there."""

    def __init__(self, tree, *arguments, **more):
        self.ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, 120))
        streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs} | more
        self.process = tree.start(*arguments, env={"TERM": "xterm", "COLUMNS": "120", "LINES": "24"}, **streams)
        self.raw = b""
        os.close(theirs)

    def read(self):
        assert select.select([self.ours], [], [], 120)[0], self.raw
        try:
            chunk = os.read(self.ours, 65536)
        except OSError:
            chunk = b""
        self.raw += chunk
        return chunk

    def wait_for(self, pattern):
        deadline = time.monotonic() + 90
        while not re.search(pattern, self.screen()):
            assert time.monotonic() < deadline, self.screen()
            assert self.read(), self.screen()

    def finish(self):
        while self.read():
            pass
        os.close(self.ours)
        return self.process.wait()

    def screen(self):
        """What is left showing, after the moves and erasures that the display uses."""
        lines, row = [""], 0
        for token in re.findall(r"\x1b\[[?\d;]*[a-zA-Z]|\n|[^\x1b\r\n]+", self.raw.decode(errors="replace")):
            if token == "\n":
                row += 1
                lines += [""] * (row == len(lines))
            elif token == "\x1b[1A":
                row -= 1
            elif token == "\x1b[2K":
                lines[row] = ""
            elif token[0] != "\x1b":
                lines[row] += token
        return "\n".join(lines).strip()


@pytest.fixture(autouse=True)
def not_under_make(tree):
    tree.env.pop("MAKELEVEL", None)


def test_it_shows_what_runs_and_leaves_a_clean_screen_after_an_interrupt(tree):
    tree.objects("gamma")[0].unlink()
    tree.append(SHARED, "// edited\n")
    tree.control.tell("hold", "Alpha", "Beta")
    terminal = Terminal(tree, "binary", "-n", 2)
    try:
        terminal.wait_for(r"(?: *\d+ s  compile:ascend910b:\w+:\w+ *\n){2}.*1 restored, 4 left, about \d+ s to go")
    finally:
        terminal.process.send_signal(signal.SIGINT)
    assert terminal.finish() == 130
    assert re.fullmatch(r"Interrupted in .*", terminal.screen())
    assert terminal.raw.rfind(b"\x1b[?25h") > terminal.raw.rfind(b"\x1b[?25l")  # the cursor is showing


def test_a_shared_failure_and_a_warning_show_once_and_as_text(tree):
    tree.append(SHARED, "#error [bold red]x[/] :smile: \x1b[2J\n")
    tree.append("ops/gamma/op_kernel/gamma.cpp", "#warning [link=x]y[/link] \x1b[2J\n")
    terminal = Terminal(tree, "binary", "--continue")
    assert terminal.finish() == 1
    screen = terminal.screen()
    assert screen.count("error: #error [bold red]x[/] :smile: \\x1b[2J") == 1
    assert screen.count("warning: #warning [link=x]y[/link] \\x1b[2J") == 1
    assert screen.count("Repeat it by hand: build/binary/") == 1
    assert "FAILED   3 more, like compile:ascend910b:" in screen
    assert " left" not in screen
    assert b"\x1b[2J" not in terminal.raw

    plain = tree.build("--continue", status=1)
    assert "\x1b" not in plain.text
    assert (plain.err.count("error: #error"), plain.err.count("as above")) == (1, 3)


def test_users_output_is_kept_and_redirected_errors_stay_off_the_screen(tree):
    tree.append("dodo.py", "def task_hello():\n    return {'actions': ['echo [b]hello'], 'verbosity': 2}\n")
    tree.append(SHARED, "#error on purpose\n")
    with open(tree.folder / "errors", "w") as errors:
        terminal = Terminal(tree, "hello", "binary", "--continue", stderr=errors)
        assert terminal.finish() == 1
    assert terminal.screen().splitlines()[:-1] == [".  hello", "[b]hello"]
    assert "#error on purpose" in (tree.folder / "errors").read_text()


def test_a_build_with_nothing_to_do_does_not_load_rich(tree):
    tree.build()
    tree.env["PYTHONPROFILEIMPORTTIME"] = "1"
    terminal = Terminal(tree, "binary")
    assert terminal.finish() == 0
    assert "opkiln.ui.lines" in terminal.screen()
    assert " rich." not in terminal.screen()


def finished(name, outcome, seconds):
    return Event(name, outcome, "", 0, 0, True, Work("tool" if outcome == "compiled" else "cache", seconds, 0))


def test_the_estimate_follows_past_costs_the_slots_and_the_cache():
    tally = Tally()
    for number in range(100):
        tally.add(str(number), 10)
    assert tally.seconds_left({}, 4) == pytest.approx(250)
    for number in range(50):
        tally.finish(finished(str(number), "restored", 10))
    assert tally.seconds_left({}, 4) < 20
    tally.add("long", 900)
    assert tally.seconds_left({"long": 100}, 4) == pytest.approx(800)


def test_a_first_build_has_an_estimate_once_a_shard_has_finished():
    tally = Tally()
    for name in "abcde":
        tally.add(name, 0)
    assert tally.seconds_left({"a": 1}, 2) is None
    tally.finish(finished("a", "compiled", 30))
    assert tally.seconds_left({}, 2) == pytest.approx(60)
