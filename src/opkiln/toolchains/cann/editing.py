"""The flags with which a stock clang can read the toolkit's Ascend C headers: those of its CPU debug mode."""

import os

from ...engine.files import Observer
from .toolkit import ARCH

_CPU_HEADERS = "tools/tikicpulib/lib/include"
_APIS = ("adv_api", "basic_api", "c_api", "basic_api/reg_compute", "simt_api", "utils")
_FOLDERS = (
    _CPU_HEADERS,
    *(f"{ARCH}/tikcpp{below}" for below in ("", "/tikcfw", "/tikcfw/impl", "/tikcfw/interface")),
    *(f"{ARCH}/asc/{side}/{api}" for side in ("impl", "include") for api in _APIS),
    *(f"{ARCH}/{folder}" for folder in ("asc", "asc/include", "asc/include/aicpu_api", "ascendc/act")),
    *("include", "include/ascendc", "pkg_inc/op_common"),
)
_OUR_HEADER = os.path.join(os.path.dirname(__file__), "include/opkiln_editor.h")


def flags(home: str, seen: Observer) -> list[str]:
    """Empty if there is no toolkit, or if it lacks that mode."""
    if not home or not seen.is_folder(f"{home}/{_CPU_HEADERS}"):
        return []
    folders = [f"-isystem{path}" for folder in _FOLDERS if seen.is_folder(path := f"{home}/{folder}")]
    return ["-DASCENDC_CPU_DEBUG=1", "-Wno-c++11-narrowing", *folders, "-include", _OUR_HEADER]
