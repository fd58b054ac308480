"""The chip table: compute units, their chips, and what is known of each. None means that no source gives a figure."""

from functools import cache
from typing import Any
lazy import configparser

from msgspec import Struct, structs

from ..errors import KilnError, nearest

# unit -> the --soc_version it is compiled for. The last five are passed on under their unit names.
_SOC_VERSIONS = {
    "ascend910b": "Ascend910B1",
    "ascend910_93": "Ascend910_9391",
    "ascend950": "Ascend950PR_9599",
    "ascend910": "Ascend910A",
    "ascend310p": "Ascend310P3",
    "ascend310b": "Ascend310B1",
    "kirinx90": "KirinX90",
    "kirin9030": "Kirin9030",
    "ascend031": "ascend031",
    "ascend035": "ascend035",
    "ascend610lite": "ascend610lite",
    "ascend630": "ascend630",
    "mc62": "mc62",
}
UNITS = tuple(_SOC_VERSIONS)

# Families have more parts than the table lists, and their names give them away.
_PREFIXES = {
    "ascend950": "ascend950",
    "ascend910_95": "ascend950",
    "ascend910_93": "ascend910_93",
    "ascend310p3vir": "ascend310p",
    "mc62": "mc62",
}

# A family: its short name, cube and vector arch, and KiB of UB, L1, L0A, L0B and L0C. Below it, its chips: name,
# AI cores, vector cores, MHz and MiB of L2. The figures are those of the platform files of CANN 8.1.RC1, and for
# Ascend950PR, Kirin and MC62 the constants in the Ascend C headers.
_TABLE = """\
ascend910b dav-c220-cube dav-c220-vec 192 512 64 64 128
  Ascend910B1 24 48 1850 192
  Ascend910B2 24 48 1800 192
  Ascend910B2C 24 48 1800 192
  Ascend910B3 20 40 1800 192
  Ascend910B4 20 40 1500 96
  Ascend910B4-1 20 40 1500 168
ascend910_93 dav-c220-cube dav-c220-vec 192 512 64 64 128
  Ascend910_9362 20 40 1500 168
  Ascend910_9372 20 40 1800 192
  Ascend910_9381 24 48 1800 192
  Ascend910_9382 24 48 1800 192
  Ascend910_9391 24 48 1850 192
  Ascend910_9392 24 48 1850 192
ascend950 dav-c310-cube dav-c310-vec 248 512 64 64 256
  Ascend950PR_9599 - - - -
  Ascend910_95 32 64 1650 128
ascend910 dav-c100 - 256 1024 64 64 256
  Ascend910A 32 0 1000 32
  Ascend910B 30 0 900 32
  Ascend910PremiumA 32 0 1220 32
  Ascend910ProA 32 0 1100 32
  Ascend910ProB 30 0 1150 32
ascend310p dav-m200 dav-m200-vec 256 1024 64 64 256
  Ascend310P1 10 8 1060 16
  Ascend310P3 8 7 1060 16
  Ascend310P5 8 7 800 16
  Ascend310P7 8 7 550 16
ascend310b dav-m300 dav-m300 248 1024 64 64 128
  Ascend310B1 1 1 1224 4
  Ascend310B2 1 1 1224 4
  Ascend310B3 1 1 1224 4
  Ascend310B4 1 1 500 4
kirinx90 dav-l300 - 118 1024 - - 128
  KirinX90 - - - -
kirin9030 dav-l311 - 118 512 - - 64
  Kirin9030 - - - -
ascend031 dav-t300 dav-t300 30 64 8 8 16
  Ascend031 1 1 330 4
ascend035 dav-n350 - 32 0 0 0 0
  Ascend035 1 0 150 0
ascend035 dav-n350 - 128 0 0 0 0
  Ascend035A 1 0 200 0
ascend035 dav-n350 - 256 0 0 0 0
  Ascend035B 1 0 200 0
ascend610lite dav-m310 dav-m310 248 1024 64 64 128
  Ascend610Lite 4 4 1250 16
ascend630 - - - - - - -
  Ascend630 - - - -
mc62 dav-510r2 - 248 1024 64 64 256
  MC62CM12AA - - - -
ascend310 dav-m100 - 248 1024 64 64 256
  Ascend310 2 0 680 8
ascend610 dav-m200 dav-m200-vec 256 1024 64 64 256
  Ascend610 10 8 960 16
ascend910_55 dav-310r6 dav-310r6 248 512 64 64 256
  Ascend910_5591 24 24 1500 48
as31xm1 dav-m300 dav-m300 248 1024 64 64 128
  AS31XM1X 1 1 1024 4
bs9sx1a dav-m201 dav-m210-vec 256 1024 64 64 256
  BS9SX1AA 10 8 1230 16
  BS9SX1AB 8 6 1230 16
  BS9SX1AC 6 4 1230 16
bs9sx2a dav-m310 dav-m310 248 1024 64 64 128
  BS9SX2AA 4 4 1250 16
  BS9SX2AB 3 3 1250 16
mc61am21a dav-m310 dav-m310 248 1024 64 64 128
  MC61AM21AA 4 4 1250 16
  MC61AM21AB 3 3 1250 16
hi3796cv300cs dav-s200 - 192 1024 32 32 128
  Hi3796CV300CS 1 0 568 0
hi3796cv300es dav-s200 - 192 512 32 32 128
  Hi3796CV300ES 1 0 300 1
sd3403 dav-s200 - 192 1024 32 32 128
  SD3403 1 0 594 0
"""
_MEMORIES = {"UB": "ub_size", "L1": "l1_size", "L0A": "l0_a_size", "L0B": "l0_b_size", "L0C": "l0_c_size"}

