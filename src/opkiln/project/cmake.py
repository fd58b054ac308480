"""Evaluate the CMake files of op folders with `cmake -P`, and collect the calls that matter to kernels.

cmake runs rewritten copies, and sees the tree through a link, so it changes nothing and never learns where the tree is.
A folder's result counts only if all that it asked about had been observed before that run began; otherwise the folder
is evaluated again. So no result is older than the facts recorded for it.
"""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from msgspec import Struct

from ..engine.files import SOME_FILE, SOME_FOLDER, Observer
from ..errors import KilnError
from . import cmake_text
from .globs import expand, is_within, join

LISTS = "CMakeLists.txt"
ROOT = "\0"  # stands for the tree's root in arguments, where "." could as well be the calling folder
_PRELUDE = os.path.join(os.path.dirname(__file__), "evaluate.cmake")
_BINARY_DIR = "/nonexistent/opkiln-build"
_TIMEOUT = 120
_MOST_RUNS = 64  # each error that stops cmake costs one
_PASSED_OVER = "framework", "op_graph", "op_kernel_aicpu", "tests", "testcases", "examples", "docs"
_REPORT = re.compile("\x1e([^\x1e\x1f]*)\x1f")
_QUESTIONS = ("enter", "include", "read", "exists", "GLOB", "GLOB_RECURSE")


class Call(Struct, frozen=True):
    name: str  # `unknown` stands for a command that nothing defines, named by the first word
    words: tuple[str, ...]  # expanded
    folder: str  # from which it was made
    file: str
    line: int

    def path(self, word: str) -> str:
        """The path that an argument names."""
        return os.path.normpath(word.replace(ROOT, ".")) if word.startswith(ROOT) else join(self.folder, word)

    def error(self, cause: str, remedy: str = "") -> KilnError:
        return KilnError(cause, file=self.file, line=self.line, remedy=remedy)


class Outcome(Struct, frozen=True):
    calls: tuple[Call, ...] = ()
    problem: str = ""
    skipped: bool = False  # its category does not enter it


class Context(Struct, frozen=True):
    units: Sequence[str]
    variables: Mapping[str, str]  # "." stands for the tree's root
    build_dir: str


type Outcomes = dict[str, Outcome]  # by op folder, and by category


def evaluate(
    seen: Observer, folders: Sequence[str], context: Context, forced: Collection[str] = ()
) -> dict[str, Outcomes]:
    """By unit, what the folders that have a CMakeLists.txt call. No category can skip one of the `forced`."""
    folders = [folder for folder in folders if seen.is_file(join(folder, LISTS))]
    if not folders:
        return {unit: {} for unit in context.units}
    with tempfile.TemporaryDirectory(prefix="opkiln-cmake-") as scratch:
        evaluator = _Evaluator(seen, os.path.realpath(scratch), context)
        by_unit: dict[str, Outcomes] = {}
        outcomes: Outcomes = {}
        for unit in context.units:
            if not by_unit or evaluator.tests_unit:
                outcomes = evaluator.settle(folders, unit, forced)
            by_unit[unit] = outcomes
        return by_unit


class _Visit:
    """What one run did in one op folder or category."""

    def __init__(self, folder: str, probe: Observer, outer: _Visit | None) -> None:
        self.folder, self.probe, self.outer = folder, probe, outer
        self.calls: list[Call] = []
        self.problem = ""
        self.ended = False
        self.settled = True
        self.entered: set[str] = set()
        if outer:
            outer.entered.add(folder)


