"""The requantizer: a 32-bit accumulator to an 8-bit code, by any runtime's rounding."""

from collections.abc import Collection
from functools import reduce
from operator import or_

from amaranth import Cat, Const, Module, Mux, ShapeLike, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from zeropoint.hw.parts import (
    Named,
    add_output_skid,
    advancing,
    codes,
    optional,
    pack,
    stream_ports,
    widen,
)
from zeropoint.hw.pipeline_builder import PipelineBuilder
from zeropoint.isa.config import SHORT_SUM_BITS
from zeropoint.isa.modes import FLOAT_ROUNDINGS, Rounding

SCALING = data.StructLayout(
    {"multiplier": 32, "shift": 6, "rounding": Named(Rounding), "zero_point": 8}
)

FRACTION_BITS = 26  # reaches half a float32 step below 0.5
# float32 moves no value below 2**8 onto a tie from further than 2**-15, or 12 bits of distance.
NEAR_BITS_OVER_WHOLE = 4
_STAGES = 15
_FLOAT_STAGES = 5  # of those, the ones that only the float roundings need
_SECOND_CYCLE_STAGES = 2


class Requantizer(wiring.Component):
    """A requantizer: `saturate(round(accumulator * multiplier / 2**shift) + zero_point)`.

    Every lane of every beat has its own scaling and rounding. The result saturates to int8 if
    `signed`, else to uint8. With `int16` each result is also given saturated to 16 signed bits.
    `tag` travels with the beat.

    With `halving` a lane has two multipliers in place of four. A beat with `two_cycles` must then
    be followed by a cycle with none, and in any other the magnitudes saturate at 18 bits.

    Latency: 15 cycles, or 17 with `halving`. Throughput: 1 beat a cycle.
    """

    latency = _STAGES

    def __init__(
        self,
        lanes: int,
        *,
        tag: ShapeLike = 0,
        int16: bool = False,
        halving: bool = False,
        roundings: Collection[Rounding] = tuple(Rounding),
        backpressure: bool = True,
    ) -> None:
        """It has only these `roundings`, and without the float ones 5 cycles less latency."""
        if halving and backpressure:
            raise ValueError("a second cycle cannot wait, so halving needs backpressure=False")
        if lanes < 1:
            raise ValueError(f"lanes must be at least 1, not {lanes}")
        self._int16, self._halving, self._backpressure = int16, halving, backpressure
        self._roundings = frozenset(roundings)
        if not self._roundings:
            raise ValueError("roundings must have at least one mode")
        self.latency = _stages(halving, self._roundings)
        beat = {
            "accumulators": data.ArrayLayout(signed(32), lanes),
            "scalings": data.ArrayLayout(SCALING, lanes),
            **optional(halving, two_cycles=1),
            "signed": 1,
            "tag": tag,
        }
        result = {"codes": codes(lanes), "tag": tag}
        result |= {"int16": data.ArrayLayout(signed(16), lanes)} if int16 else {}
        super().__init__(stream_ports(data.StructLayout(beat), data.StructLayout(result)))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        output, advance = add_output_skid(m, self.o, self._backpressure)
        beat = self.i.payload
        shared = PipelineBuilder(m, advance, valid=self.i.valid, tag=beat.tag)
        shared.skip_bubbles()
        lanes = [
            RequantizerLane(self._int16, self._halving, self._roundings) for _ in beat.scalings
        ]
        for index, lane in enumerate(lanes):
            m.submodules[f"lane{index}"] = lane
            m.d.comb += [
                lane.accumulator.eq(beat.accumulators[index]),
                lane.scaling.eq(beat.scalings[index]),
                lane.is_signed.eq(beat.signed),
                *(lane.loads(stage).eq(shared.loads(stage)) for stage in lane.stages),
            ]
            if self._halving:
                m.d.comb += lane.two_cycles.eq(beat.two_cycles)
        results = {"codes": [lane.code for lane in lanes]}
        results |= {"int16": [lane.int16 for lane in lanes]} if self._int16 else {}

        shared.wait(self.latency)
        m.d.comb += [
            self.i.ready.eq(advancing(advance)),
            output.valid.eq(shared.valid),
            output.payload.eq(pack(self.o.payload.shape(), **results, tag=shared.tag)),
        ]
        return m


