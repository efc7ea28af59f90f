"""Products of two stacks of matrices. The second one's are the array's weights."""

import math
from typing import Any

import numpy as np

from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.lowering.context import Lowering, check_kernel_count
from zeropoint.compiler.lowering.conv.computed_weights import lay_out_matrix
from zeropoint.isa.modes import MacMode
from zeropoint.model.arithmetic import MatMul


def matmul(operator: MatMul, context: Lowering) -> list[Kernel]:
    first, second, output = operator.input, operator.second, operator.output
    (rows, depth), columns = first.shape[-2:], second.shape[-1]
    check_kernel_count(output.size // rows // columns)
    records = context.records(operator.as_dense.reach(), weight_zero_point=second.zero_point)
    count = math.prod(second.shape[:-2])
    if count == 1:  # all the rows meet the same weights
        rows, pairs = first.size // depth, [(0, 0)]
    else:
        stacks = (np.arange(math.prod(t.shape[:-2])).reshape(t.shape[:-2]) for t in (first, second))
        pairs = np.stack(np.broadcast_arrays(*stacks), -1).reshape(-1, 2).tolist()
    kernels: list[Kernel] = []
    weights: dict[int, dict[str, Any]] = {}
    for index, (left, right) in enumerate(pairs):
        if second.data is not None:
            matrix = second.data.reshape(count, depth, columns)[right]
            weights[right] = {"weights": matrix.T[:, None, None, :]}
        elif right not in weights:
            kernels += lay_out_matrix(second, right, context)
            weights[right] = {"loaded": View.flat(kernels[-1].target.tensor)}
            check_kernel_count(len(kernels))
        source = View.packed(first, 1, rows, depth, left)
        results = View.packed(output, 1, rows, columns, index)
        kernels.append(
            context.kernel(source, results, mode=MacMode.DOT, records=records, **weights[right])
        )
    return kernels