_NEWER_FLAGS = (
    "-cce-aicore-stack-size=0x8000",
    "-cce-aicore-function-stack-size=0x8000",
    "-cce-aicore-record-overflow=false",
    "-cce-aicore-dcci-insert-for-scalar=false",
    "-cce-aicore-dcci-before-kernel-end=false",
)
_OLDER_FLAGS = ("-cce-aicore-function-stack-size=16000", "-cce-aicore-record-overflow=true")


class DataPath(Struct, frozen=True):
    source: str
    target: str
    pipe: str
    bandwidth: int | None = None  # theoretical


# Only these chips have a published model of their data paths.
_COMMON_PATHS = (
    DataPath("GM", "UB", "MTE2", 128),
    DataPath("GM", "L1", "MTE2", 256),
    DataPath("GM", "L0A", "MTE2", 128),
    DataPath("GM", "L0B", "MTE2", 128),
    DataPath("UB", "GM", "MTE3"),
    DataPath("UB", "UB", "MTE3", 128),
    DataPath("UB", "VEC", "RVECLD", 64),
    DataPath("VEC", "UB", "RVECST"),
    DataPath("L1", "GM", "MTE3", 128),
    DataPath("L1", "L0A", "MTE1", 256),
    DataPath("L1", "L0B", "MTE1", 128),
    DataPath("L0C", "GM", "FIX", 128),
    DataPath("L0C", "L1", "FIX", 256),
)
_PATHS = {
    "Ascend910B1": (*_COMMON_PATHS, DataPath("L1", "BT", "MTE1", 64), DataPath("L1", "FB", "FIX", 64)),
    "Ascend910B3": _COMMON_PATHS,
    "ascend950": (
        *_COMMON_PATHS,
        DataPath("L0C", "UB", "V"),
        DataPath("L1", "UB", "MTE1"),
        DataPath("UB", "L1", "MTE3"),
    ),
}


class Chip(Struct, frozen=True):
    name: str  # the full SoC version
    unit: str  # its family; not one of UNITS for chips that operator trees do not build for
    cube_arch: str | None
    vector_arch: str | None
    cube_cores: int | None  # the AI cores, on chips that do not separate cube from vector
    vector_cores: int | None
    mhz: int | None
    memories: dict[str, int]  # bytes of those known: UB, L1, L0A, L0B, L0C per core, and L2
    paths: tuple[DataPath, ...]

    def arch(self, core: str) -> str:
        """The value of --cce-aicore-arch for a core type, `cube` or `vector`."""
        if arch := (self.vector_arch if core == "vector" else None) or self.cube_arch:
            return arch
        remedy = "Set ASCEND_HOME_PATH to a toolkit that has its platform file."
        raise KilnError(f"the compiler's name for {self.name} is not known", remedy=remedy)

    @property
    def flags(self) -> tuple[str, ...]:
        """The chip's own compiler options, each after its -mllvm."""
        options = _NEWER_FLAGS if self.unit in ("ascend950", "mc62") else _OLDER_FLAGS
        return tuple(word for option in options for word in ("-mllvm", option))