class RequantizerLane(wiring.Component):
    """One lane of the requantizer. Stage n, whose registers end in `_sn`, moves on `load_sn`.

    Stages 1 to 4 take the magnitude, 5 to 7 multiply, 8 and 9 shift, 10 to 13 find a tie, and
    14 and 15 round and saturate. With `halving` it takes two more to multiply.
    """

    def __init__(self, int16: bool, halving: bool, roundings: frozenset[Rounding]) -> None:
        self._int16, self._halving, self._roundings = int16, halving, roundings
        self.stages = range(1, _stages(halving, roundings) + 1)
        inputs = {"accumulator": In(signed(32)), "scaling": In(SCALING), "is_signed": In(1)}
        inputs |= optional(halving, two_cycles=In(1))
        inputs |= {f"load_s{stage}": In(1) for stage in self.stages}
        super().__init__(inputs | {"code": Out(8), **optional(int16, int16=Out(signed(16)))})

    def loads(self, stage: int) -> Value:
        return getattr(self, f"load_s{stage}")

    def elaborate(self, platform: object) -> Module:
        m = Module()
        s = PipelineBuilder(m, accumulator=self.accumulator, signed=self.is_signed)
        s.add(**{name: self.scaling[name] for name, _ in SCALING})
        s.skip_bubbles(self.loads)
        s.add(**optional(self._halving, two_cycles=getattr(self, "two_cycles", None)))
        has_floats = bool(self._roundings & FLOAT_ROUNDINGS)
        _take_magnitude(s, self._roundings)
        rounded = _keep_24_bits(s) if has_floats else s.magnitude
        if self._halving:
            _multiply_in_turns(m, s, rounded, self.loads(s.depth + 2))
        else:
            s.step(magnitude=rounded)
            _multiply(s)
        # A magnitude that outgrows the result's width saturates whatever the zero point.
        _shift(s, 16 if self._int16 else 8, FRACTION_BITS if has_floats else 1)
        to_even = _find_float_tie(s) if has_floats else _find_tie(s)
        _round_and_saturate(s, to_even, self._int16)
        assert s.depth == self.stages[-1]
        m.d.comb += [self.code.eq(s.code), *([self.int16.eq(s.int16)] if self._int16 else [])]
        return m


def _stages(halving: bool, roundings: frozenset[Rounding]) -> int:
    left_out = 0 if roundings & FLOAT_ROUNDINGS else _FLOAT_STAGES
    return _STAGES + halving * _SECOND_CYCLE_STAGES - left_out


def _smear(s: PipelineBuilder, name: str, value: Value) -> Value:
    """Ones from bit 0 up to the highest set bit."""
    for step in range(ceil_log2(len(value))):
        value = s.wire(f"{name}_smeared{2 << step}", value | value >> (1 << step))
    return value


def _take_magnitude(s: PipelineBuilder, roundings: frozenset[Rounding]) -> None:
    """Work on sign and magnitude, as floats do."""
    equals = {mode: s.rounding == mode for mode in Rounding if mode in roundings}

    def is_any(*modes: Rounding) -> Value:
        """A mode that it lacks is taken for one that it has."""
        own = [equals[mode] for mode in modes if mode in roundings]
        return reduce(or_, own) if 0 < len(own) < len(roundings) else Const(bool(own), 1)

    negative = s.accumulator[31]
    floats = {
        "is_float": is_any(Rounding.FLOAT, Rounding.FLOAT_ZERO_POINT_FIRST),
        "zero_point_first": is_any(Rounding.FLOAT_ZERO_POINT_FIRST),
    }
    s.step(
        negative=negative,
        magnitude=(Mux(negative, ~s.accumulator, s.accumulator) + negative)[:32],
        **optional(bool(roundings & FLOAT_ROUNDINGS), **floats),
        tie_goes_up=is_any(Rounding.SINGLE_UP, Rounding.DOUBLE),
        rounds_twice=is_any(Rounding.DOUBLE) & s.shift[5],
        zero_point=widen(s.zero_point, s.signed),
    )


def _keep_24_bits(s: PipelineBuilder) -> Value:
    """The magnitude, with as many significant bits in the float modes."""
    s.step(dropped=_smear(s, "top", s.magnitude[24:]) & s.is_float.replicate(8))
    lowest_kept = Cat(Const(0, 1), s.dropped & ~(s.dropped >> 1))
    s.step(increment=(s.dropped[1:] + (s.magnitude[:9] & lowest_kept).any())[:8])
    rounded = s.wire("rounded", s.magnitude + s.increment)
    return Cat(rounded[:8] & ~s.dropped, rounded[8:32])


def _multiply(s: PipelineBuilder) -> None:
    """32 x 32 bits from four 16-bit pieces, which fit the multipliers of every FPGA."""
    a, b = s.magnitude, s.multiplier
    s.step(pieces=[a[:16] * b[:16], a[:16] * b[16:], a[16:] * b[:16], a[16:] * b[16:]])
    low, cross, other_cross, high = s.pieces
    # Rounding first at bit 31 equals adding 2**30 to the magnitude, then one rounding upward.
    s.step(
        low=low[:30],
        outer=(Cat(low[30:], high) + s.rounds_twice)[:34],
        middle=cross + other_cross,
    )
    s.step(product=Cat(s.low[:16], (Cat(s.low[16:], s.outer) + s.middle)[:48]))


