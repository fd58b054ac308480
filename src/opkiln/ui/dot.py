"""A graph of steps in Graphviz's DOT language."""

from collections.abc import Iterable, Iterator

from .text import printable

_COLOURS = {"compile": "#ffd9b3", "kernel": "#ffd9b3", "op_info": "#d6e4ff", "binary": "#c9efd4"}


def render(nodes: Iterable[str], edges: Iterable[tuple[str, str, bool]]) -> Iterator[str]:
    """An edge's third part says that it only orders the two steps."""
    yield "digraph opkiln {"
    yield "  rankdir=LR;"
    yield '  node [shape=box, style="rounded,filled", fillcolor="#f1f2f4", color="#9aa0a8", fontname="sans-serif"];'
    for name in nodes:
        colour = _COLOURS.get(name.partition(":")[0])
        label = _quoted(name.replace("&", "&amp;"))  # Graphviz reads entities in any label
        yield f"  {_quoted(name)} [label={label}{f', fillcolor="{colour}"' if colour else ''}];"
    for earlier, later, orders_only in edges:
        yield f"  {_quoted(earlier)} -> {_quoted(later)}{' [style=dashed]' * orders_only};"
    yield "}"


def _quoted(text: str) -> str:
    return '"' + printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
