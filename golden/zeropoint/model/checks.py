"""What a self-checking test expects of its own results."""

from dataclasses import dataclass

from zeropoint.model.operators import Origin
from zeropoint.model.tensor import Tensor


@dataclass(frozen=True)
class Check:
    """Either tensor may be a constant. With `ulps`, `tolerance` is not used."""

    origin: Origin
    actual: Tensor
    expected: Tensor
    tolerance: float = 0.0
    ulps: range | None = None  # the allowed distances, in neighbouring floats
