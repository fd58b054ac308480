"""The commands that compile and link a direct kernel: with the toolkit's ccec, or with the C++ compiler for the CPU."""

import os
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from ..engine.actions import DEPS, SCRATCH, WORK, Action, Site, place
from ..engine.files import Observer
from ..errors import KilnError
from ..project.chips import Chip
from ..project.globs import from_root
from ..project.kernels import Direct, Part
from . import cxx, programs
from .cann import toolkit
from .host import flags

TOOLKIT = place("toolkit")
_TOOLKIT_VARIABLE = "$ASCEND_HOME_PATH"
_HOST_HEADERS = f"{place('opkiln')}/toolchains/host/include"
_LAYOUT = f"{WORK}/image.ld"


def include_dirs(kernel: Direct, toolchain: str) -> list[str]:
    """Those of the tree are relative. The toolkit's are of no use on the host."""
    folders = []
    for folder in kernel.settings.include_dirs:
        if folder.startswith(_TOOLKIT_VARIABLE):
            folders += [TOOLKIT + folder.removeprefix(_TOOLKIT_VARIABLE)] * (toolchain == "cann")
        else:
            folders.append(os.path.abspath(folder) if cxx.is_outside(inner := from_root(folder)) else inner)
    return folders


def own_flags(kernel: Direct, toolchain: str) -> list[str]:
    """What the kernel's table adds to the compile."""
    return [*(f"-I{folder}" for folder in include_dirs(kernel, toolchain)), *kernel.settings.options]


def entry_flags(kernel: Direct, part: Part) -> list[str]:
    return [f"-D{kernel.entry}={part.entry}"] * (part.entry != kernel.entry)


def with_ccec(
    kernel: Direct, parts: Sequence[Part], debug: Collection[str], output: str, chip: Chip, site: Site, *, dated: bool
) -> Action:
    """`dated` says that a source asks for the date or the time."""
    debug_flags = [flag for word, flag in (("ccec_O0", "-O0"), ("ccec_g", "-g")) if word in debug]
    if len(debug_flags) == 2 and chip.unit == "ascend950":
        debug_flags.append("--cce-ignore-always-inline=false")
    own = own_flags(kernel, "cann")
    ours = [f"-ffile-prefix-map={SCRATCH}=."] * ("-g" in debug_flags or any(flag.startswith("-g") for flag in own))
    # Its headers' paths get into debug information, and into __FILE__.
    names_toolkit = ours or any(TOOLKIT in flag for flag in own)
    notes = {"the toolkit's place": site.places.get("toolkit", "")} if names_toolkit else {}
    ours += flags.NO_CLOCK * dated
    commands = [
        (
            *(place("ccec"), "-O2", _as_file(part.source), f"--cce-aicore-arch={chip.arch(part.core)}"),
            *("--cce-aicore-only", *debug_flags, *entry_flags(kernel, part), *own, "-o", _object(part)),
            *("-mllvm", "--cce-aicore-jump-expand=true", "-mllvm", "-cce-aicore-addr-transform", *chip.flags),
            *(*_depfile(part), *ours),
        )
        for part in parts
    ]
    commands.append(("ld.lld", "-m", "aicorelinux", "-Ttext=0", *map(_object, parts), "-static", "-o", output))
    return Action(tuple(commands), ("ccec", "ld.lld", "headers"), notes=notes)


def with_objcopy(action: Action, linked: str, image: str) -> Action:
    """The action, going on to flatten its object."""
    command = ("llvm-objcopy", "-O", "binary", "-j", ".text", linked, image)
    return replace(action, commands=(*action.commands, command), tools=(*action.tools, "llvm-objcopy"))


def with_cxx(
    kernel: Direct, parts: Sequence[Part], debug: Collection[str], output: str, compiler: cxx.Cxx, first: str
) -> Action:
    """`first` is the function with which .text is to start, if that matters."""
    commands = []
    for part in parts:
        given = [*compiler.flags, *entry_flags(kernel, part), *own_flags(kernel, "host")]
        options = flags.compile_flags(kernel.unit, debug, given, part.core, folder=SCRATCH, headers=_HOST_HEADERS)
        options += ["-ffunction-sections"] * bool(first)
        target = _object(part) if first or len(parts) > 1 else output
        commands.append((cxx.CXX, *options, *_depfile(part), "-o", target, "-c", "-x", "c++", _as_file(part.source)))
    files = {}
    if first or len(parts) > 1:
        link = (cxx.CXX, "-r", "-nostdlib", "-Wl,--build-id=none", *[f"-Wl,-T,{_LAYOUT}"] * bool(first))
        commands.append((*link, *map(_object, parts), "-o", output))
    if first:
        files[_LAYOUT] = f'SECTIONS {{ .text 0 : {{ *(".text.{first}") *(.text .text.*) }} }}\n'.encode()
    return Action(
        tuple(commands), (cxx.TOOL,), files=files, env=compiler.env, inherits_env=True, notes=compiler.env_notes
    )


def program(name: str, site: Site, seen: Observer) -> str:
    """Where a toolkit's action finds a program that it starts by name."""
    if path := programs.which(name, programs.search_path(site.env), seen):
        return path
    remedy = f"It belongs in {toolkit.ARCH}/ccec_compiler/bin. Install the whole toolkit."
    raise KilnError(f"this toolkit has no {name}", file=site.places.get("toolkit"), remedy=remedy)


def _object(part: Part) -> str:
    return f"{WORK}/{part.core}.o"


def _depfile(part: Part) -> tuple[str, ...]:
    return "-MD", "-MF", f"{DEPS}/{part.core}.d"


def _as_file(path: str) -> str:
    return f"./{path}" if path.startswith(("-", "@")) else path
