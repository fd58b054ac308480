"""What opkiln's commands share: forgiving arguments, errors without tracebacks, and a hold on the tree."""

from typing import Any

from doit.cmd_base import Command
from doit.cmdparse import CmdOption

from ..ui.messages import usage_errors
from .arguments import options_first
lazy from ..pipeline.build import Build

type Options = dict[str, Any]


class Forgiving:
    """Mixed in before a doit command."""

    cmdparser: Any
    loader: Any

    def parse_execute(self, arguments: list[str]) -> int:
        if {"--help", "-h"} & {*arguments}:
            print(self.help())  # type: ignore[attr-defined]
            return 0
        with usage_errors():
            try:
                return int(super().parse_execute(self.reorder(arguments)) or 0)  # type: ignore[misc]
            finally:
                self.loader.close()

    def reorder(self, arguments: list[str]) -> list[str]:
        return options_first(self.cmdparser, arguments)


class KilnCommand(Forgiving, Command):  # type: ignore[misc]
    """A command that runs no tasks. It takes the selection flags too, unless `selects` is false."""

    selects = True

    def __init__(self, task_loader: Any = None, cmds: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.loader = task_loader

    def get_options(self) -> list[Any]:
        return [CmdOption(option) for option in (*self.cmd_options, *self.loader.cmd_options * self.selects)]

    def enter_tree(self, options: Options) -> Build:
        """Take hold of the build folder. Nothing is discovered or declared yet."""
        self.loader.setup({option["name"]: option["default"] for option in self.loader.cmd_options} | options)
        build: Build = self.loader.build
        return build

    def open_build(self, options: Options, *, tasks: tuple[str, ...] = ("binary",)) -> Build:
        """Enter the tree and declare its steps, as they would be for these tasks."""
        self.enter_tree(options)
        build: Build = self.loader.declare(tasks)
        return build
