"""Help with typing: the schema and reference page of ops.toml, and completion in the shell."""

import fcntl
import json
import os
import pty
import select
import shlex
import subprocess

import msgspec
import pytest
from support.tools import require
from support.trees import PROGRAMS, REPOSITORY, Tree

from opkiln.project import settings
from opkiln.ui import reference


@pytest.mark.parametrize(("flags", "file"), [((), "ops.schema.json"), (("--markdown",), "settings.md")])
def test_the_docs_are_what_the_command_prints(tmp_path, flags, file):
    remedy = f"Run: opkiln schema {' '.join(flags)} > docs/{file}"
    assert Tree(tmp_path).run("schema", *flags).out == (REPOSITORY / "docs" / file).read_text(), remedy


def test_every_key_is_described_and_no_other_is_allowed():
    schema, page = reference.schema(), reference.markdown()
    assert "null" not in json.dumps(schema)
    for name, table in schema["$defs"].items():
        assert table["additionalProperties"] is False
        for field in msgspec.structs.fields(getattr(settings, name)):
            assert table["properties"][field.name]["description"]
            assert f"| `{field.name}` |" in page or f".{field.name}." in page


def after_tab(tree, shell, lines):
    """Type each line and a Tab into a real shell, whose `opkiln` and `doit` only repeat their arguments."""
    setup = f'eval "$({shlex.quote(str(PROGRAMS / "opkiln"))} tabcompletion --shell {shell})"'
    setup += '; opkiln() { echo "$*" >> ~/typed; }; doit() { opkiln "$@"; }'
    if shell == "zsh":
        setup = f"autoload -U compinit; compinit -u -D; {setup}"
    ours, theirs = pty.openpty()
    command = [require(shell), "--norc" if shell == "bash" else "-f", "-i"]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(
        command, cwd=tree / "ops", env=tree.env | {"TERM": "xterm"}, start_new_session=True, **streams
    ) as child:
        os.write(ours, "\n".join([setup, *(f"{line}\t" for line in lines), "exit\n"]).encode())
        try:
            while child.poll() is None:
                if select.select([ours], [], [], 0.05)[0]:
                    os.read(ours, 4096)
        finally:
            child.kill()
    os.close(ours)
    os.close(theirs)
    return (tree.folder / "home/typed").read_text().splitlines()


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_tab_completes_while_a_build_holds_the_lock(tree, shell):
    tree.append("dodo.py", "def task_upload():\n    return {'actions': []}\n")
    tree.write("ops/gamma$(touch hacked)/op_host/gamma_def.cpp", "")
    expected = {
        "opkiln expl": "explain",
        "opkiln explain g": "explain gamma",
        "doit binary --tiling": "binary --tiling_key",
        "doit binary --ops=alpha,b": "binary --ops=alpha,beta",
        "doit --soc ascend95": "--soc ascend950",
        "doit compile:ascend910b:al": "compile:ascend910b:alpha",
        "doit up": "upload",
    }
    with open(tree / "build/.opkiln/lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert after_tab(tree, shell, expected) == list(expected.values())
    assert not list(tree.root.rglob("hacked"))