def _multiply_in_turns(m: Module, s: PipelineBuilder, magnitude: Value, is_new: Value) -> None:
    """18 x 32 bits a cycle: a magnitude's low bits when it `is_new`, and then its high ones."""
    bits = SHORT_SUM_BITS
    s.step(magnitude=magnitude, saturates=s.magnitude[bits:].any() & ~s.two_cycles)
    turns = PipelineBuilder(m, None, "turn_")
    turns.wait(s.depth)
    low = s.magnitude[:bits] | s.saturates.replicate(bits)
    turns.step(part=Mux(is_new, low, s.magnitude[bits:]), multiplier=s.multiplier)
    turns.step(
        pieces=[turns.part * half for half in (turns.multiplier[:16], turns.multiplier[16:])]
    )
    first, second = turns.pieces
    turns.step(product=Cat(first[:16], (first[16:] + second)[: bits + 16]))
    s.wait(turns.depth - s.depth)
    s.step(low=Cat(turns.product[:30], (turns.product[30:] + s.rounds_twice)))
    high = Mux(s.two_cycles, turns.product[: 64 - bits], 0)
    s.step(product=Cat(s.low[:bits], (s.low[bits:] + high)[: 64 - bits]))


def _shift(s: PipelineBuilder, whole_bits: int, fraction_bits: int) -> None:
    """Cut out the bits around the binary point; note any that are set above and below them."""
    value = Cat(Const(0, fraction_bits), s.product, Const(0, whole_bits - 1))
    overflow = inexact = Const(0, 1)
    for bit in reversed(range(6)):
        distance = 1 << bit
        width = whole_bits + fraction_bits + distance - 1
        moves = s.shift[bit]
        inexact = inexact | (moves & value[:distance].any())
        overflow = overflow | (~moves & value[width:].any())
        value = s.wire(f"shifted{distance}", Mux(moves, value[distance:], value[:width]))
        if bit % 3 == 0:
            s.step(scaled=value, overflow=overflow, inexact=inexact)
            value, overflow, inexact = s.scaled, s.overflow, s.inexact


def _half_step(s: PipelineBuilder, whole: Value) -> Value:
    """Half the float32 spacing at `whole + 0.5`, in units of 2**-27. One bit is set."""
    smeared = Cat(Const(1, 1), _smear(s, "whole", whole))
    return Cat(Const(0, 2), smeared & ~(smeared >> 1))


def _signed_floor(s: PipelineBuilder, whole: Value) -> Value:
    return Cat(Mux(s.negative, ~whole, whole), s.negative).as_signed()


def _find_tie(s: PipelineBuilder) -> Value:
    """Returns whether a tie must go up to become even."""
    above, floor = s.scaled[0], _signed_floor(s, s.scaled[1:])
    s.step(above=above, tie=above & ~s.inexact, floor_is_odd=floor[0], floor=floor + s.zero_point)
    return s.floor_is_odd


def _find_float_tie(s: PipelineBuilder) -> Value:
    """A value is a tie if it is on the half, or so near that float32 rounds it onto the half."""
    whole, above = s.scaled[FRACTION_BITS:], s.scaled[FRACTION_BITS - 1]
    # In units of 2**-27; below the half, this is one less than the distance.
    fraction = Cat(s.inexact, s.scaled[: FRACTION_BITS - 1])
    distance = s.wire("from_half", Mux(above, fraction, ~fraction))
    signed_floor = _signed_floor(s, whole)
    near_bits = len(whole) + NEAR_BITS_OVER_WHOLE
    below_one_half = (whole == 0) & ~above
    s.step(
        above=above,
        near=distance[near_bits:] == 0,
        distance=distance[:near_bits],
        floor_is_odd=signed_floor[0],
        floor=signed_floor + s.zero_point,
        product_step=Mux(s.is_float, Mux(below_one_half, 2, _half_step(s, whole)), 0),
    )
    floor_magnitude = s.floor[: len(whole)] ^ s.floor[-1].replicate(len(whole))
    s.step(
        sum_step=Mux(
            s.zero_point_first, _half_step(s, s.wire("floor_magnitude", floor_magnitude)), 0
        )
    )
    # Adding the zero point rounds again only if the sum's spacing is the coarser one. At twice
    # the product's, the edge of the window has an odd mantissa and so lies outside.
    coarser = s.sum_step & ~_smear(s, "step", s.product_step)
    open_edge = (s.sum_step[1:] & s.product_step).any()
    s.step(window=s.product_step | coarser, margin=(~s.above) + open_edge)
    s.step(tie=s.near & (s.distance + s.margin <= s.window))
    return Mux(s.zero_point_first, s.floor[0], s.floor_is_odd)


def _round_and_saturate(s: PipelineBuilder, to_even: Value, int16: bool) -> None:
    up = Mux(s.tie, s.tie_goes_up | to_even, s.above ^ s.negative)
    s.step(code=s.floor + up)
    sign = s.code[-1]
    fits = Mux(s.signed, s.code[7:].all() | ~s.code[7:].any(), ~s.code[8:].any())
    too_high = s.wire("too_high", ~Mux(s.overflow, s.negative, sign))
    limit = Cat(too_high.replicate(7), too_high ^ s.signed)
    results = {"code": Mux(fits & ~s.overflow, s.code[:8], limit)}
    if int16:
        fits = s.wire("fits_int16", (s.code[15:].all() | ~s.code[15:].any()) & ~s.overflow)
        results["int16"] = Mux(fits, s.code[:16], Cat(too_high.replicate(15), ~too_high))
    s.step(**results)
