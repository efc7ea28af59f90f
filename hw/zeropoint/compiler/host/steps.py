"""Host operators as steps for C: the table-driven ones of zeropoint_host.c, or calls of kernels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import singledispatchmethod

import numpy as np

from zeropoint.compiler.host.calls import broadcast_operands, calls_of
from zeropoint.golden import rules
from zeropoint.golden.floats import dequantize
from zeropoint.isa.commands import aligned
from zeropoint.model import operators as ops
from zeropoint.model.code_operators import PairFunction
from zeropoint.model.layers import Subgraph
from zeropoint.model.match import Match
from zeropoint.model.movement import Concatenate, Movement, Pad, Reshape
from zeropoint.model.passes.channels import varying_axes
from zeropoint.model.refusal import Refusal
from zeropoint.model.tensor import (
    CODE_TYPES,
    Array,
    Tensor,
    UnsupportedError,
    all_codes,
    code_range,
    require,
)
from zeropoint.program.segments import (
    Address,
    Argument,
    HostCall,
    HostKernel,
    HostSegment,
    HostStep,
)

_SIGN_BIT = 1 << 31
_INFINITY_RANKS = 0x007F_FFFF, 0xFF80_0000


class HostPlan:
    """Makes host segments, with a place for each of the host's tensors from `start` on."""

    def __init__(self, offsets: Mapping[Tensor, int], start: int, match: Match) -> None:
        self.offsets, self.size = dict(offsets), start
        self._steps: list[HostStep | HostCall] = []
        self._match = match

    def segment(self, subgraph: Subgraph) -> HostSegment:
        self._steps = []
        for operator in subgraph.operators:
            try:
                self.add(operator)
            except UnsupportedError as error:
                return HostSegment(subgraph, (), Refusal(operator.origin, str(error)))
        return HostSegment(subgraph, tuple(self._steps))

    def offset(self, tensor: Tensor) -> int:
        if tensor not in self.offsets:
            self.offsets[tensor] = self.size
            if tensor.data is not None:
                content = _bytes_of(tensor.data)
                self._steps.append(HostStep("CONSTANT", 0, self.size, len(content), content))
            self.size += aligned(tensor.nbytes)
        return self.offsets[tensor]

    def call(self, kernel: str, *arguments: Argument | Tensor) -> None:
        """Add a call of a function in driver/kernels/. A tensor is passed as a pointer."""
        self._steps.append(HostCall(kernel, tuple(map(self._argument, arguments))))

    def _argument(self, given: Argument | Tensor) -> Argument:
        if not isinstance(given, Tensor):
            return given
        return Address(self.offset(given), given.dtype) if given.data is None else given.data

    def _elementwise(self, kind: str, operator: ops.Operator, table: Array | None) -> HostStep:
        given, output = operator.input, operator.output
        step = HostStep(kind, self.offset(given), self.offset(output), output.size, table)
        step = replace(step, width=output.dtype.itemsize, input_signed=given.is_signed)
        if output.is_float:
            return step
        return replace(step, lowest=code_range(output.dtype)[0], zero_point=output.zero_point)

    @singledispatchmethod
    def add(self, operator: ops.Operator) -> None:
        for call in calls_of(operator):
            self.call(*call)

    @add.register
    def _(self, operator: ops.Dequantize | ops.Requantize) -> None:
        given, output, match = operator.input, operator.output, self._match
        require(given.dtype in CODE_TYPES, f"the C driver does not convert from {given.dtype}")
        require(given.scale and (output.is_float or output.scale), "it has no scale")
        require(not varying_axes(operator), "the C driver does not rescale by channel")
        if isinstance(operator, ops.Dequantize):
            table = dequantize(all_codes(given.dtype), given)
        else:
            bounds = rules.activation_range(operator, match)
            table = np.clip(rules.code_table(operator, match), *bounds)
        self._steps.append(self._elementwise("LOOK_UP", operator, _bytes_of(table)))

    @add.register
    def _(self, operator: PairFunction) -> None:
        table, output = _bytes_of(rules.pair_table(operator, self._match)), operator.output
        self.call("zp_pair_table", table, *broadcast_operands(operator), output, output.size)

    @add.register
    def _(self, operator: ops.Quantize) -> None:
        thresholds = _thresholds(operator.output, self._match)
        of_nan = rules.quantize(np.array(np.nan, np.float32), operator.output, self._match)
        step = self._elementwise("QUANTIZE", operator, thresholds)
        self._steps.append(replace(step, zero_point=int(of_nan)))

    @add.register
    def _(self, operator: ops.Softmax) -> None:
        kind, powers, factor = "OF_FLOATS", None, operator.beta
        if not operator.output.is_float:
            softmax = rules.rule_of(operator, self._match).softmax
            with np.errstate(all="ignore"):
                kind, factor, powers, _ = softmax(operator, -np.arange(256))
        step = self._elementwise(f"SOFTMAX_{kind.upper()}", operator, powers)
        self._steps.append(replace(step, factor=factor, depth=operator.output.shape[-1]))

    @add.register
    def _(self, operator: Movement) -> None:
        targets = _indices(operator.output)
        if isinstance(operator, Reshape):
            self._copy(operator.input, targets.ravel(), operator.output, targets.ravel())
        elif isinstance(operator, Concatenate):
            ends = np.cumsum([operand.shape[operator.axis] for operand in operator.operands])
            pieces = np.split(targets, ends[:-1], operator.axis)
            for operand, piece in zip(operator.operands, pieces, strict=True):
                self._copy(operand, _indices(operand), operator.output, piece)
        elif isinstance(operator, Pad):
            value = np.array(operator.value, operator.output.dtype)
            filler = Tensor("padding", (), value.dtype, data=value)
            self._copy(filler, np.zeros_like(targets), operator.output, targets)
            spans = zip(operator.margins, operator.input.shape, strict=True)
            inside = tuple(slice(before, before + size) for (before, _), size in spans)
            self._copy(operator.input, _indices(operator.input), operator.output, targets[inside])
        else:
            require(len(operator.operands) == 1, "the C driver joins only by concatenation")
            sources, raised = (operator.move([_indices(operator.input) + n]) for n in (0, 1))
            require((raised == sources + 1).all(), "the C driver fills only by padding")
            self._copy(operator.input, sources, operator.output, targets)

    def _copy(self, source: Tensor, taken: Array, target: Tensor, filled: Array) -> None:
        """`taken` and `filled` hold the flat indices of the elements that are copied."""
        width = target.dtype.itemsize
        if not _is_even(taken):
            indices = HostKernel("zp_int32_at"), taken.astype(np.int32), 0
            sizes = 1, target.size, np.array([source.size], np.uint32), 1, width
            self.call("zp_gather", source, *indices, target, *sizes)
            return
        strides = zip(taken.shape, _strides(taken), _strides(filled), strict=True)
        axes = [(size, width * one, width * other) for size, one, other in strides if size > 1]
        start = self.offset(source) + width * int(taken.flat[0])
        end = self.offset(target) + width * int(filled.flat[0])
        table = np.array(axes, np.int32) if axes else None
        self._steps.append(HostStep("COPY", start, end, len(axes), table, width=width))


