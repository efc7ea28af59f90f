"""A port that is too narrow is an error, or the report says what the stimulus left out."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.own_designs import describe
from zeropoint.api.designs import open_design
from zeropoint.errors import InputError

# Each port, with the bits that its values need. A design with just these has no narrowing.
PORTS = {
    "mac": {
        "input": {"x": 8, "w": 8, "x_zero_point": 8, "w_zero_point": 8, "bias": 32},
        "output": {"acc": 32},
    },
    "requant": {
        "input": {"acc": 32, "multiplier": 31, "shift": 6, "zero_point": 8},
        "output": {"code": 8},
    },
    "relu": {"input": {"code": 8, "zero_point": 8}, "output": {"code": 8}},
    "pool": {"input": {"code": 8}, "output": {"code": 8}},
    "layer": {"input": {"code": 8}, "output": {"code": 8}},
}


def with_bits(unit, side, key, bits):
    signal = getattr(open_design(describe(unit)).dut.unit.wiring, side).data[key]
    (wire,) = signal.wires
    name = f"{'!' * wire.inverted}{wire.handle.path[0]}[{wire.low + bits - 1}:{wire.low}]"
    return describe(unit, **{side: {key: name}}), name


@pytest.mark.parametrize("unit", [pytest.param(u, marks=pytest.mark.ci) for u in PORTS])
def test_no_port_that_is_cut_by_a_bit_or_by_half_passes_without_a_word(cli, unit):
    for side, ports in PORTS[unit].items():
        for key, needed in ports.items():
            assert open_design(with_bits(unit, side, key, needed)[0]).dut.notes == []
            for bits in (needed - 1, needed // 2):
                path, name = with_bits(unit, side, key, bits)
                too_few = key == "multiplier" or (side == "output" and bits <= 16)
                if too_few:
                    with pytest.raises(InputError, match=rf"{side}\.{key} .* {bits} bits.* widen"):
                        open_design(path)
                else:
                    (note,) = open_design(path).dut.notes
                    assert note.startswith(f"{name} has only {bits} bits for {key}")


@pytest.mark.ci
@pytest.mark.parametrize(
    ("changes", "needed"),
    [
        ({}, 18),  # 2 * 255 * 255 = 130,050
        ({"x_zero_point": None, "w_zero_point": None}, 17),  # 2 * 128 * 128 = 32,768
        ({"x": "x[3:0]", "w": "w[3:0]", "x_zero_point": None, "w_zero_point": None}, 9),
    ],
)
def test_a_sum_must_hold_two_full_products(cli, changes, needed):
    def mac(bits):
        return describe("mac", input=changes, output={"acc": f"acc[{bits - 1}:0]"})

    cli("regress", "--dut", mac(needed - 1)).assert_refused("two full products", f"needs {needed}")
    assert any("full products" in note for note in open_design(mac(needed)).dut.notes)


def test_a_design_that_passes_on_narrowed_values_says_so_in_each_report(cli):
    path = describe("requant", lanes=4, parameters={"LANES": 4, "ACC_BITS": 20})
    note = "acc has only 20 bits for acc, so it gets -524,288 to 524,287, not -2,147,483,648 to"
    result = cli("regress", "--dut", path, "--seeds", 1, "--junit", "j.xml")
    assert (result.status, note in result.out) == (0, True)
    assert note in ElementTree.parse("j.xml").find(".//system-out").text
    assert note in cli("regress", "--dut", path, "--seeds", 1, "--json").json["notes"][0]


def test_an_output_whose_range_was_forgotten_is_an_error(cli):
    path = describe("relu")
    source = Path("my design/rtl/relu.sv")
    source.write_text(source.read_text().replace("output reg [7:0] code_n", "output reg code_n"))
    cli("regress", "--dut", path).assert_refused("output.code", "1 bit, and a code needs 8")
