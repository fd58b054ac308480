"""Make simulator images: a copy of a direct kernel's source gets an entry, and is compiled and flattened."""

import posixpath
import threading
from functools import cache, partial

from msgspec.structs import replace

from ..cache.entries import Result
from ..engine import includes
from ..engine.actions import OUT, Action
from ..engine.executor import Done, Order
from ..engine.files import Observer
from ..engine.steps import Made, Step, ToolError
from ..engine.tree import BUILD
from ..errors import KilnError
from ..formats import sim
from ..project.kernels import Direct, Part
from ..toolchains import direct
from ..toolchains.host import elf
from . import diagnostics, kernels
from .build import Build

# An action names neither its kernel nor its source, so that equal leaves are one action.
_LEAF = "opkiln_leaf"
_OBJECT, _IMAGE = f"{OUT}/leaf_pvmodel.o", f"{OUT}/leaf_pvmodel.bin"


class Images:
    def __init__(self, build: Build) -> None:
        self._build = build
        self._locks: dict[str, threading.Lock] = {}
        self._done: dict[str, Done] = {}

    def step(self, kernel: Direct, part: Part) -> Step:
        build, name = self._build, f"sim:{kernel.unit}:{kernel.name}{part.suffix}"
        seen = Observer(build.files)
        planned = cache(partial(_plan, build, name, kernel, part, seen))

        def run() -> Made:
            action, copy, entry = planned()
            order = kernels.order_for(build, name, action, partial(_check, build))
            what = f"making the image of {kernel.name} for {kernel.unit}"
            with diagnostics.explained(build.tree, what, build.paths.log(name)):
                try:
                    done = self._perform_once(order)
                except ToolError as error:
                    raise ToolError(error.cause, error.log.replace(copy, part.source)) from None
            linked = done.result.files[_OBJECT]
            _check_start(linked, entry, part.source)
            stem = f"{build.paths.build}/sim/{kernel.unit}/{kernel.name}{part.suffix}_pvmodel"
            files = {f"{stem}.o": linked, f"{stem}.bin": _image(build, done.result)}
            warnings = diagnostics.warnings(done.result.log.replace(copy, part.source), build.tree)
            return done.made(files, kernels.debug_words(build, name, kernel), warnings, seen.facts)

        return Step(
            name,
            run,
            inputs=lambda: {**build.inputs_of(planned()[0]), "the entry": planned()[2]},
            selected=kernels.is_wanted(build, kernel),
            guess=lambda: kernels.GUESSED_SECONDS,
            counted=True,
        )

    def _perform_once(self, order: Order) -> Done:
        """The cache alone would let equal leaves that start together both compile."""
        key = self._build.executor.key(order.action)
        with self._locks.setdefault(key, threading.Lock()):
            if done := self._done.get(key):
                return replace(done, work=replace(done.work, source="cache", slot=None, miss=""))
            self._done[key] = self._build.executor.perform(order)
            return self._done[key]


def _plan(build: Build, name: str, kernel: Direct, part: Part, seen: Observer) -> tuple[Action, str, str]:
    """The action, the path of the source's copy in it, and the entry's symbol."""
    if kernels.is_prebuilt(build, kernel, seen):
        raise KilnError(f"the image of kernel {kernel.table} needs this source", file=part.source)
    text = sim.with_entry(kernels.text_of(kernel, part, seen), part.source, kernel.settings.leaf)
    data, debug = kernels.as_bytes(text), kernels.debug_words(build, name, kernel)
    copy = part.source if "ccec_g" in (*debug, *kernel.settings.debug) else _neutral_path(build, part, data, seen)
    texts, entry = {copy: data}, sim.entry_in(text, kernel.entry)
    entry = part.entry if entry == kernel.entry else entry  # a mixed kernel's is renamed
    search, parts = kernels.search_for(kernel, (), texts), [replace(part, source=copy)]
    action = kernels.action_for(build, kernel, parts, texts, search, debug, _OBJECT, seen, entry)
    if build.toolchain.name == "cann":
        direct.program("llvm-objcopy", build.site, seen)
        action = direct.with_objcopy(action, _OBJECT, _IMAGE)
    return action, copy, entry


def _neutral_path(build: Build, part: Part, text: bytes, seen: Observer) -> str:
    """Beside the source only if it includes something from there."""
    folder, (named, computed) = posixpath.dirname(part.source), includes.directives(text)
    beside = computed or any(
        ".." in name or build.tree.source(posixpath.normpath(posixpath.join(folder, name)), seen)
        for name, quoted, _ in named
        if quoted
    )
    return posixpath.join(folder if beside else f"{BUILD}/sim", _LEAF + posixpath.splitext(part.source)[1])


def _image(build: Build, result: Result) -> bytes:
    return elf.text(result.files[_OBJECT]) if build.toolchain.name == "host" else result.files.get(_IMAGE, b"")


def _check(build: Build, result: Result) -> None:
    kernels.check_written(_OBJECT, result)
    if not _image(build, result):
        raise KilnError("the image is empty")


def _check_start(linked: bytes, entry: str, source: str) -> None:
    """The simulator runs an image from its first byte."""
    addresses = elf.addresses(linked) if linked.startswith(elf.ELF64_LSB) else {}
    if addresses.get(entry):
        remedy = "Define it before the other functions, or make those inline."
        raise KilnError(f"the image does not start with its entry, {entry}", file=source, remedy=remedy)
