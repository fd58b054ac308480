"""What may follow on a command line. It reads only folder listings and two small files: no lock, no CMake, no dodo."""

import contextlib
import os
import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

from ..engine.files import Files, Observer
from ..errors import KilnError
from ..project import globs, ops_toml, settings
from ..project.chips import UNITS

_PLAIN = re.compile(r"[\w.,:=@+-]+")  # anything else would mean something to the shell
_PARTS = {  # what follows each kind of step in its name
    **dict.fromkeys(("copy_src", "op_info"), ("op",)),
    **dict.fromkeys(("merge_ini", "ops_info", "tiling_lib", "binary_info_config"), ("unit",)),
    **dict.fromkeys(
        ("gen_impl", "gen_bin_scripts", "layouts", "compile", "op_config", "kernel", "sim"), ("unit", "op")
    ),
}
_VALUES = {
    "--soc": UNITS,
    "--toolchain": ("cann", "host"),
    "--build-type": ("Release", "Debug"),
    "--bisheng_flags": settings.DEBUG_WORDS,
    "--dtype": ("float16", "bfloat16", "float32", "int8", "int16", "int32", "int64", "uint8", "bool"),
    "--shell": ("bash", "zsh"),
}


def candidates(line: str, commands: Collection[str], kinds: Iterable[str], load: Callable[[str], Any]) -> list[str]:
    """For the last word of the line. None at all leaves the shell to offer files. `load` makes a command by name."""
    *before, word = re.split(r"\s+", line.lstrip())
    before = before[1:]
    name = before[0] if before and before[0] in commands else "run"
    command = load(name)
    options = {
        spelling: option
        for option in command.get_options()
        for spelling in (f"--{option.long}", f"-{option.short}")
        if spelling.strip("-")
    }
    flag, head = (word.partition("=")[0], word.partition("=")[0] + "=") if "=" in word else ("".join(before[-1:]), "")
    if flag in options and options[flag].type is not bool:
        head = word[: word.rfind(",") + 1] or head
        found = [head + value for value in (_ops() if flag == "--ops" else _VALUES.get(flag, ()))]
    elif word.startswith("-"):
        found = [spelling for spelling in (*options, "--help") if spelling.startswith("--")]
    elif ":" in word:
        found = _step_names(word)
    else:
        usage = command.doc_usage
        found = [*commands] if not before or "COMMAND" in usage else []
        found += [*kinds, *_own_tasks()] if "TASK" in usage else _ops() if re.search(r"\bOP\b", usage) else []
        found += re.findall(r"(?<![-\w])[a-z]+\b", usage) if len(before) == 1 else []  # subcommands
    return sorted({each for each in found if each.startswith(word) and _PLAIN.fullmatch(each)})


def _step_names(word: str) -> list[str]:
    kind, *given = word.split(":")
    if len(given) > len(parts := _PARTS.get(kind, ())):
        return []
    names = UNITS if parts[len(given) - 1] == "unit" else _ops(direct=kind in ("kernel", "sim"))
    return [f"{word.rpartition(':')[0]}:{name}" for name in names]


def _root() -> Path:
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if (folder / "ops.toml").is_file()), here)


def _own_tasks() -> list[str]:
    with contextlib.suppress(OSError):
        return re.findall(
            r"^def task_(\w+)", re.sub(r'(?s)""".*?"""', "", (_root() / "dodo.py").read_text("latin-1")), re.M
        )
    return []


def _ops(*, direct: bool | None = None) -> list[str]:
    """By the look of their folders, since only discovery can be sure, and it takes seconds."""
    with contextlib.suppress(KilnError), contextlib.chdir(_root()):
        configured, seen = ops_toml.load(), Observer(Files())
        patterns = (*configured.project.ops, *configured.project.named)
        folders = globs.expand(seen, patterns, avoid=configured.build.dir)
        ops = [os.path.basename(path) for path in folders if path != "." and seen.is_folder(f"{path}/op_host")]
        ops += [Path(path).stem for path in globs.matching(seen, "op_kernel", "*.cpp") if "." in folders]
        return [*(() if direct else (*ops, *configured.op)), *(() if direct is False else configured.kernel)]
    return []
