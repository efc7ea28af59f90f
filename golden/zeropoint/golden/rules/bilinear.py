"""Each runtime's rule for a bilinear resize: where it samples, and how it rounds."""

from fractions import Fraction

import numpy as np

from zeropoint.golden.resampling import Taps
from zeropoint.golden.rounding import ExactRescale, Rescale, StepRescale
from zeropoint.golden.rules.runtime import Context, Rule
from zeropoint.model.inexact import Deviation
from zeropoint.model.resampling import Bilinear
from zeropoint.model.tensor import Array

_MICRO_STEPS, _FINE_STEPS = 1 << 10, 1 << 11  # in the distance between two pixels
_MOST_COARSE_STEPS = 16  # the product of two such weights fits the core's 8 bits
_POSITION_ERROR = 2.0**-21  # relative: a few roundings in float32


def _ties_up(_: Bilinear, total: int) -> Rescale:
    return StepRescale(2, total.bit_length())


def _micro_positions(operator: Bilinear, axis: int) -> Array:
    """The step is rounded first, so the positions drift."""
    size, resized = operator.spans(axis)
    step = (size * _MICRO_STEPS + resized // 2) // resized
    start = step // 2 - _MICRO_STEPS // 2 if operator.centres_pixels else 0
    return start + step * np.arange(operator.output.shape[axis])


def _micro_taps(operator: Bilinear, axis: int) -> Taps:
    return Taps.at(_micro_positions(operator, axis), _MICRO_STEPS, operator.input.shape[axis])


def _xnnpack_taps(operator: Bilinear, axis: int) -> Taps:
    size, resized = map(np.float32, operator.spans(axis))
    step, half = size / resized, np.float32(operator.centres_pixels / 2)
    positions = np.arange(operator.output.shape[axis], dtype=np.float32) * step
    positions += half * step - half
    return Taps.at(np.rint(positions * _FINE_STEPS), _FINE_STEPS, operator.input.shape[axis])


def _coarse_steps(operator: Bilinear, axis: int) -> int | None:
    """The least number of steps between two pixels that holds every position, if it is small."""
    positions = operator.positions(axis)
    slack = min(_POSITION_ERROR * (positions.max() + 1), 1 / _FINE_STEPS / 2)
    fractions = np.unique(positions % 1)
    for steps in range(1, _MOST_COARSE_STEPS + 1):
        if np.abs(fractions - np.rint(fractions * steps) / steps).max() <= slack:
            return steps
    return None


def _is_coarse(operator: Bilinear) -> bool:
    return all(_coarse_steps(operator, axis) for axis in (1, 2))


def _real_taps(operator: Bilinear, axis: int) -> Taps:
    steps = (_is_coarse(operator) and _coarse_steps(operator, axis)) or _FINE_STEPS
    return Taps.at(np.rint(operator.positions(axis) * steps), steps, operator.input.shape[axis])


def _real_average(operator: Bilinear, total: int) -> Rescale:
    """Rounded positions have no true ties, and ties upward take the core fewer passes."""
    if _is_coarse(operator):
        return ExactRescale((Fraction(1, total),))
    return _ties_up(operator, total)


def has_tflites_positions(operator: Bilinear, _: Context) -> str | None:
    if operator.stated_positions is None:
        return None
    return "has no rule for ONNX's linear Resize (onnxruntime has one)"


def has_coarse_positions(operator: Bilinear, _: Context) -> str | None:
    if _is_coarse(operator):
        return None
    return (
        f"has a rule for it only if it samples at no more than {_MOST_COARSE_STEPS} even steps "
        "between two pixels (the model's own runtime has one)"
    )


def stays_inside(operator: Bilinear, _: Context) -> Deviation | None:
    sizes = operator.input.shape
    if all(_micro_positions(operator, axis)[-1] < sizes[axis] * _MICRO_STEPS for axis in (1, 2)):
        return None
    return Deviation(
        "because the runtime's positions drift so far that it reads past its input", None
    )


def interpolates_in_float32(operator: Bilinear, _: Context) -> Deviation:
    if operator.qdq is None:
        return Deviation("because on bare codes the runtime cuts off the fraction", 2)
    return Deviation("because the runtime interpolates in float32, which decides near a tie", 1)


TFLITE_MICRO = Rule(
    taps=_micro_taps,
    average=lambda _, total: ExactRescale((Fraction(1, total),), ties_away=True),
    on_raw_codes=lambda _: True,
    requires=[has_tflites_positions],
)
LITERT = Rule(
    taps=_xnnpack_taps,
    average=_ties_up,
    on_raw_codes=lambda _: True,
    requires=[has_tflites_positions],
)
ONNXRUNTIME = Rule(taps=_real_taps, average=_real_average, exact_if=[interpolates_in_float32])
EXACT = Rule(taps=_real_taps, average=_real_average, requires=[has_coarse_positions])
STABLEHLO = Rule(
    taps=_real_taps,
    average=_real_average,
    requires=[lambda *_: "has no rule for a bilinear resize (the model's own runtime has one)"],
)
