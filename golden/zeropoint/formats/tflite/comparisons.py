"""Converters for TFLite's quotients and comparisons of codes, and for choosing by a comparison.

With one constant they are functions of one code, which the core has. Other pairs go to the host.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from zeropoint.formats.tflite.node import Node
from zeropoint.model.code_operators import PairFunction
from zeropoint.model.formulas import Formula
from zeropoint.model.functions import Function, Term, mirrored
from zeropoint.model.host_operators import Compare, Select
from zeropoint.model.movement import Reshape
from zeropoint.model.operators import Extremum, Operator, broadcast_shape
from zeropoint.model.tensor import CODE_TYPES, Quantization, Tensor, require

Operators = list[Operator]
# Each with whether its inputs change places.
COMPARISONS = {
    "EQUAL": (Formula.EQUAL, False),
    "GREATER": (Formula.GREATER, False),
    "GREATER_EQUAL": (Formula.GREATER_EQUAL, False),
    "LESS": (Formula.GREATER, True),
    "LESS_EQUAL": (Formula.GREATER_EQUAL, True),
    "NOT_EQUAL": (Formula.NOT_EQUAL, False),
}


def _of_one_code(formula: Formula, sides: list[Tensor]) -> tuple[Tensor, Term] | None:
    computed = [each for each in sides if each.data is None]
    if len(computed) != 1 or computed[0].shape != broadcast_shape(*(own.shape for own in sides)):
        return None
    return computed[0], Term(formula, tuple(None if own.data is None else own for own in sides))


def _divide(node: Node) -> Operators:
    sides, formula = [node.input(0), node.input(1)], Formula.DIVIDE
    pair = PairFunction(**node.basics, second=sides[1], formula=formula, activation=node.activation)
    if not (function := _of_one_code(formula, sides)):
        return [pair]
    ends: dict[str, Any] = node.basics | {"input": function[0]}
    return [Function(**ends, term=function[1], activation=node.activation)]


def _compare(formula: Formula, is_swapped: bool, node: Node) -> Operators:
    first, second = sides = [node.input(0), node.input(1)][:: -1 if is_swapped else 1]
    kind = Compare if first.is_plain else PairFunction
    origin, output = node.origin, node.output
    compared = kind(origin=origin, input=first, second=second, output=output, formula=formula)
    if kind is PairFunction and (function := _of_one_code(formula, sides)):
        ends = Quantization.of(1 / 255, first.limits[0])  # so that true is the highest code
        mask = Tensor(f"{output.name} (mask)", output.shape, first.dtype, ends)
        node.tensors.masks[output] = Function(
            origin=origin, input=function[0], output=mask, term=function[1]
        )
    return [compared]


def _select(node: Node) -> Operators:
    """In the core it is max(min(mask, a), min(not mask, b)), on the codes."""
    condition, if_true, if_false = (node.input(position) for position in range(3))
    if node.raw.type == "SELECT":
        is_alike = condition.shape == if_true.shape == if_false.shape
        require(is_alike, "its inputs differ in shape, which only SELECT_V2 may do here")
    chosen = Select(**node.basics, if_true=if_true, if_false=if_false)
    masking, output, origin = node.tensors.masks.get(condition), node.output, node.origin
    if not masking or output.dtype not in CODE_TYPES or output.dtype != masking.output.dtype:
        return [chosen]
    masking = replace(masking, output=replace(masking.output))  # another SELECT may have it too
    operators, parts = [masking, mirrored(origin, masking.output)], []
    for number, (source, choice) in enumerate(zip(operators[:2], (if_true, if_false), strict=True)):
        mask = replace(output, name=f"{output.name} (mask {number})", shape=condition.shape)
        shape = broadcast_shape(mask.shape, choice.shape)
        parts.append(replace(output, name=f"{output.name} (part {number})", shape=shape))
        operators += [
            Reshape(origin=origin, input=source.output, output=mask),
            Extremum(
                origin=origin, input=mask, second=choice, output=parts[-1], takes_smaller=True
            ),
        ]
    return [*operators, Extremum(origin=origin, input=parts[0], second=parts[1], output=output)]


def _logic(if_true: bool | None, if_false: bool | None, node: Node) -> Operators:
    """None stands for the second input."""
    first, second = (
        node.input(1) if own is None else Tensor(str(own), (), np.dtype(bool), data=np.array(own))
        for own in (if_true, if_false)
    )
    return [Select(**node.basics, if_true=first, if_false=second)]


CONVERTERS: dict[str, Callable[[Node], Operators]] = {
    **{name: partial(_compare, *form) for name, form in COMPARISONS.items()},
    "DIV": _divide,
    "LOGICAL_AND": partial(_logic, None, False),
    "LOGICAL_NOT": partial(_logic, False, True),
    "LOGICAL_OR": partial(_logic, True, None),
    "SELECT": _select,
    "SELECT_V2": _select,
}
