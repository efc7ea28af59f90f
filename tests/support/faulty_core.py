"""A `base` core with every known mistake planted in its RTL, so that one build serves them all.

An environment variable switches one on as the simulator starts.
"""

from contextlib import contextmanager
from functools import cache

import pytest
from amaranth import Cat, Instance, Mux, Signal

from support.scopes import delayed, verilog_with
from zeropoint.isa.config import BASE
from zeropoint.sim import builds
from zeropoint.sim.device import open_device
from zeropoint.sim.simulate import simulate
from zeropoint.synth.designs import Design

FAULTS = [
    *("none", "zero_point", "padding", "unsigned_input", "one_rounding", "truncation", "wrapping"),
    *("one_scale", "relu_against_0", "unsigned_relu", "late_value", "late_data", "dropped"),
    *("doubled", "reversed", "noise", "unsigned_codes", "ties_up", "one_float_rounding"),
    "pool_minimum",
]
_CHOICE = "ZEROPOINT_FAULT"
_SWITCH = f"""
module fault_switch(output reg [7:0] chosen);
  initial chosen = $c8("std::atoi(std::getenv(\\"{_CHOICE}\\"))");
endmodule
"""


def _plant(top):
    chosen = Signal(8)
    top.m.submodules.switch = Instance("fault_switch", o_chosen=chosen)

    def on(name):
        return chosen == FAULTS.index(name)

    def fault(name, target, wrong):
        """`wrong` is a value, or a function of the right one."""
        top.change(
            target, lambda right: Mux(on(name), wrong(right) if callable(wrong) else wrong, right)
        )

    pipeline = top["engine.pipeline"]
    fault("padding", top["engine.reader"].ports.run.fill, 0)
    window = pipeline["mac"].ports.windows.payload
    fault("zero_point", window.zero_point, 0)
    fault("unsigned_input", window.signed, 0)
    fault("unsigned_codes", window.codes, _sign_bits_flipped)

    scalings = pipeline["requant"].ports.i.payload.scalings
    fault("one_scale", scalings, lambda right: Cat(right[0] for _ in right))
    for lane in pipeline["requant"].each("lane*"):
        fault("one_rounding", lane.stages("rounds_twice")[0], 0)
        fault("ties_up", lane.stages("tie_goes_up")[0], 1)
        fault("one_float_rounding", lane.stages("product_step")[0], 0)
        unclamped, clamped = lane.stages("code")
        fault("truncation", unclamped, delayed(top.m, lane.stages("floor")[-1]))
        fault("wrapping", clamped, delayed(top.m, unclamped))

    relu = pipeline["relu"].ports
    fault("relu_against_0", relu.i.payload.lower, 0)
    fault("unsigned_relu", relu.i.payload.signed, 0)
    _disorder(top, on, relu.o)

    pool = pipeline["pool"].ports  # inverted codes have the opposite order
    for codes in (pool.i.payload.codes, pool.o.payload.codes):
        fault("pool_minimum", codes, lambda right: ~Cat(right))


def _sign_bits_flipped(codes):
    return Cat(code ^ 0x80 for code in codes)


def _disorder(top, on, stream):
    """The mistakes of order, in the beats of one stream."""
    m, valid, count, again = top.m, Signal(), Signal(16), Signal()
    m.d.sync += [count.eq(count + valid), again.eq(valid & (count == 41) & on("doubled"))]

    def wrong_valid(right):
        m.d.comb += valid.eq(right)
        return valid & ~(on("dropped") & (count == 41)) | again

    def wrong_codes(right):
        codes = Cat(right)
        last_beat = Signal.like(codes)
        with m.If(valid):
            m.d.sync += last_beat.eq(codes)
        for fault, other in (
            (on("late_value"), Cat(last_beat[-8:], codes[:-8])),
            (on("late_data") | again, delayed(m, codes)),
            (on("reversed"), Cat(reversed(list(right)))),
            (on("noise") & (count[:4] == 11), codes ^ (count * 0x9E3779B9)[3:11]),
        ):
            codes = Mux(fault, other, codes)
        return codes

    top.change(stream.valid, wrong_valid)
    top.change(stream.payload.codes, wrong_codes)


@cache
def _verilog():
    return verilog_with(Design(BASE), _plant) + _SWITCH


@contextmanager
def faulty_core(fault):
    """Within this, every `base` core that this process simulates has the fault."""
    right = Design.verilog
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(_CHOICE, str(FAULTS.index(fault)))
        patch.setattr(builds, "_BUILT", {})
        patch.setattr(Design, "verilog", lambda d: _verilog() if d == Design(BASE) else right(d))
        yield


def simulate_with_faults(folder, jobs):
    """`jobs` give a fault, a program, inputs and timing for each trace's name.

    Returns the beats of each first inference, as the harness took them from the ports.
    """
    seen = {}
    for name, (fault, program, inputs, timing) in jobs.items():

        def observe(_, beats, name=name):
            seen.setdefault(name, beats)

        with faulty_core(fault), open_device(BASE, trace=folder / f"{name}.vcd") as device:
            simulate(program, inputs, device, timing, observe=observe)
    return seen
