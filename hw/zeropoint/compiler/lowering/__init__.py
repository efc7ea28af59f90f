"""From each operator to kernels."""

from collections.abc import Callable
from typing import Any

from zeropoint.compiler.kernel import Kernel
from zeropoint.compiler.lowering import (
    bilinear,
    elementwise,
    functions,
    gathering,
    matmul,
    moving,
    pairs,
    pooling,
    transposed,
    weighted,
)
from zeropoint.compiler.lowering.context import Lowering
from zeropoint.compiler.lowering.squared_difference import squared_difference
from zeropoint.model import movement
from zeropoint.model import operators as ops
from zeropoint.model.arithmetic import MatMul, SquaredDifference, Sum
from zeropoint.model.functions import Function
from zeropoint.model.gather import Gather
from zeropoint.model.resampling import Bilinear, TransposedConv
from zeropoint.model.tensor import require

LOWERINGS: dict[type[ops.Operator], Callable[[Any, Lowering], list[Kernel]]] = {
    ops.Add: elementwise.by_channel(pairs.add),
    ops.AveragePool: pooling.average_pool,
    ops.Conv: weighted.conv,
    ops.Dense: weighted.dense,
    ops.Extremum: elementwise.by_channel(pairs.extremum),
    ops.Lookup: elementwise.table,
    ops.MaxPool: pooling.max_pool,
    ops.Mean: pooling.mean,
    ops.Multiply: elementwise.by_channel(pairs.multiply),
    ops.Requantize: elementwise.requantize,
    ops.Table: elementwise.table,
    Bilinear: bilinear.bilinear,
    Gather: gathering.gather,
    TransposedConv: transposed.transposed_conv,
    Function: functions.function,
    MatMul: matmul.matmul,
    SquaredDifference: elementwise.by_channel(squared_difference),
    Sum: pooling.mean,
    movement.Broadcast: moving.broadcast,
    movement.Concatenate: moving.concatenate,
    movement.Copy: moving.copy,
    movement.Pad: moving.pad,
    movement.Slice: moving.strided_slice,
    movement.Transpose: moving.transpose,
}


def lower(operator: ops.Operator, context: Lowering) -> list[Kernel]:
    require(type(operator) in LOWERINGS, f"the core has no lowering for {type(operator).__name__}")
    require(
        not isinstance(operator, ops.Weighted) or not any(own.is_wide for own in operator.operands),
        "it multiplies wide codes, and the core multiplies only 8-bit ones",
    )
    return LOWERINGS[type(operator)](operator, context)
