"""The tree's own files of compile settings: the two that all ops share, and each op's key ini."""

import re
from collections.abc import Collection, Iterator

import msgspec
from msgspec import Struct

from ..engine.files import Observer
from ..errors import KilnError

FOLDER = "scripts/kernel/binary_config"
_OPTIONS, _MODES = f"{FOLDER}/ascendc_config.json", f"{FOLDER}/all_ops_impl_mode.ini"


class Entry(Struct, frozen=True):
    """One object of ascendc_config.json."""

    name: str
    compute_units: tuple[str, ...] | None = None
    auto_sync: bool | dict[str, bool] | None = None
    impl_mode: str = ""
    compile_options: dict[str, list[str]] = {}

    def applies_to(self, unit: str) -> bool:
        """A setting given for a unit by name counts even where `compute_units` forgets that unit."""
        by_unit = self.auto_sync if isinstance(self.auto_sync, dict) else {}
        return self.compute_units is None or unit in (*self.compute_units, *self.compile_options, *by_unit)


class TreeConfig(Struct, frozen=True):
    entries: dict[str, list[Entry]]  # by op type, as are the modes
    impl_modes: dict[str, list[str]]

    def near_misses(self, op_types: Collection[str]) -> Iterator[tuple[str, str]]:
        """A name that is off by case or spaces does not count, as in the tree's own build. That is seldom meant."""
        by_letters = {op_type.lower(): op_type for op_type in op_types}
        for file, names in ((_OPTIONS, self.entries), (_MODES, self.impl_modes)):
            for name in names:
                if name not in op_types and (meant := by_letters.get(name.strip().lower())) and meant not in names:
                    yield meant, f"{file}: {name!r} is no op type, so it is ignored. Did you mean {meant!r}?"


def read_tree_config(seen: Observer) -> TreeConfig:
    config = TreeConfig({}, {})
    if seen.is_file(_OPTIONS):
        for entry in decode_json(seen.text(_OPTIONS), list[Entry], _OPTIONS):
            config.entries.setdefault(entry.name, []).append(entry)
    if seen.is_file(_MODES):
        for _, op_type, modes, line in _ini_values(seen.text(_MODES), _MODES):
            if not re.fullmatch(r"[\w,\s]*", modes):
                remedy = "Write bare words with commas between them."
                raise KilnError(f"{modes!r} is not a list of impl modes", file=_MODES, line=line, remedy=remedy)
            config.impl_modes.setdefault(op_type, comma_list(modes))
    return config


def decode_json[T](text: str, kind: type[T], file: str) -> T:
    try:
        return msgspec.json.decode(text, type=kind)
    except (msgspec.MsgspecError, RecursionError) as error:
        place = re.search(r"\(byte (\d+)\)", str(error))
        line = text.encode().count(b"\n", 0, int(place[1])) + 1 if place else None
        raise KilnError(str(error), file=file, line=line, remedy="Correct the JSON.") from None


def comma_list(text: str) -> list[str]:
    return [word for part in text.split(",") if (word := part.strip())]


def read_key_mode(seen: Observer, path: str, op_type: str, unit: str) -> int | None:
    """The unit's own line beats `default`."""
    if not seen.is_file(path):
        return 0
    values = {
        key.lower(): (value, line)
        for section, key, value, line in _ini_values(seen.text(path), path)
        if section.lower() == op_type.lower() and value
    }
    value, line = values.get(unit) or values.get("default") or ("0", 0)
    return parse_key_mode(value, path, line)


def parse_key_mode(word: str, file: str, line: int) -> int | None:
    if word.lower() == "none":
        return None
    if word not in ("0", "1", "2"):
        raise KilnError(f"{word!r} is not a simplified key mode", file=file, line=line, remedy="Use 0, 1, 2 or None.")
    return int(word)


def _ini_values(text: str, file: str) -> Iterator[tuple[str, str, str, int]]:
    """Section, key, value and line. configparser keeps no lines, and takes longer to set up than this to finish."""
    section = ""
    for number, whole in enumerate(text.split("\n"), 1):
        line = whole.partition(";")[0].partition("#")[0].strip()
        if line.startswith("[") and line.endswith("]"):
            section = line[1:-1].strip()
        elif "=" in line:
            key, _, value = line.partition("=")
            yield section, key.strip(), value.strip(), number
        elif line:
            remedy = "Write `[Type]`, `key=value` or `; a comment`."
            raise KilnError(f"cannot read {line[:40]!r}", file=file, line=number, remedy=remedy)
