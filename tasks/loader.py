"""doit's task loader: the user's dodo.py, and as few of our tasks as the command needs."""

import fnmatch
import importlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
from doit import get_var
from doit.cmd_base import DodoTaskLoader
from doit.task import Task

from opkiln.errors import KilnError, nearest
from opkiln.project import ops_toml, request
from opkiln.ui.messages import Warnings, usage_errors
lazy from opkiln.engine.doit_tasks import task_for
lazy from opkiln.pipeline import running
lazy from opkiln.pipeline.build import Build
lazy from opkiln.pipeline.impact import affected

from . import KINDS


class Loader(DodoTaskLoader):  # type: ignore[misc]
    cmd_options = (*DodoTaskLoader.cmd_options, *request.OPTIONS)
    build: Build
    run: running.Run
    jobs = 0
    before_closing: Callable[[Build], None] | None = None

    def __init__(self) -> None:
        super().__init__()
        self.begin_again()

    def begin_again(self, ahead: list[str] | None = None) -> None:
        """For another command in the same process. `ahead` names the only compile groups that it is to look at."""
        self.warn = Warnings()
        self._ahead = ahead

    @staticmethod
    def is_ours(name: str) -> bool:
        return name.partition(":")[0] in KINDS

    def setup(self, opt_values: dict[str, Any]) -> None:
        with usage_errors():
            for option in request.OPTIONS:
                if get_var(option["name"]) is not None:
                    raise KilnError(
                        f"{option['name']}=... sets a variable of doit's", remedy=f"Write --{option['long']}."
                    )
            asked = request.parse(opt_values)
            dodo = Path(opt_values["dodoFile"])
            root = Path(ops_toml.find_root(opt_values["cwdPath"] or str(dodo.parent)))
            dodo = dodo.absolute() if dodo != Path("dodo.py") else root / dodo
            since, listed = opt_values.get("since"), opt_values.get("changed")
            listed = listed and (listed if listed == "-" else os.path.abspath(listed))
            os.chdir(root)
            self._dodo = opt_values | {"dodoFile": str(dodo), "cwdPath": str(root)}
            if self._ahead:
                asked = msgspec.structs.replace(asked, ahead=frozenset(name.split(":")[2] for name in self._ahead))
            self._open(asked)
            if since or listed:
                only = affected.names(self.declare(("affected",)), since or None, listed or None)
                self.close()
                self._open(msgspec.structs.replace(asked, only=only))

    def _open(self, asked: request.Request) -> None:
        self.build = Build(ops_toml.load(), asked, self.warn)
        self.build.jobs_asked = self.jobs

    def load_doit_config(self) -> dict[str, Any]:
        self.namespace: dict[str, Any] = {}
        if os.path.exists(dodo := self._dodo["dodoFile"]) or os.path.basename(dodo) != "dodo.py":
            super().setup(self._dodo)
        ours = {"backend": "opkiln", "dep_file": self.build.paths.state}
        return {"default_tasks": ["binary"], **super().load_doit_config(), **ours}

    def close(self, *, interrupted: bool = False) -> None:
        if hasattr(self, "build"):
            if self.before_closing and not interrupted:
                self.before_closing(self.build)
            self.build.close(interrupted=interrupted)
            del self.build

    def declare(self, names: tuple[str, ...]) -> Build:
        """Declare every step, as it is when these tasks are the ones named."""
        build = self.build
        build.with_tasks(names)
        build.tree  # noqa: B018  # records speak of its mounts, so it must exist before any is judged
        modules = [importlib.import_module(f".{kind}", __package__) for kind in KINDS]
        build.scheduler.declare((step for module in modules for step in module.steps(build)), KINDS)
        return build

    def load_tasks(self, cmd: Any, pos_args: list[str]) -> list[Task]:
        theirs: list[Task] = super().load_tasks(cmd, pos_args)
        with usage_errors():
            for task in theirs:
                if self.is_ours(task.name):
                    raise KilnError(f"the task name {task.name!r} is opkiln's", file="dodo.py", remedy="Rename it.")
            ours = self._to_run(cmd, theirs) if cmd.execute_tasks else self._to_show(cmd, pos_args)
        named = {name for task in theirs for name in (*task.task_dep, *task.setup_tasks) if self.is_ours(name)}
        return [*ours, *(Task(name, None) for name in named - {task.name for task in ours}), *theirs]

    def _to_run(self, cmd: Any, theirs: list[Task]) -> list[Task]:
        if self._ahead:
            cmd.sel_tasks = ["compile"]
        words = tuple(word for word in _reachable(cmd.sel_tasks, theirs) if self.is_ours(word) or "*" in word)
        self.run = running.Run(self.build)
        self.build.with_tasks(words)
        for word in cmd.sel_tasks:
            if not words and not theirs:
                raise KilnError(
                    f"there is no task or command {word!r}", remedy=nearest(word, [*KINDS, *self.cmd_names])
                )
        if not words or ("*" not in "".join(words) and self.run.is_sealed()):
            return [Task(word, None, uptodate=[True]) for word in words]
        self.declare(words)
        steps = {word: self._steps_named(word, [task.name for task in theirs]) for word in words}
        tasks = self.run.tasks(list(dict.fromkeys(name for names in steps.values() for name in names)))
        # A shard's own task comes to be only once its group is reached, so its name must lead to the group.
        cmd.sel_tasks = [
            name for word in cmd.sel_tasks for name in (steps.get(word, []) + [word] * _is_theirs(word, steps))
        ]
        for task in theirs:
            task.task_dep = [name for word in task.task_dep for name in steps.get(word, [word])]
        return tasks

    def _steps_named(self, word: str, theirs: list[str]) -> list[str]:
        scheduler = self.build.scheduler
        if "*" in word:
            names = [name for name in fnmatch.filter(scheduler.steps, word) if scheduler.steps[name].selected]
            if names or fnmatch.filter(theirs, word):
                return names
        elif name := (word in scheduler.steps and word) or scheduler.group_of(word):
            return [name]
        raise KilnError(f"there is no task {word!r}", remedy=nearest(word, scheduler.steps))

    def _to_show(self, cmd: Any, names: list[str]) -> list[Task]:
        """For commands that create no late tasks: every shard that they may ask about is there from the start."""
        ours = [name for name in names if self.is_ours(name)]
        if cmd.name == "ignore" and ours:
            raise KilnError(f"ignoring {ours[0]} would leave stale binaries", remedy="Select with --ops instead.")
        if cmd.name in ("clean", "forget"):
            present = {*KINDS, *(part for name in self.build.scheduler.present() for part in _with_parents(name))}
            return [Task(name, None) for name in sorted(present) if self.is_ours(name)]
        build = self.declare(tuple(name.rsplit(":", name.count(":") // 3)[0] for name in ours) or ("binary",))
        scheduler = build.scheduler
        scheduler.asked |= {name for name, step in scheduler.steps.items() if step.selected}
        everything = self._dodo.get("subtasks")
        if everything or any(name.count(":") > 1 for name in ours):
            running.describe_ops(build)
            for name in scheduler.asked_groups():
                if everything or any(f"{word}:".startswith(f"{name}:") for word in ours):
                    scheduler.members(name)
        for name in names if cmd.name == "info" else ours:
            if name not in scheduler.steps and (
                self.is_ours(name) or f"task_{name.partition(':')[0]}" not in self.namespace
            ):
                raise KilnError(f"there is no task {name!r}", remedy=nearest(name, scheduler.steps))
        shown = [name for name, step in scheduler.steps.items() if everything or ":" not in name or name in ours]
        return [self._shown(name, targets=name in ours) for name in shown]

    def _shown(self, name: str, *, targets: bool) -> Task:
        scheduler = self.build.scheduler
        step, parent = scheduler.steps[name], name.rpartition(":")[0]
        members = [member.name for member in scheduler.opened(name) or ()]
        waits = [*step.needs, *step.after, *members] if targets or self._dodo.get("subtasks") else []
        more = {"targets": self.build.outputs.of(name)} if targets else {}
        return task_for(scheduler, name, waits, subtask_of=parent or None, doc=KINDS.get(name), **more)


def _is_theirs(word: str, steps: dict[str, list[str]]) -> bool:
    """A pattern stays, for the user's tasks that it matches."""
    return word not in steps or "*" in word


def _with_parents(name: str) -> list[str]:
    parts = name.split(":")
    return [":".join(parts[: end + 1]) for end in range(len(parts))]


def _reachable(words: list[str], tasks: list[Task]) -> list[str]:
    """The names and patterns that the command line leads to through the user's tasks."""
    by_name = {task.name: task for task in tasks} | {target: task for task in tasks for target in task.targets}
    found: dict[str, None] = {}
    frontier = list(words)
    while frontier:
        if (word := frontier.pop(0)) not in found:
            found[word] = None
            for name in fnmatch.filter(by_name, word) if "*" in word else [word] * (word in by_name):
                task = by_name[name]
                frontier += [*task.task_dep, *task.wild_dep, *task.setup_tasks, *task.calc_dep, *task.file_dep]
    return list(found)
