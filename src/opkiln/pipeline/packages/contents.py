"""What a package holds of a selection, and where. Taken from the records, never from a listing."""

import json
import posixpath
from collections.abc import Iterable

from msgspec import Struct

from ...engine.files import Observer, add_facts
from ...errors import KilnError
from ...formats import adapter, index, op_config, ops_info
from ...formats.ini import Section
from ...project.model import Op, Project
from ...project.request import Subset
from ...project.shards import Kernel
from ...toolchains.driver_call import kernel_search
from ..build import Build
from ..compiled import Compiled

TBE = "op_impl/ai_core/tbe"

type Members = dict[str, str | bytes]  # path below the layout's root -> a file of the build, or the bytes themselves


class Layout(Struct, frozen=True):
    """Places below `root`, which is a vendor's folder or the toolkit's built-in one."""

    root: str
    impl: str
    level: str = ""  # between a unit's folder and its ops
    suffix: str = ""

    def kernels(self, unit: str, op_file: str) -> str:
        return f"{TBE}/kernel/{unit}{self.level}/{op_file}"

    def op_config(self, unit: str, op_file: str) -> str:
        return f"{TBE}/kernel/config/{unit}{self.level}/{op_file}.json"

    def index(self, unit: str) -> str:
        return self.op_config(unit, "binary_info_config")

    def ops_info(self, unit: str) -> str:
        return f"{TBE}/config/{unit}/aic-{unit}-ops-info{self.suffix}.json"

    def source(self, staged: str) -> str:
        return f"{self.impl}/ascendc/{staged}"

    def adapter(self, op_file: str) -> str:
        return f"{self.impl}/dynamic/{op_file}.py"


def vendor_folder(project: Project) -> str:
    return f"{project.vendor}_{project.name}" if project.name else project.vendor


def custom_layout(project: Project) -> Layout:
    vendor = vendor_folder(project)
    return Layout(f"packages/vendors/{vendor}", f"{TBE}/{vendor}_impl")


def built_in_layout(project: Project) -> Layout:
    return Layout("opp/built-in", f"{TBE}/impl/ops_{project.name}", f"/ops_{project.name}", f"-{project.name}")


class Contents(Struct, frozen=True):
    members: Members  # all but the files that a unit's ops share, which are made from the next two
    sections: dict[str, dict[str, Section]]  # by unit and op type
    summaries: dict[str, list[bytes]]  # by unit


def selected_ops(build: Build) -> list[Op]:
    return list(filter(build.selection.has, build.selection.known_ops))


def staged_places(build: Build, ops: Iterable[Op]) -> list[str]:
    """The staged folders that go in whole. An op named `common` is on every kernel's include path."""
    places = {*(op.staged_as for op in ops), *build.project.stage, "common"}
    return sorted(places & build.mounts.keys())


def gather(build: Build, layout: Layout, seen: Observer, adapter_units: Iterable[str]) -> Contents:
    """Of the selection, which must be up to date. Each adapter module serves `adapter_units`."""
    ops, units = selected_ops(build), build.selection.units
    contents = Contents({}, {unit: {} for unit in units}, {unit: [] for unit in units})
    kernels: list[Kernel] = []
    for op in filter(lambda op: op.definitions, ops):
        description = build.description(op)
        for unit in units:
            contents.sections[unit] |= description.get(unit, {}) if unit in op.targets else {}
        own = [kernel for unit in units if (kernel := build.kernel(op, unit))]
        usable = (unit for unit in adapter_units if unit in op.targets and not op.targets[unit].problem)
        served = [kernel for unit in usable if (kernel := build.kernel(op, unit))]
        for kernel in own:
            _add_binaries(build, layout, kernel, contents)
            texts = {other.unit: other.adapter for other in served if other.op_file == kernel.op_file}
            contents.members[layout.adapter(kernel.op_file)] = adapter.merge(texts).encode()
        kernels += own
    if not any(contents.sections.values()):
        cause = f"no selected operator supports {' or '.join(units)}"
        raise KilnError(cause, remedy="Choose another unit with --soc; `opkiln plan` lists the shards.")
    for name in _sources(build, ops, kernels, seen):
        contents.members[layout.source(name)] = build.paths.staged(name)
    return contents


