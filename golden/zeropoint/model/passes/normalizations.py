"""Finds the float operators of a normalization between a dequantize and a quantize."""

import math
from collections.abc import Mapping

import numpy as np

from zeropoint.model.code_operators import Normalize
from zeropoint.model.formulas import Formula
from zeropoint.model.host_operators import Arithmetic, FloatFunction, FloatReduce, Statistic
from zeropoint.model.operators import UNBOUNDED, Dequantize, Operator, Quantize
from zeropoint.model.tensor import CODE_TYPES, Array, Tensor

_DEEPEST = 1 << 22  # so that a row's sums fit the C kernel's integers


class _MismatchError(Exception):
    pass


def _expect(holds: object) -> None:
    if not holds:
        raise _MismatchError


class _Pattern:
    """Each method goes back over the operator that wrote a tensor, and gives its operands."""

    def __init__(self, writers: Mapping[Tensor, Operator]) -> None:
        self.writers, self.passed = writers, list[Operator]()

    def writer(self, tensor: Tensor, kind: type[Operator], **fields: object) -> Operator | None:
        found = self.writers.get(tensor)
        if not isinstance(found, kind) or found.activation != UNBOUNDED:
            return None
        return found if all(getattr(found, name) == fields[name] for name in fields) else None

    def back(self, tensor: Tensor, kind: type[Operator], **fields: object) -> tuple[Tensor, ...]:
        if (found := self.writer(tensor, kind, **fields)) is None:
            raise _MismatchError
        self.passed.append(found)
        return found.operands

    def constant(self, tensor: Tensor, operation: Formula, neutral: float) -> tuple[Tensor, Array]:
        """Back over an operation with a constant, if there is one."""
        if not self.writer(tensor, Arithmetic, operation=operation):
            return tensor, np.array(neutral, np.float32)
        operands = self.back(tensor, Arithmetic, operation=operation)
        computed, constant = sorted(operands, key=lambda each: each.data is not None)
        _expect(constant.data is not None and np.isfinite(constant.data).all())
        return computed, constant.constant

    def mean(self, tensor: Tensor) -> tuple[Tensor, tuple[int, ...]]:
        (given,) = self.back(tensor, FloatReduce, statistic=Statistic.MEAN)
        _expect(len(given.shape) == len(tensor.shape))
        return given, tuple(
            axis for axis, size in enumerate(given.shape) if size > tensor.shape[axis]
        )


def as_normalization(
    end: Quantize, writers: Mapping[Tensor, Operator]
) -> tuple[Normalize, list[Operator]] | None:
    """The one operator, and those that it stands for."""
    pattern = _Pattern(writers)
    try:
        return _matched(end, pattern), [end, *pattern.passed]
    except _MismatchError:
        return None


def _matched(end: Quantize, pattern: _Pattern) -> Normalize:
    scaled, offsets = pattern.constant(end.input, Formula.ADD, 0)
    quotient, gains = pattern.constant(scaled, Formula.MULTIPLY, 1)
    centred, root = pattern.back(quotient, Arithmetic, operation=Formula.DIVIDE)
    origin = pattern.passed[-1].origin
    (raised,) = pattern.back(root, FloatFunction, function=Formula.SQRT)
    variance, epsilon = pattern.constant(raised, Formula.ADD, 0)
    squares, axes = pattern.mean(variance)
    _expect(pattern.back(squares, FloatFunction, function=Formula.SQUARE) == (centred,))
    reals, mean = pattern.back(centred, Arithmetic, operation=Formula.SUBTRACT)
    _expect(axes and pattern.mean(mean) == (reals, axes))
    (codes,), output = pattern.back(reals, Dequantize), end.output
    _expect(codes.shape == output.shape and end.activation == UNBOUNDED)
    _expect(all(t.dtype in CODE_TYPES and t.has_one_scale and t.scale for t in (codes, output)))
    _expect(epsilon.size == 1 and epsilon.item() > 0)

    span, shape = range(axes[0], axes[-1] + 1), codes.shape
    depth = math.prod(shape[span.start : span.stop])
    _expect(depth == math.prod(shape[axis] for axis in axes) <= _DEEPEST)
    rows = math.prod(shape[: span.start]), depth, -1
    both = np.stack([np.broadcast_to(each, shape).reshape(rows) for each in (gains, offsets)])
    is_shared = (both == both[:, :1, :, :1]).all()
    _expect(is_shared or (both == both[:, :, :1]).all())
    gains, offsets = both[:, :1, :, :1].copy() if is_shared else both[:, :, :1].copy()
    constants = {"gains": gains, "offsets": offsets, "epsilon": epsilon.item()}
    return Normalize(origin=origin, input=codes, output=output, axes=span, **constants)
