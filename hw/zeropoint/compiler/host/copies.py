"""Operators that move elements, as copies along axes."""

import numpy as np

from zeropoint.model.movement import Concatenate, Movement, Pad, Reshape
from zeropoint.model.tensor import Array, Tensor, require
from zeropoint.program.host_code import Call, Kernel


def copies_of(operator: Movement) -> list[Call]:
    given, output = operator.input, operator.output
    if isinstance(operator, Reshape):
        return [Call("zp_copy", output, given, output.nbytes, elements=output.nbytes)]
    targets = _indices(output)
    if isinstance(operator, Concatenate):
        ends = np.cumsum([operand.shape[operator.axis] for operand in operator.operands])
        pieces = zip(operator.operands, np.split(targets, ends[:-1], operator.axis), strict=True)
        return [_copy(operand, _indices(operand), output, piece) for operand, piece in pieces]
    if isinstance(operator, Pad):
        value = np.array(operator.value, output.dtype)
        filler = Tensor("padding", (), value.dtype, data=value)
        spans = zip(operator.margins, given.shape, strict=True)
        inside = tuple(slice(before, before + size) for (before, _), size in spans)
        return [
            _copy(filler, np.zeros_like(targets), output, targets),
            _copy(given, _indices(given), output, targets[inside]),
        ]
    require(len(operator.operands) == 1, "the C driver joins only by concatenation")
    sources, raised = (operator.move([_indices(given) + n]) for n in (0, 1))
    require((raised == sources + 1).all(), "the C driver fills only by padding")
    return [_copy(given, sources, output, targets)]


def _indices(tensor: Tensor) -> Array:
    return np.arange(tensor.size, dtype=np.int32).reshape(tensor.shape)


def _copy(source: Tensor, taken: Array, target: Tensor, filled: Array) -> Call:
    """`taken` and `filled` hold the flat indices of the elements that are copied."""
    width = target.dtype.itemsize
    axes = [(width, 1, 1)]  # length and the two strides in bytes, the innermost first
    for axis in (axis for axis in reversed(range(taken.ndim)) if taken.shape[axis] > 1):
        steps, filled_steps = (np.diff(each, axis=axis) for each in (taken, filled))
        if steps.min() != steps.max():
            indices = Kernel("zp_int32_at"), taken.astype(np.int32), 0
            sizes = 1, target.size, np.array([source.size], np.uint32), 1, width
            work = {"elements": target.nbytes, "rows": target.size}
            return Call("zp_gather", source, *indices, target, *sizes, **work)
        strides = width * int(steps.flat[0]), width * int(filled_steps.flat[0])
        length, one, other = axes[-1]
        if strides == (length * one, length * other):
            axes[-1] = length * taken.shape[axis], one, other
        else:
            axes.append((taken.shape[axis], *strides))
    (run, _, _), *outer = axes
    table = np.array(outer[::-1] or [(1, 0, 0)], np.int32)
    places = source, width * int(taken.flat[0]), target, width * int(filled.flat[0])
    runs = width * taken.size // run
    return Call("zp_copy_axes", table, len(table), run, *places, elements=runs * run, rows=runs)
