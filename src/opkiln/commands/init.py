"""`opkiln init`: write the three files that let a tree be built. It needs neither git nor a toolkit."""

import configparser
import io
from collections.abc import Callable
from pathlib import Path

from ..cli import PLUGINS
from ..errors import KilnError
from .base import KilnCommand, Options
lazy from ..project.recognise import starter_settings

_DODO = '''"""Tasks of your own go here. opkiln adds its own through doit.cfg; `doit list` shows them all.

def task_sizes():
    return {"actions": ["du -sh build/binary"], "task_dep": ["binary"], "verbosity": 2}
"""
'''


class Init(KilnCommand):
    doc_purpose = "write ops.toml, dodo.py and doit.cfg into this tree"
    doc_usage = "[DIR]"
    doc_description = "An ops.toml or dodo.py that is already there is kept, and so are other settings in doit.cfg."
    selects = False

    def execute(self, options: Options, arguments: list[str]) -> int:
        root = Path(*arguments[:1])
        if not root.is_dir():
            raise KilnError("there is no such folder", file=str(root))
        _write_if_absent(root / "ops.toml", lambda: starter_settings(str(root)))
        _write_if_absent(root / "dodo.py", lambda: _DODO)
        _write_plugins(root / "doit.cfg")
        print("Next: `opkiln plan` lists the shards, and `doit binary` builds them.")
        return 0


def _write_if_absent(path: Path, text: Callable[[], str]) -> None:
    if path.exists():
        print(f"Kept {path.name}")
    else:
        path.write_text(text(), encoding="utf-8")
        print(f"Wrote {path.name}")


def _write_plugins(path: Path) -> None:
    config = configparser.ConfigParser(allow_no_value=True, delimiters=("=",), comment_prefixes=(), interpolation=None)
    config.optionxform = str  # type: ignore[assignment, method-assign]
    # With no comment prefixes a comment is a key without a value, and so survives; one before any section needs a home.
    text = path.read_text(encoding="utf-8-sig") if path.exists() else ""
    head, bracket, rest = ("\n" + text).partition("\n[")
    try:
        config.read_string(bracket + rest, str(path))
    except configparser.Error as error:
        raise KilnError(error.message, file=str(path)) from None
    config.read_dict(PLUGINS)
    config.write(written := io.StringIO())
    path.write_text(f"{head.strip()}\n{written.getvalue()}".strip() + "\n", encoding="utf-8")
    print(f"Wrote {path.name}")
