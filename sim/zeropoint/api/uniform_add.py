"""TensorFlow's UniformQuantizedAdd on the RTL."""

from dataclasses import replace
from typing import Any

import numpy as np

from zeropoint.api.models import ConfigLike, compile_model
from zeropoint.api.simulation import simulate
from zeropoint.errors import ArgumentError
from zeropoint.golden.arguments import integers
from zeropoint.golden.rounding import fixed_point_of
from zeropoint.golden.uniform_add import Side, UniformAdd, checked_add
from zeropoint.model.fixed_point import FixedPoint
from zeropoint.model.graph import Graph
from zeropoint.model.model import Model
from zeropoint.model.operators import Add, Origin
from zeropoint.model.tensor import CODE_TYPES, Quantization, Tensor, UnsupportedError, code_range
from zeropoint.sim.simulate import Simulation

_NAME = "UniformQuantizedAdd"


def _tensor(side: Side) -> Tensor:
    axis = 0 if side.axis is None else side.axis + len(side.shape)
    quantization = replace(Quantization.of(side.scales, side.zero_points, axis), limits=side.limits)
    for dtype in CODE_TYPES:
        if code_range(dtype)[0] <= side.limits[0] and side.limits[1] <= code_range(dtype)[1]:
            return Tensor(side.name, side.shape, dtype, quantization)
    raise ArgumentError(
        f"{side.name}_quantization_min_val and max_val are {side.limits[0]} and {side.limits[1]}, "
        "but the core stores only 8-bit codes; give a range within int8 or uint8"
    )


def _rescale(add: UniformAdd, operand: Side) -> FixedPoint:
    ratios = add.ratios(operand)
    return replace(fixed_point_of(ratios.ravel().tolist()), axis=-max(ratios.ndim, 1))


def simulate_uniform_quantized_add(
    *positional: Any, config: ConfigLike = "base", **named: Any
) -> Simulation:
    """Takes the arguments of `zeropoint.golden.uniform_quantized_add`, with 8-bit ranges."""
    add = checked_add(*positional, **named)
    try:
        first, second = map(_tensor, add.operands)
        operator = Add(
            origin=Origin(0, _NAME, "output"),
            input=first,
            second=second,
            output=_tensor(add.output),
            first_rescale=_rescale(add, add.operands[0]),
            second_rescale=_rescale(add, add.operands[1]),
            rescale=fixed_point_of([1.0]),
        )
    except UnsupportedError as error:
        raise ArgumentError(f"{_NAME} cannot run on the core: {error}") from None
    inputs = [
        np.asarray(integers(tensor.name, codes, code_range(tensor.dtype)), tensor.dtype)
        for tensor, codes in zip(operator.operands, add.codes, strict=True)
    ]
    graph = Graph(operator.operands, (operator.output,), (operator,))
    return simulate(compile_model(Model(_NAME, "mlir", b"", graph), config=config), inputs)
