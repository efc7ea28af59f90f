"""Graphs of host operators: one for each kernel of the C driver, in any size."""

from functools import partial

import numpy as np

from support.graphs import constant, make, tensor
from zeropoint.model import formulas
from zeropoint.model import host_operators as host
from zeropoint.model import operators as ops
from zeropoint.model.code_operators import L2Normalize, Normalize, PairFunction, RowProducts
from zeropoint.model.formulas import Formula
from zeropoint.model.graph import Graph
from zeropoint.model.movement import Pad, Transpose
from zeropoint.model.tensor import Tensor

floats = partial(constant, scale=None, dtype=np.float32)


class Operators:
    """A graph in which each operator gives an output, unless another reads it."""

    def __init__(self, random=None):
        self.inputs, self.operators, self.random = {}, [], random

    def given(self, values, coded_as=None):
        made = coded_as or Tensor(f"x{len(self.inputs)}", values.shape, values.dtype)
        self.inputs[made] = values
        return made

    def floats(self, shape, positive=False):
        values = self.random.normal(0, 2, shape).astype(np.float32)
        return self.given(np.abs(values) if positive else values)

    def integers(self, shape, high=1000):
        return self.given(self.random.integers(1, high, shape, np.int32))

    def codes(self, shape, scale=0.05, zero_point=3):
        values = self.random.normal(0, 35, shape).clip(-128, 127).astype(np.int8)
        return self.given(values, tensor(shape, scale, zero_point))

    def add(self, kind, source, shape=None, dtype=None, output=None, **fields):
        dtype, name = np.dtype(dtype or source.dtype), f"y{len(self.operators)}"
        output = output or Tensor(name, shape or source.shape, dtype)
        self.operators.append(make(kind, source, output, **fields))
        return output

    @property
    def graph(self):
        read = {operand for operator in self.operators for operand in operator.operands}
        outputs = tuple(op.output for op in self.operators if op.output not in read)
        return Graph(tuple(self.inputs), outputs, tuple(self.operators))


def _function(formula, made, shape):
    positive = formula in (Formula.LOG, Formula.SQRT, Formula.RSQRT)
    made.add(host.FloatFunction, made.floats(shape, positive), function=formula)


def _floats(formula, made, shape):
    made.add(
        host.Arithmetic, made.floats(shape, True), second=made.floats(shape), operation=formula
    )


def _integers(formula, made, shape):
    made.add(host.Arithmetic, made.integers(shape), second=made.integers(shape), operation=formula)


def _reduce(statistic, made, shape):
    made.add(host.FloatReduce, made.floats(shape), shape[:1], axes=(1,), statistic=statistic)


def _normalize(made, shape):
    gains, offsets = made.random.normal(1, 0.2, (2, 1, shape[1], 1)).astype(np.float32)
    constants = {"gains": gains, "offsets": offsets, "epsilon": 1e-5, "axes": range(1, 2)}
    made.add(Normalize, made.codes(shape), output=tensor(shape, 0.04), **constants)


def _dequantized(made, shape):
    return made.add(ops.Dequantize, made.codes(shape), dtype=np.float32)


def _row_products(made, shape):
    weights, biases = np.ones(shape, np.int32), np.ones(shape[0], np.int32)
    given, output = made.codes((1, *shape)), tensor((1, shape[0]))
    made.add(RowProducts, given, output=output, weights=weights, biases=biases, ratio=0.01)


def _gather(made, shape):
    indices = made.integers(shape[:1], 4)
    made.add(host.IndexedGather, made.floats((4, shape[1])), shape, indices=indices, axes=range(1))


def _pad(made, shape):
    padded = (shape[0], shape[1] + 2)
    made.add(Pad, made.floats(shape), padded, margins=((0, 0), (1, 1)), value=0)


def _select(made, shape):
    first, second = made.floats(shape), made.floats(shape)
    greater = made.add(host.Compare, first, dtype=np.bool_, second=second, formula=Formula.GREATER)
    made.add(host.Select, greater, dtype=np.float32, if_true=first, if_false=second)


def _real_sums(made, shape):
    steps, biases = np.full(shape[1], 0.013), np.full(shape[1], 0.3, np.float32)
    constants = {"steps": steps, "biases": biases, "slack": biases}
    made.add(host.RealSums, made.integers(shape), dtype=np.float32, **constants)


def _each(name, builder, choices):
    return {f"{name} {each.name.lower()}": partial(builder, each) for each in choices}


# Each adds operators on [rows, depth] values.
CASES = {
    "quantize": lambda m, s: m.add(ops.Quantize, m.floats(s), output=tensor(s, 0.06)),
    "quantize, tiny scale": lambda m, s: m.add(ops.Quantize, m.floats(s), output=tensor(s, 1e-35)),
    "dequantize": _dequantized,
    "table of bytes": lambda m, s: m.add(host.Cast, _dequantized(m, s), dtype=np.uint8),
    "softmax": lambda m, s: m.add(ops.Softmax, m.codes(s), output=tensor(s, 1 / 256, -128)),
    "softmax of a table": lambda m, s: m.add(ops.Softmax, _dequantized(m, s)),
    "softmax of floats": lambda m, s: m.add(ops.Softmax, m.floats(s)),
    "log softmax": lambda m, s: m.add(host.LogSoftmax, m.floats(s)),
    "normalize": _normalize,
    "l2": lambda m, s: m.add(L2Normalize, m.codes(s), output=tensor(s, 1 / 128)),
    "row products": _row_products,
    "pair table": lambda m, s: m.add(
        PairFunction, m.codes(s), dtype=np.bool_, second=m.codes(s), formula=Formula.GREATER
    ),
    "dense": lambda m, s: m.add(
        host.FloatDense, m.floats((1, s[1])), (1, s[0]), weights=floats(m.random.normal(size=s))
    ),
    "broadcast": lambda m, s: m.add(
        host.Arithmetic, m.floats(s), second=m.floats(s[1:]), operation=Formula.ADD
    ),
    "clamp": lambda m, s: m.add(
        host.FloatFunction, m.floats(s), function=Formula.IDENTITY, activation=ops.RELU6
    ),
    "to floats": lambda m, s: m.add(host.Cast, m.integers(s), dtype=np.float32),
    "to integers": lambda m, s: m.add(host.Cast, m.floats(s), dtype=np.int32),
    "widen": lambda m, s: m.add(host.Cast, m.integers(s), dtype=np.int64),
    "copy": lambda m, s: m.add(host.Cast, m.floats(s)),
    "arg max": lambda m, s: m.add(host.ArgExtremum, m.floats(s), s[:1], np.int32, axis=1),
    "arg max of codes": lambda m, s: m.add(host.ArgExtremum, m.codes(s), s[:1], np.int32, axis=1),
    "top 2": lambda m, s: m.add(host.TopK, m.floats(s), (s[0], 2), axis=1, gives_indices=False),
    "gather": _gather,
    "transpose": lambda m, s: m.add(Transpose, m.floats(s), s[::-1], axes=(1, 0)),
    "pad": _pad,
    "select": _select,
    "real sums": _real_sums,
    **_each("function", _function, formulas.FUNCTIONS),
    **_each("floats", _floats, formulas.OF_FLOATS),
    **_each("integers", _integers, formulas.OF_INTEGERS),
    **_each("reduce", _reduce, host.Statistic),
}
