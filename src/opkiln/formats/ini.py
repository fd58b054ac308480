"""Read and write op info inis: one section of `key=value` lines for each op type."""

from collections.abc import Mapping

from ..errors import KilnError

type Section = dict[str, str]


def parse(text: str, file: str) -> dict[str, Section]:
    sections: dict[str, Section] = {}
    section: Section | None = None
    op_type = ""
    for number, raw in enumerate(text.removeprefix("\ufeff").split("\n"), 1):
        line = raw.strip()
        if not line or line[0] in "#;":
            continue
        if line[0] == "[" and line[-1] == "]" and (op_type := line[1:-1].strip()):
            if op_type in sections:
                remedy = "Register each op type once."
                raise KilnError(f"op type {op_type} is described twice", file=file, line=number, remedy=remedy)
            section = sections[op_type] = {}
            continue
        key, equals, value = line.partition("=")
        key = key.rstrip()
        if not equals or not key:
            raise KilnError(f"expected [OpType] or key=value, not {line[:80]!r}", file=file, line=number)
        if section is None:
            raise KilnError(f"{key} comes before any [OpType] line", file=file, line=number)
        if key in section:
            raise KilnError(f"{op_type} sets {key} twice", file=file, line=number)
        section[key] = value.lstrip()
    return sections


def render(sections: Mapping[str, Section]) -> str:
    """The form that op_build writes."""
    return _render(sections, equals="=", after="")


def render_merged(sections: Mapping[str, Section]) -> str:
    """The form of a unit's merged ini."""
    return _render(sections, equals=" = ", after="\n")


def _render(sections: Mapping[str, Section], equals: str, after: str) -> str:
    return "".join(
        f"[{op_type}]\n{''.join(f'{key}{equals}{value}\n' for key, value in section.items())}{after}"
        for op_type, section in sections.items()
    )
