"""Make doit's parser accept what people type: options after task names, and values that hold `=`."""

import getopt
import os
import sys
from collections.abc import Sequence
from typing import Any

from ..errors import KilnError, nearest

_HOLDS_EQUALS = "--kernel_template_input"


def with_values_attached(arguments: Sequence[str]) -> list[str]:
    """doit takes a word that holds `=` for a variable, even when it is an option's value, and fails on an empty one."""
    words: list[str] = []
    for word in arguments:
        if words and words[-1].startswith("--") and "=" not in words[-1] and (not word or words[-1] == _HOLDS_EQUALS):
            words[-1] += f"={word}"
        elif word:
            words.append(word)
    return words


def options_first(parser: Any, arguments: list[str], own_parameters: Sequence[str] = ()) -> list[str]:
    """What follows the name of a task with parameters of its own is left to that task."""
    if _HOLDS_EQUALS in arguments and os.path.basename(sys.argv[0]) != "opkiln" and _HOLDS_EQUALS in sys.argv[:-1]:
        value = sys.argv[sys.argv.index(_HOLDS_EQUALS) + 1]  # under `doit`, it has been taken out already
        arguments = [f"{word}={value}" if word == _HOLDS_EQUALS and "=" in value else word for word in arguments]
    end = next((number for number, word in enumerate(arguments) if word in own_parameters), len(arguments))
    try:
        options, names = getopt.gnu_getopt(arguments[:end], parser.get_short(), parser.get_long())
    except getopt.GetoptError as error:
        known = [f"--{name.rstrip('=')}" for name in parser.get_long()]
        remedy = nearest(f"--{error.opt}", known) if "not recognized" in error.msg and len(error.opt) > 1 else ""
        raise KilnError(error.msg, remedy=remedy) from None
    words = []
    for name, value in options:
        words += [name] if parser.get_option(name)[0].type is bool else [name, value]
    return [*words, *names, *arguments[end:]]
