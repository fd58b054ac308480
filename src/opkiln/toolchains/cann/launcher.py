"""Our launcher around bisheng, as the build sets it up. It adds depfiles, and hands compiles to wrapper.py."""

import os
import sys
from collections.abc import Iterable

import msgspec

from ...engine import digest
from ...engine.actions import DEPS, SCRATCH, Action, Site, shell_word
from ...engine.records import Records
from ...engine.tree import BUILD
from ...project.settings import Settings, parse_size
from .. import programs
from ..driver_call import STAGED

PATH = f"{BUILD}/launcher/ccache"  # the driver ignores a launcher whose name does not end so
TOOL = "launcher"

_VARIABLES = {"scratch": "OPKILN_SCRATCH", "toolkit": "ASCEND_HOME_PATH"}
_MODULES = ("wrapper", "command", "run_store", "precompiling")
# The package is imported without its parents, which take longer to load than all the rest.
_START = "import sys; sys.path.append(sys.argv[1]); from cann.wrapper import main; sys.exit(main(*sys.argv[2:]))"


def script(flags: Iterable[str]) -> bytes:
    return f"""#!/bin/sh
set -- "$@" {" ".join(shell_word(flag, _VARIABLES.__getitem__) for flag in flags)}
depfile=$(mktemp "$OPKILN_SCRATCH/{DEPS}/XXXXXXXX") || exit
case " $* " in *" -E "*) OPKILN_SHARE= OPKILN_PRECOMPILE= ;; esac
[ "$OPKILN_SHARE$OPKILN_PRECOMPILE" ] || exec "$@" -MD -MF "$depfile"
exec "$OPKILN_PYTHON" -I -S -c '{_START}' "$OPKILN_WRAPPER" {STAGED} "$depfile" "$@"
""".encode()


def keyed_env(settings: Settings) -> dict[str, str]:
    """What may change an object's bytes."""
    return {"OPKILN_PRECOMPILE": "1"} if settings.build.precompile else {}


def env(shard_name: str, settings: Settings, listings: dict[str, str]) -> dict[str, str]:
    own = {"ASCENDC_CCACHE_EXECUTABLE": f"{SCRATCH}/{PATH}", "OPKILN_SCRATCH": SCRATCH, "OPKILN_SHARD": shard_name}
    own |= {"OPKILN_LISTINGS": digest.of_value(listings)} if listings else {}
    return own | keyed_env(settings)


def site(toolkit: Site, settings: Settings, records: Records, *, fresh: bool) -> Site:
    """All that the launcher is told outside the key. A fresh build takes no run from another, and leaves none."""
    here = os.path.dirname(__file__)
    code = [f"{here}/{name}.py" for name in _MODULES]
    identity = records.remember("memo:launcher", {"its code": code}, str, lambda seen: programs.identity(code, seen))
    variables = {
        "OPKILN_PYTHON": sys.executable,
        "OPKILN_WRAPPER": os.path.dirname(here),
        "OPKILN_TOOLS": digest.of_value((identity, toolkit.tools)),
        "OPKILN_SHARE": "1" if settings.build.share else "",
        "OPKILN_STORE": "" if fresh else store_folder(settings),
        "OPKILN_STORE_BYTES": str(store_room(parse_size(settings.cache.max_size))),
    }
    return Site(tools={TOOL: identity}, env=variables)


def store_folder(settings: Settings) -> str:
    """Beside the cache, which CI saves and other users write."""
    return f"{os.path.abspath(settings.cache.dir)}-runs-{os.getuid()}"


def store_room(cache_bytes: int) -> int:
    return cache_bytes // 10


def unshared(action: Action) -> Action:
    return msgspec.structs.replace(action, env=action.env | {"OPKILN_SHARE": "", "OPKILN_PRECOMPILE": ""})
