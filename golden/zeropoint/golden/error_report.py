"""What quantization costs: each layer's codes against the real result of its own operands."""

from dataclasses import dataclass
from functools import singledispatch

import numpy as np

from zeropoint.golden import tensors
from zeropoint.golden.floats import combine
from zeropoint.golden.functions import apply_tables, function_values
from zeropoint.golden.network import Inference, operands_of
from zeropoint.golden.operators import Operands, Stages
from zeropoint.golden.resampling import Taps, interpolate
from zeropoint.golden.rounding import StatedRescale
from zeropoint.model import operators as ops
from zeropoint.model.arithmetic import MatMul, SquaredDifference, Sum
from zeropoint.model.functions import Function
from zeropoint.model.graph import Graph
from zeropoint.model.layers import Layer
from zeropoint.model.movement import Movement
from zeropoint.model.resampling import Bilinear, TransposedConv
from zeropoint.model.tensor import Array, Tensor

_ACCUMULATOR_BITS = 32


@dataclass(frozen=True)
class Error:
    """Code less real value: in real units, and in steps of the output's scale."""

    rms: float
    largest: float
    rms_steps: float
    largest_steps: float


@dataclass(frozen=True)
class ErrorRow:
    """A figure is None where it does not apply, as for an input that was given as codes."""

    name: str
    op: str
    layer: int | None  # None for an input
    values: int
    grid_error: Error | None
    saturation_error: Error | None
    saturated: float | None  # the share of values, and of those that were too low
    saturated_below: float | None
    headroom_bits: int | None  # of the 32, with these inputs, and with the worst ones
    worst_headroom_bits: int | None


class _Sum:
    def __init__(self) -> None:
        self._squares, self._largest = np.zeros(2), np.zeros(2)

    def add(self, steps: Array, scales: Array) -> None:
        sizes = np.abs(steps * scales), np.abs(steps)
        self._squares += [np.square(size).sum() for size in sizes]
        self._largest = np.maximum(self._largest, [size.max() for size in sizes])

    def error(self, count: int) -> Error:
        rms, largest = np.sqrt(self._squares / count).tolist(), self._largest.tolist()
        return Error(rms[0], largest[0], rms[1], largest[1])


def _headroom(*sums: Array) -> int:
    largest = max(max(int(each.max()), -int(each.min()) - 1) for each in sums)
    return _ACCUMULATOR_BITS - 1 - largest.bit_length()


class _Tally:
    def __init__(self, name: str, op: str, layer: int | None = None) -> None:
        self._title = name, op, layer
        self._grid, self._saturation = _Sum(), _Sum()
        self._count = self._saturated = self._below = 0
        self.headroom: int | None = None
        self.worst_headroom: int | None = None

    def add(self, reals: Array, codes: Array, coded_as: Tensor) -> None:
        """A value is saturated if its nearest code does not exist. It then has no grid error."""
        scales, zero_points = coded_as.codes.spread(len(coded_as.shape))
        wanted = np.clip(np.nan_to_num(reals / scales), -(2.0**64), 2.0**64) + zero_points
        below, above = np.rint(wanted) < coded_as.limits[0], np.rint(wanted) > coded_as.limits[1]
        self._grid.add(np.where(below | above, 0, codes - wanted), scales)
        self._saturation.add(np.where(below | above, codes - wanted, 0), scales)
        self._count += codes.size
        self._saturated += int(np.count_nonzero(below | above))
        self._below += int(np.count_nonzero(below))

    def row(self) -> ErrorRow:
        if not (count := self._count):
            return ErrorRow(*self._title, 0, None, None, None, None, None, None)
        errors = self._grid.error(count), self._saturation.error(count)
        shares = self._saturated / count, self._below / count
        return ErrorRow(*self._title, count, *errors, *shares, self.headroom, self.worst_headroom)


def _reals(codes: Array, coded_as: Tensor) -> Array:
    scales, zero_points = coded_as.codes.spread(codes.ndim)
    return np.asarray((codes - zero_points) * scales)


@singledispatch
def _real_result(operator: ops.Operator, operands: Operands, stages: Stages) -> Array:
    """The operator's real result in float64, before the activation."""
    raise NotImplementedError(type(operator).__name__)


@_real_result.register
def _chosen(operator: ops.MaxPool | Movement, operands: Operands, stages: Stages) -> Array:
    """Moves and maxima lose nothing."""
    return _reals(stages.requant, operator.output)


