"""Registers move into a DSP only where that changes nothing."""

import pytest

from zeropoint.synth.dsp_registers import pack_ecp5_registers

CLOCK, ENABLE, RESET = 1, 2, 3


def cell(kind, outputs, parameters=(), **pins):
    return {
        "type": kind,
        "parameters": dict(parameters),
        "connections": {pin: [bit] for pin, bit in pins.items()},
        "port_directions": {pin: "output" if pin[0] in outputs else "input" for pin in pins},
    }


def register(source, target, enable=None, reset="0", starts="RESET"):
    settings = {"CEMUX": "CE" if enable else "1 ", "REGSET": starts}
    return cell("TRELLIS_FF", "Q", settings, CLK=CLOCK, LSR=reset, CE=enable, DI=source, Q=target)


def packed(ports=(50, 51), **changes):
    """Two bits times one, between registers."""
    pins = {f"{side}{n}": "0" for side in "AB" for n in range(18)}
    pins |= {"A0": 20, "A1": 21, "B0": 22} | {f"P{n}": 100 + n for n in range(36)}
    cells = {f"in{n}": register(10 + n, 20 + n, ENABLE) for n in range(3)}
    cells |= {f"out{n}": register(100 + n, 50 + n) for n in range(2)}
    cells |= {"dsp": cell("MULT18X18D", "P", **pins)} | changes
    pack_ecp5_registers({"cells": cells, "ports": {"y": {"bits": list(ports)}}})
    return cells


def test_both_sides_move_with_their_own_enables():
    cells = packed()
    pins, settings = cells["dsp"]["connections"], cells["dsp"]["parameters"]
    assert [pins[pin][0] for pin in ("A0", "A1", "B0", "P0", "P1")] == [10, 11, 12, 50, 51]
    assert [pins[settings[f"REG_{name}_CE"]] for name in ("INPUTA", "OUTPUT")] == [[ENABLE], ["1"]]
    assert "out0" not in cells


@pytest.mark.parametrize(
    "other",
    [
        register(11, 21),
        register(11, 21, ENABLE, RESET),
        register(11, 21, ENABLE, starts="SET"),
        cell("LUT4", "Z", A=11, Z=21),
    ],
    ids=["another enable", "a reset", "another start", "logic"],
)
def test_one_unlike_input_keeps_all_outside(other):
    dsp = packed(in1=other)["dsp"]
    assert "REG_INPUTA_CLK" not in dsp["parameters"]
    assert (dsp["connections"]["A0"], dsp["connections"]["P0"]) == ([20], [50])


@pytest.mark.parametrize("changes", [{"ports": [100]}, {"lut": cell("LUT4", "Z", A=101, Z=60)}])
def test_a_product_that_is_also_read_at_once_keeps_its_registers(changes):
    cells = packed(**changes)
    assert "REG_OUTPUT_CLK" not in cells["dsp"]["parameters"]
    assert cells["dsp"]["connections"]["P0"] == [100]
