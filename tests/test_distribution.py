"""opkiln as users get it: from an sdist, through a wheel, into an environment of its own beside CANN's Python."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import venv
import zipfile

import pytest
from support.toolkit import write_program
from support.trees import REPOSITORY, standard_tree


def distribute(kind, source, into):
    program = f"import sys, setuptools.build_meta as backend; backend.build_{kind}(sys.argv[1])"
    subprocess.run([sys.executable, "-c", program, into], cwd=source, check=True, capture_output=True)
    return next(into.iterdir())


@pytest.fixture(scope="module")
def site_packages(tmp_path_factory):
    """Of a new environment whose path has a space. It borrows the dependencies, so it needs no network."""
    folder = tmp_path_factory.mktemp("distribution")
    ignore = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    with tarfile.open(
        distribute("sdist", shutil.copytree(REPOSITORY, folder / "checkout", ignore=ignore), folder / "sdist")
    ) as sdist:
        sdist.extractall(folder / "unpacked")
    venv.create(folder / "an env", symlinks=True)
    [packages] = folder.glob("an env/lib/*/site-packages")
    with zipfile.ZipFile(distribute("wheel", next((folder / "unpacked").iterdir()), folder / "wheel")) as wheel:
        wheel.extractall(packages)
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return packages


def test_the_wheel_holds_every_file(site_packages):
    def names(folder):
        paths = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
        return {str(path.relative_to(folder)) for path in paths}

    expected = names(REPOSITORY / "src/opkiln") | {f"tasks/{name}" for name in names(REPOSITORY / "tasks")}
    assert names(site_packages / "opkiln") == expected


@pytest.mark.parametrize("program", ["opkiln", "doit"])
@pytest.mark.parametrize("toolchain", ["host", "cann"])
def test_it_builds_beside_another_python(site_packages, tmp_path, toolkit, toolchain, program):
    tree = standard_tree(tmp_path / "算子 仓库", toolkit if toolchain == "cann" else None)
    write_program(tmp_path / "foreign/python3", "#!/bin/sh\necho too old; exit 1\n")
    for module in ("msgspec", "xxhash", "networkx", "psutil"):
        (tmp_path / f"foreign/{module}.py").write_text("raise ImportError('built for another Python')")
    foreign = {"PATH": f"{tmp_path}/foreign{os.pathsep}{tree.env['PATH']}", "PYTHONPATH": f"{tmp_path}/foreign"}
    command = [site_packages.parents[2] / "bin/python", "-m", program, "binary", "--ops=gamma"]
    ran = subprocess.run(command, cwd=tree.root, env=tree.env | foreign, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert len(tree.objects("gamma")) == 2
    assert str(site_packages) in "".join(path.read_text() for path in tree.root.glob("build/.opkiln/*.sh"))
