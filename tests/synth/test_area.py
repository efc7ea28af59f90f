"""The model of area, against the Verilog and against the tools."""

import re
import shutil
from collections import Counter
from pathlib import Path

import pytest

from support.configs import random_config
from zeropoint.isa.config import BASE, BASE_X2, BASE_X4, CONFIGS, TINY
from zeropoint.synth.area import core_rams, estimate_area
from zeropoint.synth.designs import Design
from zeropoint.synth.mapping import NETLIST, map_to_cells
from zeropoint.synth.targets import ECP5, TARGETS, XC7
from zeropoint.toolchain.fpga import require_tool

UNSEEN = [random_config(seed) for seed in range(100, 106)]  # fit_area.py has other seeds
LONG = [pytest.param(own, marks=pytest.mark.long) for own in UNSEEN]


def name_of(value):
    return value.name


@pytest.mark.parametrize("config", [*CONFIGS.values(), *LONG], ids=name_of)
def test_it_knows_every_deep_ram_of_the_verilog(config):
    known = Counter()
    for rams in core_rams(config):
        known[rams.depth, rams.width, rams.enables] += rams.copies
    emitted = Counter((r.depth, r.width, r.enables) for r in Design(config).rams().values())
    assert [shape for shape in emitted - known if shape[0] > 16] == []
    assert known - emitted == Counter()


def test_it_counts_the_published_dsps_and_rams():
    counts = [estimate_area(own, ECP5)[2:] for own in (TINY, BASE, BASE_X2, BASE_X4)]
    assert counts == [(20, 30), (80, 107), (104, 144), (152, 178)]


def as_synth_counts(config, family, folder):
    """nextpnr adds some LUTs as it packs, and none later."""
    mapped = map_to_cells(Design(config), family, print)
    if family is not ECP5:
        return mapped.used
    nextpnr, part = require_tool("nextpnr-ecp5", print), TARGETS["ecp5-85f"].nextpnr
    shutil.copy(mapped.folder / NETLIST, folder)
    nextpnr.run([*part, "--json", NETLIST, "--pack-only"], folder)
    luts = re.search(r"TRELLIS_COMB: +(\d+)", Path(nextpnr.log(folder)).read_text())
    return mapped.used._replace(luts=int(luts[1]))


def assert_near(estimate, used):
    assert estimate[2:] == used[2:]
    assert estimate.luts == pytest.approx(used.luts, rel=0.1)
    assert estimate.ffs == pytest.approx(used.ffs, rel=0.15)


@pytest.mark.long
@pytest.mark.parametrize("family", [ECP5, XC7], ids=name_of)
@pytest.mark.parametrize("config", UNSEEN, ids=name_of)
def test_a_config_that_it_was_not_fitted_to(config, family, tmp_path):
    estimate, used = estimate_area(config, family), as_synth_counts(config, family, tmp_path)
    print(family.name, config.name, estimate, used)
    assert_near(estimate, used)


@pytest.mark.ci
def test_tiny_has_at_most_7500_luts_and_its_estimate_is_near(tmp_path):
    used, estimate = as_synth_counts(TINY, ECP5, tmp_path), estimate_area(TINY, ECP5)
    assert used.luts <= 7500
    assert_near(estimate, used)
