"""Extra passes that put right the few pairs on which float32 leaves every integer formula."""

from dataclasses import replace

import numpy as np

from zeropoint.compiler.kernel import Kernel, View
from zeropoint.compiler.lowering.context import UNSCALED, Lowering, copy_records, unbounded
from zeropoint.hw.modes import MacMode
from zeropoint.model.layers import STAGES
from zeropoint.model.tensor import Array, Quantization, Tensor, centred_codes

_PAIRS_A_ROUND = 15  # four bits name each operand's code, and 0 means any other
_MOST_ROUNDS = 8


def can_correct(errors: Array) -> bool:
    return 0 < int(np.count_nonzero(errors)) <= _PAIRS_A_ROUND * _MOST_ROUNDS


def _tables(pairs: Array, errors: Array) -> tuple[Array, Array]:
    """Two tables whose sum marks each of these pairs, and the error that each mark stands for."""
    marks, by_mark = np.zeros((2, 256), np.int64), np.zeros(256, np.int64)
    for operand, weight in enumerate((16, 1)):
        codes = np.unique(pairs[:, operand])
        marks[operand, codes] = weight * np.arange(1, len(codes) + 1)
    firsts, seconds = pairs.T
    by_mark[marks[0, firsts] + marks[1, seconds]] = errors[firsts, seconds]
    return marks.ravel(), by_mark


def corrected(kernel: Kernel, errors: Array, context: Lowering) -> list[Kernel]:
    """`errors` is what the kernel's result lacks, for each [first, second] of `all_codes`."""
    output, wrong = kernel.results.tensor, np.argwhere(errors)
    marked = Tensor(output.name, output.shape, np.dtype(np.uint8), Quantization.of(1))
    lookup = {"mode": MacMode.LOOKUP, "records": copy_records(output)}
    so_far = View.flat(replace(output))
    records = unbounded(kernel.records, output)
    kernels = [replace(kernel, target=so_far, records=records, observed=STAGES[:1])]
    for start in range(0, len(wrong), _PAIRS_A_ROUND):
        marks, by_mark = _tables(wrong[start : start + _PAIRS_A_ROUND], errors)
        marking = lookup | {"second": kernel.second, "records": copy_records(marked)}
        adding = lookup | {"second": View.flat(marked)}
        entries = np.concatenate([centred_codes(output), by_mark])
        kernels += [
            context.helper(kernel.source, View.flat(marked), table=marks, **marking),
            context.helper(so_far, so_far := View.flat(replace(output)), table=entries, **adding),
        ]
    last = replace(
        kernels.pop(),
        results=kernel.results,
        target=kernel.target,
        records=context.records_of(UNSCALED),
        observed=STAGES[1:],
    )
    return [*kernels, last]
