"""`opkiln cmake`: say where the CMake module is."""

from pathlib import Path

from .base import KilnCommand, Options


class Cmake(KilnCommand):
    doc_purpose = "print the path of the CMake module, for include()"
    selects = False

    def execute(self, options: Options, arguments: list[str]) -> int:
        print(Path(__file__).parents[1] / "Opkiln.cmake")
        return 0
