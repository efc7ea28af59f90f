"""Each proof passes, reaches its covers, and fails on its planted faults: `make prove`."""

from dataclasses import replace

import pytest

from formal import faults
from formal.runs import HERE, Proof, elaborate, holds, is_reached, is_violated
from support.scopes import elaborated, stage_of, verilog_with
from support.tools import passing
from zeropoint.hw.blocks import Requantizer
from zeropoint.isa.config import BASE, SMALL, Config
from zeropoint.isa.modes import Rounding
from zeropoint.synth.designs import BLOCK_NAMES, Design

pytestmark = pytest.mark.long

# One lane, 4 MACs, and a pool for 4 pixels of 2 beats. The .sv files have these port widths.
BLOCKS = {name: Design(replace(SMALL, pool_columns=4), name, macs=4) for name in BLOCK_NAMES}
PAIRED_MAC = Design(
    Config("paired", 2, 2, 4, 2, 4096, 1024, 16, 4, 32, paired_products=True), "mac"
)

NOT_THE_DMA = ("sequencer", "registers", "supervisor", "engine", "activations", "counters")
ROUNDING_FAULTS = {
    Rounding.SINGLE_EVEN: (1, "floor_is_odd"),
    Rounding.SINGLE_UP: (0, "overflow"),
    Rounding.DOUBLE: (0, "tie_goes_up"),
    Rounding.FLOAT: (0, "window"),
    Rounding.FLOAT_ZERO_POINT_FIRST: (0, "sum_step"),
}


class CoreRequantizer(Design):
    """The block as the core builds it, with int16 results beside the codes."""

    def component(self):
        return Requantizer(1, int16=True)

    def verilog(self):
        return verilog_with(self, lambda top: None)


def multiplier_signals(top):
    """The registers on each side of the requantizer's multiplier."""
    return {name: top["lane0"].stages(name)[-1] for name in ("magnitude", "multiplier", "product")}


def without_the_multiplier(top):
    signals = multiplier_signals(top)
    commands = [
        "flatten",
        "setattr -unset init w:*_s[0-9]* w:*valid* %d",
        f"cd {top.path}",
        *(f"rename lane0.{signal.name} {name}" for name, signal in signals.items()),
        "cd",
        f"expose {top.path}/w:magnitude {top.path}/w:multiplier",
        f"expose -cut {top.path}/w:product",
    ]
    return commands, {
        "RESULT_BITS": top.ports.o.payload.shape().size,
        "OPERAND_STAGE": stage_of(signals["magnitude"]),
        "PRODUCT_STAGE": stage_of(signals["product"]),
    }


def only_the_dma(top):
    others = [top[name].path.rpartition(".")[2] for name in NOT_THE_DMA]
    return [
        *(f"cutpoint {top.path}/c:{name}" for name in others),
        f"delete -port {top.path}/w:s_axi_* {top.path}/w:probe_* {top.path}/w:irq",
    ], {}


def dma(config, rules, planted, depth=None):
    parameters = {"BYTES": config.bus_bytes, "RULES": rules}
    return Proof(Design(config), "dma.sv", "dma", planted, depth, parameters, only_the_dma)


def requant(top, stuck, depth, design=BLOCKS["requant"], **parameters):
    planted = (faults.stuck_at(*stuck, module="lane0"),)
    return Proof(design, "requant.sv", top, planted, depth, parameters, without_the_multiplier)


def pairs(bits, count):
    planted = (faults.stuck_at(0, "shared0"),)
    return Proof(PAIRED_MAC, "pairs.sv", "pairs", planted, 12, {"BITS": bits, "PAIRS": count})


PROOFS = {
    **{
        f"{name}_streams": Proof(
            design,
            "streams.sv",
            f"{name}_streams",
            (
                faults.FORGETFUL_SKID,
                faults.STUCK if name in ("mac", "pipeline") else faults.BEAT_LOST_IN_A_STALL,
            ),
        )
        for name, design in BLOCKS.items()
    },
    "mac_counts": Proof(
        BLOCKS["mac"], "streams.sv", "mac_streams", (faults.RESULT_LOST,), 20, {"COUNTS": 1}
    ),
    "one_pair": pairs(3, 1),
    "two_pairs": pairs(1, 2),
    "relu_values": Proof(
        BLOCKS["relu"], "relu.sv", "relu", (faults.stuck_at(1, "signed", "*right"),)
    ),
    "pool_values": Proof(BLOCKS["pool"], "pool.sv", "pool", (faults.ALWAYS_PAIRED,), 12),
    "pool_two_codes": Proof(
        BLOCKS["pool"], "pool.sv", "pool", (faults.ALWAYS_PAIRED,), None, {"FREE_BITS": 0x80}
    ),
    "requant_operands": requant("requant_operands", (0, "increment"), 5),
    **{
        f"requant_{mode.name.lower()}": requant("requant_rounding", edit, 16, ROUNDING=mode.value)
        for mode, edit in ROUNDING_FAULTS.items()
    },
    **{
        f"int16_{mode.name.lower()}": requant(
            "requant_rounding", edit, 16, CoreRequantizer(SMALL, "requant", 4), ROUNDING=mode.value
        )
        for mode, edit in ROUNDING_FAULTS.items()
    },
    "dma_channels_32": dma(SMALL, 0, faults.CHANNEL_FAULTS),
    "dma_channels_64": dma(BASE, 0, faults.CHANNEL_FAULTS[:1]),
    "dma_reads": dma(SMALL, 1, (faults.UNCOUNTED_READS,), 26),
    "dma_writes": dma(SMALL, 2, (faults.ALWAYS_LAST,), 25),
    "dma_responses": dma(SMALL, 3, (faults.UNCOUNTED_WRITES,)),
}
each_proof = pytest.mark.parametrize("proof", PROOFS.values(), ids=PROOFS)


def test_a_name_that_the_rtl_lacks_is_reported_with_its_module():
    with pytest.raises(LookupError, match='zeropoint_relu has no pipeline value "magnitude"'):
        elaborated(BLOCKS["relu"]).stages("magnitude")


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
    design = BLOCKS["requant"]
    verilog = verilog_with(design, faults.drop_a_carry) if is_faulty else design.verilog()
    (tmp_path / "design.v").write_text(verilog)
    signals = multiplier_signals(elaborated(design))
    macros = " ".join(f"-D{name.upper()}=block.lane0.{own.name}" for name, own in signals.items())
    output = passing(
        f"iverilog {macros} -o bench design.v '{HERE}/multiplier.v' && vvp bench", tmp_path
    )
    assert " of 20000 products are wrong" in output
    assert output.startswith("0 of") != is_faulty
