"""Join the parts of a split build: check them all, put their results in the cache, and build without compiling."""

import contextlib
import glob
import os
import re
from collections.abc import Callable, Iterator

import msgspec
from msgspec import Struct

from ...cache import entries
from ...cache.cache import Miss
from ...cache.entries import DamageError, Result
from ...engine.files import Facts, Observer
from ...engine.sandbox import Job, Ran
from ...errors import KilnError
from .. import running
from ..build import Build
from . import parts
from .parts import Carried, Part

_DESCRIPTION = re.compile(r"[0-9]+-of-[0-9]+\.json")
_AGAIN = "Run that job again."
_ALIKE = "Build every part, and merge, from the same sources, with the same flags and the same toolkit."


class Found(Struct, frozen=True):
    label: str  # the folder as the user named it
    folder: str
    part: Part

    def error(self, cause: str, remedy: str) -> KilnError:
        return KilnError(f"part {self.part.number}/{self.part.count} {cause}", file=self.label, remedy=remedy)


def find(label: str, path: str) -> list[Found]:
    """The parts in a build folder, or in the `part` folder of one. Several may have been unpacked over each other."""
    if not os.path.isdir(path):
        raise KilnError("there is no such folder", file=label)
    folder = inner if os.path.isdir(inner := f"{path}/{parts.FOLDER}") else path
    if not (names := sorted(filter(_DESCRIPTION.fullmatch, os.listdir(folder)))):
        remedy = "Its job failed or was stopped, or this is not the build folder of `doit binary --split I/N`."
        raise KilnError("holds no finished part", file=label, remedy=remedy)
    found = []
    for name in names:
        try:
            part = msgspec.json.decode(_read(f"{folder}/{name}"), type=Part)
        except msgspec.DecodeError, UnicodeDecodeError, DamageError:
            part = None
        if not part or part != part.checksummed() or not 1 <= part.number <= part.count:
            raise KilnError(f"{name} is damaged, or is from another version of opkiln", file=label, remedy=_AGAIN)
        found.append(Found(label, folder, part))
    return found


def take_in(build: Build, found: list[Found]) -> None:
    """Refuse parts that do not add up to this build; else put all that they carry in the cache."""
    build.site.identity(build.toolchain.driver)
    build.cache = cache = build.cache or parts.passing_cache(build)
    _check_numbers(found)
    identity = parts.identity(build)
    for each in found:
        theirs = each.part.identity
        differing = (f"{name} differs" for name in identity | theirs if identity.get(name) != theirs.get(name))
        if difference := next(differing, "") or build.records.first_broken(each.part.sources):
            raise each.error(f"is of another build: {difference}", _ALIKE)
    for each in found:
        if each.part.deal != found[0].part.deal:
            raise each.error(f"is of another build: it was not split like {found[0].label}", _ALIKE)
        for carried, reads, outside, _ in _results(each):
            difference = build.tree.differs(reads, Observer(build.files))
            if difference := difference or build.executor.outside_differs(carried.candidate.outside, outside):
                raise each.error(f"is of another build: {difference}", _ALIKE)
    for each in found:  # read again, since they may not fit in memory
        for carried, reads, outside, result in _results(each):
            cache.store(carried.key, reads, outside, result)
            if isinstance(cache.has(carried.key, lambda reads: "", lambda name, facts: ""), Miss):
                raise KilnError(f"the cache did not keep {carried.step}", remedy="Mend it, or use --no-cache.")


def restore(build: Build, found: list[Found], reporter: object) -> int:
    """An ordinary `binary`, with nowhere to compile a kernel. Gives the exit status."""
    build.workplace = _Nowhere()
    # A part that was unpacked into this build folder has come without its modes, and without the record of its files.
    own = os.path.realpath(f"{build.paths.build}/{parts.FOLDER}")
    unpacked_here = any(os.path.realpath(each.folder) == own for each in found)
    if unpacked_here:
        for script in glob.glob(f"{glob.escape(build.paths.build)}/binary/*/gen/*/*.sh"):
            if not (mode := os.stat(script).st_mode) & 0o100:
                os.chmod(script, mode | (mode & 0o444) >> 2)
    run, status = running.Run(build), 3
    tasks = run.tasks(["binary"])
    try:
        status = running.execute_alone(build, tasks, "binary", reporter)
    finally:
        run.finish(succeeded=not status)
    if unpacked_here and not status:
        _remove_parts(own)
    return status


def _remove_parts(folder: str) -> None:
    with contextlib.suppress(OSError):  # it is gone if this folder's own build made it
        for name in os.listdir(folder):
            if entries.is_digest(name) or _DESCRIPTION.fullmatch(name):
                os.unlink(f"{folder}/{name}")
        os.rmdir(folder)


class _Nowhere:
    jobs = os.process_cpu_count() or 1

    def run(self, name: str, job: Callable[[], Job], priority: float, memory: int) -> Ran:
        raise KilnError(f"no part holds {name} as this tree would compile it", remedy=_ALIKE)

    def turn_away(self) -> None:
        pass

    def close(self) -> None:
        pass


def _check_numbers(found: list[Found]) -> None:
    first, by_number = found[0], dict[int, Found]()
    for each in found:
        if each.part.count != first.part.count:
            cause = f"is of another split than {first.label}, which is one of {first.part.count} parts"
            raise each.error(cause, "Give every job the same N in --split I/N.")
        if (other := by_number.setdefault(each.part.number, each)) is not each:
            raise each.error(f"is repeated: {other.label} holds it too", "Name each part once.")
    count = first.part.count
    if len(by_number) < count:
        numbers = range(1, min(count, len(by_number) + 20) + 1)
        missing = [f"{number}/{count}" for number in numbers if number not in by_number]
        listed = ", ".join(missing) + ", ..." * (len(missing) < count - len(by_number))
        cause = f"parts {listed} are missing" if len(missing) > 1 else f"part {listed} is missing"
        raise KilnError(cause, remedy="Name the build folder of every job.")


def _results(found: Found) -> Iterator[tuple[Carried, Facts, Facts, Result]]:
    """Each result, with what it read inside the tree and outside it. The cache's decoder checks the files' names."""
    outsides: dict[str, Facts] = {}
    for bundle in found.part.bundles:
        with _blob(found, bundle) as packed:
            for carried in msgspec.msgpack.decode(packed, type=list[Carried]):
                result = entries.decode_result(carried.body, entries.list_name(carried.key), carried.candidate)
                if (name := carried.candidate.outside) not in outsides:
                    with _blob(found, name) as body:
                        outsides[name] = entries.decode_outside(body, name)
                yield carried, entries.unpack_facts(carried.candidate.reads), outsides[name], result


@contextlib.contextmanager
def _blob(found: Found, name: str) -> Iterator[bytes]:
    if not entries.is_digest(name):
        raise found.error("is damaged: it names a file outside its folder", _AGAIN)
    try:
        entries.check_digest(body := _read(f"{found.folder}/{name}"), name)
        yield body
    except FileNotFoundError:
        raise found.error(f"is incomplete: it lacks the file {name}", "Hand over all of its `part` folder.") from None
    except (DamageError, msgspec.DecodeError, UnicodeDecodeError) as error:
        cause = error if isinstance(error, DamageError) else entries.CORRUPT
        raise found.error(f"cannot be used: its file {name} {cause}", _AGAIN) from None


def _read(path: str) -> bytes:
    if os.path.exists(path) and not os.path.isfile(path):
        raise DamageError(entries.CORRUPT)
    with open(path, "rb") as file:
        return file.read()
