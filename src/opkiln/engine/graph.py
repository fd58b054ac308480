"""The steps as a networkx graph, for their order and their priority."""

from collections.abc import Callable, Iterable, Mapping

lazy import networkx as nx

from ..errors import KilnError


def of(waits: Mapping[str, Iterable[str]]) -> nx.DiGraph[str]:
    """An edge leads from each step to those that wait for it."""
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from(waits)
    graph.add_edges_from((earlier, name) for name, names in waits.items() for earlier in names)
    return graph


def remaining_seconds(graph: nx.DiGraph[str], seconds: Callable[[str], float]) -> dict[str, float]:
    """For each step, the longest path from its start to the end of the build."""
    try:
        order = list(nx.topological_sort(graph))
    except nx.NetworkXUnfeasible:
        cycle = " -> ".join(edge[0] for edge in nx.find_cycle(graph))
        raise KilnError(f"steps wait for one another: {cycle}") from None
    remaining: dict[str, float] = {}
    for name in reversed(order):
        remaining[name] = seconds(name) + max((remaining[later] for later in graph.successors(name)), default=0)
    return remaining