@cache
def chips() -> dict[str, Chip]:
    """Every chip in the table, by its name in lower case."""
    found = {}
    for line in _TABLE.splitlines():
        words: list[Any] = [None if word == "-" else int(word) if word.isdigit() else word for word in line.split()]
        if line[0] != " ":
            unit, cube_arch, vector_arch, *sizes = words
            per_core = {memory: kib << 10 for memory, kib in zip(_MEMORIES, sizes, strict=True) if kib is not None}
            continue
        name, cubes, vectors, mhz, l2 = words
        memories = per_core | ({} if l2 is None else {"L2": l2 << 20})
        paths = _PATHS.get(name) or _PATHS.get(unit, ())
        found[name.lower()] = Chip(name, unit, cube_arch, vector_arch, cubes, vectors, mhz, memories, paths)
    return found


def unit_named(word: str) -> str:
    """The unit with this name, or with a chip of this name, in any letter case."""
    name = word.strip().lower()
    if name in UNITS:
        return name
    if (chip := chips().get(name)) and chip.unit in UNITS:
        return chip.unit
    for prefix, unit in _PREFIXES.items():
        if name.startswith(prefix):
            return unit
    raise KilnError(f"unknown compute unit {word!r}", remedy=nearest(word, UNITS))


def soc_version(unit: str) -> str:
    return _SOC_VERSIONS[unit_named(unit)]


def chip_named(word: str) -> Chip:
    """A chip, or a unit's default one. Only the exact spelling `Ascend910B` means the first-generation part."""
    word = word.strip()
    chip = chips().get(word.lower())
    if chip and (chip.name == word or word.lower() not in UNITS):
        return chip
    try:
        unit = unit_named(word)
    except KilnError:
        names = [*(chip.name for chip in chips().values()), *UNITS]
        raise KilnError(f"unknown chip {word!r}", remedy=nearest(word, names)) from None
    default = chips().get(_SOC_VERSIONS[unit].lower()) or next(chip for chip in chips().values() if chip.unit == unit)
    if word.lower() == unit:
        return default
    # An unlisted part shares its family's core design, and nothing else is known of it.
    per_core = {memory: size for memory, size in default.memories.items() if memory in _MEMORIES}
    return structs.replace(default, name=word, cube_cores=None, vector_cores=None, mhz=None, memories=per_core)


def with_platform_file(chip: Chip, ini_text: str, file: str) -> Chip:
    """The chip as a toolkit's platform file describes it. What the file leaves out stays as it was."""
    parser = configparser.ConfigParser(
        interpolation=None, strict=False, allow_no_value=True, inline_comment_prefixes=("#",)
    )
    try:
        parser.read_file(map(str.strip, ini_text.removeprefix("\ufeff").splitlines()), file)
    except configparser.Error as error:
        line = getattr(error, "lineno", None)
        raise KilnError("not a platform file: expected [sections] of key=value lines", file=file, line=line) from None
    if not parser.has_section("SoCInfo"):
        raise KilnError("not a platform file: it has no [SoCInfo]", file=file)

    def text(section: str, *keys: str) -> str | None:
        return next((value for key in keys if (value := parser.get(section, key, fallback=None))), None)

    def number(section: str, *keys: str) -> int | None:
        value = text(section, *keys)
        if value and not value.isdecimal():
            raise KilnError(f"{' or '.join(keys)} in [{section}] must be a whole number, not {value!r}", file=file)
        return int(value) if value else None

    sizes = {memory: number("AICoreSpec", key) for memory, key in _MEMORIES.items()}
    sizes["L2"] = number("SoCInfo", "l2_size")
    facts = {
        "name": text("version", "SoC_version"),
        "cube_arch": text("version", "CCEC_CUBE_version", "CCEC_AIC_version"),
        "vector_arch": text("version", "CCEC_VECTOR_version", "CCEC_AIV_version"),
        "cube_cores": number("SoCInfo", "cube_core_cnt", "ai_core_cnt"),
        "vector_cores": number("SoCInfo", "vector_core_cnt"),
        "mhz": number("AICoreSpec", "cube_freq"),
        "memories": chip.memories | {memory: size for memory, size in sizes.items() if size is not None},
    }
    return structs.replace(chip, **{field: value for field, value in facts.items() if value is not None})
