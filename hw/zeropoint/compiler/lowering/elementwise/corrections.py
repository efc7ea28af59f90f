"""Extra passes that put right the pairs on which float32 leaves every integer formula."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.records import UNSCALED
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.lowering.context import Lowering, copy_records, unbounded
from zeropoint.isa.modes import MacMode
from zeropoint.model.layers import STAGES
from zeropoint.model.tensor import Array, Quantization, Tensor, centred_codes, require

_MARKS = 256  # a mark is one code
_QUIET_ROUNDS = 4


def _classes(rows: Array) -> tuple[Array, Array]:
    """The distinct rows, and which of them each row is."""
    whole = np.ascontiguousarray(rows).view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    _, firsts, classes = np.unique(whole, return_index=True, return_inverse=True)
    return rows[firsts], classes


def _rounds(errors: Array) -> Iterator[tuple[Array, Array]]:
    """Each round's two tables, whose sum marks a pair, and the error that each mark stands for.

    A round takes a few kinds of row. Second codes that fare alike in those rows share a mark.
    """
    patterns, pattern_of = _classes(errors)
    left = np.flatnonzero(patterns.any(1)).tolist()
    while left:
        count = 1
        while (
            count < len(left)
            and (count + 2) * len(_classes(patterns[left[: count + 1]].T)[0]) <= _MARKS
        ):
            count += 1
        taken, left = left[:count], left[count:]
        columns, column_of = _classes(patterns[taken].T)
        require((count + 1) * len(columns) <= _MARKS, "its scales are too far apart")
        row_marks = np.zeros(len(patterns), np.int64)  # 0 for the rows of other rounds
        row_marks[taken] = len(columns) * np.arange(1, count + 1)
        by_mark = np.zeros(_MARKS, np.int64)
        by_mark[len(columns) : len(columns) + columns.size] = columns.T.ravel()
        yield np.concatenate([row_marks[pattern_of], column_of]), by_mark


def corrected(
    kernel: Kernel, errors: Array, context: Lowering, operands: tuple[View, View] | None = None
) -> list[Kernel]:
    """`errors` is what the kernel's result lacks, for each [first, second] of `all_codes`.

    `operands` are those two, if the kernel does not read them itself.
    """
    first, second = operands or kernel.sources
    output, rounds = kernel.results.tensor, list(_rounds(errors))
    if len(rounds) > _QUIET_ROUNDS and not operands:
        context.warn(
            f"its scales put {np.count_nonzero(errors):,} pairs of codes on a tie that float32 "
            f"decides, so it takes {1 + 2 * len(rounds)} passes; --match exact takes one"
        )
    marked = Tensor(output.name, output.shape, np.dtype(np.uint8), Quantization.of(1))
    lookup = {"mode": MacMode.LOOKUP, "records": copy_records(output)}
    so_far = View.flat(replace(output))
    records = unbounded(kernel.records, output)
    kernels = [replace(kernel, target=so_far, records=records, observed=STAGES[:1])]
    for marks, by_mark in rounds:
        marking = lookup | {"second": second, "records": copy_records(marked)}
        adding = lookup | {"second": View.flat(marked)}
        entries = np.concatenate([centred_codes(output), by_mark])
        kernels += [
            context.helper(first, View.flat(marked), table=marks, **marking),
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
