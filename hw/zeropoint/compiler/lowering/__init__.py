"""From each operator to kernels."""

from collections.abc import Callable
from typing import Any

from zeropoint.compiler.kernel import Kernel
from zeropoint.compiler.lowering import elementwise, moving, pooling, weighted
from zeropoint.compiler.lowering.context import Lowering
from zeropoint.model import movement
from zeropoint.model import operators as ops

LOWERINGS: dict[type[ops.Operator], Callable[[Any, Lowering], list[Kernel]]] = {
    ops.Add: elementwise.add,
    ops.AveragePool: pooling.average_pool,
    ops.Conv: weighted.conv,
    ops.Dense: weighted.dense,
    ops.MaxPool: pooling.max_pool,
    ops.Mean: pooling.mean,
    ops.Multiply: elementwise.multiply,
    ops.Requantize: elementwise.requantize,
    ops.Table: elementwise.table,
    movement.Concatenate: moving.concatenate,
    movement.Pad: moving.pad,
    movement.Slice: moving.strided_slice,
    movement.Transpose: moving.transpose,
}


def lower(operator: ops.Operator, context: Lowering) -> list[Kernel]:
    return LOWERINGS[type(operator)](operator, context)