def _bytes_of(values: Array) -> Array:
    return np.frombuffer(values.tobytes(), np.uint8)


def _indices(tensor: Tensor) -> Array:
    return np.arange(tensor.size, dtype=np.int32).reshape(tensor.shape)


def _strides(indices: Array) -> Sequence[int]:
    return [int(np.diff(indices, axis=axis).flat[:1].sum()) for axis in range(indices.ndim)]


def _is_even(indices: Array) -> bool:
    return all(len(np.unique(np.diff(indices, axis=axis))) <= 1 for axis in range(indices.ndim))


def _thresholds(output: Tensor, match: Match) -> Array:
    """For each code but the lowest, the rank of the least float that gives it or more."""
    require(output.scale, "it has no scale")
    lowest, highest = code_range(output.dtype)
    codes = np.arange(lowest + 1, highest + 1)
    coded_as = replace(output, shape=codes.shape)
    below, above = np.full(255, _INFINITY_RANKS[0] - 1), np.full(255, _INFINITY_RANKS[1] + 1)
    while (above - below > 1).any():
        middle = (below + above) // 2
        bits = np.where(middle & _SIGN_BIT, middle ^ _SIGN_BIT, ~middle).astype(np.uint32)
        reached = rules.quantize(bits.view(np.float32), coded_as, match) >= codes
        unsettled = above - below > 1
        above = np.where(unsettled & reached, middle, above)
        below = np.where(unsettled & ~reached, middle, below)
    return above.astype(np.uint32)
