"""The MAC, the requantizer and the ReLU."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zeropoint.golden import tensors
from zeropoint.golden.rounding import saturate
from zeropoint.model.match import Match
from zeropoint.model.tensor import Array, code_range
from zeropoint.regress.case import fewer
from zeropoint.regress.dut.roundings import Rounding, of_match
from zeropoint.regress.dut.units import (
    EXTREME_ZERO_POINT,
    Exchange,
    Unit,
    narrowed,
    show_beat,
    signed_range,
)
from zeropoint.regress.generator.builder import Builder

_LONG_SUM = 600  # beats: a 3x3 kernel on 64 channels
_SHIFTS = (-31, 30)
_BEYOND_FLOAT32 = 2**7  # the low bits of a multiplier that a float32 does not have


def _hit(bins: Mapping[str, object]) -> list[str]:
    return [name for name, is_hit in bins.items() if is_hit]


@dataclass(frozen=True)
class Mac(Unit):
    """Zero points and bias stay the same through a sum, and no partial sum overflows `acc`."""

    weight_type: np.dtype[Any]

    fewest_exchanges = 60

    @property
    def bins(self) -> Sequence[str]:
        has_zero_point = "x_zero_point" in self.wiring.input.data
        return ["sum of one beat", "sum of several beats", *[EXTREME_ZERO_POINT] * has_zero_point]

    @property
    def is_output_signed(self) -> bool:
        return True

    def full_range(self, key: str) -> tuple[int, int] | None:
        codes = {"x": self.dtype, "w": self.weight_type}.get(key.removesuffix("_zero_point"))
        if codes is not None:
            return code_range(codes)
        return signed_range(32) if key == "bias" else None

    @property
    def product_range(self) -> tuple[int, int]:
        """Of the codes and zero points that it gets."""
        operands = []
        for key in ("x", "w"):
            least, most = self.driven_range(key)
            if f"{key}_zero_point" in self.wiring.input.data:
                low, high = np.clip(self.driven_range(f"{key}_zero_point"), least, most).tolist()
                least, most = least - high, most - low
            operands.append((least, most))
        products = [x * w for x in operands[0] for w in operands[1]]
        return min(products), max(products)

    def narrowings(self) -> list[str]:
        if (acc := self.wiring.output.data["acc"]).bits >= 32:
            return super().narrowings()
        lowest, highest = signed_range(acc.bits)
        products = min(
            end // own
            for end, own in zip((lowest, highest), self.product_range, strict=True)
            if own
        )
        return [
            *super().narrowings(),
            f"{acc.name} has only {acc.bits} bits for acc, so sums stay within {lowest:,} to "
            f"{highest:,}, which holds {products:,} full products",
        ]

    def exchange(self, b: Builder) -> Exchange:
        ports = self.wiring.input.data
        lowest, highest = signed_range(self.wiring.output.data["acc"].bits)
        length = b.between(9, _LONG_SUM) if b.chance(0.03) else b.between(1, 9)
        fields: dict[str, Array] = {}
        for key, dtype in (("x", self.dtype), ("w", self.weight_type)):
            codes = b.codes((length, ports[key].count), dtype)
            if length > 9 and b.chance(0.5):  # the largest sums, for a narrow accumulator
                codes[:] = b.pick(code_range(dtype))
            fields[key] = narrowed(codes, ports[key].bits).astype(np.int64)
            if port := ports.get(f"{key}_zero_point"):
                bits = min(port.bits, ports[key].bits)
                fields[f"{key}_zero_point"] = self._zero_points(b, port.count, bits, dtype)
        while not (length := self._fitting_beats(fields)):  # one beat can overflow a narrow acc
            fields = {key: np.trunc(values / 2).astype(np.int64) for key, values in fields.items()}
        fields |= {key: fields[key][:length] for key in ("x", "w")}
        if port := ports.get("bias"):
            sums = self._partial_sums(fields)
            least, most = signed_range(port.bits)
            least = max(least, lowest - min(int(sums.min()), 0))
            most = min(most, highest - max(int(sums.max()), 0))
            biases = b.random.integers(least, most + 1, port.count) >> b.pick((0, 8, 16))
            fields["bias"] = b.random.choice([least, most], port.count) if b.chance(0.2) else biases
        return self._of(fields)

    def smaller(self, exchange: Exchange) -> Iterator[Exchange]:
        for beats in fewer(tuple(exchange.inputs)):
            fields = {key: np.array(values) for key, values in beats[0].items() if key != "last"}
            fields |= {key: np.array([beat[key] for beat in beats]) for key in ("x", "w")}
            if self._fitting_beats(fields) == len(beats):
                yield self._of(fields)

    def _partial_sums(self, fields: Mapping[str, Array]) -> Array:
        """[beat, accumulator], without the bias. One accumulator sums all lanes."""
        x, w = (tensors.centre(fields[key], fields.get(f"{key}_zero_point", 0)) for key in "xw")
        products = (x * w).astype(np.int64)
        if (count := self.wiring.output.data["acc"].count) == 1:
            products = products.sum(1, keepdims=True)
        return np.asarray(np.broadcast_to(products, (len(products), count)).cumsum(0))

    def _fitting_beats(self, fields: Mapping[str, Array]) -> int:
        lowest, highest = signed_range(self.wiring.output.data["acc"].bits)
        sums = self._partial_sums(fields)
        both = np.hstack([sums, sums + fields.get("bias", 0)])
        return int(np.cumprod(((lowest <= both) & (both <= highest)).all(1)).sum())

    def _of(self, fields: Mapping[str, Array]) -> Exchange:
        ports, length = self.wiring.input.data, len(fields["x"])
        steady = {key: values.tolist() for key, values in fields.items() if key not in ("x", "w")}
        beats = [
            {"x": x, "w": w, **steady, "last": [int(n == length)] * ports["last"].count}
            for n, (x, w) in enumerate(
                zip(fields["x"].tolist(), fields["w"].tolist(), strict=True), 1
            )
        ]
        sums = self._partial_sums(fields)[-1] + fields.get("bias", 0)
        bins = ["sum of one beat" if length == 1 else "sum of several beats"]
        if port := ports.get("x_zero_point"):
            bits = min(port.bits, ports["x"].bits)
            bins += [EXTREME_ZERO_POINT] * self._is_extreme(fields["x_zero_point"], bits)
        place = f"for a sum of {length} beat(s) that ends with {show_beat(beats[-1])}"
        return Exchange(beats, [{"acc": sums.tolist()}], bins, lambda _: place)


@dataclass(frozen=True)
class Requant(Unit):
    match: Match

    rounds = True

    @property
    def bins(self) -> Sequence[str]:
        return [
            *("positive tie", "negative tie", "left shift", "right shift"),
            *("highest code", "lowest code", EXTREME_ZERO_POINT),
        ]

    def full_range(self, key: str) -> tuple[int, int] | None:
        return {"acc": signed_range(32), "shift": _SHIFTS}.get(key) or super().full_range(key)

    def exchange(self, b: Builder) -> Exchange:
        ports = self.wiring.input.data
        fields = {
            "multiplier": np.array([self._multiplier(b) for _ in range(ports["multiplier"].count)]),
            "shift": np.array([self._shift(b) for _ in range(ports["shift"].count)]),
            "zero_point": self._zero_points(
                b, ports["zero_point"].count, ports["zero_point"].bits, self.dtype
            ),
        }
        spread = [np.broadcast_to(each, ports["acc"].count).tolist() for each in fields.values()]
        lanes = [(self._accumulator(b, *lane), *lane) for lane in zip(*spread, strict=True)]
        beat = {"acc": [lane[0] for lane in lanes]} | {k: v.tolist() for k, v in fields.items()}

        def rounded(rounding: Rounding) -> Array:
            codes = [
                rounding(np.array([acc]), np.array([multiplier]), np.array([shift]), zero_point)
                for acc, multiplier, shift, zero_point in lanes
            ]
            return saturate(np.concatenate(codes), self.dtype)

        def place(lane: int) -> str:
            return "for acc {}, multiplier {}, shift {}, zero_point {}".format(*lanes[lane])

        codes, (lowest, highest) = rounded(of_match(self.match)).tolist(), code_range(self.dtype)
        ties = [
            acc
            for (acc, multiplier, shift, _), code in zip(lanes, codes, strict=True)
            if acc * multiplier % 2 ** (31 - shift) == 2 ** (30 - shift) and lowest < code < highest
        ]
        bins = {
            "positive tie": any(acc > 0 for acc in ties),
            "negative tie": any(acc < 0 for acc in ties),
            "left shift": max(beat["shift"]) > 0,
            "right shift": min(beat["shift"]) < 0,
            "highest code": highest in codes,
            "lowest code": lowest in codes,
            EXTREME_ZERO_POINT: self._is_extreme(fields["zero_point"], ports["zero_point"].bits),
        }
        return Exchange([beat], [{"code": codes}], _hit(bins), place, rounded)

    def _multiplier(self, b: Builder) -> int:
        """One with few set bits has exact ties."""
        any_bits = b.between(2**30, 2**31 - 1)
        multiplier = b.pick((2**30, 2**30, any_bits >> 27 << 27, *[any_bits] * 4, 2**31 - 1))
        is_fixed_point = self.match in (Match.TFLITE_MICRO, Match.EXACT)
        return multiplier if is_fixed_point else multiplier - multiplier % _BEYOND_FLOAT32

    def _shift(self, b: Builder) -> int:
        """Mostly one with which the accumulator can reach every code."""
        ports = self.wiring.input.data
        least, most = self.driven_range("shift")
        useful = b.between(min(8 - min(ports["acc"].bits, 32), -1), 3)
        shift = b.pick((*[useful] * 7, b.between(least, most), b.between(least, most)))
        return int(np.clip(b.pick((least, most)) if b.chance(0.04) else shift, least, most))

    def _accumulator(self, b: Builder, multiplier: int, shift: int, zero_point: int) -> int:
        """At or beside a tie, also just past the last code; or an end, or any."""
        bits = min(self.wiring.input.data["acc"].bits, 32 - max(shift, 0))
        least, most = signed_range(bits)
        if b.chance(0.1):
            return b.pick((least, most, 0, -1))
        if b.chance(0.15):
            return b.between(least, most) >> b.between(0, bits - 1)
        ratio, (lowest, highest) = multiplier * 2.0 ** (shift - 31), code_range(self.dtype)
        steps = np.array([lowest - 2, highest + 1]) - zero_point
        first, last = np.clip(steps, np.floor(least * ratio), np.floor(most * ratio)).astype(int)
        step = (
            b.pick((first, first + 1, last - 1, last)) if b.chance(0.1) else b.between(first, last)
        )
        near = round((int(step) + 0.5) / ratio) + b.pick((0, 0, 0, 0, -1, 1, -2, 2))
        return min(max(near, least), most)


@dataclass(frozen=True)
class Relu(Unit):
    @property
    def bins(self) -> Sequence[str]:
        return ["below zero point", "at zero point", "above zero point", EXTREME_ZERO_POINT]

    def exchange(self, b: Builder) -> Exchange:
        ports = self.wiring.input.data
        bits = ports["code"].bits
        zero_bits = min(bits, ports["zero_point"].bits)
        zero_points = self._zero_points(b, ports["zero_point"].count, zero_bits, self.dtype)
        codes = self._codes(b, (ports["code"].count,), bits)
        if b.chance(0.4):
            near = zero_points + b.random.integers(-1, 2, codes.shape)
            codes = np.clip(near, *narrowed(np.array(code_range(self.dtype)), bits))
        lanes = list(zip(codes.tolist(), np.resize(zero_points, len(codes)).tolist(), strict=True))
        highest = code_range(self.dtype)[1]
        results = [int(tensors.relu(np.array(code), zero, highest)) for code, zero in lanes]
        bins = {
            "below zero point": (codes < zero_points).any(),
            "at zero point": (codes == zero_points).any(),
            "above zero point": (codes > zero_points).any(),
            EXTREME_ZERO_POINT: self._is_extreme(zero_points, zero_bits),
        }
        return Exchange(
            [{"code": codes.tolist(), "zero_point": zero_points.tolist()}],
            [{"code": results}],
            _hit(bins),
            lambda lane: "for code {}, zero_point {}".format(*lanes[lane]),
        )
