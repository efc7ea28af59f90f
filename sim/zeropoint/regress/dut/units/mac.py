"""The multiply-accumulate unit."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from zeropoint.golden import tensors
from zeropoint.mistakes import Limits, Tries, widths
from zeropoint.model.tensor import Array
from zeropoint.regress.case import fewer
from zeropoint.regress.dut.dice import Dice, Values, in_beats
from zeropoint.regress.dut.keys import CodeType, DesignFile, Groups, Operand, Span, TypeName
from zeropoint.regress.dut.units.unit import LAST, Setup, Unit, signed

_LONG_SUM = 600  # beats: a 3x3 kernel on 64 channels
_LONGEST_SUM = 1 << 16
_SHORT = 8  # beats more than the fewest
_MARKS = (LAST, "first", "clear")


class _File(DesignFile, kw_only=True, frozen=True):
    weight_type: TypeName | None = None


class _Stimulus(Groups, kw_only=True, frozen=True):
    sum_beats: Span | None = None


class Mac(Unit):
    """Zero points and bias stay the same through a sum, and no partial sum overflows `acc`."""

    inputs = (
        Operand(
            "x", "the activations", r"x|a|a?in|(d|data)(in)?|act\w*|ifm|pixel|feature", None, (4, 8)
        ),
        Operand("w", "the weights", r"w|b|bin|wt|wgt|weights?|kernel|coe?f+|filter", None, (4, 8)),
        Operand("x_zero_point", "the activations' zero point", "zx|xzp|zp|zero|offset", 0, (4, 8)),
        Operand("w_zero_point", "the weights' zero point", "zw|wzp", 0, (4, 8)),
        Operand("bias", "added to each sum", "bias", 0, (8, 32)),
        Operand(
            LAST,
            "high with a sum's last beat; or name first or clear",
            "t?last|eop",
            0,
            (1, 1),
            is_flag=True,
        ),
        Operand("first", "high with a sum's first beat", "first|sop|init|start", 0, is_flag=True),
        Operand("clear", "high for a cycle before each sum", "clear|clr", 0, is_flag=True),
    )
    outputs = (
        Operand("acc", "the sums", r"acc\w*|p?sum|total|result|\w?out|data|y", None, (16, 32)),
    )
    file, stimulus, groups, fewest_groups = _File, _Stimulus, "sums", 60

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._weight_type: CodeType = self.table.code_type("weight_type")

    def check_ports(self) -> None:
        source = self.wiring.input
        marks = [key for key in _MARKS if source.has(key)]
        if not marks:
            cause = "is missing; give it, or first, or clear; or last = 1 if each beat is a sum"
            raise source.table.error(LAST, cause)
        if marks[1:]:
            raise source.table.error(
                marks[1], f"and input.{marks[0]} both divide the sums; keep one"
            )
        if marks[0] != LAST and self.wiring.latency is None:
            raise source.table.error(marks[0], "needs latency in place of output.valid; give that")
        if source.constants.get(marks[0], 1) != 1 or "clear" in source.constants:
            raise source.table.error(marks[0], "is a constant; give a signal, or last = 1")
        if self._lanes == 1 and (bias := source.data.get("bias")) and bias.count > 1:
            if bias.is_list or len({wire.handle for wire in bias.wires}) > 1:
                raise source.table.error(
                    "bias", "has several lanes, and there is one sum; give one"
                )
            source.data["bias"] = bias.joined()  # type: ignore[index]
        remedy = ", or give x and w smaller ranges in [stimulus]"
        what = "a sum of two full products" if self._needed_products > 1 else "a full product"
        self.need_bits("output", "acc", self._needed_bits(signed=False), what, remedy)

    @property
    def _lanes(self) -> int:
        """Of the sums. One accumulator adds up all lanes."""
        return self.wiring.output.data["acc"].count

    @cached_property
    def _lengths(self) -> Limits:
        given, is_single = (
            self.limits.sum_beats,
            any(key in self.wiring.input.constants for key in _MARKS),
        )
        if given and (
            not 1 <= given[0] <= given[1] <= _LONGEST_SUM or (is_single and given[1] > 1)
        ):
            most = "1, as each beat is a sum" if is_single else f"{_LONGEST_SUM:,}"
            raise self.limits.wrong("sum_beats", f"[lowest, highest], from 1 to {most}")
        return (1, 1) if is_single else given or (1, _LONG_SUM)

    @cached_property
    def _product_range(self) -> Limits:
        spans = []
        for key in "xw":
            (least, most), (low, high) = self.ranges[key], self._zero_range(key)
            spans.append((least - high, most - low))
        products = [x * w for x in spans[0] for w in spans[1]]
        return min(products), max(products)

    def _zero_range(self, key: str) -> Limits:
        """A zero point that is not stated is one of the codes."""
        name = f"{key}_zero_point"
        if name in self.stated or name not in self.wiring.input.data:
            return self.ranges[name]
        low, high = np.clip(self.ranges[name], *self.ranges[key]).tolist()
        return low, high

    @property
    def _needed_products(self) -> int:
        return min(2, self._lengths[1] * self.wiring.input.lanes // self._lanes)

    def _needed_bits(self, signed: bool) -> int:
        least, most = (self._needed_products * own for own in self._product_range)
        return max(most, ~least).bit_length() + (signed or least < 0)

    @cached_property
    def is_output_signed(self) -> bool:
        return self.wiring.output.data["acc"].bits >= self._needed_bits(signed=True)

    @property
    def _usual_bits(self) -> int:
        """Of a sum."""
        return 16 + max(self.type.bits + self._weight_type.bits, 16)

    @cached_property
    def _sum_range(self) -> Limits:
        bits = min(self.wiring.output.data["acc"].bits, self._usual_bits)
        return signed(bits) if self.is_output_signed else (0, 2**bits - 1)

    def full_range(self, key: str) -> Limits:
        if key == "bias":
            return signed(self._usual_bits)
        return (self.type if key[0] == "x" else self._weight_type).limits

    @property
    def may_idle(self) -> bool:
        source = self.wiring.input
        return bool(source.valid) or (super().may_idle and LAST not in source.data)

    def notes(self) -> list[str]:
        if (acc := self.wiring.output.data["acc"]).bits >= self._usual_bits:
            return super().notes()
        pairs = zip(self._sum_range, self._product_range, strict=True)
        products = min((end // own for end, own in pairs if end * own > 0), default=0)
        return [
            *super().notes(),
            f"{acc.name} has only {acc.bits} bits for acc, so sums stay within "
            + "{:,} to {:,}, which holds {:,} full products".format(*self._sum_range, products),
        ]

    def _products(self, values: Values) -> Array:
        x, w = (self._centred(values, key) for key in "xw")
        return np.broadcast_to(x * w, (len(values["x"]), self.wiring.input.lanes))

    def _centred(self, values: Values, key: str) -> Array:
        return tensors.centre(values[key], values[f"{key}_zero_point"]).astype(np.int64)

    def _lane_sums(self, values: Values, products: Array) -> Array:
        running = products.cumsum(0)[self.causes(values)]
        return np.diff(running, axis=0, prepend=0)

    def _joined(self, sums: Array) -> Array:
        return sums.sum(1, keepdims=True) if self._lanes == 1 else sums

    def _results(self, values: Values, products: Array) -> Array:
        sums = self._joined(self._lane_sums(values, products))
        return np.asarray(sums + values["bias"][self.causes(values)])

    def reference(self, values: Values) -> Array:
        return self._results(values, self._products(values))

    def clearing(self, values: Values) -> Values:
        """They make no product."""
        return values | {key: values[key] * 0 + values[f"{key}_zero_point"][:, :1] for key in "xw"}

    def draw(self, dice: Dice, beats: int) -> Values:
        (least, most), values = self._lengths, {}
        lengths = (least, min(least + _SHORT, most))
        if most > lengths[1] and dice.chance(0.03):
            lengths = (most, most) if dice.chance(0.2) else (lengths[1], most)
        length = int(dice.between(lengths, ()))
        for key in "xw":
            values[key] = dice.codes(key, length)
            if length > least + _SHORT and dice.chance(0.6):  # for a narrow accumulator
                lanes = (1, self.counts[key] if dice.chance(0.3) else 1)
                values[key] = dice.keep(key, values[key] * 0 + dice.ends(self.ranges[key], lanes))
            name = f"{key}_zero_point"
            values[name] = np.clip(dice.codes(name, 1), *self._zero_range(key))
        values = in_beats(values, length)
        shape = 1, self.counts["bias"]
        if "bias" in self.steady or "bias" in self.stated or "bias" not in self.wiring.input.data:
            room = np.clip([end // 2 for end in self._sum_range], *self.ranges["bias"]).tolist()
            values["bias"] = dice.keep("bias", dice.sizes(room, shape))
        values = self._within_acc(values, dice)
        if "bias" not in values:
            sums, (lowest, highest) = self._partial_sums(values), self._sum_range
            room = max(self.ranges["bias"][0], lowest - min(int(sums.min()), 0))
            limits = room, min(self.ranges["bias"][1], highest - max(int(sums.max()), 0))
            values["bias"] = (dice.ends if dice.chance(0.2) else dice.sizes)(limits, shape)
        return values

    def _partial_sums(self, values: Values) -> Array:
        return self._joined(self._products(values)).cumsum(0)

    def _fitting_beats(self, values: Values) -> int:
        sums, (lowest, highest) = self._partial_sums(values), self._sum_range
        both = np.hstack([sums, sums + values.get("bias", 0)])
        return int(np.cumprod(((lowest <= both) & (both <= highest)).all(1)).sum())

    def _within_acc(self, values: Values, dice: Dice) -> Values:
        """A sum that overflows is cut short, or if it may not be, gets smaller codes."""
        for _ in range(self.type.bits + self._weight_type.bits):
            if (length := self._fitting_beats(values)) >= self._lengths[0]:
                return {key: own[:length] for key, own in values.items()}
            for key in "xw":
                middle = np.round(values[f"{key}_zero_point"].mean(1, keepdims=True))
                nearer = dice.keep(key, middle + np.trunc((values[key] - middle) / 2))
                values[key] = np.broadcast_to(nearer, values[key].shape)
        raise self.wiring.output.table.error(
            "acc",
            "holds no sum within the file's ranges and constants; widen the port, or change those",
        )

    def smaller(self, values: Values) -> Iterator[Array]:
        for beats in map(list, fewer(tuple(range(len(values[LAST]))))):
            part = {key: own[beats] for key, own in values.items()}
            if self._fitting_beats(part) == len(beats) >= self._lengths[0]:
                yield np.array(beats)

    def bins(self, values: Values, results: Array) -> Mapping[str, Any]:
        lengths, (least, most) = np.diff(self.causes(values), prepend=-1), self._lengths
        bins = {"sum of one beat": lengths == 1} if least == 1 else {}
        bins |= {"sum of several beats": lengths > 1} if most > 1 else {}
        return bins | self.extreme(values, "x_zero_point")

    def place(self, values: Values, beat: int, lane: int) -> str:
        length = np.diff(self.causes(values), prepend=-1)[beat]
        return (
            f"for a sum of {length} beat(s) that ends with {super().place(values, beat, lane)[4:]}"
        )

    def mistakes(self, values: Values, got: Array) -> Iterator[Tries]:
        products, ends = self._products(values), self.causes(values)
        sums, bias = self._lane_sums(values, products), values["bias"][ends]
        right, firsts = self._joined(sums) + bias, np.append(0, ends[:-1] + 1)

        def of_products(forms: Tries) -> Tries:
            return ((words, self._results(values, own)) for words, own in forms)

        def narrow_sums() -> Tries:
            yield from widths.narrowed(right)
            yield from widths.unextended(right, self.wiring.output.data["acc"].bits)
            for words, own in widths.narrowed(right - bias):
                yield f"{words} before the bias is added", own + bias
            if sums.shape != right.shape:
                for words, own in widths.narrowed(sums, "a lane's accumulator"):
                    yield words, self._joined(own) + bias

        def lost_products() -> Tries:
            for name, beats in (("last", ends), ("first", firsts)):
                product = self._joined(products[beats])
                yield f"each sum without its {name} product", right - product
                yield f"each sum with its {name} product twice", right + product
            yield "an accumulator that is not cleared between two sums", right.cumsum(0)

        yield narrow_sums()
        yield of_products(widths.narrow_products(products, self.type.bits + self._weight_type.bits))
        yield of_products(self._wrapped_differences(values))
        yield lost_products()
        yield self._other_zero_points(values, got - right)

    def _wrapped_differences(self, values: Values) -> Tries:
        centred = {key: self._centred(values, key) for key in "xw"}
        bits = {"x": self.type.bits, "w": self._weight_type.bits}
        for keys in ("x", "w", "xw"):
            own = centred | {key: widths.wrapped(centred[key], bits[key]) for key in keys}
            whose = " and ".join(f"{key} less its zero point" for key in keys)
            products = np.broadcast_to(own["x"] * own["w"], self._products(values).shape)
            yield f"{whose} wrapping at {bits[keys[0]]} bits", products

    def _other_zero_points(self, values: Values, errors: Array) -> Tries:
        for key, other in ("xw", "wx"):
            name = f"{key}_zero_point"
            shares = np.broadcast_to(self._centred(values, other), self._products(values).shape)
            shares = self._joined(self._lane_sums(values, shares))
            if name not in self.wiring.input.data and shares.any():
                at = np.abs(shares).argmax()
                used = self.ranges[name][0] - int(errors.flat[at]) // int(shares.flat[at])
                if abs(used) < 1 << 17:
                    yield (
                        f"{name} = {used}",
                        self.reference(values | {name: values[name] * 0 + used}),
                    )
