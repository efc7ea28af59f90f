"""Weights that are not known before the inference. The core itself rearranges them."""

from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.lowering.context import Lowering
from zeropoint.compiler.lowering.movement.strided import Loop, copy_bytes
from zeropoint.model import operators as ops
from zeropoint.model.tensor import Tensor


def lay_out_weights(operator: ops.Weighted, context: Lowering, outputs: range) -> list[Kernel]:
    """Passes that put computed weights in the array's order: group, tap, chunk, column, row."""
    weights, rows, columns = operator.weights, context.config.rows, context.config.columns
    depth, word = weights.shape[-1], context.config.macs
    taps, chunks = weights.size // operator.channels // depth, -(-depth // columns)
    words = Tensor(weights.name, (-(-len(outputs) // rows), taps, chunks, word), weights.dtype)
    kernels = []
    for group, groups, own_rows in _whole_and_rest(len(outputs), rows):
        for chunk, own_chunks, own_columns in _whole_and_rest(depth, columns):
            loops = [
                Loop(groups, rows * taps * depth, taps * chunks * word),
                Loop(taps, depth, chunks * word),
                Loop(own_chunks, columns, word),
                Loop(own_columns, 1, rows),
                Loop(own_rows, taps * depth, 1),
            ]
            source = (outputs.start + group * rows) * taps * depth + chunk * columns
            target = (group * taps * chunks + chunk) * word
            kernels += copy_bytes(context, weights, words, loops, source, target)
    return kernels


def lay_out_matrix(stack: Tensor, index: int, context: Lowering) -> list[Kernel]:
    """The same for one matrix of a stack, which is [..., depth, output channel]."""
    (depth, channels), config = stack.shape[-2:], context.config
    rows, word, chunks = config.rows, config.macs, -(-depth // config.columns)
    words = Tensor(stack.name, (-(-channels // rows), chunks, word), stack.dtype)
    kernels = []
    for group, groups, own_rows in _whole_and_rest(channels, rows):
        loops = [
            Loop(groups, rows, chunks * word),
            Loop(depth, channels, rows),
            Loop(own_rows, 1, 1),
        ]
        source = index * depth * channels + group * rows
        kernels += copy_bytes(context, stack, words, loops, source, group * chunks * word)
    return kernels


def _whole_and_rest(length: int, step: int) -> list[tuple[int, int, int]]:
    """The first piece, the number of pieces and their length: full ones, then a shorter one."""
    full, rest = divmod(length, step)
    return [part for part in ((0, full, step), (full, 1, rest)) if part[1] and part[2]]
