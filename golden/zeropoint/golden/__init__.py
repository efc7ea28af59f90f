"""The golden model: each runtime's arithmetic in NumPy. It knows no hardware."""

from typing import TYPE_CHECKING

import lazy_loader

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

# No command uses these, so none waits for their import.
_MODULES = {
    "fake_quantization": ["quantization_range", "quantize_and_dequantize"],
    "linear": ["dequantize", "quantize"],
    "uniform_add": ["uniform_quantized_add"],
}
__getattr__, __dir__, _ = lazy_loader.attach(__name__, submod_attrs=_MODULES)
