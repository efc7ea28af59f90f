"""Converters for float operators whose result depends on one tensor of codes, and on constants.

A chain of them between a DequantizeLinear and a QuantizeLinear becomes one operator.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from zeropoint.formats.onnx.node import Node
from zeropoint.formats.onnx.on_codes import affine, computing
from zeropoint.formats.onnx.values import Pending, Results, View
from zeropoint.model.formulas import Formula
from zeropoint.model.functions import Function, Term, float_constant
from zeropoint.model.tensor import Array, Tensor, UnsupportedError, require

Converter = Callable[[Node], Results]
_OF_PAIRS = {
    "Add": Formula.ADD,
    "Div": Formula.DIVIDE,
    "Max": Formula.MAXIMUM,
    "Min": Formula.MINIMUM,
    "Mul": Formula.MULTIPLY,
    "PRelu": Formula.PRELU,
    "Pow": Formula.POWER,
    "Sub": Formula.SUBTRACT,
}
FORMULAS = _OF_PAIRS | {
    "Abs": Formula.ABS,
    "Ceil": Formula.CEIL,
    "Cos": Formula.COS,
    "Elu": Formula.ELU,
    "Erf": Formula.ERF,
    "Exp": Formula.EXP,
    "Floor": Formula.FLOOR,
    "HardSigmoid": Formula.HARD_SIGMOID,
    "HardSwish": Formula.HARD_SWISH,
    "LeakyRelu": Formula.PRELU,
    "Log": Formula.LOG,
    "Mish": Formula.MISH,
    "Neg": Formula.NEGATE,
    "Reciprocal": Formula.RECIPROCAL,
    "Round": Formula.ROUND,
    "Selu": Formula.SELU,
    "Sigmoid": Formula.LOGISTIC,
    "Sign": Formula.SIGN,
    "Sin": Formula.SIN,
    "Softplus": Formula.SOFTPLUS,
    "Softsign": Formula.SOFTSIGN,
    "Sqrt": Formula.SQRT,
    "Tanh": Formula.TANH,
}
# The attributes that are further arguments, with their defaults.
_ATTRIBUTES = {
    "Elu": {"alpha": 1.0},
    "HardSigmoid": {"alpha": 0.2, "beta": 0.5},
    "LeakyRelu": {"alpha": 0.01},
    "Selu": {"alpha": 1.6732632423543772, "gamma": 1.0507009873554805},
}
_GELUS = {"none": Formula.GELU, "tanh": Formula.GELU_BY_TANH}
_CLAMPS = ("Clip", "Relu")
# On dequantized codes, these are operators of their own. Some have integer kernels.
_OWN_OPERATORS = {*_CLAMPS, "Add", "HardSwish", "LeakyRelu", "Mul", "Sigmoid", "Sub", "Tanh"}


def _chain(node: Node, position: int) -> tuple[View, Term | None] | None:
    """The dequantized codes that an input is a function of, and that function."""
    operand = node.operand(position)
    if isinstance(operand, Pending):
        return operand.function
    is_codes = isinstance(operand, View) and operand.dequantized and operand.tensor.data is None
    return (node.view(position), None) if is_codes else None


def _inputs(node: Node) -> range:
    return range(2 if node.origin.type in _OF_PAIRS else 1)


def source_of(node: Node) -> View | None:
    """The one tensor of codes that the node depends on, if there is one."""
    chains = [_chain(node, n) for n in _inputs(node) if not affine.is_constant(node, n)]
    sources = {chain and chain[0] for chain in chains}
    return sources.pop() if len(sources) == 1 else None


def _term(node: Node, source: View) -> Term:
    kind = node.origin.type

    def constant(values: Array | float) -> Tensor:
        return float_constant(node.origin.name, affine.as_stored(np.asarray(values), source))

    chains = [(n, _chain(node, n)) for n in _inputs(node)]
    arguments = tuple(chain[1] if chain else constant(node.reals(n)) for n, chain in chains)
    if kind == "BatchNormalization":
        gains, offsets = map(constant, affine.normalization(node, source.shape))
        return Term(Formula.ADD, (Term(Formula.MULTIPLY, (*arguments, gains)), offsets))
    if kind == "Gelu":
        method = node.attribute("approximate", "none")
        require(method in _GELUS, "its attribute approximate is neither none nor tanh")
        return Term(_GELUS[method], arguments)
    if kind in _CLAMPS:
        lower = node.number(1, node.attribute("min", -np.inf)) if kind == "Clip" else 0.0
        upper = node.number(2, node.attribute("max", np.inf)) if kind == "Clip" else np.inf
        return Term(Formula.CLIP, (*arguments, constant(lower), constant(upper)))
    attributes = (node.attribute(*named) for named in _ATTRIBUTES.get(kind, {}).items())
    return Term(FORMULAS[kind], (*arguments, *map(constant, attributes)))


def _is_own_operator(node: Node) -> bool:
    operands = (node.operand(n) for n in _inputs(node))
    on_codes = all(isinstance(each, View) and each.dequantized for each in operands)
    return node.origin.type in (_OWN_OPERATORS if on_codes else _CLAMPS)


def _convert(otherwise: Converter | None, node: Node) -> Results:
    if folded := affine.fold_into_sums(node):
        return folded
    if (source := source_of(node)) and not _is_own_operator(node):
        term, tensor = _term(node, source), source.tensor
        finish = partial(View, axes=source.axes)
        pending = computing.pending(node, Function, tensor, tensor.shape, finish, term=term)
        return replace(pending, function=(source, term))
    if otherwise is None:
        for position in _inputs(node):
            node.real(position)
        raise UnsupportedError("it runs only on one computed tensor, with constants")
    result = otherwise(node)
    if source and isinstance(result, Pending):
        with suppress(UnsupportedError):  # a chain then cannot go on from here
            return replace(result, function=(source, _term(node, source)))
    return result


def with_functions(converters: Mapping[str, Converter]) -> dict[str, Converter]:
    """`converters` keep the forms that are no function of one tensor."""
    names = (*FORMULAS, *_CLAMPS, "BatchNormalization", "Gelu")
    return {name: partial(_convert, converters.get(name)) for name in names}
