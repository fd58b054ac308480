"""A stand-in for the CANN toolkit, laid out like a real one. Its compiler only preprocesses."""

import os
import shutil
import sys
from pathlib import Path

HERE = Path(__file__).parent / "stand_in"
ARCH = f"{os.uname().machine}-linux"


def write_program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def make_toolkit(home):
    """It has no op_build, so definitions go through opkiln's own header."""
    run = 'exec "$HI_PYTHON" -S "$ASCEND_HOME_PATH/python/site-packages/asc_opc_tool/opc.py" "$@"'
    write_program(home / ARCH / "bin/asc_opc", f"#!/bin/sh\n{run}\n")
    write_program(home / ARCH / "ccec_compiler/bin/bisheng", (HERE / "bisheng").read_text())
    (home / ARCH / "bin/python3").symlink_to(os.path.realpath(sys.executable))
    (home / "python/site-packages/asc_opc_tool").mkdir(parents=True)
    shutil.copy(HERE / "asc_opc.py", home / "python/site-packages/asc_opc_tool/opc.py")
    for path, text in {
        "include/kernel_operator.h": "int toolkit_header_version_1;\n",
        "compiler/version.info": "Version=9.1.0\n",
        "opp/vendors/config.ini": "load_priority=\n",
    }.items():
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        (home / path).write_text(text)
    return home


class Control:
    """Steers the stand-ins, and reads what they did. They find its folder through $HOME."""

    def __init__(self, home):
        self.folder = home / "stand-in"
        self.folder.mkdir(parents=True, exist_ok=True)

    def tell(self, behaviour, *values):
        """For the driver, `values` are the starts of shard names; see `told` in stand_in/asc_opc.py."""
        (self.folder / "next").write_text("\n".join(map(str, values)))
        (self.folder / "next").replace(self.folder / behaviour)

    def stop(self, behaviour):
        (self.folder / behaviour).unlink(missing_ok=True)

    def lines(self, log):
        path = self.folder / log
        return path.read_text().splitlines() if path.exists() else []

    def calls(self):
        """(SoC version, shard name, process id, Python's minor version) for each start of the driver."""
        return [tuple(line.split()) for line in self.lines("calls")]

    def most_at_once(self, log="compilers"):
        running = most = 0
        for line in self.lines(log):
            running += 1 if line.startswith("+") else -1
            most = max(most, running)
        return most
