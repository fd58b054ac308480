"""The checks of `opkiln doctor`. They use the build's own look-ups, with a state folder that is thrown away."""

import configparser
import contextlib
import glob
import os
import re
import shutil
import struct
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ... import toolchains
from ...cache.address import parse_address
from ...cache.remote import DroppedError, Remote
from ...cache.transports import MARKER_NAME
from ...cli import PLUGINS
from ...engine import limits
from ...engine.files import Observer
from ...errors import KilnError
from ...project import ops_toml
from ...project.request import Request
from ...project.settings import Settings
from ...toolchains import cxx, direct, programs
from ...toolchains.cann import platforms
from ...toolchains.host import elf
from .. import kernels
from ..build import Build, default_jobs, memory_budget

SIMULATOR_SYMBOLS = ("pv_init", "pv_launch_sub_core", "pv_step", "pv_mem_write", "pv_mem_read", "pv_reg_write")
_SIMULATORS = ("toolkit/tools/simulator", "tools/simulator")
_VERSION_FILES = ("compiler/version.info", "share/info/asc-devkit/version.info")
_PATIENCE = 30  # seconds, for a program to say its version

type Verdict = Literal["ok", "note", "warning", "problem"]
type Answers = Iterator[tuple[Verdict, str]]


class Finding(Struct, frozen=True):
    check: str
    verdict: Verdict
    text: str  # one line, which ends with the remedy if there is one


def findings(request: Request) -> Iterator[Finding]:
    """The working folder is the tree's root."""
    try:
        configured = ops_toml.load()
        yield Finding("ops.toml", "ok", os.path.abspath("ops.toml"))
    except KilnError as error:
        configured = None
        yield Finding("ops.toml", "problem", _one_line(f"{error}\nThe checks below use the default settings."))
    yield from _run("doit.cfg", _plugins)
    with tempfile.TemporaryDirectory(prefix="opkiln-doctor-") as folder:
        build = Build(configured or _defaults(), replace(request, build_dir=folder), lambda text: None)
        try:
            for name, check in _Checks(build, has_settings=configured is not None).all():
                yield from _run(name, check)
        finally:
            build.close()


def _defaults() -> Settings:
    try:
        return Settings(cache=ops_toml.default_cache())
    except KilnError:
        return Settings()


def _run(name: str, check: Callable[[], Answers]) -> Iterator[Finding]:
    try:
        for verdict, text in check():
            yield Finding(name, verdict, _one_line(text))
    except KilnError as error:
        yield Finding(name, "problem", _one_line(str(error)))
    except OSError as error:
        yield Finding(name, "problem", f"{error.filename}: {error.strerror}" if error.filename else str(error))


def _one_line(text: str) -> str:
    return " -- ".join(" ".join(line.split()) for line in text.splitlines() if line.strip())


def _plugins() -> Answers:
    config = configparser.ConfigParser(allow_no_value=True, delimiters=("=",), interpolation=None)
    try:
        found = config.read("doit.cfg", encoding="utf-8")
    except configparser.Error, UnicodeError:
        raise KilnError("doit cannot read it", remedy="Save it as UTF-8 without a BOM, or run `opkiln init`.") from None
    wanted = [(section, key, value) for section, keys in PLUGINS.items() for key, value in keys.items()]
    stale = [key for section, key, value in wanted if config.get(section, key, fallback=None) != value]
    if not found:
        yield "warning", "there is none, so `opkiln` works here and `doit` does not\nRun `opkiln init`."
    elif stale:
        yield "warning", f"missing or out of date: {', '.join(stale)}\nRun `opkiln init`; it keeps your other settings."
    else:
        yield "ok", "its plugins are current"


def _ask(*command: str, env: dict[str, str] | None = None, text: str = "") -> str:
    """The first line that a program prints."""
    try:
        ran = subprocess.run(command, input=text.encode(), capture_output=True, env=env, timeout=_PATIENCE)
    except subprocess.TimeoutExpired:
        raise KilnError(f"did not answer within {_PATIENCE} s", file=command[0]) from None
    lines = (ran.stderr or ran.stdout if ran.returncode else ran.stdout or ran.stderr).decode(errors="replace").strip()
    if ran.returncode:
        cause = next((line for line in lines.splitlines() if "error" in line.lower()), lines.partition("\n")[0])
        raise KilnError(
            f"does not work (status {ran.returncode}): {cause}", file=command[0], remedy="Install it again."
        )
    return lines.partition("\n")[0]


