"""Host operators as calls of the C kernels in driver/kernels/, which describe their parameters."""

import math
from collections.abc import Iterable
from functools import singledispatch
from typing import Any

import numpy as np

from zeropoint.golden import lstm
from zeropoint.golden.rounding import quantize_multiplier
from zeropoint.model import host_operators as host
from zeropoint.model.code_operators import L2Normalize, RowProducts
from zeropoint.model.formulas import COMPARISONS
from zeropoint.model.operators import UNBOUNDED, Operator
from zeropoint.model.recurrent import LstmCell, LstmHidden, LstmStep
from zeropoint.model.tensor import Array, Tensor, UnsupportedError
from zeropoint.program.segments import Argument, HostKernel

Call = tuple[Any, ...]  # a kernel's name, and its arguments


_SIGMOIDS = lstm.SIGMOID_TABLE.astype(np.uint16)


def calls_of(operator: Operator) -> list[Call]:
    calls, output, bounds = [call_of(operator)], operator.output, operator.activation
    if output.is_float and bounds != UNBOUNDED:
        with np.errstate(over="ignore"):
            ends = np.array([bounds.lower, bounds.upper], np.float32)
        calls.append(("zp_clamp", output, output.size, ends))
    return calls


def _reader(tensor: Tensor) -> HostKernel | None:
    kind = "uint8" if tensor.dtype == np.bool_ else tensor.dtype.name
    return None if tensor.is_float else HostKernel(f"zp_{kind}_at")


def _walk(lengths: Iterable[int], strides: Iterable[int]) -> Array:
    """For `zp_place`: a length and a stride for each axis, the innermost first, and then a 0."""
    axes = [axis for axis in zip(lengths, strides, strict=True) if axis[0] > 1]
    return np.array([*(number for axis in reversed(axes) for number in axis), 0], np.uint32)


def _strides(tensor: Tensor) -> list[int]:
    """0 along an axis of length 1, which may be broadcast."""
    shape = tensor.shape
    return [math.prod(shape[axis + 1 :]) * (size > 1) for axis, size in enumerate(shape)]


def broadcast_operands(operator: Operator) -> list[Argument | Tensor]:
    """Each operand, and its walk."""
    shape, operands = operator.output.shape, list[Argument | Tensor]()
    for tensor in operator.operands:
        strides = [0] * (len(shape) - len(tensor.shape)) + _strides(tensor)
        operands += [tensor, _walk(shape, strides)]
    return operands


@singledispatch
def call_of(operator: Operator) -> Call:
    raise UnsupportedError("the C driver has no such host operator")


@call_of.register
def _function(operator: host.FloatFunction) -> Call:
    function = HostKernel(f"zp_{operator.function.name.lower()}")
    return "zp_map", function, operator.input, operator.output, operator.output.size


@call_of.register
def _arithmetic(operator: host.Arithmetic) -> Call:
    output, name = operator.output, operator.operation.name.lower()
    operands = broadcast_operands(operator)
    if output.is_float:
        return "zp_float_pairs", HostKernel(f"zp_float_{name}"), *operands, output, output.size
    divides = int(operator.divides_integers)
    given = HostKernel(f"zp_integer_{name}"), divides, _reader(output), *operands
    return "zp_integer_pairs", *given, output, output.dtype.itemsize, output.size


@call_of.register
def _cast(operator: host.Cast) -> Call:
    given, output = operator.input, operator.output
    if output.is_float:
        return "zp_cast_to_float", _reader(given), given, output, output.size
    sizes = output.dtype.itemsize, output.size
    return "zp_cast_to_integer", _reader(given), given, output, *sizes, operator.integer_limit


@call_of.register
def _reduce(operator: host.FloatReduce) -> Call:
    given, output = operator.input, operator.output
    kept = [1 if axis in operator.axes else size for axis, size in enumerate(given.shape)]
    reduced = [size if axis in operator.axes else 1 for axis, size in enumerate(given.shape)]
    walks = (_walk(lengths, _strides(given)) for lengths in (kept, reduced))
    statistic = HostKernel(f"zp_row_{operator.statistic.value}")
    return "zp_reduce", statistic, given, *walks, output, output.size, given.size // output.size


