"""From each operator to kernels."""

from collections.abc import Callable
from typing import Any

from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.lowering.context import Lowering
from zeropoint.compiler.lowering.conv import matmul, transposed, weighted
from zeropoint.compiler.lowering.elementwise import flat, functions, pairs
from zeropoint.compiler.lowering.elementwise.squared_difference import squared_difference
from zeropoint.compiler.lowering.movement import copies, gather
from zeropoint.compiler.lowering.pooling import pools
from zeropoint.compiler.lowering.resize import bilinear
from zeropoint.model import movement
from zeropoint.model import operators as ops
from zeropoint.model.arithmetic import MatMul, SquaredDifference, Sum
from zeropoint.model.functions import Function
from zeropoint.model.gather import Gather
from zeropoint.model.resampling import Bilinear, TransposedConv
from zeropoint.model.tensor import require

LOWERINGS: dict[type[ops.Operator], Callable[[Any, Lowering], list[Kernel]]] = {
    ops.Add: flat.by_channel(pairs.add),
    ops.AveragePool: pools.average_pool,
    ops.Conv: weighted.conv,
    ops.Dense: weighted.dense,
    ops.Extremum: flat.by_channel(pairs.extremum),
    ops.MaxPool: pools.max_pool,
    ops.Mean: pools.mean,
    ops.Multiply: flat.by_channel(pairs.multiply),
    ops.Requantize: flat.requantize,
    Bilinear: bilinear.bilinear,
    Gather: gather.gather,
    TransposedConv: transposed.transposed_conv,
    Function: functions.function,
    MatMul: matmul.matmul,
    SquaredDifference: flat.by_channel(squared_difference),
    Sum: pools.mean,
    movement.Broadcast: copies.broadcast,
    movement.Concatenate: copies.concatenate,
    movement.Copy: copies.copy,
    movement.Pad: copies.pad,
    movement.Slice: copies.strided_slice,
    movement.Transpose: copies.transpose,
}


def lower(operator: ops.Operator, context: Lowering) -> list[Kernel]:
    require(type(operator) in LOWERINGS, f"the core has no lowering for {type(operator).__name__}")
    require(
        not isinstance(operator, ops.Weighted) or not any(own.is_wide for own in operator.operands),
        "it multiplies wide codes, and the core multiplies only 8-bit ones",
    )
    return LOWERINGS[type(operator)](operator, context)
