"""`opkiln graph`: the steps that a task leads to, and what each waits for."""

from ..errors import KilnError, nearest
from ..project.request import option
from .base import KilnCommand, Options
lazy from ..engine import graph
lazy from ..pipeline import running
lazy from ..ui import dot, output


class Graph(KilnCommand):
    doc_purpose = "print the graph of steps, as DOT or JSON"
    doc_usage = "[TASK ...]"
    doc_description = "Draw it with: opkiln graph --ops add | dot -Tsvg > graph.svg"
    cmd_options = (
        option("json", "print nodes and edges as JSON"),
        option("shards", "show each shard too; this runs the definitions that have changed"),
    )

    def execute(self, options: Options, arguments: list[str]) -> int:
        tasks = tuple(arguments) or ("binary",)
        build = self.open_build(options, tasks=tasks)
        scheduler = build.scheduler
        roots = [scheduler.group_of(name) or name for name in tasks]
        for name in roots:
            if name not in scheduler.steps:
                raise KilnError(f"there is no task {name!r}", remedy=nearest(name, scheduler.steps))
        scheduler.asked |= scheduler.closure(roots)
        steps = {name: step for name, step in scheduler.steps.items() if name in scheduler.asked}
        waits = {name: [*step.needs, *step.after] for name, step in steps.items()}
        if options["shards"]:
            running.describe_ops(build)
            for name in [name for name, step in steps.items() if step.members]:
                shards = [member.name for member in scheduler.members(name) if member.selected]
                waits |= dict.fromkeys(shards, waits[name]) | {name: shards or waits[name]}
                steps |= dict.fromkeys(shards, steps[name])
        network = graph.of(waits)
        edges = [(earlier, later, earlier in steps[later].after) for earlier, later in network.edges]
        if options["json"]:
            nodes = [{"name": name, "kind": name.partition(":")[0]} for name in network]
            links = [{"from": earlier, "to": later, "order_only": only} for earlier, later, only in edges]
            output.print_json({"nodes": nodes, "edges": links})
        else:
            output.print_lines(dot.render(network, edges))
        return 0
