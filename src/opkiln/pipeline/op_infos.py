"""The files that describe all ops at once: the inis, the ops-info JSON and the merged prototypes."""

from collections.abc import Iterator

from ..engine.files import Observer
from ..engine.steps import Made
from ..errors import KilnError
from ..formats import ini, ops_info, proto
from ..formats.ini import Section
from ..project.model import Op
from ..project.settings import GROUPS
from .build import Build


def merge_inis(build: Build, unit: str, ops: list[Op]) -> Made:
    groups: dict[str, dict[str, Section]] = {group: {} for group in GROUPS}
    for op, op_type, section in _sections(build, unit, ops):
        groups[op.group][op_type] = section
    files = {build.paths.group_ini(group, unit): ini.render(sections) for group, sections in groups.items() if sections}
    merged = {op_type: section for sections in groups.values() for op_type, section in sections.items()}
    if merged and unit in build.known_units:
        files[build.paths.merged_ini(unit)] = ini.render_merged(merged)
    return Made({path: text.encode() for path, text in files.items()}, merged)


def write_ops_info(build: Build, unit: str, suffix: str) -> Made:
    sections = build.records.value(f"merge_ini:{unit}", dict[str, Section])
    return Made({build.paths.ops_info(unit, suffix): ops_info.render(sections).encode()} if sections else {})


def merge_protos(build: Build, headers: list[str]) -> Made:
    seen = Observer(build.files)
    found = [text for header in headers for text in proto.definitions(seen.text(header))[:1]]
    found += [text for header in build.project.extra_protos for text in proto.definitions(seen.text(header))]
    merged, stem = proto.render(build.project.name, found).encode(), build.paths.proto(build.project.name)
    return Made({f"{stem}.h": merged, f"{stem}.cpp": merged} if found else {}, facts=seen.facts)


def _sections(build: Build, unit: str, ops: list[Op]) -> Iterator[tuple[Op, str, Section]]:
    owners: dict[str, Op] = {}
    for op in ops:
        for op_type, section in build.description(op).get(unit, {}).items():
            claims = [f"the op type {op_type}"]
            if op_type == op.type:
                claims.append(f"the op file {section.get('opFile.value')} on {unit}")
            for claim in claims:
                if (owner := owners.setdefault(claim, op)) is not op:
                    cause = f"{claim} is also that of {owner.definitions[0]}"
                    raise KilnError(cause, file=op.definitions[0], remedy="Rename one of them.")
            yield op, op_type, section
