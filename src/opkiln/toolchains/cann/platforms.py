"""An installed toolkit's platform files, which take precedence over our own chip table."""

from ...engine.files import Observer
from ...errors import KilnError
from ...project import chips
from ...project.chips import Chip
from .toolkit import ARCH

_FOLDERS = (f"{ARCH}/data/platform_config", "compiler/data/platform_config")


def files(home: str, seen: Observer) -> dict[str, str]:
    """Each chip's file, by the chip's name in lower case. No toolkit has none."""
    folder = next(filter(seen.is_folder, (f"{home}/{folder}" for folder in _FOLDERS if home)), None)
    names = seen.listing(folder) if folder else ()
    return {name[:-4].lower(): f"{folder}/{name}" for name in names if name.endswith(".ini")}


def chip_named(word: str, home: str, seen: Observer) -> tuple[Chip, str | None]:
    """A chip, or a unit's default one, and the file that describes it, if there is one."""
    installed = files(home, seen)
    try:
        chip = chips.chip_named(word)
    except KilnError:
        if word.lower() not in installed:
            raise
        chip = Chip(word, "", None, None, None, None, None, {}, ())
    path = installed.get(chip.name.lower())
    return (chips.with_platform_file(chip, seen.text(path), path) if path else chip), path
