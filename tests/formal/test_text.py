"""The emitted text has the logic of its source."""

import pytest

from formal.text_equivalence import unproved
from zeropoint.isa.config import BASE, CONFIGS, SMALL
from zeropoint.synth.designs import BLOCK_NAMES, Design

pytestmark = pytest.mark.long

DESIGNS = {
    **{name: Design(config) for name, config in CONFIGS.items()},
    **{name: Design(BASE, name) for name in BLOCK_NAMES},
    "small with --reset-all": Design(SMALL, reset_all=True),
    "pipeline with --reset-all": Design(BASE, "pipeline", reset_all=True),
}


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_yosys_proves_it_equal_to_amaranths_netlist(design, tmp_path):
    assert unproved(design, design.verilog(), tmp_path) == []


@pytest.mark.parametrize(
    ("block", "right", "wrong", "register"),
    [
        ("relu", "if (rst) full", "if (!rst) full", "full"),
        ("relu", "upper_s1 = 32'd0", "upper_s1 = 32'd1", "upper_s1"),
        ("relu", ".i_valid(valid_s2)", ".i_valid(valid_s1)", "m_axis_tvalid"),
        ("requant", "ROUNDING_FLOAT = 3'd3", "ROUNDING_FLOAT = 3'd5", "is_float_s1"),
        ("pool", ".read_address(down_index)", ".read_address(~down_index)", "read_address"),
    ],
)
def test_a_planted_change_fails_the_proof(tmp_path, block, right, wrong, register):
    design = Design(BASE, block)
    assert right in design.verilog()
    failed = unproved(design, design.verilog().replace(right, wrong), tmp_path)
    assert any(name.endswith(register) for name in failed), failed
