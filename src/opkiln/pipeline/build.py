"""One command's hold on a tree: its settings, its state and its tools. Each part is made when first used."""

import contextlib
import os
import time
from collections.abc import Callable
from functools import cached_property
from typing import cast
lazy import shutil

import msgspec

from .. import toolchains
from ..engine import digest
from ..engine.database import Database
from ..engine.files import Files, Observer
from ..engine.journal import Journal
from ..engine.outputs import Outputs
from ..engine.records import Records
from ..engine.scheduler import Scheduler
from ..formats.ini import Section
from ..project.chips import UNITS
from ..project.model import Op, Project
from ..project.request import Request
from ..project.settings import Settings, parse_size
from . import selection
from .paths import STAGED, Paths
from .selection import Selection
lazy from ..cache.cache import Cache
lazy from ..engine import limits
lazy from ..engine.actions import Action, Site, ingredients
lazy from ..engine.executor import Executor
lazy from ..engine.machine import Machine, Workplace
lazy from ..engine.tree import Tree
lazy from ..project.discovery import discover
lazy from ..project.shards import Kernel, kernel_of
lazy from .spread import cluster, parts

type Description = dict[str, dict[str, Section]]  # unit -> op type -> its section

TOOL_PLACES = "the place of the tools"


class Build:
    """The working folder is the tree's root."""

    def __init__(self, settings: Settings, request: Request, warn: Callable[[str], None]) -> None:
        self.settings = settings
        self.request = request
        self.warn = warn
        self.paths = Paths(_from_root(request.build_dir or settings.build.dir))
        self.files = Files()
        self.database = Database(self.paths.state, warn)
        self.records = Records(self.database, self.files)
        self.outputs = Outputs(self.database, self.files, self.paths.build)
        self.journal = Journal(time.time())
        self.scheduler = Scheduler(self.records, self.outputs, self.journal, always=request.always)
        self.environment = {name: os.environ[name] for name in toolchains.ENVIRONMENT if name in os.environ}
        self.jobs_asked = 0  # by -n
        self._kernels: dict[tuple[str, str], Kernel | None] = {}
        self._worked_out: dict[object, object] = {}
        self._distrust_other_installs()
        self._adopt_a_moved_folder()

    def _distrust_other_installs(self) -> None:
        installed = str(self.files.stamps[__file__]).encode()
        if self.database.note("opkiln") != installed:
            self.records.void(self.records.names(), "opkiln was installed again")
            self.database.set_note("opkiln", installed)

    def _adopt_a_moved_folder(self) -> None:
        """The claims of a copied or renamed build folder must not lead back to the original."""
        if (earlier := self.database.note("build folder")) != (now := os.fsencode(self.paths.build)):
            with self.database.transaction():
                if earlier:
                    self.outputs.move_claims(os.fsdecode(earlier))
                    self.records.void(self.records.names(), "the build folder has another name")
                self.database.set_note("build folder", now)

    @property
    def seal_key(self) -> str:
        """All that decides a build, apart from what is on disk."""
        return digest.of_value((self.settings, self.request, self.environment, toolchains.installation(), os.getcwd()))

    @cached_property
    def units(self) -> tuple[str, ...]:
        asked = self.request.units or self.settings.project.units
        return tuple(dict.fromkeys([*asked, *selection.named_in_tasks(self.request, UNITS)]))

    @cached_property
    def known_units(self) -> tuple[str, ...]:
        left = self._left_by_earlier_runs("binary_info_config")
        return tuple(unit for unit in UNITS if unit in {*self.units, *self.settings.project.units, *left})

    @cached_property
    def project(self) -> Project:
        request, settings = self.request, self.settings
        third_party = request.third_party and _from_root(request.third_party)
        arguments = self.known_units, request.experimental, third_party, request.vendor
        return self.records.remember(
            "memo:project",
            {"ops.toml": (settings.project, settings.op, settings.build.dir), "the flags": arguments},
            Project,
            lambda seen: discover(
                seen,
                settings,
                self.known_units,
                experimental=request.experimental,
                third_party=third_party,
                vendor=request.vendor,
            ),
        )

    @cached_property
    def selection(self) -> Selection:
        ahead = self.request.ahead
        known = tuple(op for op in self._present_ops if ahead is None or op.name in ahead)
        return Selection(self.units, self._selected_ops, self.known_units, known)

    @cached_property
    def _selected_ops(self) -> frozenset[str]:
        return selection.select_ops(self.project, self.request, self.settings.kernel)

    @cached_property
    def _present_ops(self) -> list[Op]:
        named = self._selected_ops | self._left_by_earlier_runs("op_info")
        return [op for op in self.project.ops.values() if op.by_default or op.name in named]

    def _left_by_earlier_runs(self, kind: str) -> set[str]:
        names = self.records.names(kind) if selection.is_partial(self.request) else []
        return {name.partition(":")[2] for name in names}

    @cached_property
    def mounts(self) -> dict[str, str]:
        """Place below the staged tree -> source folder. Every op is there, because kernels include their siblings."""
        ops = {op.staged_as: op.kernel_folder for op in self._present_ops if op.kernel_folder}
        return ops | self.project.stage

    @cached_property
    def tree(self) -> Tree:
        return Tree(self.files, self.paths.build, STAGED, self.mounts)

    @property
    def toolchain_name(self) -> str:
        """Known without looking for any tool."""
        return self.request.toolchain or self.settings.build.toolchain

    @cached_property
    def toolchain(self) -> toolchains.Toolchain:
        name = self.toolchain_name
        folders, fresh = self.project.host_include_dirs, self.request.is_fresh
        return toolchains.named(name, self.settings, folders, self.records, self.environment, fresh=fresh)

    @property
    def site(self) -> Site:
        return self.toolchain.site

    @cached_property
    def tools_digest(self) -> str:
        """Of all the tools, their places and their environment: a record's keys hold places, unlike the cache's."""
        site, toolchain = self.site, self.toolchain
        return digest.of_value((site.tools, site.places, site.missing, toolchain.keyed_env, toolchain.cxx.notes))

    @cached_property
    def cache(self) -> Cache | None:
        if not self.request.use_cache:
            return parts.passing_cache(self) if self.request.split else None
        cache = self.settings.cache
        return Cache(
            cache.dir,
            max_bytes=parse_size(cache.max_size),
            shared=cache.shared,
            remote=cache.remote,
            push=cache.push,
            timeout=cache.timeout,
            warn=self.warn,
        )

    @cached_property
    def machine(self) -> Machine:
        if left_by_a_kill := self.database.note("scratch"):
            shutil.rmtree(left_by_a_kill, ignore_errors=True)
        jobs, memory = self.jobs_asked or default_jobs(self.settings), memory_budget(self.settings)
        machine = Machine(self.site, self.files, self.warn, jobs=jobs, memory=memory, join_make=not self.jobs_asked)
        self.database.set_note("scratch", os.fsencode(machine.folder))
        return machine

    @cached_property
    def workplace(self) -> Workplace:
        """Where kernels are compiled."""
        return cluster.connect(self) if self.request.cluster else self.machine

    @cached_property
    def executor(self) -> Executor:
        reuse = not self.request.always
        return Executor(self.tree, self.site, self.records, self.cache, lambda: self.machine, reuse=reuse)

    def inputs_of(self, action: Action) -> dict[str, object]:
        """For the record of a step that runs it, which unlike a cache key holds places."""
        return ingredients(action, self.site) | {TOOL_PLACES: self.site.places}

    def definition_digest(self, op: Op) -> str:
        return "#" + self.records.result(f"op_info:{op.name}")

    @cached_property
    def described_ops(self) -> list[Op]:
        """The selected ops, and others whose description is current. Known once `op_info` has run."""
        return [
            op for op in self.selection.known_ops if op.definitions and not self.scheduler.why(f"op_info:{op.name}")
        ]

    @cached_property
    def descriptions_digest(self) -> str:
        return "#" + digest.of_value([(op.name, op.group, self.definition_digest(op)) for op in self.described_ops])

    def description(self, op: Op) -> Description:
        """Known once `op_info` has run for the op."""
        return self.records.value(f"op_info:{op.name}", dict[str, dict[str, Section]])

    def kernel(self, op: Op, unit: str) -> Kernel | None:
        if (op.name, unit) not in self._kernels:
            sections = self.description(op).get(unit, {}) if unit in op.targets else {}
            self._kernels.setdefault((op.name, unit), kernel_of(op, unit, sections, Observer(self.files)))
        return self._kernels[op.name, unit]

    def once[T](self, compute: Callable[[Build, Kernel], T], kernel: Kernel) -> T:
        """What all of a kernel's shards would each work out alike."""
        key = compute, kernel.op.name, kernel.unit
        if key not in self._worked_out:
            self._worked_out[key] = compute(self, kernel)
        return cast(T, self._worked_out[key])

    def stop(self) -> None:
        """End whatever still runs. Results that are ready are put away first."""
        for name in ("workplace", "machine"):
            if name in vars(self):
                vars(self)[name].close()
        self.scheduler.stop(wait_seconds=10)

    def close(self, *, interrupted: bool = False) -> None:
        self.stop()
        if "machine" in vars(self):
            self.machine.clean_up()
            with contextlib.suppress(Exception):
                self.database.set_note("scratch", b"")
        if cache := vars(self).get("cache"):
            cache.close(wait=not interrupted)
        self.database.close()

    def with_tasks(self, names: tuple[str, ...]) -> None:
        """Say which of our tasks were named, before anything is selected."""
        self.request = msgspec.structs.replace(self.request, tasks=names)


def default_jobs(settings: Settings) -> int:
    return min(settings.build.jobs or limits.default_jobs(), 2 * limits.cores())


def memory_budget(settings: Settings) -> int:
    return parse_size(settings.build.memory) if settings.build.memory else limits.default_memory()


def _from_root(path: str) -> str:
    """Relative if it lies inside the tree, so that the tree can move."""
    relative = os.path.relpath(os.path.expanduser(path))
    return os.path.abspath(relative) if relative.startswith("..") else relative
