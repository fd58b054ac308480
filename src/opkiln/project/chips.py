"""The chip table: compute units, their chips, and what is known of each."""

from ..errors import KilnError, nearest

# unit -> the --soc_version it is compiled for. The driver takes the last five by their unit names.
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


def unit_named(word: str) -> str:
    name = word.strip().lower()
    if name in UNITS:
        return name
    if name.startswith(("ascend950", "ascend910_95")):
        return "ascend950"
    for unit, soc in _SOC_VERSIONS.items():
        if name == soc.lower() or (unit in ("ascend910b", "ascend910_93", "ascend310p") and name.startswith(unit)):
            return unit
    raise KilnError(f"unknown compute unit {word!r}", remedy=nearest(word, UNITS))


def soc_version(unit: str) -> str:
    return _SOC_VERSIONS[unit_named(unit)]
