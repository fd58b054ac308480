"""A build's records in a form that means the same on every machine, and the differences between two such."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import cache

import msgspec
from msgspec import Struct

from ...engine import digest, journal, reasons
from ...engine.actions import Site
from ...engine.database import Database
from ...engine.files import ABSENT, ASSUMED, SOME_FILE, SOME_FOLDER, Facts, Files
from ...engine.records import Records, change_of
from ...errors import KilnError
from ..build import TOOL_PLACES
from ..paths import Paths

FORMAT = "opkiln records 1"
_ONLY_LOOKED_FOR = (ABSENT, SOME_FILE, SOME_FOLDER)


class SavedShard(Struct, frozen=True):
    inputs: dict[str, str]
    reads: tuple[str, ...]  # names in Saved.file_sets: the tree's files, then those outside it
    outputs: str  # one digest


class Saved(Struct, frozen=True):
    format: str
    shards: dict[str, SavedShard]
    file_sets: dict[str, Facts]  # each kept once, as most shards read the same files


class Compared(Struct, frozen=True):
    name: str
    state: str  # same, different, only_here or only_there
    differences: tuple[str, ...] = ()


def shard_names(records: Records) -> list[str]:
    return [name for name in records.names("compile") if name.count(":") == 3] + records.names("kernel")


def read(records: Records, paths: Paths, wanted: Callable[[str], bool]) -> Saved:
    if (last := journal.load(paths.journal)) is None:
        raise KilnError("no build has run in this folder", file=paths.build, remedy="Run `doit binary` first.")
    tools, staged = Site(last.places), Site(last.mounts)
    saved = Saved(FORMAT, {}, {})

    def keep(facts: Facts) -> str:
        saved.file_sets[name := digest.of_value(facts)] = facts
        return name

    @cache
    def source_name(path: str) -> str:
        """Empty for anything but a source: what matters of the rest is among the inputs."""
        if (name := staged.name_of(f"{path}/")).startswith("<"):
            return name.removesuffix("/")
        return "" if tools.name_of(path).startswith(("<", "/", ASSUMED)) else path

    @cache
    def outside(name: str) -> str:
        record = records.get(name)
        return keep({tools.name_of(path): fact for path, fact in record.facts.items()} if record else {})

    for name in filter(wanted, shard_names(records)):
        if record := records.get(name):
            inputs = {key: value for key, value in record.inputs.items() if key != TOOL_PLACES}
            sources = keep({source_name(path): fact for path, fact in record.facts.items() if source_name(path)})
            outputs = digest.of_value(sorted(record.outputs.values()))
            saved.shards[name] = SavedShard(inputs, (sources, *map(outside, records.needs(name))), outputs)
    return saved


def load(path: str, wanted: Callable[[str], bool]) -> Saved:
    """From a file that `explain --save` wrote, or from a build folder."""
    if os.path.isdir(path):
        return _from_folder(Paths(path), wanted)
    remedy = "Give a build folder, or a file that this version's `opkiln explain --save` wrote."
    try:
        with open(path, encoding="utf-8-sig") as file:
            saved = msgspec.json.decode(file.read(), type=Saved)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise KilnError(f"holds no build's records: {error}", file=path, remedy=remedy) from None
    if saved.format != FORMAT:
        raise KilnError(f"has the format {saved.format!r}, not {FORMAT!r}", file=path, remedy=remedy)
    if any(name not in saved.file_sets for shard in saved.shards.values() for name in shard.reads):
        raise KilnError("lacks a list of files that it refers to", file=path, remedy=remedy)
    return Saved(FORMAT, {name: shard for name, shard in saved.shards.items() if wanted(name)}, saved.file_sets)


def _from_folder(paths: Paths, wanted: Callable[[str], bool]) -> Saved:
    """A copy is opened, because opening takes a lock and writes, and that folder is not ours."""

    def refuse(warning: str) -> None:
        raise KilnError("its state is damaged, or from another version of opkiln", file=paths.build)

    with tempfile.TemporaryDirectory() as copy:
        for name in ("state.db", "state.db-wal"):
            with suppress(FileNotFoundError):
                shutil.copyfile(f"{paths.state}/{name}", f"{copy}/{name}")
        with closing(Database(copy, refuse)) as database:
            return read(Records(database, Files()), paths, wanted)


def compare(here: Saved, there: Saved) -> Iterator[Compared]:
    """Differences are worded as changes from `there` to `here`."""

    @cache
    def files_differ(ours: tuple[str, ...], theirs: tuple[str, ...]) -> list[str]:
        return _file_changes(_joined(there, theirs), _joined(here, ours))

    for name in sorted(here.shards.keys() | there.shards.keys()):
        ours, theirs = here.shards.get(name), there.shards.get(name)
        if not ours or not theirs:
            yield Compared(name, "only_here" if ours else "only_there")
            continue
        found = reasons.changes(theirs.inputs, ours.inputs) + files_differ(ours.reads, theirs.reads)
        if not found and ours.outputs != theirs.outputs:
            found = ["the outputs differ although the inputs do not: the compile is not reproducible"]
        yield Compared(name, "different" if found else "same", tuple(found))


def _joined(saved: Saved, names: tuple[str, ...]) -> Facts:
    return {path: fact for name in names for path, fact in saved.file_sets[name].items()}


def _file_changes(old: Facts, new: Facts) -> list[str]:
    """That one compile read a file which the other did not is mostly a consequence, so it is said only if alone."""
    changed, one_sided = [], []
    for path in sorted(old.keys() | new.keys()):
        before, now = old.get(path, SOME_FILE), new.get(path, SOME_FILE)
        if before == now:
            continue
        if path in old and path in new and (ABSENT in (before, now) or SOME_FILE not in (before, now)):
            kind = ABSENT if now == ABSENT else SOME_FOLDER if now.startswith("/") else SOME_FILE
            changed.append(change_of(path, before, kind))
        elif not {before, now} <= {*_ONLY_LOOKED_FOR}:
            one_sided.append(f"{path} was read only {'here' if before in _ONLY_LOOKED_FOR else 'there'}")
    return changed or one_sided
