"""How an ONNX float operator stood between its DequantizeLinear and QuantizeLinear nodes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class QdqPattern:
    """The neighbours by which ONNX Runtime fuses an operator, or computes it in float32."""

    before: tuple[str, ...] = ()  # the types of operator between a DequantizeLinear and it
    after: tuple[str, ...] = ()  # and of those between it and a QuantizeLinear
    is_shared: bool = False  # its float result has several readers, or is an output
    has_float_bias: bool = False  # then the graph's bias is that one, rounded to int32
