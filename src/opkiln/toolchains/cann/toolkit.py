"""Find the CANN toolkit, and know it by content. Warm, that costs one `stat` per tool and per header folder."""

import os
import sys

from ...engine import digest
from ...engine.actions import Site
from ...engine.files import Observer
from ...engine.records import Records
from ...errors import KilnError
from .. import programs

ARCH = f"{os.uname().machine}-linux"
HEADER_FOLDERS = ("include", "pkg_inc", f"{ARCH}/asc", f"{ARCH}/tikcpp", f"{ARCH}/ascendc/include")
LIBRARIES = ("exe_graph", "register", "c_sec", "tiling_api")  # that definitions link with
TILING_LIBRARIES = (  # in the order of their link; a toolkit has only some of them
    *("register", "rt2_registry", "tiling_api", "exe_graph", "nnopbase", "graph", "platform"),
    *("c_sec", "unified_dlog", "ascendalog", "mmpa"),
)
DRIVER_TOOLS = ("asc_opc", "bisheng", "ld.lld", "llvm-objcopy", "llvm-objdump", "python3", "toolkit data", "headers")

_PROGRAM_FOLDERS = (f"{ARCH}/bin", "bin", *(f"{part}/ccec_compiler/bin" for part in (ARCH, "compiler", "tools")))
_PROGRAMS = ("asc_opc", "bisheng", "ccec", "ld.lld", "llvm-objcopy", "llvm-objdump")
_PACKAGES = ("asc_opc_tool", "asc_op_compile_base")
_DATA_FILES = (
    *("compiler/version.info", "share/info/asc-devkit/version.info", "include/version/asc_devkit_version.h"),
    "lib64/libregister.so",
)
_NO_DRIVER = "Install a toolkit that has it: CANN 9.1 does, and 8.1.RC1 has only the older opc."
_DATA_FOLDERS = (f"{ARCH}/data/platform_config", "tools/mssanitizer/lib64")


def find(configured: str | None, environment: dict[str, str], records: Records) -> Site:
    home = records.remember(
        "memo:toolkit_home",
        {"ops.toml": configured, "the environment": environment},
        str,
        lambda seen: find_home(configured, environment, seen),
    )
    # A link such as `latest` can be pointed elsewhere.
    real_home = home and os.path.realpath(home)
    inputs = {"the toolkit": (home, real_home), "the environment": environment, "python": sys.prefix}
    return records.remember("memo:toolkit", inputs, Site, lambda seen: _survey(home, real_home, environment, seen))


def find_home(configured: str | None, environment: dict[str, str], seen: Observer) -> str:
    if named := environment.get("ASCEND_HOME_PATH") or configured:
        return os.path.abspath(os.path.expanduser(named))
    if driver := programs.which("asc_opc", programs.search_path(environment), seen):
        return os.path.dirname(os.path.dirname(os.path.realpath(os.path.dirname(driver))))
    parents = ["/usr/local/Ascend", f"{environment.get('HOME', '')}/Ascend"]
    folders = (f"{parent}/{name}" for parent in parents for name in ("cann", "ascend-toolkit/latest", "latest"))
    return next((folder for folder in folders if seen.is_folder(folder)), "")


def _survey(home: str, real_home: str, environment: dict[str, str], seen: Observer) -> Site:
    if not home or not seen.is_folder(home):
        cause = "there is no such CANN toolkit" if home else "no CANN toolkit was found"
        remedy = (
            'Source its set_env.sh, or set toolkit in ops.toml; toolchain = "host" there builds for the CPU instead.'
        )
        message = str(KilnError(cause, file=home or "ops.toml", remedy=remedy))
        return Site(missing=dict.fromkeys((*_PROGRAMS, *DRIVER_TOOLS, "op_build"), message))
    home = real_home
    folders = [f"{home}/{folder}" for folder in _PROGRAM_FOLDERS] + _without_our_python(environment)
    paths = {name: programs.which(name, folders, seen) for name in _PROGRAMS}
    paths["op_build"] = programs.which(f"{home}/tools/opbuild/op_build", (), seen)
    tools = {name: programs.identity([path], seen) for name, path in paths.items()}
    missing = {
        name: str(KilnError(f"this toolkit has no {name}", file=home, remedy=remedy))
        for name, remedy in (("asc_opc", _NO_DRIVER), ("ccec", ""), ("op_build", ""))
        if not paths[name]
    }

    packages = [
        path for name in _PACKAGES for path in programs.files_below(f"{home}/python/site-packages/{name}", seen)
    ]
    tools["asc_opc"] = _named_identity([paths["asc_opc"] or "", *packages], home, seen)
    data = [path for folder in _DATA_FOLDERS for path in programs.files_below(f"{home}/{folder}", seen)]
    tools["toolkit data"] = _named_identity([*(f"{home}/{path}" for path in _DATA_FILES), *data], home, seen)
    # Their content is known from depfiles; their names are here because a new header can hide another.
    tools["headers"] = digest.of_value([seen.walk(f"{home}/{folder}") for folder in HEADER_FOLDERS])
    for name in dict.fromkeys((*LIBRARIES, *TILING_LIBRARIES)):
        library = next(filter(seen.is_file, (f"{home}/lib64/lib{name}.{kind}" for kind in ("so", "a"))), None)
        tools |= {f"lib{name}": programs.identity([library], seen)} if library else {}
    # By version alone: no two machines have the same build of it, and it only passes text along.
    python = programs.which(environment.get("HI_PYTHON") or "python3", folders, seen) or "python3"
    tools["python3"] = os.path.basename(os.path.realpath(python))

    env = {
        "ASCEND_HOME_PATH": home,
        "PATH": os.pathsep.join(folders),
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, [f"{home}/lib64", environment.get("LD_LIBRARY_PATH")])),
        "PYTHONPATH": f"{home}/python/site-packages",
        "HI_PYTHON": python,
        "LANG": "C.UTF-8",
        **{name: environment[name] for name in ("HOME",) if name in environment},
    }
    places = {name: path for name, path in paths.items() if path and name in ("asc_opc", "ccec", "op_build")}
    places |= {"toolkit": home, "python3": python, "opp": environment.get("ASCEND_OPP_PATH") or f"{home}/opp"}
    return Site(places, tools, missing, env, programs.measured_files(seen))


def _named_identity(paths: list[str], home: str, seen: Observer) -> str:
    names = [path.removeprefix(home) if path.startswith(f"{home}/") else "" for path in paths]
    return digest.of_value((names, programs.identity(paths, seen)))


def _without_our_python(environment: dict[str, str]) -> list[str]:
    """The vendor's tools run under the vendor's Python, even while opkiln's own environment is active."""
    folders = programs.search_path(environment)
    ours = os.path.join(sys.prefix, "bin") if sys.prefix != sys.base_prefix else ""
    return sorted(folders, key=lambda folder: folder == ours)
