"""`opkiln watch`: build, and build again whenever a file that matters is saved."""

import os
import sys
from collections.abc import Iterator
from typing import Any

from doit.exceptions import InvalidCommand, InvalidDodoFile
lazy import watchfiles

from ..project.request import option
from .base import KilnCommand, Options
from .run import Run
lazy from ..engine import graph
lazy from ..pipeline import running
lazy from ..pipeline.watching import Watched
lazy from .install import Install

_QUIET_MS = 10  # an editor's save is several events in a row


class Watch(KilnCommand):
    doc_purpose = "build again whenever a source is saved"
    doc_usage = "[TASK ...]"
    cmd_options = (
        *(
            each
            for each in Run.cmd_options
            if each["name"] in ("num_process", "jobs", "continue", "verbosity", "summary")
        ),
        option("install", "after each build, update the installed package"),
        option("prefix", "where that is installed; implies --install", value="DIR"),
    )

    def execute(self, options: Options, names: list[str]) -> int:
        self._options, self._names, self._start = options, names, os.getcwd()
        self.enter_tree(options)
        self._watched = Watched(os.getcwd())
        self.loader.close()
        self.loader.before_closing = self._watched.learn
        graph.of({})  # imported now, and not after the first save
        with running.stopping_on_signals() as caught:
            try:
                saves, saved = self._saves(), list[str]()
                while (status := self._build(saved)) < 128:
                    saved = next(saves)
                return status
            except KeyboardInterrupt:  # what watchfiles makes of any signal
                return 128 + caught[0]

    def _saves(self) -> Iterator[list[str]]:
        """The paths of each save. An empty list when new folders are watched: something may have been missed."""
        while True:
            folders = set(self._watched.folders)
            changes = watchfiles.watch(
                *folders,
                recursive=False,
                step=_QUIET_MS,
                rust_timeout=_QUIET_MS * 5,
                yield_on_timeout=True,
                ignore_permission_denied=True,
            )
            next(changes)
            yield []
            while folders == self._watched.folders:
                print("Watching for changes. Ctrl-C stops.", flush=True)
                while not (saved := [path for _, path in next(changes) if self._watched.matters(path)]):
                    pass
                yield saved
            changes.close()

    def _build(self, saved: list[str]) -> int:
        """The ops that read the saved files go first, before the rest of the tree is even looked at."""
        status = 0
        if not self._names and (groups := self._watched.groups_reading(saved)):
            status = self._call(Run, [], ahead=groups)
        status = status if status in (1, 2) or status > 128 else self._call(Run, self._names)
        if not status and (self._options["install"] or self._options["prefix"]):
            status = self._call(Install, [])
        return status

    def _call(self, kind: Any, names: list[str], ahead: list[str] | None = None) -> int:
        os.chdir(self._start)
        sys.modules.pop("dodo", None)
        self.loader.begin_again(ahead)
        command = kind(task_loader=self.loader, config=self.config, bin_name=self.bin_name)
        flags = [
            f"--{each.long}" if each.type is bool else f"--{each.long}={self._options[each.name]}"
            for each in self.cmdparser.options
            if each.name in command.cmdparser and self._options[each.name] != each.default
        ]
        try:
            return int(command.parse_execute([*flags, *names]))
        except (InvalidDodoFile, InvalidCommand) as error:
            print(f"ERROR: {error}", file=sys.stderr, flush=True)
            return 3
