"""What the command line asks for: which part of the tree, built how."""

import os
import re
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from ..errors import KilnError
from .chips import unit_named
from .settings import DEBUG_WORDS, words_among
lazy from ..formats.binary_json import normal_dtype

MAX_TILING_KEYS = 100_000
MAX_PARTS = 1000


def option(name: str, about: str, *, value: str = "", short: str = "") -> dict[str, Any]:
    """A doit command line option: a switch, unless `value` names what follows it."""
    return {
        "name": name.replace("-", "_"),
        "long": name,
        "short": short,
        "type": str if value else bool,
        "default": "" if value else False,
        "metavar": value,
        "help": about,
        "section": "opkiln",
    }


OPTIONS = (
    option("soc", "compute units to build for, in place of the configured ones", value="UNIT,..."),
    option("ops", "only these operators, and those that they depend on", value="OP,..."),
    option("dtype", "only shards with a tensor of one of these types", value="DTYPE,..."),
    option("tiling_key", "only these tiling keys", value="1,3-5"),
    option("experimental", "the experimental operators, in place of the usual ones"),
    option("vendor_name", "the vendor of a custom package", value="NAME"),
    option("cann_3rd_lib_path", "the folder that holds opbase", value="DIR"),
    option("build-type", "Release, or Debug for kernels with ccec_g and ccec_O0", value="TYPE"),
    option("mssanitizer", "build for mssanitizer"),
    option("oom", "build with checks for access out of bounds"),
    option("dump_cce", "keep the intermediate files in kernel_metas"),
    option("bisheng_flags", f"further debug settings: {', '.join(DEBUG_WORDS)}", value="WORD,..."),
    option("kernel_template_input", "only these values of template arguments", value="KEY=v,v;KEY=v"),
    option("toolchain", "cann or host, in place of the configured one", value="NAME"),
    option("build-dir", "the build folder, in place of the configured one", value="DIR"),
    option("split", "build one of several parts, for `opkiln merge` to join", value="I/N"),
    option("allow-partial", "let a package hold debug shards, or only some dtypes or tiling keys"),
    option("no-cache", "neither read nor write any cache"),
)


class Variant(Struct, frozen=True, omit_defaults=True):
    """Flags that change a shard's bytes. The default is a release build."""

    debug: tuple[str, ...] = ()
    tiling_keys: tuple[int, ...] = ()
    template_input: str = ""


class Subset(Struct, frozen=True, omit_defaults=True):
    """Which of an op's shards to build. The default is all."""

    dtypes: tuple[str, ...] = ()
    names: tuple[str, ...] | None = None


class Request(Struct, frozen=True):
    units: tuple[str, ...] = ()
    ops: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    variant: Variant = Variant()
    experimental: bool = False
    vendor: str | None = None
    third_party: str | None = None
    toolchain: str | None = None
    build_dir: str | None = None
    use_cache: bool = True
    always: bool = False
    only: frozenset[str] | None = None  # the ops and direct kernels that --since leaves of the selection
    ahead: frozenset[str] | None = None  # under `watch`: compile these ops now, and look at no other
    split: tuple[int, int] | None = None  # this job's part, counted from 1, and the number of parts
    cluster: str | None = None
    verify: int | None = None  # how many shards to compile again and compare; 0 means all
    allow_partial: bool = False
    tasks: tuple[str, ...] = ("binary",)  # ours among those that were named

    @property
    def is_fresh(self) -> bool:
        """Whether nothing is to be taken from earlier builds."""
        return self.always or not self.use_cache

    @property
    def is_custom(self) -> bool:
        """Whether outputs are named for a vendor's package, and not for the toolkit's built-in one."""
        return bool(self.ops or self.vendor or self.experimental)


def parse(values: Mapping[str, Any]) -> Request:
    """Paths are taken from the working folder, so call this before leaving it."""
    debug = words_among([values["build_type"].capitalize() or "Release"], ("Release", "Debug"), "build type")
    switches = {"sanitizer": values["mssanitizer"], "oom": values["oom"], "dump_cce": values["dump_cce"]}
    words = [word for word, on in switches.items() if on] + _items(values["bisheng_flags"])
    words += ["ccec_g", "ccec_O0"] * (debug == ("Debug",))
    if not re.fullmatch(r"[\w.-]*", vendor := values["vendor_name"], re.ASCII) or vendor.startswith("."):
        raise KilnError(f"--vendor_name: {vendor!r} cannot name a vendor", remedy="Use letters, digits and `_`.")
    toolchain = values["toolchain"] and words_among([values["toolchain"].lower()], ("cann", "host"), "toolchain")[0]
    if values.get("verify_sample", 0) < 0:
        raise KilnError("--verify-sample needs a number of shards, from 1")
    return Request(
        units=tuple(dict.fromkeys(map(unit_named, _items(values["soc"])))),
        ops=tuple(dict.fromkeys(_items(values["ops"]))),
        dtypes=tuple(sorted({normal_dtype(word) for word in _items(values["dtype"])})),
        variant=Variant(
            words_among(words, DEBUG_WORDS, "debug setting"),
            tiling_keys(_items(values["tiling_key"])),
            values["kernel_template_input"].strip("'\""),
        ),
        experimental=values["experimental"],
        vendor=vendor or None,
        third_party=_path(values["cann_3rd_lib_path"]),
        toolchain=toolchain or None,
        build_dir=_path(values["build_dir"]),
        use_cache=not values["no_cache"],
        always=bool(values.get("always")),
        split=_split(values["split"]) if values["split"] else None,
        cluster=values.get("cluster") or None,
        verify=values.get("verify_sample") or (0 if values.get("verify") else None),
        allow_partial=values["allow_partial"],
    )


def tiling_keys(words: list[str]) -> tuple[int, ...]:
    """Keys and ranges of keys, such as `1` and `3-5`, expanded and sorted."""
    keys: set[int] = set()
    for word in words:
        match = re.fullmatch(r"([0-9]{1,20})(?:-([0-9]{1,20}))?", word)
        if not match or (last := int(match[2] or match[1])) < int(match[1]):
            raise KilnError(f"{word!r} is not a tiling key", remedy="Write keys and ranges like 1,3-5.")
        if len(keys) + last - int(match[1]) >= MAX_TILING_KEYS:
            raise KilnError(f"{word!r} makes more than {MAX_TILING_KEYS:,} tiling keys")
        keys.update(range(int(match[1]), last + 1))
    return tuple(sorted(keys))


def _split(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= MAX_PARTS:
        remedy = f"Write it like 2/4: a part counted from 1, of at most {MAX_PARTS:,}."
        raise KilnError(f"--split: {text!r} is not a part of a build", remedy=remedy)
    return int(match[1]), int(match[2])


def _items(text: str) -> list[str]:
    return text.replace(",", " ").replace(";", " ").split()


def _path(text: str) -> str | None:
    return os.path.abspath(os.path.expanduser(text)) if text else None
