"""Find the programs that some tests need."""

import os
import shutil

import pytest

_ALSO_SEARCHED = ("/usr/sbin", "/opt/opkiln-tools/bin")


def find(program: str) -> str | None:
    return shutil.which(program, path=os.pathsep.join((*os.get_exec_path(), *_ALSO_SEARCHED)))


def require(program: str) -> str:
    """The program's path. Without it the test is skipped, or fails under OPKILN_TEST_REQUIRE_TOOLS=1."""
    if path := find(program):
        return path
    if os.environ.get("OPKILN_TEST_REQUIRE_TOOLS") == "1":
        pytest.fail(f"{program} is not installed, and OPKILN_TEST_REQUIRE_TOOLS=1", pytrace=False)
    pytest.skip(f"{program} is not installed")
