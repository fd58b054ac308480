"""`opkiln install`: build the selection, and put it into an installed vendor package in one step."""

import os
from typing import Any

from ..errors import KilnError
from ..project.request import option
from .base import KilnCommand, Options
from .run import Run
lazy from ..pipeline.packages import contents, installing

_FOR_THE_BUILD = ("num_process", "jobs", "continue", "summary", "cluster")
_MOST_ROUNDS = (
    6  # of building: one for the selection, one for a wider one, one after the host build, and some for edits
)


class Install(KilnCommand):
    doc_purpose = "build, then update an installed vendor package in place"
    doc_description = "Other operators stay, and so do the host libraries for as long as they fit the kernels."
    cmd_options = (
        option("prefix", "the folder that holds vendors/; by default the toolkit's opp folder", value="DIR"),
        option("host-build", "a shell command that installs the host libraries into $OPKILN_PREFIX", value="COMMAND"),
        *(each for each in Run.cmd_options if each["name"] in _FOR_THE_BUILD),
    )

    def __init__(self, task_loader: Any = None, cmds: Any = None, **kwargs: Any) -> None:
        super().__init__(task_loader, cmds, **kwargs)
        self._cmds = cmds

    def execute(self, options: Options, arguments: list[str]) -> int:
        if arguments:
            raise KilnError(f"install takes no argument such as {arguments[0]!r}", remedy="Select with --ops.")
        start = os.getcwd()  # paths in the options start there
        ran: installing.HostBuild | None = None
        prefix = options["prefix"] and _absolute(options["prefix"])
        build = self.enter_tree(options)
        settings = build.settings.install
        prefix = prefix or (settings.prefix and _absolute(settings.prefix)) or None
        contents.refuse_unfit(build, "install")
        for _ in range(_MOST_ROUNDS):
            self.loader.close()
            os.chdir(start)
            if status := self._build(options):
                return status
            os.chdir(start)
            if not installing.is_current(build := self.open_build(options)):
                continue  # a file was saved meanwhile
            contents.refuse_unfit(build, "install")
            match installing.install(build, prefix, options["host_build"] or settings.host_build, ran):
                case installing.Done(lines):
                    print(*lines, sep="\n", flush=True)
                    return 0
                case installing.Widen(reason, ops, units):
                    print(f"Widening the selection: {reason}", flush=True)
                    options = options | {"ops": ",".join(ops), "soc": ",".join(units)}
                case installing.HostBuild() as ran:
                    self.loader.close()
                    print(f"Building the host libraries, as {ran.reason}", flush=True)
                    ran.run()
        raise KilnError("the sources keep changing, so nothing was installed", remedy="Install again.")

    def _build(self, options: Options) -> int:
        names = (*_FOR_THE_BUILD, *(each["name"] for each in self.loader.cmd_options))
        values = {name: options[name] for name in names}
        run = Run(task_loader=self.loader, config=self.config, cmds=self._cmds, bin_name=self.bin_name, opt_vals=values)
        return run.parse_execute(["binary"])


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))
