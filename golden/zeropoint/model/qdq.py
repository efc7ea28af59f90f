"""How an ONNX float operator stood between its DequantizeLinear and QuantizeLinear nodes."""

from dataclasses import dataclass

KEEP_INT8 = "setting session.qdqisint8allowed to 1"  # by which it fuses int8 codes as they are


@dataclass(frozen=True)
class QdqPattern:
    """The neighbours by which ONNX Runtime fuses an operator, or computes it in float32."""

    before: tuple[str, ...] = ()  # the types of operator between a DequantizeLinear and it
    after: tuple[str, ...] = ()  # and of those between it and a QuantizeLinear
    is_shared: bool = False  # a float on the way there has several readers, or is an output
    has_float_bias: bool = False  # then the graph's bias is that one, rounded to int32
    has_rescaled_bias: bool = False  # the graph's is the file's real bias, in steps of sx * sw
    has_broadcast_bias: bool = False  # the file's is no list with one value for each channel
    folding_error: float = 0.0  # in real values, from a gain and an offset that were folded in
    # Of the DequantizeLinear nodes of its first two inputs, and of its QuantizeLinear:
    lists_input_scale: bool = False  # a scale or zero point is no scalar
    lists_output_scale: bool = False
    lacks_input_zero_point: bool = False
    lacks_output_zero_point: bool = False
    # What the default session on x86-64 does with its int8 activations:
    may_become_uint8: bool = False  # some of them, or all
    why_int8: str | None = (
        None  # why one may stay int8, as in "its input is a tensor that branches"
    )

    @property
    def has_two_fates(self) -> bool:
        """Whether only some of its int8 codes may become uint8, so that it is not fused."""
        return self.may_become_uint8 and self.why_int8 is not None

    @property
    def is_direct(self) -> bool:
        """Whether nothing but DequantizeLinear and QuantizeLinear touches the operator."""
        return not (self.before or self.after or self.is_shared)
