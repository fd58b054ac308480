"""ops.toml: what it accepts, and what it says about mistakes."""

import msgspec
import pytest

from opkiln.errors import KilnError
from opkiln.project.ops_toml import load
from opkiln.project.settings import Settings, parse_size

HEAD = '[project]\nops = [\n  "ops/*",\n]\n'


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("OPKILN_CACHE_DIR", "OPKILN_REMOTE", "OPKILN_PUSH", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)

    def read(text, encoding="utf-8"):
        (tmp_path / "ops.toml").write_bytes(text.encode(encoding))
        return load()

    return read


def test_bom_and_crlf_change_nothing(read):
    assert read("\ufeff" + HEAD.replace("\n", "\r\n")) == read(HEAD)


def test_unit_names_are_normalised_everywhere(read):
    settings = read(
        HEAD + 'units = ["Ascend910B1", "ascend910b", "ascend910_95"]\n[op.a.unit.ASCEND950]\nkey_mode = 1\n[kernel.k]'
    )
    assert settings.project.units == ("ascend910b", "ascend950")
    assert settings.op["a"].unit["ascend950"].key_mode == 1


def test_the_environment_beats_the_file(read, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", "/xdg")
    assert read(HEAD).cache.dir == "/xdg/opkiln"
    text = HEAD + '[cache]\ndir = "mine"\nremote = "s3://a"\npush = true'
    assert read(text).cache.dir == "mine"
    for name, value in {"OPKILN_CACHE_DIR": "/other", "OPKILN_REMOTE": "", "OPKILN_PUSH": "0"}.items():
        monkeypatch.setenv(name, value)
    cache = read(text).cache
    assert (cache.dir, cache.remote, cache.push) == ("/other", None, False)
    monkeypatch.setenv("OPKILN_PUSH", "maybe")
    with pytest.raises(KilnError, match="OPKILN_PUSH"):
        read(text)


@pytest.mark.parametrize(
    ("tail", "line", "words"),
    [
        ('unit = ["ascend950"]', 5, "Did you mean 'units'"),
        ("\n[biuld]\njobs = 1", 6, "Did you mean 'build'"),
        ("jobs = 2", 5, "belongs in [build]"),
        ("[op.a]\nauto_sync = true\n[op.b]\nautosync = true", 8, "Did you mean 'auto_sync'"),
        ('[build]\njobs = "many"', 6, "build.jobs: Expected `int`"),
        ("[build]\njobs = 0", 6, ">= 1"),
        ('[build]\ntoolchain = "gcc"', 6, "'cann', 'host'"),
        ('[build]\ndir = "."', 6, "holds the sources"),
        ('[cache]\nmax_size = "big"', 6, "not a size"),
        ('units = [\n"ascend9100b",\n]', 5, "unknown compute unit"),
        ('[op.a]\ndebug = ["om"]', 6, "Did you mean 'oom'"),
        ('stage = { "../up" = "x" }', 5, "leads out"),
        ('[kernel.k]\ncore = "mix"\nratio = [0, 0]', 7, "without tasks"),
        ("[kernel.k]\nratio = [1, 2]", 6, 'core = "mix"'),
        ("[op]\na = 1", 6, "must be a table"),
        ("name = ", 5, "not valid TOML"),
    ],
)
def test_a_mistake_is_named_with_its_line(read, tail, line, words):
    with pytest.raises(KilnError) as caught:
        read(HEAD + tail)
    assert str(caught.value).startswith(f"ops.toml:{line}: ")
    assert words in str(caught.value)


def test_a_file_that_is_missing_empty_or_not_utf8_is_explained(read):
    with pytest.raises(KilnError, match="opkiln init"):
        load()
    with pytest.raises(KilnError, match="nothing to build"):
        read("")
    with pytest.raises(KilnError, match="5: is not UTF-8"):
        read(HEAD + "# 算子", "gbk")


def test_sizes_are_decimal_unless_they_say_otherwise():
    assert [parse_size(text) for text in ("7", "1.5kb", "20 GB", "2 MiB")] == [7, 1500, 20 * 10**9, 2 << 20]


def test_every_key_has_a_description_in_the_schema():
    tables = msgspec.json.schema(Settings)["$defs"].values()
    assert all("description" in key for table in tables for key in table["properties"].values())
