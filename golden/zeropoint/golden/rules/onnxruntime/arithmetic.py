"""The conditions on ONNX Runtime's sums."""

import numpy as np

from zeropoint.golden.rules.conditions import FLOAT32_ERROR
from zeropoint.golden.rules.runtime import Context
from zeropoint.model.arithmetic import Sum
from zeropoint.model.inexact import Deviation
from zeropoint.model.tensor import centred_codes


def sum_avoids_ties(operator: Sum, _: Context) -> Deviation | None:
    """It adds floats, in an order of its own."""
    ratio, ties = operator.input.scale / operator.output.scale, np.arange(-256, 256) + 0.5
    largest = operator.count * np.abs(centred_codes(operator.input)).max()
    error = (operator.count + 4) * FLOAT32_ERROR * largest * ratio
    if (np.abs(np.clip(np.rint(ties / ratio), -largest, largest) * ratio - ties) <= error).any():
        cause = "because the runtime adds in float32, whose rounding decides sums on a tie"
        return Deviation(cause, 1 + int(min(error, 254)))
    return None
