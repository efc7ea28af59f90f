"""Converters for TFLite's extrema, matrix products and functions of one tensor."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from zeropoint.formats.tflite.node import Node
from zeropoint.model import operators as ops
from zeropoint.model.arithmetic import MatMul, SquaredDifference
from zeropoint.model.formulas import Formula
from zeropoint.model.functions import Function, Term, float_constant
from zeropoint.model.movement import Reshape, Transpose
from zeropoint.model.tensor import Tensor, require

Operators = list[ops.Operator]
FORMULAS = {
    "ABS": Formula.ABS,
    "COS": Formula.COS,
    "EXP": Formula.EXP,
    "LOG": Formula.LOG,
    "NEG": Formula.NEGATE,
    "RSQRT": Formula.RSQRT,
    "SIN": Formula.SIN,
    "SQRT": Formula.SQRT,
    "SQUARE": Formula.SQUARE,
}


def _function(formula: Formula, node: Node, *constants: Tensor) -> Operators:
    return [Function(**node.basics, term=Term(formula, (None, *constants)))]


def _elu(node: Node) -> Operators:
    return _function(Formula.ELU, node, float_constant("alpha", 1.0))


def _gelu(node: Node) -> Operators:
    return _function(Formula.GELU_BY_TANH if node.option("Approximate", 0) else Formula.GELU, node)


def _prelu(node: Node) -> Operators:
    return _function(Formula.PRELU, node, node.input(1))


def _squared_difference(node: Node) -> Operators:
    return [SquaredDifference(**node.basics, second=node.input(1))]


def _extremum(takes_smaller: bool, node: Node) -> Operators:
    """The kernels compare the codes, whatever their scales."""
    output, operands = node.output, [node.input(0), node.input(1)]
    operators: Operators = []
    for n, operand in enumerate(operands):
        require(operand.dtype == output.dtype, "its inputs and output differ in type")
        if not operand.is_coded_like(output):
            node.tensors.notes.warnings.append(
                f"{node.origin}: {operand.label} has another scale or zero point than its output; "
                "its codes are compared as they are, as in the runtimes"
            )
            operands[n] = replace(operand, quantization=output.codes)
            if operand.data is None:
                operands[n] = replace(operands[n], name=f"{output.name} (input {n})")
                operators.append(Reshape(origin=node.origin, input=operand, output=operands[n]))
    first, second = sorted(operands, key=lambda operand: operand.data is not None)
    ends: dict[str, Any] = node.basics | {"input": first}
    if second.data is not None and second.size == 1 and len(second.shape) <= len(first.shape):
        formula = Formula.MINIMUM if takes_smaller else Formula.MAXIMUM
        return [*operators, Function(**ends, term=Term(formula, (None, second)))]
    return [*operators, ops.Extremum(**ends, second=second, takes_smaller=takes_smaller)]


def _batch_matmul(node: Node) -> Operators:
    operators: Operators = []
    operands = [node.input(0), node.input(1)]
    for n, (operand, option) in enumerate(zip(operands, ("AdjX", "AdjY"), strict=True)):
        rank = len(operand.shape)
        require(rank >= 2 and operand.scale, f"{operand.label} is no matrix, or has scale 0")
        if node.option(option, False):
            axes = (*range(rank - 2), rank - 1, rank - 2)
            operands[n] = replace(
                operand,
                name=f"{node.origin.name} (input {n}, transposed)",
                shape=tuple(operand.shape[axis] for axis in axes),
                data=None if operand.data is None else operand.data.transpose(axes).copy(),
            )
            if operand.data is None:
                turned = Transpose(origin=node.origin, input=operand, output=operands[n], axes=axes)
                operators.append(turned)
    first, second = operands
    return [*operators, MatMul(origin=node.origin, input=first, second=second, output=node.output)]


CONVERTERS: dict[str, Callable[[Node], Operators]] = {
    "BATCH_MATMUL": _batch_matmul,
    "ELU": _elu,
    "GELU": _gelu,
    "MAXIMUM": partial(_extremum, False),
    "MINIMUM": partial(_extremum, True),
    "PRELU": _prelu,
    "SQUARED_DIFFERENCE": _squared_difference,
    **{name: partial(_function, formula) for name, formula in FORMULAS.items()},
}
