"""An op on one unit, once its definition has been read: its entry file, and the shards that it compiles to."""

import posixpath
from functools import cached_property
from typing import Any

from msgspec import Struct

from ..engine.files import Facts, Observer
from ..errors import KilnError
from ..formats import adapter, binary_json
from ..formats.ini import Section
from .model import Mode, Op, Target
from .request import Subset


class Kernel(Struct, frozen=True, dict=True):
    op: Op
    unit: str
    type: str
    section: Section
    own_json: dict[str, Any] | None
    facts: Facts

    @property
    def target(self) -> Target:
        return self.op.targets[self.unit]

    @property
    def op_file(self) -> str:
        return self.section["opFile.value"]

    @property
    def main_func(self) -> str:
        return self.section["opInterface.value"]

    @property
    def entry_file(self) -> str:
        """Relative to the op's kernel folder."""
        stem = self.section.get("kernelSrc.value", self.op_file).removesuffix(".cpp")
        return self.target.source or f"{stem}.cpp"

    @property
    def source(self) -> str:
        """Relative to the staged tree."""
        return posixpath.normpath(posixpath.join(self.op.staged_as, self.entry_file))

    @cached_property
    def generated_json(self) -> dict[str, Any]:
        return binary_json.generate(self.type, self.section)

    @cached_property
    def adapter(self) -> str:
        option, options = self.target.compile_option, self.target.options
        return adapter.render(self.type, self.section, source=self.source, compile_option=option, options=options)

    @cached_property
    def shards(self) -> list[Shard]:
        entries = (self.own_json or self.generated_json)["op_list"]
        return [
            Shard(self, f"{entry['bin_filename']}_{mode.suffix}", mode, number, entry)
            for mode in self.target.modes
            for number, entry in enumerate(entries)
        ]


class Shard(Struct, frozen=True):
    kernel: Kernel
    name: str
    mode: Mode
    number: int  # of its entry in the binary JSON
    entry: dict[str, Any]

    def parameters(self) -> bytes:
        """The driver's --input_param file."""
        entry = self.entry | {"bin_filename": self.name}
        return binary_json.render({"op_type": self.kernel.type, "op_list": [entry]}).encode()

    def is_in(self, subset: Subset) -> bool:
        named = subset.names is None or self.name in subset.names
        return named and (not subset.dtypes or not binary_json.dtypes(self.entry).isdisjoint(subset.dtypes))


def kernel_of(op: Op, unit: str, sections: dict[str, Section], seen: Observer) -> Kernel | None:
    """None if the definition, whose sections for this unit are given, asks for no binaries there."""
    section = sections.get(op.type or "")
    if not op.type or not section or section.get("dynamicShapeSupport.flag") != "true":
        return None
    if "/" in section["opFile.value"] or section["opFile.value"] in ("", ".", ".."):
        raise KilnError(f"opFile.value {section['opFile.value']!r} is not a file name", file=op.definitions[0])
    own_json = binary_json.parse(seen.text(path), path) if (path := op.targets[unit].binary_json) else None
    return Kernel(op, unit, op.type, section, own_json, seen.facts)
