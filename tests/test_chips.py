"""The chip table."""

import csv

import pytest
from support.golden import GOLDEN, needs_golden

from opkiln.errors import KilnError
from opkiln.project.chips import UNITS, chip_named, soc_version, unit_named, with_platform_file


@pytest.mark.parametrize(
    ("word", "unit"),
    [
        ("ASCEND910B", "ascend910b"),
        ("Ascend910B3", "ascend910b"),
        ("Ascend910ProB", "ascend910"),
        ("ascend910_95", "ascend950"),
        ("Ascend950DT_9591", "ascend950"),
        ("MC62CM12AA", "mc62"),
    ],
)
def test_a_unit_is_known_by_its_chips_in_any_case(word, unit):
    assert unit_named(word) == unit


def test_a_misspelt_name_gets_the_nearest():
    with pytest.raises(KilnError, match="Did you mean 'ascend910b'"):
        unit_named("acsend910b")
    with pytest.raises(KilnError, match="Did you mean 'Ascend310P3'"):
        chip_named("Asend310P3")


def test_each_unit_has_a_default_chip():
    for unit in UNITS:
        assert chip_named(unit).unit == unit_named(soc_version(unit)) == unit


def test_the_first_generation_910b_is_not_the_unit():
    assert chip_named("ascend910b").name == "Ascend910B1"
    assert chip_named("ascend910b").arch("vector") == "dav-c220-vec"
    assert chip_named("Ascend910B").arch("vector") == "dav-c100"


def test_what_no_source_gives_stays_unknown():
    chip = chip_named("Ascend910_9361")
    assert (chip.cube_cores, chip.memories.get("L2"), chip.arch("cube")) == (None, None, "dav-c220-cube")
    with pytest.raises(KilnError, match="not known"):
        chip_named("ascend630").arch("cube")


def test_flags_and_paths_depend_on_the_chip():
    old, new = chip_named("ascend910b3"), chip_named("ascend950")
    assert old.flags[:2] == ("-mllvm", "-cce-aicore-function-stack-size=16000")
    assert "-cce-aicore-record-overflow=false" in new.flags
    extra = {(path.source, path.target, path.pipe) for path in set(new.paths) - set(old.paths)}
    assert extra == {("L0C", "UB", "V"), ("L1", "UB", "MTE1"), ("UB", "L1", "MTE3")}


@needs_golden
def test_figures_equal_those_of_the_platform_files():
    lines = [line for line in (GOLDEN / "platforms.tsv").read_text().splitlines() if not line.startswith("#")]
    assert len(lines) > 40
    for row in csv.DictReader(lines, delimiter="\t"):
        chip = chip_named(row["soc_version"])
        counts = ["ai_core_cnt", "vector_core_cnt", "cube_freq_mhz"]
        sizes = ["ub_size", "l1_size", "l0_a_size", "l0_b_size", "l0_c_size", "l2_size"]
        figures = [chip.cube_cores, chip.vector_cores, chip.mhz, *chip.memories.values()]
        assert figures == [int(row[column]) for column in counts + sizes], chip.name
        if chip.unit != "ascend950":  # later toolkits split its arch in two
            assert (chip.cube_arch, chip.vector_arch or "-") == (row["ccec_aic_version"], row["ccec_aiv_version"])
            assert chip.unit == row["short_soc_version"].lower()


def test_a_platform_file_takes_precedence():
    text = "\ufeff# note\r\n[version]\r\nCCEC_AIV_version=dav-x\r\n[SoCInfo]\r\n ai_core_cnt = 7\r\nl2_size=9\r\n"
    chip = with_platform_file(chip_named("ascend950"), text, "p.ini")
    assert (chip.cube_cores, chip.arch("vector"), chip.arch("cube")) == (7, "dav-x", "dav-c310-cube")
    assert (chip.memories["L2"], chip.memories["UB"]) == (9, 248 * 1024)


@pytest.mark.parametrize("text", ["", "ub_size=1", "[SoCInfo]\nai_core_cnt=many"])
def test_a_faulty_platform_file_is_named(text):
    with pytest.raises(KilnError, match=r"^p\.ini:"):
        with_platform_file(chip_named("ascend950"), text, "p.ini")
