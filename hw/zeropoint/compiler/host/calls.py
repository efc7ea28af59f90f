"""Host operators as calls of the C kernels in driver/kernels/, which describe their parameters."""

import math
from collections.abc import Iterable
from functools import singledispatch

import numpy as np

from zeropoint.compiler.host import conversions
from zeropoint.compiler.host.copies import copies_of
from zeropoint.golden import lstm, rules
from zeropoint.golden.rounding import quantize_multiplier
from zeropoint.model import host_operators as host
from zeropoint.model import operators as ops
from zeropoint.model.code_operators import L2Normalize, Normalize, PairFunction, RowProducts
from zeropoint.model.formulas import COMPARISONS
from zeropoint.model.match import Match
from zeropoint.model.movement import Movement
from zeropoint.model.operators import UNBOUNDED, Operator
from zeropoint.model.passes.channels import varying_axes
from zeropoint.model.recurrent import LstmCell, LstmHidden, LstmStep
from zeropoint.model.tensor import CODE_TYPES, Tensor, UnsupportedError, require
from zeropoint.program.host_code import Argument, Call, Kernel, Walk

_SIGMOIDS = lstm.SIGMOID_TABLE.astype(np.uint16)


def calls_of(operator: Operator, match: Match) -> list[Call]:
    if isinstance(operator, Movement):
        return copies_of(operator)
    calls, output, bounds = [_call(operator, match)], operator.output, operator.activation
    if output.is_float and bounds != UNBOUNDED:
        with np.errstate(over="ignore"):
            ends = np.array([bounds.lower, bounds.upper], np.float32)
        calls.append(Call("zp_clamp", output, output.size, ends))
    return calls


def _reader(tensor: Tensor) -> Kernel | None:
    kind = "uint8" if tensor.dtype == np.bool_ else tensor.dtype.name
    return None if tensor.is_float else Kernel(f"zp_{kind}_at")


def _walk(lengths: Iterable[int], strides: Iterable[int]) -> Walk:
    """Axes that follow on are one, as each but the last takes a division."""
    axes: list[tuple[int, int]] = []
    for length, stride in reversed(list(zip(lengths, strides, strict=True))):
        if axes and stride == math.prod(axes[-1]):
            axes[-1] = axes[-1][0] * length, axes[-1][1]
        elif length > 1:
            axes.append((length, stride))
    return Walk(tuple(axes or [(1, 0)]))


def _strides(tensor: Tensor) -> list[int]:
    """0 along an axis of length 1, which may be broadcast."""
    shape = tensor.shape
    return [math.prod(shape[axis + 1 :]) * (size > 1) for axis, size in enumerate(shape)]


def _broadcast(operator: Operator) -> list[Argument]:
    """Each operand, and its walk."""
    shape, operands = operator.output.shape, list[Argument]()
    for tensor in operator.operands:
        strides = [0] * (len(shape) - len(tensor.shape)) + _strides(tensor)
        operands += [tensor, _walk(shape, strides)]
    return operands


@singledispatch
def _call(operator: Operator, match: Match) -> Call:
    raise UnsupportedError("the C driver has no such host operator")


@_call.register
def _no_table(operator: ops.Dequantize | ops.Requantize, match: Match) -> Call:
    given = operator.input
    require(given.dtype in CODE_TYPES, f"the C driver does not convert from {given.dtype}")
    require(not varying_axes(operator), "the C driver does not rescale by channel")
    require(given.scale and (operator.output.is_float or operator.output.scale), "it has no scale")
    raise UnsupportedError("the C driver has no table for it")


_call.register(ops.Quantize, conversions.quantize)
_call.register(ops.Softmax, conversions.softmax)
_call.register(Normalize, lambda operator, _: conversions.normalize(operator))


@_call.register
def _pair_function(operator: PairFunction, match: Match) -> Call:
    table, output = rules.pair_table(operator, match).view(np.uint8), operator.output
    return Call("zp_pair_table", table, *_broadcast(operator), output, output.size)


@_call.register
def _function(operator: host.FloatFunction, match: Match) -> Call:
    function = Kernel(f"zp_{operator.function.name.lower()}")
    return Call("zp_map", function, operator.input, operator.output, operator.output.size)


@_call.register
def _arithmetic(operator: host.Arithmetic, match: Match) -> Call:
    output, name = operator.output, operator.operation.name.lower()
    operands = _broadcast(operator)
    if output.is_float:
        return Call("zp_float_pairs", Kernel(f"zp_float_{name}"), *operands, output, output.size)
    divides = int(operator.divides_integers)
    given = Kernel(f"zp_integer_{name}"), divides, _reader(output), *operands
    return Call("zp_integer_pairs", *given, output, output.dtype.itemsize, output.size)


@_call.register
def _cast(operator: host.Cast, match: Match) -> Call:
    given, output = operator.input, operator.output
    if given.dtype == output.dtype:
        return Call("zp_copy", output, given, output.nbytes, elements=output.nbytes)
    if output.is_float:
        return Call("zp_integers_to_floats", _reader(given), given, output, output.size)
    sizes = output.dtype.itemsize, output.size
    if given.is_float:
        return Call("zp_floats_to_integers", given, output, *sizes, operator.integer_limit)
    return Call("zp_cast_integers", _reader(given), given, output, *sizes)


