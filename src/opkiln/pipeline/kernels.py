"""Build the direct kernels of ops.toml: which there are, what each reads, and the action that makes it."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial

from msgspec.structs import replace

from ..cache.entries import Result
from ..engine import includes
from ..engine.actions import OUT, Action
from ..engine.executor import Check, Order
from ..engine.files import Observer
from ..engine.includes import Search
from ..engine.records import Inputs
from ..engine.steps import Made, Step, Work
from ..engine.tree import EVERYTHING
from ..errors import KilnError
from ..project.kernels import DEBUG_WORDS, Direct, Part, kernels_in
from ..toolchains import cxx
from . import diagnostics
from .build import Build
lazy from ..formats import templates
lazy from ..toolchains import direct
lazy from ..toolchains.cann import platforms
lazy from .spread import splitting

type Debug = tuple[str, ...]

GUESSED_SECONDS = 2.0
_CLOCK = re.compile(rb"__(?:DATE|TIME|TIMESTAMP)__")


def kernels_of(build: Build) -> list[Direct]:
    """Selected or not, on every unit that this run knows of."""
    return kernels_in(build.settings.kernel, lambda table: build.known_units if table.units is None else table.units)


def is_selected(build: Build, kernel: Direct) -> bool:
    """By the command line, apart from --split."""
    request, names = build.request, {kernel.table, kernel.name}
    on_unit = kernel.unit in build.units or (kernel.settings.units is not None and not request.units)
    named = not names.isdisjoint(request.ops) if request.ops else not request.dtypes
    return on_unit and named and (request.only is None or not names.isdisjoint(request.only))


def is_wanted(build: Build, kernel: Direct) -> bool:
    """Whether it is selected, and this job's to build."""
    if not is_selected(build, kernel):
        return False
    return not build.request.split or splitting.has_kernel(build, kernel.name, kernel.unit)


def step_name(kernel: Direct) -> str:
    return f"kernel:{kernel.unit}:{kernel.name}"


def object_path(build: Build, kernel: Direct) -> str:
    return f"{build.paths.build}/kernels/{kernel.unit}/{kernel.name}.o"


def require_tools(build: Build) -> None:
    """Refuse what the asked steps cannot do before any of them starts."""
    scheduler = build.scheduler
    steps = [scheduler.steps[name] for name in sorted(scheduler.asked) if name.startswith(("kernel:", "sim:"))]
    for step in steps:
        step.inputs()
    if "sim" in scheduler.asked and not any(table.sim for table in build.settings.kernel.values()):
        build.warn("no [kernel.NAME] table of ops.toml has sim = true, so there is no image to make")


def steps_by_table(kind: str, members: Iterable[tuple[Direct, Step]]) -> list[Step]:
    """The steps, and for each table that has several, one that stands for them."""
    steps: dict[str, Step] = {}
    tables: dict[str, list[str]] = {}
    for kernel, step in members:
        steps[step.name] = step
        tables.setdefault(f"{kind}:{kernel.unit}:{kernel.table}", []).append(step.name)
    return [*steps.values(), *(Step(name, needs=tables[name], selected=False) for name in tables if name not in steps)]


def kernel_step(build: Build, kernel: Direct) -> Step:
    name, seen = step_name(kernel), Observer(build.files)
    order = cache(lambda: order_of(build, kernel, seen))

    def run() -> Made:
        path, debug = object_path(build, kernel), debug_words(build, name, kernel)
        if (ordered := order()) is None:
            return Made({path: _prebuilt(kernel, seen)}, debug, seen.facts, work=Work("cache", 0.0, 0))
        with diagnostics.explained(build.tree, f"compiling {kernel.name} for {kernel.unit}", build.paths.log(name)):
            done = build.executor.perform(ordered)
        warnings = diagnostics.warnings(done.result.log, build.tree)
        return done.made({path: done.result.files[f"{OUT}/{kernel.name}.o"]}, debug, warnings, seen.facts)

    def inputs() -> Inputs:
        return build.inputs_of(ordered.action) if (ordered := order()) else {"the prebuilt object": kernel.prebuilt}

    return Step(name, run, inputs, selected=is_wanted(build, kernel), guess=lambda: GUESSED_SECONDS, counted=True)


def debug_words(build: Build, step: str, kernel: Direct) -> Debug:
    """The command line's, for what this run builds. Anything else is judged by those that it was built with."""
    if step not in build.scheduler.asked and build.records.has(step):
        return build.records.value(step, tuple[str, ...])
    return tuple(word for word in DEBUG_WORDS if word in build.request.variant.debug)


def order_of(build: Build, kernel: Direct, seen: Observer) -> Order | None:
    """None for a prebuilt object."""
    if is_prebuilt(build, kernel, seen):
        return None
    name, output, texts = step_name(kernel), f"{OUT}/{kernel.name}.o", _expansions(build, kernel, seen)
    search = search_for(kernel, [part.source for part in kernel.parts], texts)
    action = action_for(build, kernel, kernel.parts, texts, search, debug_words(build, name, kernel), output, seen)
    return order_for(build, name, action, partial(check_written, output))


