"""A bilinear resize whose weights have up to 22 bits, where the core's have 8.

It is long multiplication. Each pass multiplies the four neighbours by one digit of the weights,
lowest first, and hands on its sum over 256, rounded down, as a carry. A carry has 9 bits or so, and
is stored as n codes that add up to it: floor(a / d) is the sum of floor((a + i * d) / (n * d)).

Rounding down is enough for ties upward. Other rules must know a tie from a value just above it. So
there the digits are doubled, and the carry is the floor plus the ceiling: odd if anything was lost.
"""

import itertools
from dataclasses import replace

import numpy as np

from zeropoint.compiler.kernel import Kernel, View
from zeropoint.compiler.lowering.context import Lowering, copy_records, pack_channel_records
from zeropoint.compiler.lowering.gathering import copy_picked
from zeropoint.compiler.scaling import Scaling
from zeropoint.compiler.tiling import WEIGHT_TILES
from zeropoint.golden import rules
from zeropoint.golden.resampling import Taps
from zeropoint.golden.rounding import StepRescale
from zeropoint.isa.config import Config
from zeropoint.isa.modes import Rounding
from zeropoint.model.layers import STAGES
from zeropoint.model.resampling import Bilinear
from zeropoint.model.tensor import Array, Quantization, Tensor, code_range
from zeropoint.model.window import Slide, Window

MOST_WEIGHT = 255
_DIVISOR = 256  # from a pass's sum to its carry
_LAST_TOTAL = 128  # what a pixel's four highest digits stand for together
_NEIGHBOURS = 4


def _digits(rows: Taps, columns: Taps, factor: int) -> list[Array]:
    """Each is [pixel, neighbour], times `factor`; the lowest first. All but the last are signed."""
    down, across = (np.stack([total - shares, shares], 1) for _, shares, total in (rows, columns))
    weights = np.einsum("yi,xj->yxij", down, across).reshape(-1, _NEIGHBOURS)
    base, total = _DIVISOR // factor, rows.total * columns.total
    count = next(n for n in itertools.count() if _LAST_TOTAL // factor * base**n >= total)
    weights *= _LAST_TOTAL // factor * base**count // total
    digits = []
    for _ in range(count):
        weights, digit = np.divmod(weights + base // 2, base)
        digits.append((digit - base // 2) * factor)
    return [*digits, weights * factor]


def _codes_in_a_carry(digits: list[Array], factor: int) -> int:
    """How many codes hold a floor or a ceiling, whatever the input."""
    least = most = carried = 0
    for digit in digits[:-1]:
        ends = np.stack([-128 * digit, 127 * digit])
        least = min(least, (int(ends.min(0).sum(1).min()) - carried) // _DIVISOR)
        most = max(most, -(-(int(ends.max(0).sum(1).max()) + carried) // _DIVISOR))
        carried = factor * max(-least, most)
    return next(n for n in (1, 2, 4) if least >= -128 * n and most <= 127 * n)


def _stretches(kernel: Kernel, config: Config) -> list[range]:
    """Ranges of its channels whose weights are one tile's."""
    groups = max(config.weight_words // WEIGHT_TILES // kernel.window.x.kernel, 1)
    step, size = groups * config.depthwise_lanes, kernel.source.channels
    return [range(start, min(start + step, size)) for start in range(0, size, step)]


def in_digits(operator: Bilinear, context: Lowering, rows: Taps, columns: Taps) -> list[Kernel]:
    output, rule = operator.output, rules.average_rescale(operator, context.match, _LAST_TOTAL)
    roundings = (0,) if isinstance(rule, StepRescale) else (0, _DIVISOR - 1)
    digits = _digits(rows, columns, len(roundings))
    parts = _codes_in_a_carry(digits, len(roundings))
    biases = [up + (2 * n - parts) * _DIVISOR // 2 for up in roundings for n in range(parts)]
    dividing = Scaling.of(1, (parts * _DIVISOR).bit_length() - 1, Rounding.SINGLE_UP)

    # Planes of the output's size. The neighbours lie between two places for a carry, so that a
    # window can cover them and either place, while the other one is written.
    carries, size, middle = len(biases), output.size, code_range(output.dtype)[0] + 128
    places = range(carries + _NEIGHBOURS, 2 * carries + _NEIGHBOURS), range(carries)
    neighbours = range(carries, carries + _NEIGHBOURS)
    if len(digits) == 2:
        places, neighbours = (range(_NEIGHBOURS, _NEIGHBOURS + carries),) * 2, range(_NEIGHBOURS)
    shape = (places[0].stop, size)
    planes = Tensor(f"{output.name} (digits)", shape, output.dtype, Quantization.of(1, middle))
    kernels = _neighbours(operator, context, rows, columns, planes, neighbours)

    def summing(digit: Array, carry: range, dtype: type) -> Kernel:
        """All but its target and its records."""
        read = range(min(neighbours.start, carry.start), max(neighbours.stop, carry.stop))
        weights: Array = np.ones((len(digit), len(read)), dtype)
        weights[:, neighbours.start - read.start : neighbours.stop - read.start] = digit
        of_elements = np.tile(weights.repeat(output.shape[3], 0), (output.shape[0], 1))
        return context.helper(
            View.packed(planes, 1, shape[0], size).crop(x=read),
            View.flat(output),
            window=Window(x=Slide(len(read))),
            zero_point=middle,
            weights=of_elements[:, None, :, None],
            records=copy_records(planes),
        )

    carry = neighbours[:0]
    for digit, place in zip(digits[:-1], itertools.cycle(places)):
        kernel, carry = summing(digit, carry, np.int8), place
        limits = code_range(planes.dtype)
        records = [pack_channel_records(dividing, middle, limits, bias) for bias in biases]
        # Stretch by stretch, so that the codes of one carry share one load of the weights.
        for stretch in _stretches(kernel, context.config):
            targets = [View.packed(planes, 1, 1, size, n).crop(channels=stretch) for n in place]
            assert kernel.weights is not None
            own = replace(
                kernel,
                source=kernel.source.crop(channels=stretch),
                weights=kernel.weights[stretch.start : stretch.stop],
            )
            kernels += [
                replace(own, results=target, target=target, records=record)
                for target, record in zip(targets, records, strict=True)
            ]
    reach = -256 * _LAST_TOTAL, 256 * _LAST_TOTAL
    last = replace(
        summing(digits[-1], carry, np.uint8),
        target=View.flat(context.layer.output),
        records=context.records(reach, rule, (middle - context.zero_points[0]) * _LAST_TOTAL),
        observed=STAGES[1:],
    )
    return [*kernels, last]


def _neighbours(
    operator: Bilinear, context: Lowering, rows: Taps, columns: Taps, planes: Tensor, places: range
) -> list[Kernel]:
    """Copy each output's upper left neighbour into one plane, its upper right into the next..."""
    corners = itertools.product((rows.firsts, rows.seconds), (columns.firsts, columns.seconds))
    source, size = operator.input, operator.output.size
    return [
        kernel
        for plane, (ys, xs) in zip(places, corners, strict=True)
        for kernel in copy_picked(context, source, {1: ys, 2: xs}, planes, plane * size)
    ]
