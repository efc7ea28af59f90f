"""Networks with random weights, for their shapes alone."""

import math
from typing import Any

import numpy as np

from zeropoint.model import operators as ops
from zeropoint.model.gather import Gather
from zeropoint.model.graph import Graph
from zeropoint.model.resampling import Bilinear, TransposedConv
from zeropoint.model.tensor import Quantization, Shape, Tensor
from zeropoint.model.window import Slide, Window

_CODES = np.dtype(np.int8)


class Network:
    """Each method adds a layer, and gives its result."""

    def __init__(self, shape: Shape, random: np.random.Generator) -> None:
        self._operators, self._random = list[ops.Operator](), random
        self.input = Tensor("input", shape, _CODES, Quantization.of(0.05))

    def graph(self, output: Tensor) -> Graph:
        return Graph((self.input,), (output,), tuple(self._operators))

    def _add(
        self, kind: type[ops.Operator], x: Tensor, shape: Shape, moves: bool = False, **fields: Any
    ) -> Tensor:
        name = f"layer {len(self._operators)}"
        codes = x.quantization if moves else Quantization.of(self._random.uniform(0.04, 0.06), -20)
        origin = ops.Origin(len(self._operators), kind.__name__, name)
        output = Tensor(name, shape, _CODES, codes)
        self._operators.append(kind(origin=origin, input=x, output=output, **fields))
        return output

    def _weights(self, *shape: int) -> Tensor:
        values = self._random.integers(-127, 128, shape, _CODES)
        scales = self._random.uniform(0.01, 0.02, shape[0]) / math.sqrt(values[0].size)
        name = f"layer {len(self._operators)} weights"
        return Tensor(name, shape, _CODES, Quantization.of(scales), values)

    def conv(
        self,
        x: Tensor,
        channels: int,
        taps: int | tuple[int, int] = 1,
        stride: int = 1,
        groups: int = 1,
        dilation: int = 1,
        activation: ops.Bounds = ops.RELU6,
    ) -> Tensor:
        """With SAME padding."""
        kernel = (taps, taps) if isinstance(taps, int) else taps
        axes = zip(x.shape[1:3], kernel, strict=True)
        window = Window(
            *(Slide.same(n, own, stride, dilation if own > 1 else 1) for n, own in axes)
        )
        weights = self._weights(channels, *kernel, x.shape[3] // groups)
        shape = 1, *window.outputs(*x.shape[1:3]), channels
        fields = {"window": window, "groups": groups, "activation": activation}
        return self._add(ops.Conv, x, shape, False, weights=weights, **fields)

    def dense(self, x: Tensor, channels: int) -> Tensor:
        rows, depth = x.shape
        return self._add(ops.Dense, x, (rows, channels), weights=self._weights(channels, depth))

    def transposed_conv(self, x: Tensor, channels: int, taps: int, stride: int) -> Tensor:
        slide, sizes = Slide(taps, stride, 1, (taps - stride) // 2), _scaled(x, stride)
        weights, window = self._weights(channels, taps, taps, x.shape[3]), Window(slide, slide)
        shape = 1, *sizes, channels
        return self._add(TransposedConv, x, shape, weights=weights, window=window, sizes=sizes)

    def nearest(self, x: Tensor, factor: int) -> Tensor:
        sizes = _scaled(x, factor)
        picks = {axis: np.arange(size) // factor for axis, size in enumerate(sizes, 1)}
        return self._add(Gather, x, (1, *sizes, x.shape[3]), moves=True, picks=picks)

    def bilinear(self, x: Tensor, factor: int, aligns_corners: bool) -> Tensor:
        sizes = _scaled(x, factor)
        mode = {"aligns_corners": aligns_corners, "centres_pixels": not aligns_corners}
        return self._add(Bilinear, x, (1, *sizes, x.shape[3]), True, sizes=sizes, **mode)

    def max_pool(self, x: Tensor, taps: int, stride: int) -> Tensor:
        window = Window(*(Slide.same(size, taps, stride) for size in x.shape[1:3]))
        shape = 1, *window.outputs(*x.shape[1:3]), x.shape[3]
        return self._add(ops.MaxPool, x, shape, moves=True, window=window)

    def residual(self, x: Tensor, y: Tensor) -> Tensor:
        """Their sum, or just `y` if their shapes differ."""
        return self._add(ops.Add, x, x.shape, second=y) if x.shape == y.shape else y

    def inverted_residual(self, x: Tensor, expansion: int, channels: int, stride: int) -> Tensor:
        wide = x.shape[3] * expansion
        y = self.conv(self.conv(x, wide) if expansion > 1 else x, wide, 3, stride, wide)
        return self.residual(x, self.conv(y, channels, activation=ops.UNBOUNDED))

    def basic_block(self, x: Tensor, channels: int, stride: int) -> Tensor:
        """ResNet's (He et al., 2016)."""
        y = self.conv(self.conv(x, channels, 3, stride), channels, 3, activation=ops.UNBOUNDED)
        if y.shape != x.shape:
            x = self.conv(x, channels, 1, stride, activation=ops.UNBOUNDED)
        return self.residual(x, y)


def _scaled(x: Tensor, factor: int) -> tuple[int, int]:
    return x.shape[1] * factor, x.shape[2] * factor