def search_of(build: Build, kernel: Direct, seen: Observer) -> Search:
    """Where a change can reach the kernel. It needs no tool, and raises nothing for a faulty kernel."""
    try:
        texts = {} if is_prebuilt(build, kernel, seen) else _expansions(build, kernel, seen)
    except KilnError:
        texts = {}
    sources = [part.source for part in kernel.parts]
    has_source = kernel.source != kernel.prebuilt and all(build.tree.source(path, seen) for path in sources)
    return search_for(kernel, sources if has_source else [*sources, kernel.prebuilt], texts)


def is_prebuilt(build: Build, kernel: Direct, seen: Observer) -> bool:
    """Raises KilnError unless it has either all of its sources, or none and an object."""
    if kernel.problem:
        raise KilnError(kernel.problem)
    sources = [part.source for part in kernel.parts if kernel.source != kernel.prebuilt]
    missing = [path for path in sources if not build.tree.source(path, seen)]
    if sources and not missing:
        return False
    remedy = f"Add it, or set source in the [kernel.{kernel.table}] table of ops.toml."
    for path in filter(seen.is_file, missing):
        raise KilnError("a kernel's source must lie in the tree, and outside the build folder", file=path)
    if missing and (len(missing) < len(sources) or kernel.values):
        raise KilnError(f"the source of kernel {kernel.table} is missing", file=missing[0], remedy=remedy)
    if not seen.is_file(kernel.prebuilt):
        paths = f"neither {' with '.join(missing)} nor a prebuilt" if missing else "no"
        raise KilnError(f"kernel {kernel.table} has {paths} {kernel.prebuilt}", remedy=remedy)
    return True


def _prebuilt(kernel: Direct, seen: Observer) -> bytes:
    if data := seen.read(kernel.prebuilt):
        return data
    raise KilnError("the prebuilt object is empty", file=kernel.prebuilt)


def text_of(kernel: Direct, part: Part, seen: Observer) -> str:
    """The source, with the kernel's values. Bytes that are not UTF-8 survive `as_bytes`."""
    text = seen.read(part.source).decode(errors="surrogateescape")
    return templates.expand(text, kernel.values, part.source) if kernel.values else text


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _expansions(build: Build, kernel: Direct, seen: Observer) -> dict[str, bytes]:
    """Each takes its template's place in the scratch root, so includes and messages are the user's own."""
    return {part.source: as_bytes(text_of(kernel, part, seen)) for part in kernel.parts if kernel.values}


def search_for(kernel: Direct, sources: Sequence[str], texts: Mapping[str, bytes]) -> Search:
    """The scanner reads the tree, so it has to be told what texts of our making include."""
    inside = [folder for folder in direct.include_dirs(kernel, "host") if not cxx.is_outside(folder)]
    search = Search(tuple(sources), tuple(inside)).with_flags(kernel.settings.options)
    folders = [*(posixpath.dirname(path) for path in (*sources, *texts)), *search.include_dirs]
    # Never the root, which holds the build folder.
    search = replace(search, widen_to=tuple(sorted({*map(posixpath.normpath, folders)} - {"."})))
    forced, everything = list(search.forced), []
    for path, text in texts.items():
        named, computed = includes.directives(text)
        for name, quoted, _ in named:
            beside = [posixpath.dirname(path)] * quoted
            forced += [posixpath.join(folder, name) for folder in (*beside, *search.include_dirs)]
        everything += [folder + EVERYTHING for folder in search.widen_to if computed]
    return replace(search, sources=(*sources, *everything), forced=tuple(dict.fromkeys(forced)))


def action_for(
    build: Build,
    kernel: Direct,
    parts: Sequence[Part],
    texts: dict[str, bytes],
    search: Search,
    asked: Debug,
    output: str,
    seen: Observer,
    first: str = "",
) -> Action:
    """Compile these parts and link them. `first` is a function that a host object's .text is to start with."""
    debug, site, toolchain = {*asked, *kernel.settings.debug}, build.site, build.toolchain
    if toolchain.name == "host":
        action = direct.with_cxx(kernel, parts, debug, output, toolchain.cxx, first)
    else:
        site.identity("ccec")
        direct.program("ld.lld", site, seen)
        chip, _ = platforms.chip_named(kernel.unit, site.places["toolkit"], seen)
        contents = [*texts.values(), *map(build.tree.content, build.executor.scanner.closure(search).tried)]
        dated = any(map(_CLOCK.search, [*contents, *map(as_bytes, kernel.settings.options)]))
        action = direct.with_ccec(kernel, parts, debug, output, chip, site, dated=dated)
    outside = includes.outside_folders(direct.own_flags(kernel, "host"))
    listings = includes.listings({folder: folder for folder in outside}, seen)
    return replace(action, search=search, files=action.files | texts, notes=action.notes | listings)


def order_for(build: Build, name: str, action: Action, check: Check) -> Order:
    return Order(
        name,
        action,
        check,
        timeout=build.settings.build.timeout,
        priority=build.scheduler.priorities.get(name, 0),
        memory=build.scheduler.past_cost(name).memory,
        workplace=lambda: build.workplace,
    )


def check_written(path: str, result: Result) -> None:
    if not result.files.get(path):
        raise KilnError(f"{posixpath.basename(path)} is {'empty' if path in result.files else 'missing'}")
