"""Networks that end in a product with an int16 or int32 result."""

from dataclasses import replace

import numpy as np

from zeropoint.model import operators as ops
from zeropoint.model.tensor import Quantization, code_range
from zeropoint.regress.generator import layers
from zeropoint.regress.generator.builder import Builder, Style
from zeropoint.regress.generator.networks import Network, Seed, finish, first_tensor

_KEPT = ("weights", "bias", "window", "groups")
_MOST_SCALES = 12  # the compiler proves 65,535 steps for each scale of int16 results


def wide_network(seed: Seed, style: Style, large: bool = False) -> Network:
    """A random product, whose output is widened. Its 8-bit form stays, as a second output."""
    b = Builder(seed, style)
    x = first_tensor(b, large)
    if b.chance(0.3):
        x = b.pick(layers.COMPUTING)(b, x)
    narrow = b.pick((layers.dense, layers.dense, layers.conv, layers.depthwise, layers.grouped))(
        b, x
    )
    product = next(own for own in reversed(b.operators) if isinstance(own, ops.Weighted))
    fields = {name: value for name, value in vars(product).items() if name in _KEPT}
    dtype, codes = np.dtype(b.pick((np.int16, np.int32))), product.weights.codes
    if dtype == np.int16:
        if codes.scales.size > _MOST_SCALES:
            fields["weights"] = replace(product.weights, quantization=codes.of_channel(0))
            fields["bias"] = product.bias and replace(product.bias, quantization=None)
        scale = product.output.scale / 2 ** b.random.uniform(4, 10)
        coding = Quantization.of(scale, b.between(-128, 127) * b.chance(0.5))
    else:
        zero_point = b.between(-1000, 1000) * (b.chance(0.3) and not style.saturates)
        scales = product.input.scale * codes.scales
        coding = Quantization.of(scales, zero_point, len(product.output.shape) - 1)
    coding = replace(coding, limits=code_range(dtype))
    fields["sum_codes"] = coding if dtype == np.int32 else None
    wide = b.add(type(product), product.input, product.output.shape, coding, dtype, **fields)
    return finish(b, [narrow, wide])
