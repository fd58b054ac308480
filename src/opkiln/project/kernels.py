"""Direct kernels: what the [kernel.NAME] tables of ops.toml stand for. Nothing here looks at the disk."""

import os
from collections.abc import Callable, Iterable, Mapping

from msgspec import Struct

from ..errors import KilnError
from .globs import from_root
from .settings import KernelSettings, words_among
lazy from ..formats import templates

DEBUG_WORDS = ("ccec_O0", "ccec_g")


class Part(Struct, frozen=True):
    """One source of a kernel, and the core that it is compiled for."""

    source: str
    core: str  # cube or vector
    entry: str  # the entry function's symbol
    suffix: str = ""  # tells apart the two halves of a mixed kernel


class Direct(Struct, frozen=True):
    """One kernel on one unit."""

    name: str  # its table's, followed by its values if it comes from a template
    table: str
    unit: str
    settings: KernelSettings
    values: dict[str, str] = {}  # as C++ text
    problem: str = ""  # a finished error message, raised only if it is to be built

    @property
    def source(self) -> str:
        return from_root(self.settings.source or f"{self.table}.cce")

    @property
    def prebuilt(self) -> str:
        """The object that stands in when there is no source."""
        return os.path.splitext(self.source)[0] + ".o"

    @property
    def entry(self) -> str:
        return self.settings.entry or self.table

    @property
    def parts(self) -> list[Part]:
        """In the order of linking."""
        if self.settings.ratio is None:
            return [Part(self.source, self.settings.core, self.entry)]
        stem, extension = os.path.splitext(self.source)
        halves = zip(("cube", "vector"), ("_mix_aic", "_mix_aiv"), self.settings.ratio, strict=True)
        if all(self.settings.ratio):
            return [Part(stem + suffix + extension, core, self.entry + suffix, suffix) for core, suffix, _ in halves]
        return [Part(self.source, core, self.entry + suffix) for core, suffix, tasks in halves if tasks]


def kernels_in(
    tables: Mapping[str, KernelSettings], units_of: Callable[[KernelSettings], Iterable[str]]
) -> list[Direct]:
    """A faulty table gives one kernel, which has its name and a problem."""
    kernels = []
    for table, settings in tables.items():
        try:
            combinations, problem = _combinations(table, settings, tables), ""
        except KilnError as error:
            combinations, problem = {table: {}}, f"ops.toml: {error}"
        for unit in units_of(settings):
            kernels += [Direct(name, table, unit, settings, values, problem) for name, values in combinations.items()]
    return kernels


def _combinations(table: str, settings: KernelSettings, tables: Iterable[str]) -> dict[str, dict[str, str]]:
    words_among(settings.debug, DEBUG_WORDS, f"debug setting of kernel {table}:")
    if settings.ratio and not (settings.entry or table).isidentifier():
        raise KilnError(f"kernel {table}: its name cannot be that of its entry function", remedy="Set entry.")
    if not settings.values:
        return {table: {}}
    combinations = templates.combinations(table, settings.values)
    for other in tables:
        if other.startswith(f"{table}-") and any(f"{name}-".startswith(f"{other}-") for name in combinations):
            raise KilnError(f"kernel {table}: its values give a name like that of kernel {other}", remedy="Rename one.")
    return combinations