@_call.register
def _reduce(operator: host.FloatReduce, match: Match) -> Call:
    given, output = operator.input, operator.output
    kept = [1 if axis in operator.axes else size for axis, size in enumerate(given.shape)]
    reduced = [size if axis in operator.axes else 1 for axis, size in enumerate(given.shape)]
    walks = (_walk(lengths, _strides(given)) for lengths in (kept, reduced))
    statistic = Kernel(f"zp_row_{operator.statistic.value}")
    sizes = output.size, given.size // output.size
    return Call("zp_reduce", statistic, given, *walks, output, *sizes, rows=output.size)


@_call.register
def _log_softmax(operator: host.LogSoftmax, match: Match) -> Call:
    output, depth = operator.output, operator.output.shape[-1]
    rows = output.size // depth
    return Call("zp_log_softmax", operator.input, output, output.size, depth, rows=rows)


@_call.register
def _dense(operator: host.FloatDense, match: Match) -> Call:
    output, weights = operator.output, operator.weights
    arguments = operator.input, weights, operator.bias, output, output.size, *weights.shape
    return Call("zp_dense", *arguments, elements=operator.macs, rows=output.size)


@_call.register
def _arg_extremum(operator: host.ArgExtremum, match: Match) -> Call:
    given, output, axis = operator.input, operator.output, operator.axis
    sizes = output.size, given.shape[axis], math.prod(given.shape[axis + 1 :])
    choice = -1 if operator.takes_smaller else 1, int(operator.takes_last)
    edges = _reader(given), given, output, output.dtype.itemsize
    return Call("zp_arg_extremum", *edges, *sizes, *choice, rows=output.size)


@_call.register
def _top_k(operator: host.TopK, match: Match) -> Call:
    given, output, axis = operator.input, operator.output, operator.axis
    sizes = given.size, given.shape[axis], math.prod(given.shape[axis + 1 :]), operator.count
    choice = -1 if operator.takes_smaller else 1, int(operator.gives_indices)
    edges = _reader(given), given, output, output.dtype.itemsize
    return Call("zp_top_k", *edges, *sizes, *choice, elements=operator.work, rows=output.size)


@_call.register
def _compare(operator: host.Compare, match: Match) -> Call:
    truths = COMPARISONS[operator.formula]([-1, 0, 1, np.nan], 0).astype(np.uint8)
    given = _reader(operator.input), *_broadcast(operator)
    return Call("zp_compare", *given, truths, operator.output, operator.output.size)


@_call.register
def _select(operator: host.Select, match: Match) -> Call:
    output = operator.output
    return Call("zp_select", *_broadcast(operator), output, output.dtype.itemsize, output.size)


@_call.register
def _real_sums(operator: host.RealSums, match: Match) -> Call:
    output, constants = operator.output, (operator.steps, operator.biases)
    return Call("zp_real_sums", operator.input, *constants, output, output.size, output.shape[-1])


@_call.register
def _row_products(operator: RowProducts, match: Match) -> Call:
    given, output = operator.input, operator.output
    rows = _reader(given), given, given.zero_point, operator.weights.ravel(), operator.biases
    coding = *quantize_multiplier(operator.ratio), output.zero_point
    sizes = output.dtype.itemsize, output.size, *operator.weights.shape
    return Call("zp_row_products", *rows, *coding, output, *sizes, rows=output.size)


@_call.register
def _gather(operator: host.IndexedGather, match: Match) -> Call:
    given, indices, axes, output = operator.input, operator.indices, operator.axes, operator.output
    counts = math.prod(given.shape[: axes.start]), indices.size // len(axes)
    piece = math.prod(given.shape[axes.stop :]) * given.dtype.itemsize
    listed = _reader(indices), indices, int(operator.wraps)
    sizes = np.array(operator.sizes, np.uint32), len(axes), piece
    work = {"elements": output.nbytes, "rows": math.prod(counts) * len(axes)}
    return Call("zp_gather", given, *listed, output, *counts, *sizes, **work)


@_call.register
def _l2_normalize(operator: L2Normalize, match: Match) -> Call:
    given, depth = operator.input, operator.input.shape[-1]
    coding = _reader(given), given, given.zero_point, int(given.is_signed)
    rows = given.size // depth
    return Call("zp_l2_normalize", *coding, operator.output, given.size, depth, rows=rows)


def _lstm(kernel: str, operator: LstmStep, *further: Argument) -> Call:
    output = operator.output
    sizes = operator.time, output.size, output.shape[-1]
    numbers = *sizes, *lstm.constants_of(operator)[:2]
    tensors = *operator.operands, output
    return Call(kernel, _SIGMOIDS, *tensors, *numbers, *further, elements=output.size)


@_call.register
def _lstm_cell(operator: LstmCell, match: Match) -> Call:
    return _lstm("zp_lstm_cell", operator, lstm.constants_of(operator).clip)


@_call.register
def _lstm_hidden(operator: LstmHidden, match: Match) -> Call:
    coding = lstm.constants_of(operator).cell_shift, operator.output.zero_point
    return _lstm("zp_lstm_hidden", operator, *coding)
