"""Trees for the tests. Each kind is built once, and a test gets a copy of it and of its cache."""

import signal

import pytest
from support.toolkit import make_toolkit
from support.trees import standard_tree

signal.signal(signal.SIGHUP, signal.SIG_DFL)  # under nohup, the commands that tests start would ignore it too


@pytest.fixture(scope="session")
def toolkit(tmp_path_factory):
    """Shared, so not to be changed: make_toolkit gives a test one of its own."""
    return make_toolkit(tmp_path_factory.mktemp("toolkit"))


@pytest.fixture(scope="session")
def built_cann(tmp_path_factory, toolkit):
    tree = standard_tree(tmp_path_factory.mktemp("cann"), toolkit)
    tree.build()
    return tree


@pytest.fixture(scope="session")
def built_host(tmp_path_factory):
    tree = standard_tree(tmp_path_factory.mktemp("host"))
    tree.build()
    return tree


@pytest.fixture
def tree(built_cann, tmp_path):
    """The standard tree, fully built with the stand-in toolkit."""
    return built_cann.copy(tmp_path, build=True)


@pytest.fixture
def host_tree(built_host, tmp_path):
    """The same with the host toolchain, which really compiles and is slower."""
    return built_host.copy(tmp_path, build=True)


@pytest.fixture(params=["tree", "host_tree"])
def either_tree(request):
    return request.getfixturevalue(request.param)
