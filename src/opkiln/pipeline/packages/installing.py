"""Put the selection into a vendor's folder, with new host libraries if those there would not fit."""

import os
import shlex
import subprocess
from collections.abc import Iterable

from msgspec import Struct

from ...engine.files import Stamps
from ...errors import KilnError
from ...project.request import Variant
from ..build import Build
from . import contents, installed, swapping
from .contents import Layout, Members
from .installed import SET_ENV, Installed
from .pairing import RECEIPT, Pair, Pairing
from .swapping import Entry


class HostBuild(Struct, frozen=True):
    """One run of the tree's own build of its host libraries."""

    command: str
    reason: str
    ops: tuple[str, ...]  # that the libraries must serve
    units: tuple[str, ...]
    vendor: str
    scratch: str  # the command installs there
    folder: str  # and so makes this vendor's folder
    stamps: dict[str, int]

    def run(self) -> None:
        """The build folder must not be held, because the command may call opkiln."""
        swapping.remove(self.scratch)
        os.makedirs(self.scratch)
        env = {
            "OPKILN_OPS": ",".join(self.ops),
            "OPKILN_SOC": ",".join(self.units),
            "OPKILN_VENDOR": self.vendor,
            "OPKILN_PREFIX": self.scratch,
        }
        status = subprocess.run(self.command, shell=True, env=os.environ | env, stdin=subprocess.DEVNULL).returncode
        if status:
            raise KilnError(f"the host build failed with status {status}, so nothing was installed: {self.command}")


class Widen(Struct, frozen=True):
    """New host libraries would not fit these installed ops' kernels, so they have to be installed too."""

    reason: str
    ops: tuple[str, ...]
    units: tuple[str, ...]


class Done(Struct, frozen=True):
    lines: list[str]


def is_current(build: Build) -> bool:
    scheduler = build.scheduler
    scheduler.asked |= scheduler.closure(["binary"])
    return not any(map(scheduler.why, ("op_info", "copy_src", "op_config")))


def install(build: Build, prefix: str | None, command: str | None, ran: HostBuild | None) -> Done | Widen | HostBuild:
    """Install, or else say what has to come first. `ran` is a host build that has just ended."""
    opp, vendor = build.site.places["opp"], contents.vendor_folder(build.project)
    vendors, layout = f"{prefix or opp}/vendors", contents.custom_layout(build.project)
    with swapping.held(vendors):
        present = Installed(f"{vendors}/{vendor}", layout)
        pairing = Pairing(build, present)
        entries: dict[str, Entry] = present.with_selection(build)
        libraries, pairs = present.libraries, pairing.selected
        if reason := ran.reason if ran else _why_host_build(pairing, present, command):
            if not command:
                raise _refusal(build, pairing, present, reason, prefix)
            pairs = pairs | pairing.others
            if unfit := [pair for pair, op in pairing.others.items() if pairing.why_unpaired(pair, op)]:
                return _widen(build, unfit)
            if not ran or not all(unit in ran.units and op in ran.ops for unit, op in pairs):
                scratch = os.path.abspath(f"{build.paths.state}/host")
                ops, units = _ops_and_units(pairs)
                folder, stamps = f"{scratch}/vendors/{vendor}", pairing.stamps(pairs)
                return HostBuild(command, reason, ops, units, build.project.vendor, scratch, folder, stamps)
            new = _result_of(ran, layout, pairing.stamps(pairs))
            libraries = new.libraries
            entries = {name: entry for name, entry in entries.items() if not present.is_library(name)}
            entries |= {name: file for name, file in new.host_files().items() if not _names_its_place(name)}
        elif not libraries:
            build.warn(
                f"{present.folder} has no host libraries, without which no operator runs; see host_build in [install]"
            )
        ours: Members = {RECEIPT: pairing.receipt(pairs, libraries).render()} if libraries else {}
        in_toolkit = os.path.realpath(prefix or opp) == os.path.realpath(opp)
        ours |= {} if in_toolkit else {SET_ENV: installed.set_env_script(present.folder)}
        written, removed = present.become(entries | present.entries(build, ours))
        if in_toolkit or os.path.exists(f"{vendors}/config.ini"):
            installed.put_first(vendors, vendor)
    if ran:
        swapping.remove(ran.scratch)
    if not (written or removed):
        return Done([f"{present.folder} is up to date."])
    lines = [f"Installed into {present.folder}: {written} file{'s' * (written != 1)} written, {removed} removed."]
    if not in_toolkit and SET_ENV not in present.files:
        lines.append(f"To use it: source {shlex.quote(f'{present.folder}/{SET_ENV}')}")
    elif libraries and not present.libraries and in_toolkit:
        lines.append(f"To call it through aclnn, add {present.folder}/op_api/lib to LD_LIBRARY_PATH.")
    return Done(lines)


