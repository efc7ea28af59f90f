"""The checks that a StableHLO test makes of its own results."""

from collections.abc import Sequence

import numpy as np

from zeropoint.model.checks import Check
from zeropoint.model.model import Model
from zeropoint.model.tensor import Array
from zeropoint.trace.comparator import Mismatch


def _in_float_order(values: Array) -> Array:
    """Integers that count the floats from zero, up and down."""
    bits = np.abs(values).view(f"i{values.itemsize}").astype(np.int64)
    return np.where(values < 0, -bits, bits)


def _holds(check: Check, actual: Array, expected: Array) -> Array:
    if actual.dtype.kind != "f":
        return np.asarray(actual == expected)
    with np.errstate(invalid="ignore"):
        near = np.abs(actual.astype(np.float64) - expected) <= check.tolerance
    if check.ulps is not None:
        distance = np.abs(_in_float_order(actual) - _in_float_order(expected))
        near = (check.ulps.start <= distance) & (distance < check.ulps.stop)
    alike = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return np.where(np.isfinite(actual) & np.isfinite(expected), near, alike)


def failed_check(model: Model, inferences: Sequence[Sequence[Array]]) -> Mismatch | None:
    """`inferences` holds each one's outputs, among which is all that a check reads."""
    for number, outputs in enumerate(inferences):
        values = dict(zip(model.graph.outputs, outputs, strict=True))
        for check in model.checks:
            actual, expected = (
                np.atleast_1d(values[side] if side.data is None else side.data)
                for side in (check.actual, check.expected)
            )
            if len(wrong := np.argwhere(~_holds(check, actual, expected))):
                index, origin = tuple(wrong[0].tolist()), check.origin
                cause = (
                    f"{origin.type} on line {origin.index} fails for "
                    f"{len(wrong):,} of {actual.size:,} values"
                )
                wanted, got = shown(expected[index]), shown(actual[index])
                return Mismatch(
                    cause, number, layer=origin.name, index=index, expected=wanted, got=got
                )
    return None


def shown(value: Array) -> int | float | None:
    """JSON has no NaN or infinity."""
    if value.dtype.kind != "f":
        return int(value)
    return float(str(value)) if np.isfinite(value) else None
