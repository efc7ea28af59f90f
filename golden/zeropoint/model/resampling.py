"""Operators that change an image's size by computing its new pixels."""

from dataclasses import dataclass

import numpy as np

from zeropoint.model.operators import DIFFERENT_CODES, TAP_LIMIT, Operator, Weighted
from zeropoint.model.tensor import Array, Shape, Tensor, require, show_shape
from zeropoint.model.window import Slide, Window


def image_shape(tensor: Tensor) -> Shape:
    shape = tensor.shape
    require(len(shape) == 4, f"its input has shape {show_shape(shape)}; it needs 4 axes")
    return shape


@dataclass(frozen=True, eq=False, kw_only=True)
class Bilinear(Operator):
    """A resize in which each output pixel is a weighted mean of its four nearest input pixels."""

    sizes: tuple[int, int]  # the output's height and width
    aligns_corners: bool = False
    centres_pixels: bool = False
    # In place of those two: where in the input each output row lies, and each output column.
    stated_positions: tuple[Array, Array] | None = None

    @property
    def work(self) -> int:
        return max(super().work, 4 * self.output.size)

    def check_types(self) -> None:
        super().check_types()
        require(self.input.is_coded_like(self.output), DIFFERENT_CODES)

    def output_shape(self) -> Shape:
        batch, *_, channels = image_shape(self.input)
        require(
            not (self.aligns_corners and self.centres_pixels),
            "it has both align_corners and half_pixel_centers",
        )
        return batch, *self.sizes, channels

    def spans(self, axis: int) -> tuple[int, int]:
        """Two lengths along axis 1 or 2, of the input and the output, that cover each other."""
        size, resized = self.input.shape[axis], self.output.shape[axis]
        return (size - 1, resized - 1) if self.aligns_corners and resized > 1 else (size, resized)

    def positions(self, axis: int) -> Array:
        """Where in the input each output lies along axis 1 or 2, as real numbers."""
        if self.stated_positions is None:
            (size, resized), half = self.spans(axis), self.centres_pixels / 2
            positions = (np.arange(self.output.shape[axis]) + half) * size / resized - half
        else:
            positions = self.stated_positions[axis - 1].astype(np.float64)
        return np.asarray(np.clip(positions, 0, self.input.shape[axis] - 1))


@dataclass(frozen=True, eq=False, kw_only=True)
class TransposedConv(Weighted):
    """Input i times tap k adds to output i * stride + k * dilation - before, if that exists.

    Weights are [output channel, y, x, input channel of the group].
    """

    window: Window
    sizes: tuple[int, int]  # the output's height and width
    groups: int = 1

    def landing(self, axis: int, tap: int) -> tuple[range, range]:
        """Along axis 1 or 2, the inputs whose product with this tap is kept, and their outputs."""
        slide: Slide = (self.window.y, self.window.x)[axis - 1]
        first, stride = tap * slide.dilation - slide.before, slide.stride
        stop = min(self.input.shape[axis], -((first - self.sizes[axis - 1]) // stride))
        inputs = range(start := max(0, -(first // stride)), max(start, stop))
        return inputs, range(first + start * stride, first + inputs.stop * stride, stride)

    @property
    def macs(self) -> int:
        rows, columns = (
            sum(len(self.landing(axis, tap)[0]) for tap in range(taps))
            for axis, taps in enumerate(self.window.kernel, 1)
        )
        return self.input.shape[0] * rows * columns * self.channels * self.weights.shape[3]

    def output_shape(self) -> Shape:
        batch = image_shape(self.input)[0]
        weights = self.weights.constant.shape
        self._check_kernel(weights, self.window, self.groups)
        taps = weights[1] * weights[2]
        require(taps <= TAP_LIMIT, f"its window has {taps:,} positions; the limit is {TAP_LIMIT:,}")
        require(self.output.scale, "its output has no scale")
        return batch, *self.sizes, self.channels
