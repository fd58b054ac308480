"""The compiler flags that every kernel built for the CPU gets."""

import os
from collections.abc import Collection, Iterable

INCLUDE_DIR = os.path.join(os.path.dirname(os.path.abspath(__file__)), "include")

_ATLAS_A2 = ("__NPU_ARCH__=2201", "__CCE_AICORE__=220", "__DAV_C220_VEC__", "__DAV_VEC__", "OPKILN_UB_BYTES=196608")
_UNIT_MACROS = {
    "ascend310b": ("__NPU_ARCH__=3002", "__CCE_AICORE__=300", "OPKILN_UB_BYTES=253952"),
    "ascend310p": ("__NPU_ARCH__=2002", "__CCE_AICORE__=200"),
    "ascend910": ("__NPU_ARCH__=1001", "__CCE_AICORE__=100"),
    "ascend910_93": _ATLAS_A2,
    "ascend910b": _ATLAS_A2,
    "ascend950": ("__NPU_ARCH__=3510", "__CCE_AICORE__=310", "__DAV_C310__", "__DAV_VEC__"),
    "kirin9030": ("__NPU_ARCH__=3113",),
    "kirinx90": ("__NPU_ARCH__=3003",),
    "mc62": ("__NPU_ARCH__=5102",),
}

# Without fused multiply-adds, x86-64 and aarch64 give the same results.
_CODE = ("-O1", "-fPIC", "-ffp-contract=off", "-fno-strict-aliasing", "-fno-exceptions", "-fno-rtti", "-pipe")
NO_CLOCK = (
    "-Wno-builtin-macro-redefined",
    '-D__DATE__="Jan  1 1970"',
    '-D__TIME__="00:00:00"',
    '-D__TIMESTAMP__="Thu Jan  1 00:00:00 1970"',
)


def language_flags(unit: str, core: str = "vector", headers: str = INCLUDE_DIR) -> list[str]:
    """What it takes to read a kernel as C++. An editor needs these and the dtype macros."""
    return ["-std=c++17", f"-I{headers}", "-include", "opkiln_host/cce.h", *chip_macros(unit, core)]


def chip_macros(unit: str, core: str = "vector") -> list[str]:
    """Those that the vendor's compiler defines for a core."""
    macros = [f"-D{macro}" for macro in _UNIT_MACROS.get(unit, ())]
    return [macro.replace("_VEC__", "_CUBE__") for macro in macros] if core == "cube" else macros


def compile_flags(
    unit: str,
    debug: Collection[str],
    user_flags: Iterable[str],
    core: str = "vector",
    *,
    folder: str = "",
    headers: str = INCLUDE_DIR,
) -> list[str]:
    """Flags for a compile in `folder` (by default the working one) that records neither it, ours, nor the time."""
    return [
        *language_flags(unit, core, headers),
        *_CODE,
        *NO_CLOCK,
        f"-ffile-prefix-map={folder or os.getcwd()}=.",
        *without_vendor_options(user_flags),
        *(flag for word, flag in (("ccec_g", "-g"), ("ccec_O0", "-O0")) if word in debug),
        f"-ffile-prefix-map={headers}=opkiln/include",  # last, because g++ takes the last map that matches
        "-gno-record-gcc-switches",
        "-fno-lto",
    ]


def without_vendor_options(flags: Iterable[str]) -> list[str]:
    kept = []
    remaining = iter(flags)
    for flag in remaining:
        if flag.strip() == "-mllvm":
            next(remaining, None)
        elif not flag.lstrip().startswith(("--cce-", "-mllvm ", "-mllvm=")):
            kept.append(flag)
    return kept
