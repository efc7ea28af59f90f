"""One layer of one inference, which can be computed again from any of its stages."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from zeropoint.golden import pairs, rules, tensors
from zeropoint.golden.network import Inference, operands_of
from zeropoint.golden.operators import Stages, run_operator
from zeropoint.golden.rounding import Rescale, saturate, wrap_int32
from zeropoint.mistakes.relus import Clamp
from zeropoint.mistakes.requantizers import Requantizer
from zeropoint.model import operators as ops
from zeropoint.model.graph import Graph
from zeropoint.model.layers import Layer
from zeropoint.model.match import Match
from zeropoint.model.movement import Reshape
from zeropoint.model.passes.channels import Channel, split_channels
from zeropoint.model.tensor import Array, Shape, UnsupportedError, code_range, stack
from zeropoint.trace.comparator import Mismatch


@dataclass(frozen=True)
class Scaling:
    """Accumulators, with the rule and the zero point of each region of them."""

    accumulators: Array
    parts: list[tuple[tuple[slice, ...], Rescale, int]]

    def each(self, value: Callable[[Array, Rescale, int], ArrayLike], dtype: type) -> Array:
        values: Array = np.zeros(self.accumulators.shape, dtype)
        for region, rule, zero_point in self.parts:
            values[region] = value(self.accumulators[region], rule, zero_point)
        return values

    def codes(self) -> Array:
        """Before saturation."""
        return self.each(lambda sums, rule, zero_point: rule(sums, zero_point), np.int64)

    @cached_property
    def multipliers(self) -> Array:
        return self.each(lambda _, rule, __: np.array(rule.ratios(), np.float64), np.float64)

    @cached_property
    def zero_points(self) -> Array:
        return self.each(lambda _, __, zero_point: zero_point, np.int64)


def _rule(operator: ops.Operator, match: Match) -> Rescale | None:
    if isinstance(operator, ops.Add):
        terms = pairs.add_terms(operator, match)
        return terms.rescale if terms else None
    if isinstance(operator, ops.AveragePool) and not operator.rescale:
        return rules.average_rescale(operator, match, math.prod(operator.window.kernel))
    return rules.rescale(operator, match)


@dataclass(frozen=True)
class LayerRun:
    """`image_shape` is that of the layer's input before any reshape."""

    layer: Layer
    operands: Sequence[Array]
    golden: Stages
    match: Match
    image_shape: Shape

    @classmethod
    def of(cls, graph: Graph, inference: Inference, index: int, match: Match) -> "LayerRun":
        layer = graph.layers[index]
        reshaped = {op.output: op.input for op in graph.operators if isinstance(op, Reshape)}
        source = layer.operator.input
        while len(source.shape) < 3 and source in reshaped:
            source = reshaped[source]
        operands = operands_of(layer.operator, inference.values)
        return cls(layer, operands, inference.layers[index], match, source.shape)

    @classmethod
    def stacked(cls, runs: Sequence["LayerRun"]) -> "LayerRun | None":
        """Several inferences as one with a larger batch, where the layer allows that."""
        first, operator = runs[0], runs[0].operator
        if len(runs) == 1:
            return first
        if not isinstance(operator, ops.Weighted) or len(first.operands) > 1:
            return None
        by_stage = zip(*(vars(run.golden).values() for run in runs), strict=True)
        golden = Stages(*(None if own[0] is None else stack(own) for own in by_stage))  # type: ignore[arg-type]
        codes = stack([run.operands[0] for run in runs])
        try:
            source = replace(operator.input, shape=codes.shape, data=None)
            output = replace(operator.output, shape=golden.requant.shape)
            layer = replace(first.layer, operator=replace(operator, input=source, output=output))
        except UnsupportedError:
            return None
        image_shape = (len(runs) * first.image_shape[0], *first.image_shape[1:])
        return cls(layer, [codes], golden, first.match, image_shape)

    @property
    def operator(self) -> ops.Operator:
        return self.layer.operator

    @property
    def _channels(self) -> Sequence[Channel]:
        """A lone one takes the whole of a stage, which before a pool is more than the output."""
        channels = split_channels(self.operator)
        return channels if len(channels) > 1 else [replace(channels[0], region=())]

    @cached_property
    def scaling(self) -> Scaling | None:
        """None where no rule turns the accumulators into golden's codes."""
        accumulators, parts = self.golden.acc, []
        try:
            for channel in self._channels:
                if accumulators is None or (rule := _rule(channel.operator, self.match)) is None:
                    return None
                zero_point = rules.zero_points(channel.operator, self.match)[1]
                parts.append((channel.region, rule, zero_point))
        except UnsupportedError:
            return None
        scaling = Scaling(np.atleast_1d(np.asarray(accumulators)), parts)
        codes = saturate(scaling.codes(), self.golden.requant.dtype)
        return scaling if np.array_equal(codes.ravel(), self.golden.requant.ravel()) else None

    @cached_property
    def bounds(self) -> Array:
        """The lowest and the highest code that the activation lets through, for each element."""
        bounds = np.zeros((*self.golden.requant.shape, 2), self.golden.requant.dtype)
        for channel in self._channels:
            bounds[channel.region] = rules.activation_range(channel.operator, self.match)
        if self.layer.relu:
            bounds = np.clip(bounds, *rules.activation_range(self.layer.relu, self.match))
        return np.moveaxis(bounds, -1, 0)

    @cached_property
    def requantizer(self) -> Requantizer | None:
        """With multipliers of 32 bits, which hold every runtime's own."""
        if not (scaling := self.scaling):
            return None
        exponents = np.frexp(scaling.multipliers)[1].astype(np.int64)
        shifts = np.clip(32 - exponents, 0, 63)
        multipliers = np.minimum(np.rint(np.ldexp(scaling.multipliers, shifts)), 2**32 - 1)
        return Requantizer(
            scaling.accumulators.astype(np.int64),
            multipliers.astype(np.int64),
            shifts,
            np.clip(-exponents, 0, 31),
            scaling.zero_points,
            code_range(self.golden.requant.dtype),
            lambda sums: replace(scaling, accumulators=sums).codes(),
        )

    @property
    def clamp(self) -> Clamp:
        codes, (lower, upper) = self.golden.requant, self.bounds.astype(np.int64)
        return Clamp(codes.astype(np.int64), lower, upper, code_range(codes.dtype))

    def run(self, operator: ops.Operator, operands: Sequence[Array], match: Match) -> Stages:
        """The layer, with `operator` in the place of its own."""
        stages = run_operator(operator, operands, match)
        relu = self.layer.relu
        activated = run_operator(relu, [stages.relu], match).relu if relu else stages.relu
        return replace(self.with_relu(activated), acc=stages.acc, requant=stages.requant)

    def under(self, match: Match) -> Stages:
        """The layer by another runtime's rules, from the same sums where it has weights."""
        stages, scaling = self.run(self.operator, self.operands, match), self.scaling
        if not isinstance(self.operator, ops.Weighted) or not scaling or stages.acc is None:
            return stages
        other = replace(self, golden=stages, match=match).continued("acc", scaling.accumulators)
        return other or stages

    def continued(self, stage: str, values: Array) -> Stages | None:
        """The layer with these values at one stage. None where no rule takes sums to codes."""
        golden = self.golden
        values = values.reshape(np.shape(getattr(golden, stage)))
        if stage == "acc":
            if not self.scaling:
                return None
            sums = wrap_int32(values)
            codes = replace(self.scaling, accumulators=np.atleast_1d(sums)).codes()
            return replace(self.with_requant(codes), acc=sums)
        if stage == "requant":
            return self.with_requant(values)
        codes = saturate(values, golden.relu.dtype)
        return self.with_relu(codes) if stage == "relu" else replace(golden, pool=codes)

    def with_requant(self, codes: Array) -> Stages:
        """Codes of another type are saturated first."""
        codes = saturate(codes, self.golden.requant.dtype).reshape(self.golden.requant.shape)
        return replace(self.with_relu(np.clip(codes, *self.bounds)), requant=codes)

    def with_relu(self, codes: Array) -> Stages:
        pooling = self.layer.pooling
        pooled = tensors.max_pool(codes, pooling.window) if pooling else codes
        return replace(self.golden, relu=codes, pool=pooled)

    def explained(self, mismatch: Mismatch) -> Mismatch:
        """With its real values, and the accumulator, multiplier and zero point behind them."""
        assert mismatch.index is not None
        index = self._before_pool(mismatch.index) if mismatch.stage == "pool" else mismatch.index
        scale, zero_point = self._coding(index)
        accumulators, scaling = self.golden.acc, self.scaling
        multiplier = float(scaling.multipliers[index]) if scaling else None

        def real(value: float | None) -> float | None:
            if value is None or mismatch.stage != "acc":
                return None if value is None else (value - zero_point) * scale
            return None if multiplier is None else value * multiplier * scale

        return replace(
            mismatch,
            expected_real=real(mismatch.expected),
            got_real=real(mismatch.got),
            accumulator=None if accumulators is None else int(np.atleast_1d(accumulators)[index]),
            multiplier=multiplier,
            zero_point=int(scaling.zero_points[index]) if scaling else zero_point,
        )

    def _coding(self, index: Shape) -> tuple[float, int]:
        codes = self.operator.output.codes
        channel = 0 if codes.axis is None else index[codes.axis]
        return float(codes.scales[channel]), int(codes.zero_points[channel])

    def _before_pool(self, index: Shape) -> Shape:
        """The element that wins the pool's window."""
        if not self.layer.pooling:
            return index
        image, y, x, channel = index
        window = self.golden.relu[image, 2 * y : 2 * y + 2, 2 * x : 2 * x + 2, channel]
        down, across = divmod(int(window.argmax()), window.shape[1])
        return image, 2 * y + down, 2 * x + across, channel