def _add_binaries(build: Build, layout: Layout, kernel: Kernel, contents: Contents) -> None:
    unit, op_file, name = kernel.unit, kernel.op_file, f"{kernel.unit}:{kernel.op.name}"
    compiled = build.records.value(f"compile:{name}", Compiled)
    # The build folder may also hold shards outside the subset, from earlier runs.
    shards = [shard.name for shard in kernel.shards if shard.is_in(compiled.subset)]
    if not (jsons := [path for shard in shards for path in compiled.shards[shard].kernel_jsons]):
        return
    folder = build.paths.binaries(kernel)
    for shard in shards:
        for path in build.outputs.of(f"compile:{name}:{shard}"):
            if posixpath.dirname(path) == folder:
                contents.members[layout.kernels(unit, op_file) + path.removeprefix(folder)] = path
    if compiled.subset == Subset():
        contents.members[layout.op_config(unit, op_file)] = build.paths.op_config(unit, op_file)
        contents.summaries[unit].append(build.records.value(f"op_config:{name}", bytes))
    else:
        parsed = [json.loads(build.files.read(path)) for path in jsons]
        contents.members[layout.op_config(unit, op_file)] = op_config.render(unit, op_file, parsed).encode()
        contents.summaries[unit].append(index.summarise(unit, op_file, parsed))


def _sources(build: Build, ops: list[Op], kernels: list[Kernel], seen: Observer) -> set[str]:
    """With what the kernels include of other ops, or the toolkit could not compile them again."""
    places, staged = staged_places(build, ops), f"{build.tree.staged}/"
    copies = (path for place in places for path in build.outputs.of(f"copy_src:{place}"))
    names = {path.removeprefix(f"{build.paths.staged()}/") for path in copies}
    for kernel in kernels if len(places) < len(build.mounts) else ():
        closure = build.executor.scanner.closure(kernel_search(kernel))
        add_facts(seen.facts, closure.facts)
        names |= {path.removeprefix(staged) for path in closure.tried if path.startswith(staged)}
    return names


def unit_files(layout: Layout, unit: str, sections: dict[str, Section], index_text: str | None) -> Members:
    texts = {layout.ops_info(unit): ops_info.render(sections) if sections else None, layout.index(unit): index_text}
    return {path: text.encode() for path, text in texts.items() if text}


def refuse_unfit(build: Build, verb: str) -> None:
    """All that rules out a package and can be known before anything is compiled."""
    request = build.request
    if build.toolchain_name == "host":
        remedy = 'Its objects do not run on an NPU. Use --toolchain cann, or toolchain = "cann" in ops.toml.'
        raise KilnError(f"cannot {verb} a build of the host toolchain", remedy=remedy)
    if request.split:
        remedy = "Build each part with `doit binary --split`, and join them with `opkiln merge` first."
        raise KilnError(f"cannot {verb} one part of a split build", remedy=remedy)
    if not request.allow_partial and (what := _why_partial(build)):
        raise KilnError(f"will not {verb} {what}", remedy="Pass --allow-partial if that is what you want.")


def _why_partial(build: Build) -> str:
    request = build.request
    found = {
        f"debug shards ({', '.join(request.variant.debug)})": request.variant.debug,
        "shards built for coverage (ASCENDC_COV)": build.environment.get("ASCENDC_COV") == "1",
        "only some dtypes (--dtype)": request.dtypes,
        "only some tiling keys (--tiling_key)": request.variant.tiling_keys,
        "only some template values (--kernel_template_input)": request.variant.template_input,
        "only the changed operators (--since or --changed)": request.only is not None,
        "only some shards": any(task.startswith("compile:") and task.count(":") > 2 for task in request.tasks),
    }
    for op, unit in build.selection.pairs:
        if build.selection.has(op, unit):
            target, where = op.targets[unit], f"of {op.name} on {unit}, set in ops.toml or in CMake"
            if target.debug:
                found[f"debug shards ({', '.join(target.debug)}) {where}"] = True
            if target.tiling_keys:
                found[f"only some tiling keys {where}"] = True
    return next((what for what, holds in found.items() if holds), "")
