"""Each supported operation's converter, by its name."""

from collections.abc import Callable

from zeropoint.formats.stablehlo import casts, elementwise, moves, products
from zeropoint.formats.stablehlo.node import Node
from zeropoint.formats.stablehlo.values import Result

Converter = Callable[[Node], Result]

ON_TENSORS: dict[str, Converter] = {
    "add": elementwise.binary,
    "bitcast_convert": casts.bitcast,
    "broadcast": moves.broadcast,
    "broadcast_in_dim": moves.broadcast,
    "clamp": elementwise.clamp,
    "concatenate": moves.concatenate,
    "constant": casts.constant,
    "convert": casts.convert,
    "convolution": products.convolution,
    "dot": products.dot_general,
    "dot_general": products.dot_general,
    "maximum": elementwise.binary,
    "minimum": elementwise.binary,
    "multiply": elementwise.binary,
    "pad": moves.pad,
    "reduce_window": moves.reduce_window,
    "reshape": moves.reshape,
    "reverse": moves.reverse,
    "slice": moves.strided_slice,
    "subtract": elementwise.binary,
    "transpose": moves.transpose,
    "uniform_dequantize": casts.identity,
    "uniform_quantize": casts.quantize,
}
AS_TABLES: dict[str, Converter] = {"compare": elementwise.compare} | {
    name: elementwise.function for name in elementwise.FUNCTIONS if name not in ON_TENSORS
}
CONVERTERS: dict[str, Converter] = {
    **{f"stablehlo.{name}": converter for name, converter in (ON_TENSORS | AS_TABLES).items()},
    "arith.constant": casts.constant,
    "softmax": casts.softmax,
    "tosa.const": casts.constant,
    "tosa.rescale": casts.rescale,
}
