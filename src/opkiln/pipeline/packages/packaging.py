"""The package as an archive: the same bytes wherever, whenever and by whomever it is made."""

import contextlib
import os
lazy import gzip
lazy import io
lazy import tarfile

from ...engine.files import Observer
from ...engine.records import Inputs
from ...engine.steps import Made
from ...formats import index
from ...project.request import Request
from .. import selection
from ..build import Build
from . import contents
from .contents import Layout, Members
lazy from ...engine.outputs import Spooled

STEP = "package"
ARCHIVE = "package/kernels.tar.gz"  # below the build folder

_DATE = 946684800  # the year 2000: tar warns of times near 1970


def prepare(build: Build) -> None:
    """Before anything is compiled. An archive that is not current goes now, so that no failure can leave it behind."""
    current = False
    try:
        contents.refuse_unfit(build, "package")
        current = not build.scheduler.why(STEP)
    finally:
        if not current:
            build.scheduler.discard(STEP)


def inputs(build: Build) -> Inputs:
    """A run that does not ask for the archive judges it by the selection that it was made for."""
    scheduler, asked = build.scheduler, _asked(build.request)
    if STEP not in build.request.tasks and build.records.has(STEP):
        asked = build.records.value(STEP, Request)
    names = selection.select_ops(build.project, asked, build.settings.kernel)
    ops = [op for op in build.project.ops.values() if op.name in names]
    units = asked.units or build.settings.project.units
    described = [f"op_info:{op.name}" for op in ops]
    compiled = [f"compile:{unit}:{op.name}" for unit in units for op in ops]
    places = contents.staged_places(build, ops)
    return {
        "the layout": _layout(build, asked),
        "the selection": (sorted(names), units, build.request.experimental),
        "an op's settings": [(op.staged_as, [op.targets.get(unit) for unit in units]) for op in ops],
        "a definition": scheduler.current(filter(scheduler.steps.__contains__, described)),
        "a kernel": scheduler.current(filter(scheduler.steps.__contains__, compiled)),
        "the set of sources": {name: build.outputs.of(name) for name in scheduler.current(map(_copy_step, places))},
    }


def pack(build: Build) -> Made:
    asked, seen = _asked(build.request), Observer(build.files)
    layout = _layout(build, asked)
    found = contents.gather(build, layout, seen, build.selection.units)
    members = dict(found.members)
    for unit, sections in found.sections.items():
        members |= contents.unit_files(layout, unit, sections, index.render(found.summaries[unit])[0])
    spool = f"{build.paths.state}/packing"
    try:
        _write_archive(spool, layout.root, members, seen)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(spool)
        raise
    return Made({f"{build.paths.build}/{ARCHIVE}": Spooled(spool)}, asked, seen.facts)


def _asked(request: Request) -> Request:
    """Only what chooses the members."""
    return Request(
        request.units, request.ops, experimental=request.experimental, vendor=request.vendor, only=request.only
    )


def _layout(build: Build, asked: Request) -> Layout:
    is_custom = asked.is_custom or not build.project.name
    return (contents.custom_layout if is_custom else contents.built_in_layout)(build.project)


def _copy_step(place: str) -> str:
    return f"copy_src:{place}"


def _write_archive(path: str, root: str, members: Members, seen: Observer) -> None:
    """Without entries for folders, so that unpacking it changes the rights of none that exists."""
    with (
        open(path, "wb") as file,
        gzip.GzipFile("", "wb", 6, file, mtime=0) as compressed,
        tarfile.open(fileobj=compressed, mode="w", format=tarfile.PAX_FORMAT, encoding="utf-8") as archive,
    ):
        for name, member in sorted(members.items()):
            data = member if isinstance(member, bytes) else seen.read(member)
            entry = tarfile.TarInfo(f"{root}/{name}")
            entry.size, entry.mtime, entry.mode = len(data), _DATE, 0o644
            archive.addfile(entry, io.BytesIO(data))
