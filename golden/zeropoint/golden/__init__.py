"""The golden model: each runtime's arithmetic in NumPy. It knows no hardware."""

from zeropoint.golden.fake_quantizing import quantization_range, quantize_and_dequantize
from zeropoint.golden.linear import dequantize, quantize
from zeropoint.golden.uniform_add import uniform_quantized_add

__all__ = [
    "dequantize",
    "quantization_range",
    "quantize",
    "quantize_and_dequantize",
    "uniform_quantized_add",
]
