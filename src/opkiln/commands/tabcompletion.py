"""`opkiln tabcompletion`: a shell script that completes `opkiln` and `doit`, and the answers that it asks for."""

import os
import sys
from typing import Any
lazy import importlib
lazy import shlex

from ..project.request import option
from ..project.settings import words_among
from .base import KilnCommand, Options
lazy from ..ui import completion

_LINE = "OPKILN_COMPLETE"  # not an argument, because doit would take a word with `=` for a variable
_SCRIPTS = {
    "bash": """_opkiln() {
    local line=${COMP_LINE:0:COMP_POINT}
    local word=${line##*[[:space:]]}
    mapfile -t COMPREPLY < <(ASK)
    # bash replaces only what follows the last : or =
    COMPREPLY=("${COMPREPLY[@]#"${word%"$2"}"}")
}
complete -o default -F _opkiln opkiln doit
""",
    "zsh": """#compdef opkiln doit
_opkiln() {
    local line="${words[1,CURRENT-1]} $PREFIX"
    local -a found=(${(f)"$(ASK)"})
    if (( $#found )); then compadd -- $found; else _files; fi
}
if [[ $funcstack[1] == _opkiln ]]; then _opkiln; else compdef _opkiln opkiln doit; fi
""",
}


class Tabcompletion(KilnCommand):
    doc_purpose = "print a script that completes commands, flags, tasks, units and operators"
    doc_description = 'Add this to ~/.bashrc, or to ~/.zshrc after compinit: eval "$(opkiln tabcompletion)"'
    cmd_options = (option("shell", "bash or zsh; the default follows $SHELL", value="NAME", short="s"),)
    selects = False

    def __init__(self, task_loader: Any = None, cmds: Any = None, **kwargs: Any) -> None:
        super().__init__(task_loader, cmds, **kwargs)
        self._commands = cmds

    def execute(self, options: Options, arguments: list[str]) -> int:
        if _LINE in os.environ:
            kinds = importlib.import_module(type(self.loader).__module__.rpartition(".")[0]).KINDS
            print(*completion.candidates(os.environ[_LINE], self._commands, kinds, self._command), sep="\n", end="")
            return 0
        usual = "zsh" if os.environ.get("SHELL", "").endswith("zsh") else "bash"
        [shell] = words_among([options["shell"].lower() or usual], _SCRIPTS, "shell")
        # This very install, whichever program was typed; -P keeps the working folder's modules out of it.
        ask = f'{_LINE}="$line" {shlex.quote(sys.executable)} -P -m opkiln tabcompletion 2>/dev/null'
        print(_SCRIPTS[shell].replace("ASK", ask), end="")
        return 0

    def _command(self, name: str) -> Any:
        return self._commands.get_plugin(name)(task_loader=self.loader, config=self.config, cmds=self._commands)