class _Checks:
    def __init__(self, build: Build, *, has_settings: bool) -> None:
        self._build = build
        self._seen = Observer(build.files)
        self._has_settings = has_settings
        self._toolchain = build.toolchain_name
        # Direct kernels alone need neither the driver nor what it starts.
        self._has_ops = bool(build.settings.project.ops) or not has_settings

    def all(self) -> Iterator[tuple[str, Callable[[], Answers]]]:
        """Each check is chosen once the earlier ones have run."""
        build = self._build
        yield "toolchain", self._tools
        if "toolchain" in vars(build):
            if self._has_ops or self._toolchain == "host":
                yield "C++ compiler", self._compiler
            if self._toolchain == "cann":
                yield from self._cann()
        if self._has_settings and self._has_ops:
            yield "cmake", self._cmake
            yield "operators", self._ops
            if "project" in vars(build):
                yield from (("opbase", self._opbase), ("CMake calls", self._unknown_calls))
        if build.settings.kernel:
            yield "kernels", self._kernels
        yield from (("cache", self._cache), ("remote cache", self._remote), ("jobs", self._jobs))

    def _cann(self) -> Iterator[tuple[str, Callable[[], Answers]]]:
        yield "toolkit", self._toolkit
        if "toolkit" not in self._build.site.places:
            return
        yield "version", self._version
        if self._has_ops:
            yield from (("asc_opc", self._driver), ("its Python", self._python), ("op_build", self._op_build))
        tables = self._build.settings.kernel.values()
        names = ["bisheng"] * self._has_ops + ["ccec"] * bool(tables) + ["ld.lld"]
        for name in names + ["llvm-objcopy"] * any(table.sim for table in tables):
            yield name, partial(self._program, name)
        if self._has_ops:
            yield "make", self._make
        yield "simulator", self._simulator

    def _tools(self) -> Answers:
        """Without discovery, so that a broken tree still has its tools checked."""
        build = self._build
        build.toolchain = toolchains.named(self._toolchain, build.settings, (), build.records, build.environment)
        what = "objects for this CPU" if self._toolchain == "host" else "NPU binaries"
        yield "ok", f"{self._toolchain}: {what}, for {', '.join(build.request.units or build.settings.project.units)}"

    def _compiler(self) -> Answers:
        build = self._build
        build.site.identity(cxx.TOOL)
        path, program = build.site.places["cxx"], "#include <string_view>\nconstexpr std::string_view text;\n"
        _ask(path, *build.toolchain.cxx.flags, "-std=c++17", "-fsyntax-only", "-x", "c++", "-", text=program)
        yield "ok", f"{path}: {_ask(path, '--version')}"

    def _toolkit(self) -> Answers:
        site = self._build.site
        if "toolkit" not in site.places:
            site.identity(self._build.toolchain.driver)
        yield "ok", site.places["toolkit"]

    def _version(self) -> Answers:
        paths = filter(self._seen.is_file, (f"{self._build.site.places['toolkit']}/{path}" for path in _VERSION_FILES))
        versions = re.findall(r"(?mi)^Version=(\S+)", "\n".join(map(self._seen.text, paths)))
        yield ("ok", f"CANN {versions[0]}") if versions else ("warning", "no version.info\nInstall the whole toolkit.")

    def _driver(self) -> Answers:
        self._build.site.identity("asc_opc")
        yield "ok", self._build.site.places["asc_opc"]

    def _op_build(self) -> Answers:
        if path := self._build.site.places.get("op_build"):
            yield "ok", path
        else:
            yield "note", "this toolkit has none: kernels build, but no aclnn or prototype sources are generated"

    def _python(self) -> Answers:
        env = self._build.site.env
        remedy = "Source the toolkit's set_env.sh, or set HI_PYTHON to the Python that it was installed for."
        if not os.path.isabs(python := env["HI_PYTHON"]):
            raise KilnError("there is no python3 for the toolkit's driver", remedy=remedy)
        version = _ask(python, "--version", env=env)
        try:
            _ask(python, "-B", "-c", "import asc_opc_tool", env=env)
        except KilnError:
            raise KilnError(f"{version} cannot import the toolkit's asc_opc_tool", file=python, remedy=remedy) from None
        yield "ok", f"{python}: {version}"

    def _program(self, name: str) -> Answers:
        site = self._build.site
        path = direct.program(name, site, self._seen)
        if path.startswith(site.places["toolkit"] + "/"):
            yield "ok", path
        else:
            reason = "A stock one cannot link for an NPU; install" if name == "ld.lld" else "Install"
            yield "warning", f"{path} is not the toolkit's own\n{reason} the whole toolkit."

    def _make(self) -> Answers:
        env = self._build.site.env
        if not (path := programs.which("make", programs.search_path(env), self._seen)):
            raise KilnError("make is not on PATH, and the toolkit's driver runs it", remedy="Install GNU make.")
        yield "ok", f"{path}: {_ask(path, '--version', env=env)}"

    def _simulator(self) -> Answers:
        """Its symbol table is read; the library is never loaded."""
        build, home = self._build, self._build.site.places["toolkit"]
        wanted = {kernel.unit for kernel in kernels.kernels_of(build) if kernel.settings.sim}
        for unit in sorted(wanted) or build.units:
            chip, _ = platforms.chip_named(unit, home, self._seen)
            arch = chip.vector_arch or chip.cube_arch or unit
            names = {name.lower() for name in (chip.name, unit, arch, re.sub("-(vec|cube)$", "", arch))}
            folders = [path for top in _SIMULATORS for path in sorted(glob.glob(f"{glob.escape(home)}/{top}/*"))]
            paths = [f"{path}/lib/libpem_davinci.so" for path in folders if os.path.basename(path).lower() in names]
            if not (path := next(filter(os.path.isfile, paths), None)):
                expected = f"{home}/{_SIMULATORS[0]}/{chip.name.lower()}/lib/libpem_davinci.so"
                remedy = "Images build without it; to run them, install a toolkit that has the simulator."
                yield "warning" if wanted else "note", f"{unit}: there is no {expected}\n{remedy}"
                continue
            exported: dict[str, int] = {}
            with open(path, "rb") as file, contextlib.suppress(KilnError, struct.error, ValueError, IndexError):
                exported = elf.addresses(file.read(), exported=True)
            if lacking := [name for name in SIMULATOR_SYMBOLS if name not in exported]:
                yield "warning", f"{unit}: {path} does not export {', '.join(lacking)}\nInstall the toolkit again."
            else:
                yield "ok", f"{unit}: {path} exports all {len(SIMULATOR_SYMBOLS)} functions"

    def _cmake(self) -> Answers:
        patterns = (os.path.join(pattern, "**/CMakeLists.txt") for pattern in self._build.settings.project.ops)
        if not any(next(glob.iglob(pattern, recursive=True), None) for pattern in patterns):
            yield "ok", "not needed: no operator has a CMakeLists.txt"
        elif path := shutil.which("cmake"):
            yield "ok", f"{path}: {_ask(path, '--version')}"
        else:
            raise KilnError(
                "is not on PATH, and the operators have CMakeLists.txt files", remedy="Install CMake 3.16+."
            )

    def _ops(self) -> Answers:
        build = self._build
        ops = [op for op in build.selection.known_ops if build.selection.has(op)]
        targets = [target for op in ops for unit, target in op.targets.items() if unit in build.units]
        problems = dict.fromkeys(filter(None, (*(op.problem for op in ops), *(each.problem for each in targets))))
        yield from (("problem", problem) for problem in problems)
        if not problems:
            yield "ok", f"{len(ops)} selected, of {len(build.project.ops)}"

    def _opbase(self) -> Answers:
        project = self._build.project
        if project.missing_stage:
            raise KilnError(project.missing_stage)
        yield from (("warning", notice) for notice in project.notices)
        if not project.notices:
            staged = ", ".join(project.stage.values())
            yield "ok", f"{staged}, for {project.stage_pins[0]}" if project.stage_pins else "the tree does not use it"

    def _unknown_calls(self) -> Answers:
        calls = self._build.project.unknown_calls
        for name, place in calls.items():
            yield "note", f"{place}: {name}() is ignored\nIf it matters to kernels, say so in an [op.NAME] table."
        if not calls:
            yield "ok", "none is unknown"

    def _kernels(self) -> Answers:
        build, problems = self._build, dict[str, None]()
        selected = [kernel for kernel in kernels.kernels_of(build) if kernels.is_selected(build, kernel)]
        for kernel in selected:
            try:
                for part in () if kernels.is_prebuilt(build, kernel, self._seen) else kernel.parts:
                    kernels.text_of(kernel, part, self._seen)
            except KilnError as error:
                problems[str(error)] = None
        yield from (("problem", problem) for problem in problems)
        if not problems:
            yield "ok", f"{len(selected)} direct, over all units"

    def _cache(self) -> Answers:
        cache = self._build.settings.cache
        folder = existing = os.path.abspath(os.path.expanduser(cache.dir))
        while not os.path.exists(existing):
            existing = os.path.dirname(existing)
        if not os.path.isdir(existing) or not os.access(existing, os.W_OK | os.X_OK):
            raise KilnError("cannot be written", file=folder, remedy="Set cache.dir or OPKILN_CACHE_DIR.")
        free = shutil.disk_usage(existing).free
        text = f"{folder}: at most {cache.max_size}, with {free / 1e9:.1f} GB free"
        yield ("ok", text) if free >= 1e9 else ("warning", f"{text}\nFree some space, or run `opkiln cache gc`.")

    def _remote(self) -> Answers:
        """One question, and no write."""
        cache, faults = self._build.settings.cache, list[str]()
        if not cache.remote:
            yield "ok", "none is configured"
            return
        remote = Remote(
            parse_address(cache.remote), push=False, shared=False, timeout=cache.timeout, warn=faults.append
        )
        try:
            remote.has(MARKER_NAME)
            yield "ok", f"{remote.place} answers; it is {'read and pushed to' if cache.push else 'only read'}"
        except DroppedError:
            cause = "".join(faults).removesuffix("; going on without it")
            yield "warning", f"{cause}\nBuilds go on without it. Check cache.remote or OPKILN_REMOTE, and the login."

    def _jobs(self) -> Answers:
        jobs, budget, cores = default_jobs(self._build.settings), memory_budget(self._build.settings), limits.cores()
        text = f"{jobs} at once on {cores} cores, in {budget / 1e9:.1f} of {limits.memory() / 1e9:.1f} GB of memory"
        yield ("ok", text) if budget <= limits.memory() else ("warning", f"{text}\nLower build.memory in ops.toml.")