class _Evaluator:
    def __init__(self, seen: Observer, scratch: str, context: Context) -> None:
        self.seen, self.scratch, self.context = seen, scratch, context
        self.root = f"{scratch}/a/b/c/d/tree"  # with room for paths that lead up out of it
        self.tests_unit = False
        self.looked_at: set[tuple[str, str]] = set()
        self.copied: dict[str, int] = {}  # name of a copy -> the first run that could use it
        self.scripts: dict[str, tuple[str, cmake_text.Script]] = {}  # by name of the copy
        self.runs = 0
        os.makedirs(os.path.dirname(self.root))
        os.symlink(os.getcwd(), self.root)

    def settle(self, folders: Sequence[str], unit: str, forced: Collection[str]) -> Outcomes:
        outcomes: Outcomes = {}
        pending = {folder: self._category(folder) for folder in folders}
        if not self.runs:
            self._guess_questions(pending)
        for _ in range(_MOST_RUNS):
            if not pending:
                break
            for visit in self._run(pending, unit):
                if not visit.settled or (visit.outer and not visit.outer.settled):
                    continue
                for path, fact in visit.probe.facts.items():
                    (self.seen.kind if fact in (SOME_FILE, SOME_FOLDER) else self.seen.fact)(path)
                outcomes[visit.folder] = Outcome(tuple(dict.fromkeys(visit.calls)), visit.problem)
                if visit.folder in pending:
                    del pending[visit.folder]
                elif visit.ended or visit.problem:
                    # A command that we do not know may be what enters the rest.
                    in_doubt = any(call.name == "unknown" for call in visit.calls)
                    for folder in [op for op, by in pending.items() if by == visit.folder and op not in visit.entered]:
                        if in_doubt or folder in forced:
                            pending[folder] = None
                        else:
                            outcomes[folder] = Outcome(problem=visit.problem, skipped=not visit.problem)
                            del pending[folder]
        for folder in pending:
            cause = f"was not evaluated: cmake was run {_MOST_RUNS} times, and other folders kept stopping it"
            self.seen.fact(join(folder, LISTS))
            outcomes[folder] = Outcome(problem=str(KilnError(cause, file=join(folder, LISTS))))
        return outcomes

    def _category(self, folder: str) -> str | None:
        parent = os.path.dirname(folder)
        return parent if parent and self.seen.is_file(join(parent, LISTS)) else None

    def _guess_questions(self, pending: dict[str, str | None]) -> None:
        """Look ahead at what most files ask for, to save a run. Only what they do ask for is recorded."""
        probe = Observer(self.seen.files)

        def guess(folder: str, depth: int) -> None:
            with suppress(KilnError):
                if not self._copy(probe, join(folder, LISTS), ".cmake"):
                    return
                probe.kind(join(folder, f"op_kernel/{LISTS}"))
                if b"add_subdirectory" in probe.read(join(folder, LISTS)):
                    self.looked_at.add((folder, SOME_FOLDER))
                    for name in probe.listing(folder):
                        if (
                            probe.is_file(inner := join(folder, f"{name}/{LISTS}"))
                            and depth
                            and name not in _PASSED_OVER
                        ):
                            self.looked_at.add((inner, SOME_FILE))
                            guess(join(folder, name), depth - 1)

        for category in dict.fromkeys(filter(None, pending.values())):
            guess(category, 0)
        for folder in pending:
            self.looked_at.add((join(folder, LISTS), SOME_FILE))
            guess(folder, 2)
        self.looked_at.update(probe.facts.items())

    def _run(self, pending: dict[str, str | None], unit: str) -> list[_Visit]:
        """Evaluate until the end or the first hard error. An op comes before its category."""
        self.runs += 1
        status, output = self._cmake(self._main_script(pending, unit))
        visits: list[_Visit] = []
        visit: _Visit | None = None
        for report in _REPORT.findall(output):
            file, folder, call = report.split("\x1d", 2)
            verb, line, *words = call.split(";")
            if verb == "begin":
                visit = _Visit(self._inside(";".join(words)), Observer(self.seen.files), visit)
            elif visit and verb == "end":
                visit.ended = True
                visits.append(visit)
                visit = visit.outer
            elif visit:
                try:
                    self._note(visit, verb, words, folder, file, int(line))
                except KilnError as error:
                    visit.problem = visit.problem or str(error)
        if status:
            if visit is None or status < 0:
                raise KilnError(f"cmake failed: {self._plain(_REPORT.sub('', output)).strip()[-1000:] or status}")
            visit.problem = visit.problem or self._explain(output.rpartition("\x1f")[2], visit.folder)
        while visit:
            visits.append(visit)
            visit = visit.outer
        for visit in visits:
            visit.settled &= self.looked_at.issuperset(visit.probe.facts.items())
        for visit in visits:
            self.looked_at.update(visit.probe.facts.items())
        return visits

    def _note(self, visit: _Visit, verb: str, words: list[str], folder: str, file: str, line: int) -> None:
        if verb == "fail":
            raise KilnError(" ".join(self._plain(";".join(words)).split()), file=self._inside(file), line=line)
        if verb not in _QUESTIONS:
            plain = tuple(self._plain(word, ROOT) for word in words if word)
            visit.calls.append(Call(verb, plain, self._inside(folder), self._inside(file), line))
            return
        if not words or not os.path.isabs(words[0]) or is_within(words[0], _BINARY_DIR):
            return
        path, avoid = self._inside(";".join(words)), self.context.build_dir
        if is_within(path, avoid):
            return
        if verb == "exists":
            visit.probe.kind(path)
        elif verb.startswith("GLOB"):
            parent, name = os.path.split(path)
            expand(visit.probe, [path if verb == "GLOB" else f"{parent or '.'}/**/{name}"], avoid=avoid, hidden=True)
        elif copy := self._copy(visit.probe, path, ".data" if verb == "read" else ".cmake"):
            visit.settled &= self.copied[copy] <= self.runs
        elif verb != "include":  # which may name one of CMake's own modules
            raise KilnError(f"needs {path}, which does not exist", file=self._inside(file), line=line)

    def _copy(self, probe: Observer, path: str, ending: str) -> str | None:
        """Give cmake its copy of a file, if there is such a file."""
        if not probe.is_file(path):
            return None
        probe.fact(path)
        outside = self._outside(path)
        name = hashlib.md5(os.fsencode(outside), usedforsecurity=False).hexdigest() + ending
        if name not in self.copied:
            if ending == ".data":
                data = probe.read(path)
            else:
                script = cmake_text.rewrite(probe.text(path), path)
                self.scripts[name] = path, script
                self.tests_unit |= "ASCEND_COMPUTE_UNIT" in script.text
                head = _set("CMAKE_CURRENT_LIST_FILE", outside) + _set(
                    "CMAKE_CURRENT_LIST_DIR", os.path.dirname(outside)
                )
                data = os.fsencode(head) + script.text.encode()
            with open(f"{self.scratch}/{name}", "wb") as file:
                file.write(data)
            self.copied[name] = self.runs + 1
        return name

    def _main_script(self, pending: dict[str, str | None], unit: str) -> str:
        variables = {
            **{name: self.root if value == "." else value for name, value in self.context.variables.items()},
            **dict.fromkeys(("CMAKE_SOURCE_DIR", "PROJECT_SOURCE_DIR"), self.root),
            **dict.fromkeys(("CMAKE_BINARY_DIR", "PROJECT_BINARY_DIR", "CMAKE_CURRENT_BINARY_DIR"), _BINARY_DIR),
            "ASCEND_AUTOGEN_PATH": f"{_BINARY_DIR}/autogen",
            "ASCEND_COMPUTE_UNIT": unit,
            "CMAKE_CURRENT_SOURCE_DIR": self.root,
            "_kiln_passed_over": ";".join(_PASSED_OVER),
            "_kiln_copies": self.scratch,
            "_kiln_file": f"{self.root}/{LISTS}",
        }
        lines = ["cmake_minimum_required(VERSION 3.16)\n", f"include({_quoted(_PRELUDE)})\n"]
        lines += [_set(name, value) for name, value in variables.items()]
        visits = {}
        for folder, category in pending.items():
            place = self._outside(folder)
            if category:
                lines.append(f"set_property(GLOBAL PROPERTY {_quoted(f'_kiln_wanted {place}')} TRUE)\n")
                visits[category] = f'_kiln_visit({_quoted(self._outside(category))} "")\n'
            else:
                visits[folder] = f"_kiln_visit({_quoted(place)} {_quoted(place)})\n"
        return "".join((*lines, *visits.values()))

    def _cmake(self, script: str) -> tuple[int, str]:
        if (program := shutil.which("cmake")) is None:
            raise KilnError("cmake is needed to read this tree's CMakeLists.txt files", remedy="Install CMake 3.16+.")
        with open(f"{self.scratch}/main.cmake", "wb") as file:
            file.write(os.fsencode(script))
        # A result is kept for as long as the files are unchanged, so it must not depend on the environment.
        environment = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
        with tempfile.TemporaryFile() as log:  # a pipe would wake us for each of many small writes
            try:
                status = subprocess.call(
                    [os.path.abspath(program), "-Wno-dev", "-P", "main.cmake"],
                    cwd=self.scratch,
                    env=environment | {"SOURCE_DATE_EPOCH": "0"},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    timeout=_TIMEOUT,
                )
            except subprocess.TimeoutExpired:
                raise KilnError(f"the tree's CMake files were still being evaluated after {_TIMEOUT} s") from None
            except OSError as error:
                raise KilnError(f"cannot be run: {error.strerror}", file=program) from None
            log.seek(0)
            return status, os.fsdecode(log.read())

    def _explain(self, error: str, folder: str) -> str:
        """cmake's complaint about a copy, as one about the user's file."""
        file, line = join(folder, LISTS), None
        if (place := re.search(r"(\w{32}\.cmake):(\d+)", error)) and place[1] in self.scripts:
            file, script = self.scripts[place[1]]
            line = script.origins[min(int(place[2]) - 3, len(script.origins) - 1)]  # the copy has two lines more
        cause = " ".join(re.findall(r"^  (.*)", error.partition("Call Stack")[0], re.MULTILINE))
        cause = re.sub(r"\b_(kiln|tree)_", "", self._plain(cause)).replace(self.scratch, "")
        return str(KilnError(" ".join(cause.split()) or "cmake cannot evaluate it", file=file, line=line))

    def _outside(self, path: str) -> str:
        return join(self.root, path)

    def _inside(self, path: str) -> str:
        if is_within(path, self.root):
            return os.path.normpath("." + path.removeprefix(self.root))
        return os.path.relpath(path, self.root) if is_within(path, self.scratch) else os.path.normpath(path)

    def _plain(self, text: str, root: str = ".") -> str:
        return text.replace(self.root, root).replace(_BINARY_DIR, os.path.join(root, self.context.build_dir))


def _quoted(text: str) -> str:
    return '"' + re.sub(r'[\\"$]', r"\\\g<0>", text).replace("\n", r"\n") + '"'


def _set(name: str, value: str) -> str:
    return f"set({_quoted(name)} {_quoted(value)})\n"