@_real_result.register
def _weighted(
    operator: ops.Conv | ops.Dense | TransposedConv, operands: Operands, stages: Stages
) -> Array:
    assert stages.acc is not None
    sums = operator.sum_codes
    return stages.acc * (
        sums.scales if sums else operator.input.scale * operator.weights.codes.scales
    )


@_real_result.register
def _pair(
    operator: ops.Add | ops.Multiply | ops.Extremum | SquaredDifference,
    operands: Operands,
    _: Stages,
) -> Array:
    return combine(operator, *map(_reals, operands, operator.operands))


@_real_result.register
def _requantize(operator: ops.Requantize, operands: Operands, stages: Stages) -> Array:
    return _reals(operands[0], operator.input)


@_real_result.register
def _average_pool(operator: ops.AveragePool, operands: Operands, stages: Stages) -> Array:
    sums = tensors.window_sums(_reals(operands[0], operator.input), operator.window)
    return np.asarray(sums / np.outer(*operator.divisors())[..., None])


@_real_result.register
def _bilinear(operator: Bilinear, operands: Operands, stages: Stages) -> Array:
    parts = (np.divmod(operator.positions(axis), 1) for axis in (1, 2))
    rows, columns = (Taps(firsts.astype(np.int64), shares, 1) for firsts, shares in parts)
    return interpolate(_reals(operands[0], operator.input), rows, columns)


@_real_result.register
def _mean(operator: ops.Mean, operands: Operands, stages: Stages) -> Array:
    return np.reshape(
        _reals(operands[0], operator.input).mean(operator.axes), operator.output.shape
    )


@_real_result.register
def _sum(operator: Sum, operands: Operands, stages: Stages) -> Array:
    return _mean(operator, operands, stages) * operator.count


@_real_result.register
def _matmul(operator: MatMul, operands: Operands, stages: Stages) -> Array:
    return np.asarray(np.matmul(*map(_reals, operands, operator.operands)))


@_real_result.register
def _function(operator: Function, operands: Operands, stages: Stages) -> Array:
    return apply_tables(operator, function_values(operator, np.float64), operands[0])


def _activated(layer: Layer, operands: Operands, stages: Stages) -> Array:
    operator = layer.operator
    if operator.rescale is None:
        reals = _real_result(operator, operands, stages)
    elif stages.acc is None or isinstance(operator, ops.Extremum):
        reals = _reals(stages.requant, operator.output)
    else:  # the integers say what is meant; the types' scales may be absent
        ratios = np.array(StatedRescale(operator.rescale).ratios(), np.float64)
        reals = stages.acc * ratios * operator.output.codes.spread(len(operator.output.shape))[0]
    for step in filter(None, (operator, layer.relu)):
        reals = np.clip(reals, step.activation.lower, step.activation.upper)
    return reals.reshape(stages.relu.shape)


class ErrorReport:
    """Adds up over inferences. A layer is not charged for the errors of those before it."""

    def __init__(self, graph: Graph) -> None:
        self._quantizers = [op for op in graph.operators if isinstance(op, ops.Quantize)]
        coded = [tensor for tensor in graph.inputs if not tensor.is_float]
        self._inputs = {tensor: _Tally(tensor.name, "input") for tensor in coded}
        self._inputs |= {op.output: _Tally(op.input.name, "input") for op in self._quantizers}
        self._layers = {
            layer: _Tally(layer.name, layer.operator.origin.type, index)
            for index, layer in enumerate(graph.layers)
        }
        for layer, tally in self._layers.items():
            if isinstance(operator := layer.operator, ops.Weighted):
                tally.worst_headroom = _headroom(*operator.reach())

    def add_input(self, tensor: Tensor, reals: Array, codes: Array) -> None:
        self._inputs[tensor].add(reals.astype(np.float64), codes, tensor)

    def add(self, run: Inference) -> None:
        for quantizer in self._quantizers:
            (reals,) = operands_of(quantizer, run.values)
            self.add_input(quantizer.output, reals, run.values[quantizer.output])
        for (layer, tally), stages in zip(self._layers.items(), run.layers, strict=True):
            reals = _activated(layer, operands_of(layer.operator, run.values), stages)
            tally.add(reals, stages.relu, layer.operator.output)
            if stages.acc is not None:
                before = _ACCUMULATOR_BITS if tally.headroom is None else tally.headroom
                tally.headroom = min(before, _headroom(stages.acc))

    def rows(self) -> list[ErrorRow]:
        return [tally.row() for tally in (*self._inputs.values(), *self._layers.values())]