def _why_host_build(pairing: Pairing, present: Installed, command: str | None) -> str:
    if not present.libraries:
        return "there are none yet" if command else pairing.why_built_in_would_serve()
    return next(filter(None, (pairing.why_unpaired(pair, op) for pair, op in pairing.selected.items())), "")


def _ops_and_units(pairs: Iterable[Pair]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    units, ops = zip(*pairs, strict=True)
    return tuple(sorted(set(ops))), tuple(sorted(set(units)))


def _widen(build: Build, unfit: list[Pair]) -> Widen:
    ops, units = _ops_and_units(unfit)
    request = build.request
    reason = f"new host libraries need new kernels of {', '.join(ops)} too"
    if request.dtypes or request.variant != Variant():
        cause = f"{reason}, which these flags would make partial"
        raise KilnError(cause, remedy="Install once without the dtype, tiling key and debug flags.")
    return Widen(
        reason, tuple(sorted({*ops, *build.selection.ops})), tuple(dict.fromkeys((*build.selection.units, *units)))
    )


def _result_of(ran: HostBuild, layout: Layout, stamps: dict[str, int]) -> Installed:
    now = Stamps()
    for path in sorted({*stamps, *ran.stamps}):
        if path not in stamps or ran.stamps.get(path) != now[path]:
            cause = "changed during the host build, so nothing was installed"
            raise KilnError(cause, file=path, remedy="Install again.")
    for folder in (ran.folder, f"{ran.scratch}/{layout.root}"):  # as an installer leaves it, or `cmake --install`
        if (new := Installed(folder, layout)).libraries:
            return new
    cause = f"the host build left no library in $OPKILN_PREFIX{ran.folder.removeprefix(ran.scratch)}"
    raise KilnError(cause, remedy='End its command with the installer, and --install-path="$OPKILN_PREFIX".')


def _names_its_place(name: str) -> bool:
    """Scripts that an installer writes hold the folder that it installed into."""
    return name == RECEIPT or name.startswith(("bin/set_env", "scripts/"))


def _refusal(build: Build, pairing: Pairing, present: Installed, reason: str, prefix: str | None) -> KilnError:
    ops, units = _ops_and_units(pairing.selected | pairing.others)
    command = "bash build.sh && build_out/*.run"
    if not os.path.exists("build.sh"):
        command = "cmake -B build_out && cmake --build build_out --target binary package && build_out/*.run"
    elif build.project.name:
        flags = [f"--soc={','.join(units)}", f"--vendor_name={build.project.vendor}", f"--ops={','.join(ops)}"]
        flags += ["--experimental"] * build.request.experimental
        command = f"bash build.sh --pkg {shlex.join(flags)} && build_out/*.run"
    command += f" --install-path={shlex.quote(prefix)}" if prefix else ""
    remedy = (
        f"Build and install them first: {command}\n"
        "  Or let opkiln do that whenever it is needed: set host_build in the [install] table of ops.toml."
    )
    return KilnError(f"its host libraries do not fit these kernels: {reason}", file=present.folder, remedy=remedy)
