"""With --split, bundle this part's results op by op for `opkiln merge`, and once all are there, describe the part."""

from functools import cache

from opkiln.engine.steps import Step
from opkiln.pipeline.build import Build
lazy from opkiln.pipeline import kernels
lazy from opkiln.pipeline.spread import parts, splitting


def bundle(build: Build, name: str, needs: list[str]) -> Step:
    return Step(
        f"part:{name}",
        needs=needs,
        inputs=lambda: parts.states(build, parts.carried_steps(build, needs)),
        run=lambda: parts.write_bundle(build, parts.carried_steps(build, needs)),
    )


def description(build: Build, bundles: list[str]) -> Step:
    part = cache(lambda: parts.describe(build, bundles))
    return Step(
        "part:description",
        needs=[*bundles, "copy_src", "ops_info", "merge_proto", "binary_info_config", "kernel"],
        inputs=lambda: {"the part": "#" + part().checksum},
        run=lambda: parts.write_description(build, part()),
    )


def steps(build: Build) -> list[Step]:
    if not build.request.split:
        return []
    chosen = build.selection
    # Every part describes every op, but one copy is enough to spare `merge` the work.
    ops = sorted(op.name for op in chosen.known_ops if chosen.has(op) and op.definitions)
    needs = {op: [f"op_info:{op}"] * splitting.has_turn(build, turn) for turn, op in enumerate(ops)}
    for op, unit in chosen.pairs:
        if chosen.has(op, unit):
            needs[op.name].append(f"compile:{unit}:{op.name}")
    bundles = [bundle(build, f"op:{op}", names) for op, names in needs.items()]
    direct = [kernels.step_name(kernel) for kernel in kernels.kernels_of(build) if kernels.is_wanted(build, kernel)]
    bundles += [bundle(build, name, [name]) for name in direct]
    return [*bundles, description(build, [step.name for step in bundles])]
