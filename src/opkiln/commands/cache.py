"""`opkiln cache`: measure, prune and check the local cache, and name it for CI."""

import json
import os
from contextlib import chdir, suppress

import msgspec

from ..errors import KilnError, nearest
from ..project import ops_toml, settings
from ..project.request import option
from .base import KilnCommand, Options
lazy from ..cache import maintenance
lazy from ..pipeline import running
lazy from ..pipeline.impact import cache_key
lazy from ..toolchains.cann import launcher, run_store

_OWN_OPTIONS = {"stats": ("json",), "gc": ("max_size", "keep_builds"), "verify": (), "key": ("prefix",)}


class Cache(KilnCommand):
    doc_purpose = "count, prune or check the local cache, or print its key for CI"
    doc_usage = "stats [--json] | gc [--max-size S] [--keep-builds N] | verify | key [--prefix]"
    cmd_options = (
        option("json", "stats: print a JSON object"),
        option("max-size", "gc: the size to shrink to, in place of the configured one", value="S"),
        option("keep-builds", "gc: note what this tree's build used; keep only what the last N used", value="N"),
        option("prefix", "key: only the part that does not change with the sources"),
    )

    def execute(self, options: Options, arguments: list[str]) -> int:
        if len(arguments) != 1 or arguments[0] not in _OWN_OPTIONS:
            remedy = nearest(arguments[0] if len(arguments) == 1 else "", _OWN_OPTIONS)
            raise KilnError("cache: give one of stats, gc, verify and key", remedy=remedy)
        for action, names in _OWN_OPTIONS.items():
            for name in names:
                if options[name] and action != arguments[0]:
                    raise KilnError(f"--{name.replace('_', '-')} belongs to `cache {action}`")
        {"stats": _stats, "gc": self._gc, "verify": _verify, "key": self._key}[arguments[0]](options)
        return 0

    def _gc(self, options: Options) -> None:
        given = _settings(options, max_size=options["max_size"])
        cache, limit = given.cache, settings.parse_size(given.cache.max_size)
        passes = []
        if builds := options["keep_builds"]:
            if not (builds.isascii() and builds.isdigit() and len(builds) < 10 and int(builds)):
                raise KilnError(f"--keep-builds: {builds!r} is not a number of builds", remedy="Give 1 or more.")
            if not (used := running.entries_in_use(self.open_build(options))):
                cause = "--keep-builds: no build in this tree has used the cache, so all of it would go"
                raise KilnError(cause, remedy="Run this after the build, with the same --build-dir.")
            passes.append(maintenance.keep_builds(cache.dir, used, int(builds)))
        passes.append(maintenance.collect(cache.dir, limit))
        files, freed = sum(each.removed_files for each in passes), sum(each.freed for each in passes)
        print(f"Removed {_count(files, 'file')}, {_size(freed)}. Left: {_contents(passes[-1].left)}.")
        if before := _runs(given)["size"]:
            run_store.trim(launcher.store_folder(given), launcher.store_room(limit))
            left = _runs(given)["size"]
            print(f"Shared compiler runs: removed {_size(max(before - left, 0))}. Left: {_size(left)}.")

    def _key(self, options: Options) -> None:
        build = self.open_build(options)
        print(cache_key.prefix(build) + ("" if options["prefix"] else cache_key.sources(build)))


def _stats(options: Options) -> None:
    given = _settings(options)
    stats, limit, runs = maintenance.stats(given.cache.dir), settings.parse_size(given.cache.max_size), _runs(given)
    if options["json"]:
        figures = {"dir": given.cache.dir, **msgspec.structs.asdict(stats), "max_size": limit}
        figures["shared_runs"] = {"dir": launcher.store_folder(given), **runs}
        print(json.dumps(figures, indent=2))
        return
    print(f"{given.cache.dir}: {_contents(stats)}, of at most {_size(limit)}.")
    if runs["size"]:
        files, size = _count(runs["files"], "file"), _size(runs["size"])
        print(f"{launcher.store_folder(given)}: shared compiler runs in {files}, {size}.")


def _verify(options: Options) -> None:
    verified = maintenance.verify(_settings(options).cache.dir)
    for line in verified.damaged:
        print(f"removed: {line}")
    checked, left = _count(verified.checked, "file"), _contents(verified.left)
    print(f"Checked {checked}: {len(verified.damaged)} damaged. Left: {left}.")


def _settings(options: Options, max_size: str = "") -> settings.Settings:
    """The tree's, or outside a tree the environment's. No build folder is opened, so a running build is no obstacle."""
    with chdir(ops_toml.find_root(options["cwdPath"] or os.path.dirname(options["dodoFile"]))):
        cache = ops_toml.load().cache if os.path.isfile("ops.toml") else ops_toml.default_cache()
        cache = msgspec.structs.replace(cache, dir=os.path.abspath(cache.dir), max_size=max_size or cache.max_size)
    return settings.Settings(cache=cache)


def _runs(given: settings.Settings) -> dict[str, int]:
    sizes = []
    with suppress(FileNotFoundError), os.scandir(launcher.store_folder(given)) as files:
        for file in files:
            with suppress(FileNotFoundError):
                sizes.append(file.stat().st_size)
    return {"files": len(sizes), "size": sum(sizes)}


def _contents(stats: maintenance.Stats) -> str:
    return f"{_count(stats.results, 'result')} in {_count(stats.files, 'file')}, {_size(stats.size)}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _size(size: int) -> str:
    power = min((len(str(size)) - 1) // 3, 4)
    return f"{size / 1000**power:.1f} {' kMGT'[power]}B" if power else f"{size} B"
