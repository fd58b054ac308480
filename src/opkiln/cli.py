"""The `opkiln` program: doit with our plugins, and no need for a config file."""

import sys

from . import startup

_COMMANDS = """run clean forget init plan explain affected graph report watch doctor socs cache merge install schema
    cmake tabcompletion"""
_SELDOM_USED = {"pdb", "traceback", "tokenize", "subprocess", "hashlib", "dbm"}
PLUGINS = {
    "GLOBAL": {"loader": "opkiln"},
    "LOADER": {"opkiln": "opkiln.tasks.loader:Loader"},
    "BACKEND": {"opkiln": "opkiln.engine.doit_backend:Backend"},
    "COMMAND": {name: f"opkiln.commands.{name}:{name.capitalize()}" for name in _COMMANDS.split()},
}


def main(arguments: list[str] | None = None) -> int:
    startup.prepare()
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments == ["--version"]:
        from importlib.metadata import version

        print("opkiln", version("opkiln"))
        return 0
    _import_doit_quickly()
    from doit.doit_cmd import DoitMain

    from .commands.arguments import with_values_attached

    doit = DoitMain(config_filenames=(), extra_config=PLUGINS)
    doit.BIN_NAME = "opkiln"
    return int(doit.run(with_values_attached(arguments)) or 0)


def _import_doit_quickly() -> None:
    """Half of doit's start-up goes on modules that a no-op never uses."""
    sys.set_lazy_imports_filter(lambda importer, name, names: name in _SELDOM_USED)
    sys.set_lazy_imports("all")
    try:
        __import__("doit.doit_cmd")
    finally:
        sys.set_lazy_imports("normal")
        sys.set_lazy_imports_filter(None)
