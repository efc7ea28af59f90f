"""The ReLU, and the largest of a window."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from zeropoint.golden import tensors
from zeropoint.mistakes import Tries, pools, relus
from zeropoint.model.tensor import Array
from zeropoint.regress.dut.dice import Dice, Values
from zeropoint.regress.dut.keys import DesignFile, Operand
from zeropoint.regress.dut.units.unit import CODE_IN, CODE_OUT, ZERO_POINT, Unit


class ReluFile(DesignFile, kw_only=True, frozen=True):
    """Of a unit that may have a ReLU behind it."""

    relu: bool = False


class Activated(Unit):
    """A unit that may end in a ReLU against its zero point."""

    @property
    def has_relu(self) -> bool:
        return bool(self.table.relu)

    def activated(self, codes: Array, zero_points: Array) -> Array:
        return np.maximum(codes, zero_points) if self.has_relu else codes

    def refuse_idle_zero_point(self) -> None:
        if self.wiring.input.has("zero_point") and not self.has_relu:
            cause = "is only for a ReLU; give relu = true above the first [table], or leave it out"
            raise self.wiring.input.table.error("zero_point", cause)

    def relu_mistakes(self, codes: Array, zero_points: Array, got: Array) -> Iterator[Tries]:
        """`codes` are those before the ReLU."""
        lowest, highest = self.type.limits
        lower = zero_points if self.has_relu else np.array(lowest)
        name = "the zero point" if np.ptp(lower) else None
        own = relus.Clamp(codes, lower, np.array(highest), self.type.limits, name)
        if not self.has_relu:
            yield iter([("a ReLU, which relu = true states", np.maximum(codes, zero_points))])
        else:
            yield relus.against_zero(own)
            yield relus.signs(own)
        yield relus.other_bounds(own, int(got.min()), int(got.max()), "a ReLU or a saturation")
        if (wrong := got[got != np.maximum(codes, lower)]).size:
            yield relus.other_functions(own, int(wrong[0]))


class Relu(Activated):
    inputs = (CODE_IN, ZERO_POINT)
    has_relu = True

    def reference(self, values: Values) -> Array:
        return tensors.relu(values["code"], values["zero_point"], self.type.limits[1])  # type: ignore[arg-type]

    def draw(self, dice: Dice, beats: int) -> Values:
        zero_points, codes = dice.codes("zero_point", beats), dice.codes("code", beats)
        near = zero_points + dice.between((-1, 1), codes.shape)
        codes = dice.keep("code", dice.mix(codes.shape, (3, codes), (2, near)))
        return {"code": codes, "zero_point": zero_points}

    def bins(self, values: Values, results: Array) -> Mapping[str, Any]:
        sides = np.sign(values["code"] - values["zero_point"])
        bins = {
            f"{name} zero point": sides == n for n, name in enumerate(("below", "at", "above"), -1)
        }
        return bins | self.extreme(values, "zero_point")

    def mistakes(self, values: Values, got: Array) -> Iterator[Tries]:
        return self.relu_mistakes(values["code"], values["zero_point"], got)


class Max(Activated):
    inputs = (Operand("code", "the window's codes", CODE_IN.names + "|[a-d]|[ns][ew]"), ZERO_POINT)
    outputs = (Operand("code", "the largest", CODE_OUT.names, shared=(1 << 20, 1 << 20)),)
    file = ReluFile

    def check_ports(self) -> None:
        super().check_ports()
        self.refuse_idle_zero_point()
        source, sink = self.wiring.input, self.wiring.output
        if self.counts["code"] < 2:
            raise source.table.error("code", "has one lane; give a list, an array, or lanes")
        for stream, key in ((sink, "code"), (source, "zero_point")):
            if key in stream.data and stream.data[key].count > 1:
                raise stream.table.error(
                    key, "has several lanes, and a max has one result; give one"
                )

    def reference(self, values: Values) -> Array:
        return self.activated(values["code"].max(1, keepdims=True), values["zero_point"])

    def draw(self, dice: Dice, beats: int) -> Values:
        """Codes that are close, and so often equal, show a comparison that skips low bits."""
        values = super().draw(dice, beats)
        codes, close = values["code"], dice.random.random((beats, 1)) < 0.3
        near = codes[:, :1] + dice.between((-2, 2), codes.shape)
        return values | {"code": dice.keep("code", np.where(close, near, codes))}

    def bins(self, values: Values, results: Array) -> Mapping[str, Any]:
        codes = values["code"]
        wins = codes == codes.max(1, keepdims=True)
        bins = {"the first lane wins": wins[:, 0], "the last lane wins": wins[:, -1]}
        return bins | {"equal codes": wins.sum(1) > 1} | self.extreme(values, "zero_point")

    def mistakes(self, values: Values, got: Array) -> Iterator[Tries]:
        pixels, zero_points = values["code"].T[..., None], values["zero_point"]
        yield from self.relu_mistakes(pixels.max(0), zero_points, got)
        for forms in (
            pools.signs(pixels, self.type.limits),
            pools.other_functions(pixels, 0, self.type.limits),
        ):
            yield ((words, self.activated(codes, zero_points)) for words, codes in forms)
