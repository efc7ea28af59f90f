"""The golden model: each runtime's arithmetic in NumPy. It knows no hardware."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from zeropoint.golden.fake_quantization import quantization_range, quantize_and_dequantize
    from zeropoint.golden.linear import dequantize, quantize
    from zeropoint.golden.uniform_add import uniform_quantized_add

__all__ = [
    "dequantize",
    "quantization_range",
    "quantize",
    "quantize_and_dequantize",
    "uniform_quantized_add",
]


def __getattr__(name: str) -> Any:
    """No command uses these, so none waits for their import."""
    for module in ("linear", "fake_quantization", "uniform_add") if name in __all__ else ():
        if found := getattr(importlib.import_module(f"{__name__}.{module}"), name, None):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
