"""`opkiln socs`: the chips, from our own table and from an installed toolkit's platform files."""

import os

import msgspec

from ..engine.files import Files, Observer
from ..errors import KilnError
from ..project import chips, ops_toml
from ..project.chips import Chip
from ..project.request import option
from .base import KilnCommand, Options
lazy from ..toolchains.cann import platforms, toolkit

_UNKNOWN = "-"


class Socs(KilnCommand):
    doc_purpose = "list the chips, or describe one: cores, memories, compiler arch and data paths"
    doc_usage = "[NAME]"
    doc_description = "NAME is a chip or a compute unit. An installed toolkit's platform files take precedence."
    cmd_options = (option("json", "print JSON; sizes are in bytes"),)
    selects = False

    def execute(self, options: Options, arguments: list[str]) -> int:
        if len(arguments) > 1:
            raise KilnError("socs takes one name at most")
        seen = Observer(Files())
        home = _toolkit(seen)
        known = {name: os.path.basename(path)[:-4] for name, path in platforms.files(home, seen).items()}
        known |= {name: chip.name for name, chip in chips.chips().items()}
        found = [platforms.chip_named(name, home, seen) for name in arguments or sorted(known.values(), key=str.lower)]
        if options["json"]:
            rows = [msgspec.to_builtins(chip) | {"flags": chip.flags, "platform_file": file} for chip, file in found]
            print(msgspec.json.format(msgspec.json.encode(rows[0] if arguments else rows)).decode())
        elif arguments:
            print(_details(*found[0]))
        else:
            print(_overview([chip for chip, _ in found]))
            print(f"\n`opkiln socs NAME` says more.{f' Platform files: {home}' * any(file for _, file in found)}")
        return 0


def _toolkit(seen: Observer) -> str:
    """That of the tree, if this is one."""
    file = os.path.join(root := ops_toml.find_root("."), "ops.toml")
    configured = ops_toml.load(file).build.toolkit if os.path.isfile(file) else None
    return toolkit.find_home(configured and os.path.join(root, os.path.expanduser(configured)), dict(os.environ), seen)


def _overview(listed: list[Chip]) -> str:
    memories = ("UB", "L1", "L2")
    rows: list[tuple[object, ...]] = [("chip", "unit", "cube", "vector", "MHz", *memories, "cube arch", "vector arch")]
    for chip in listed:
        cores, sizes = (chip.cube_cores, chip.vector_cores), (_size(chip.memories.get(name)) for name in memories)
        rows.append((chip.name, _unit(chip), *cores, chip.mhz, *sizes, chip.cube_arch, chip.vector_arch))
    return _table(rows)


def _details(chip: Chip, file: str | None) -> str:
    text = _table(
        [
            ("chip", chip.name),
            ("unit", _unit(chip)),
            ("cube cores", chip.cube_cores),
            ("vector cores", chip.vector_cores),
            ("MHz", chip.mhz),
            *((name, _size(size)) for name, size in chip.memories.items()),
            ("cube arch", chip.cube_arch),
            ("vector arch", chip.vector_arch),
            ("ccec flags", " ".join(chip.flags)),
            ("source", file or "opkiln's table"),
        ]
    )
    paths = [(path.source, path.target, path.pipe, path.bandwidth) for path in chip.paths]
    return f"{text}\n\n{_table([('from', 'to', 'pipe', 'theoretical bandwidth'), *paths])}" if paths else text


def _unit(chip: Chip) -> str | None:
    return chip.unit if chip.unit in chips.UNITS else None


def _size(size: int | None) -> str | None:
    if size is None:
        return None
    return f"{size / 2**20:g} MiB" if size >= 2**20 else f"{size / 2**10:g} KiB"


def _table(rows: list[tuple[object, ...]]) -> str:
    cells = [[_UNKNOWN if value is None else str(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells)
