"""Each proof passes, reaches its covers, and fails on its planted faults: `make prove`."""

from dataclasses import replace

import pytest

from formal.runs import HERE, Fault, Proof, elaborate, holds, is_reached, is_violated
from support.tools import passing
from zeropoint.isa.config import BASE, SMALL
from zeropoint.isa.modes import Rounding
from zeropoint.synth.designs import BLOCK_NAMES, Design

pytestmark = pytest.mark.long

# One lane, 4 MACs, and a pool for 4 pixels of 2 beats. The .sv files have these port widths.
BLOCKS = {name: Design(replace(SMALL, pool_columns=4), name, macs=4) for name in BLOCK_NAMES}

MULTIPLIER_CUT = (
    "flatten",
    "expose w:*.lane0.magnitude_s4 w:*.lane0.multiplier_s4",
    "expose -cut w:*.lane0.product_s7",
    "setattr -unset init w:*_s[0-9]* w:*valid* %d",
)
NOT_THE_DMA = ("sequencer", "registers", "supervisor", "engine", "activations", "counters")
DMA_CUT = (
    *(f"cutpoint zeropoint_core_logic/c:{name}" for name in NOT_THE_DMA),
    # The sequencer only passes a copy's fields on, so they come straight from this register.
    "select -set command zeropoint_core_fetcher/w:command %ci1:+$dff[Q] t:$dff %i",
    "select -assert-count 1 @command",
    "cutpoint @command",
    "delete -port zeropoint_core/w:s_axi_* zeropoint_core/w:probe_* zeropoint_core/w:irq",
)

FORGETFUL_SKID = Fault(r"if \(!\(full\)\) held <=", "held <=", "*holds")
BEAT_LOST_IN_A_STALL = Fault(r"else if \(i__ready\) valid_s1 <=", "else valid_s1 <=", "*on_time")
STUCK = Fault(r"else full <= ", "else full <= full | ", "*moves_on")
RESULT_LOST = Fault(r"valid_s3 <= valid_s2", "valid_s3 <= valid_s2 & !valid_s3", "*none_lost")
ALWAYS_PAIRED = Fault(r"paired_s5 <= \w+", "paired_s5 <= 1", "*right")
ROUNDING_FAULTS = {
    Rounding.SINGLE_EVEN: (r"floor_is_odd_s13 <= \w+", "floor_is_odd_s13 <= 1"),
    Rounding.SINGLE_UP: (r"overflow_s14 <= \w+", "overflow_s14 <= 0"),
    Rounding.DOUBLE: (r"tie_goes_up_s13 <= \w+", "tie_goes_up_s13 <= 0"),
    Rounding.FLOAT: (r"window_s12 <= [^;]+", "window_s12 <= 0"),
    Rounding.FLOAT_ZERO_POINT_FIRST: (r"sum_step_s11 <= [^;]+", "sum_step_s11 <= 0"),
}
UNCOUNTED = Fault(r"else outstanding <= [^;]+", "else outstanding <= 0", "*at_most_8")
CHANNEL_FAULTS = (
    Fault(r"(bus__arlen <= \{[^;]+);", r"\1 | 8'h1;", "*ar.within_4_kib"),
    Fault(r"(bus__awlen <= \{[^;]+);", r"\1 | 8'h1;", "*aw.within_4_kib"),
    Fault(r"else if \(bus__awready\) bus__awvalid", "else bus__awvalid", "*aw.offer.holds"),
)


def dma(config, rules, faults, depth=None):
    parameters = {"BYTES": config.bus_bytes, "RULES": rules}
    return Proof(Design(config), "dma.sv", "dma", faults, depth, parameters, DMA_CUT)


def requant(top, edit, depth, **parameters):
    faults = (Fault(*edit, "*"),)
    return Proof(BLOCKS["requant"], "requant.sv", top, faults, depth, parameters, MULTIPLIER_CUT)


PROOFS = {
    **{
        f"{name}_streams": Proof(
            design,
            "streams.sv",
            f"{name}_streams",
            (FORGETFUL_SKID, STUCK if name in ("mac", "pipeline") else BEAT_LOST_IN_A_STALL),
        )
        for name, design in BLOCKS.items()
    },
    "mac_counts": Proof(
        BLOCKS["mac"], "streams.sv", "mac_streams", (RESULT_LOST,), 20, {"COUNTS": 1}
    ),
    "relu_values": Proof(
        BLOCKS["relu"],
        "relu.sv",
        "relu",
        (Fault(r"signed_s1 <= [^;]+", "signed_s1 <= 1", "*right"),),
    ),
    "pool_values": Proof(BLOCKS["pool"], "pool.sv", "pool", (ALWAYS_PAIRED,), 12),
    "pool_two_codes": Proof(
        BLOCKS["pool"], "pool.sv", "pool", (ALWAYS_PAIRED,), None, {"FREE_BITS": 0x80}
    ),
    "requant_operands": requant(
        "requant_operands", (r"increment_s3 <= [^;]+", "increment_s3 <= 0"), 5
    ),
    **{
        f"requant_{mode.name.lower()}": requant("requant_rounding", edit, 16, ROUNDING=mode.value)
        for mode, edit in ROUNDING_FAULTS.items()
    },
    "dma_channels_32": dma(SMALL, 0, CHANNEL_FAULTS),
    "dma_channels_64": dma(BASE, 0, CHANNEL_FAULTS[:1]),
    "dma_reads": dma(SMALL, 1, (UNCOUNTED,), 26),
    "dma_writes": dma(
        SMALL, 2, (Fault(r"last_s7 <= last_s6", "last_s7 <= 1", "*wlast_ends_each_burst"),), 25
    ),
    "dma_responses": dma(SMALL, 3, (replace(UNCOUNTED, assertion="at_most_8_unanswered"),)),
}
each_proof = pytest.mark.parametrize("proof", PROOFS.values(), ids=PROOFS)


@each_proof
def test_it_holds(proof, tmp_path):
    elaborate(proof, tmp_path)
    assert holds(proof, tmp_path), f"see {tmp_path / 'proof'}"


@each_proof
def test_its_covers_are_reached(proof, tmp_path):
    covers = elaborate(proof, tmp_path)
    assert covers
    assert [cover for cover in covers if not is_reached(proof, tmp_path, cover)] == []


@each_proof
def test_it_fails_on_a_planted_fault(proof, tmp_path):
    for fault in proof.faults:
        elaborate(proof, tmp_path, fault)
        assert is_violated(proof, tmp_path, fault.assertion), fault


@pytest.mark.parametrize("is_faulty", [False, True])
def test_the_multiplier_that_the_proofs_cut_out_multiplies(tmp_path, is_faulty):
    verilog = BLOCKS["requant"].verilog()
    dropped_carry = Fault(r"(middle_s6 <= )([^;]+)", r"\1\2 & 32'hFFFFFFFF", "")
    (tmp_path / "design.v").write_text(dropped_carry.planted(verilog) if is_faulty else verilog)
    output = passing(f"iverilog -o bench design.v '{HERE}/multiplier.v' && vvp bench", tmp_path)
    assert " of 20000 products are wrong" in output
    assert output.startswith("0 of") != is_faulty