@call_of.register
def _log_softmax(operator: host.LogSoftmax) -> Call:
    output = operator.output
    return "zp_log_softmax", operator.input, output, output.size, output.shape[-1]


@call_of.register
def _dense(operator: host.FloatDense) -> Call:
    output, weights = operator.output, operator.weights
    return "zp_dense", operator.input, weights, operator.bias, output, output.size, *weights.shape


@call_of.register
def _arg_extremum(operator: host.ArgExtremum) -> Call:
    given, output, axis = operator.input, operator.output, operator.axis
    sizes = output.size, given.shape[axis], math.prod(given.shape[axis + 1 :])
    choice = -1 if operator.takes_smaller else 1, int(operator.takes_last)
    return "zp_arg_extremum", _reader(given), given, output, output.dtype.itemsize, *sizes, *choice


@call_of.register
def _top_k(operator: host.TopK) -> Call:
    given, output, axis = operator.input, operator.output, operator.axis
    sizes = given.size, given.shape[axis], math.prod(given.shape[axis + 1 :]), operator.count
    choice = -1 if operator.takes_smaller else 1, int(operator.gives_indices)
    return "zp_top_k", _reader(given), given, output, output.dtype.itemsize, *sizes, *choice


@call_of.register
def _compare(operator: host.Compare) -> Call:
    truths = COMPARISONS[operator.formula]([-1, 0, 1, np.nan], 0).astype(np.uint8)
    given = _reader(operator.input), *broadcast_operands(operator)
    return "zp_compare", *given, truths, operator.output, operator.output.size


@call_of.register
def _select(operator: host.Select) -> Call:
    output = operator.output
    return "zp_select", *broadcast_operands(operator), output, output.dtype.itemsize, output.size


@call_of.register
def _real_sums(operator: host.RealSums) -> Call:
    output, constants = operator.output, (operator.steps, operator.biases)
    return "zp_real_sums", operator.input, *constants, output, output.size, output.shape[-1]


@call_of.register
def _row_products(operator: RowProducts) -> Call:
    given, output = operator.input, operator.output
    rows = _reader(given), given, given.zero_point, operator.weights.ravel(), operator.biases
    coding = *quantize_multiplier(operator.ratio), output.zero_point
    sizes = output.dtype.itemsize, output.size, *operator.weights.shape
    return "zp_row_products", *rows, *coding, output, *sizes


@call_of.register
def _gather(operator: host.IndexedGather) -> Call:
    given, indices, axes = operator.input, operator.indices, operator.axes
    counts = math.prod(given.shape[: axes.start]), indices.size // len(axes)
    piece = math.prod(given.shape[axes.stop :]) * given.dtype.itemsize
    listed = _reader(indices), indices, int(operator.wraps)
    sizes = np.array(operator.sizes, np.uint32), len(axes)
    return "zp_gather", given, *listed, operator.output, *counts, *sizes, piece


@call_of.register
def _l2_normalize(operator: L2Normalize) -> Call:
    given = operator.input
    coding = _reader(given), given, given.zero_point, int(given.is_signed)
    return "zp_l2_normalize", *coding, operator.output, given.size, given.shape[-1]


def _lstm_arguments(operator: LstmStep) -> tuple[Argument | Tensor, ...]:
    sizes = operator.time, operator.output.size, operator.output.shape[-1]
    tensors = *operator.operands, operator.output
    return _SIGMOIDS, *tensors, *sizes, *lstm.constants_of(operator)[:2]


@call_of.register
def _lstm_cell(operator: LstmCell) -> Call:
    return "zp_lstm_cell", *_lstm_arguments(operator), lstm.constants_of(operator).clip


@call_of.register
def _lstm_hidden(operator: LstmHidden) -> Call:
    coding = lstm.constants_of(operator).cell_shift, operator.output.zero_point
    return "zp_lstm_hidden", *_lstm_arguments(operator), *coding
