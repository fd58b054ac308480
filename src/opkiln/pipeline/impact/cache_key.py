"""The name under which CI saves the cache folder. A wrong one costs time and never a stale binary."""

from importlib.metadata import version

from msgspec.structs import replace

from ...cache.entries import FORMAT
from ...engine import actions, digest
from ...engine.files import Observer
from .. import kernels
from ..build import Build
from .footprints import Footprints


def prefix(build: Build) -> str:
    """The same for all builds that are likely to have a use for each other's results, on any machine."""
    request, toolchain = build.request, build.toolchain
    flags = request.variant, sorted(request.ops), request.dtypes, request.experimental, request.split
    tools = digest.of_value((actions.VERSION, build.site.tools, toolchain.keyed_env, flags))
    return f"opkiln-{FORMAT}-{toolchain.name}-{'+'.join(sorted(build.units))}-{tools[:12]}-"


def sources(build: Build) -> str:
    """Changes with whatever a step can read. No definition is compiled for it, and no location is in it."""
    seen = Observer(build.files)
    footprints = Footprints(build.project, build.files, build.paths.build, build.selection.ops)
    pairs = [(op, unit) for op, unit in build.selection.pairs if build.selection.has(op, unit)]
    closures = [footprints.definition(op) for op in footprints.ops if build.selection.has(op)]
    closures += [footprints.any_kernel(op, unit) for op, unit in pairs]
    closures += [footprints.direct(kernels.search_of(build, each, seen)) for each in kernels.kernels_of(build)]
    if build.toolchain.name == "cann":
        closures += [footprints.tiling_source(path) for unit in build.units for path in footprints.tiling_sources(unit)]
    paths = {path for closure in closures for path in closure.tried}
    paths |= {path for op, unit in pairs for path in op.targets[unit].config_files}
    files = sorted(("" if path.startswith(("/", "../")) else path, footprints.tree.fact(path, seen)) for path in paths)
    targets = [(op.name, op.type, op.group, replace(op.targets[unit], problem="")) for op, unit in pairs]
    library = build.settings.build.tiling_lib and seen.fact(build.settings.build.tiling_lib)
    return digest.of_value((version("opkiln"), files, targets, build.settings.kernel, library))[:20]
