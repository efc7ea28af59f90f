"""A layer's sums as a product of patches and weights, so that either can be changed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from zeropoint.model import operators as ops
from zeropoint.model.tensor import Array
from zeropoint.model.window import Slide, Window
from zeropoint.trace.diagnosis.layer_run import LayerRun

_MOST_PATCH_VALUES = 1 << 23
_MOST_PRODUCTS = 1 << 27

# From a tap's row and column, which may be outside the image, to the pixel that is read.
Reading = Callable[[Array, Array], tuple[Array, Array]]


@dataclass(frozen=True)
class LinearLayer:
    """`image` (NHWC) and `weights` (OHWI) are centred. A dense layer is a column of pixels."""

    image: Array
    weights: Array
    bias: Array
    window: Window
    groups: int

    @classmethod
    def of(cls, run: LayerRun) -> "LinearLayer | None":
        """None for a layer without weights, or one too large to compute hundreds of times."""
        operator = run.operator
        if not isinstance(operator, ops.Weighted) or run.golden.acc is None:
            return None
        codes = run.operands[1] if len(run.operands) > 1 else operator.weights.constant
        weights = codes.astype(np.int64) - operator.weights.codes.spread(codes.ndim)[1]
        image = run.operands[0].astype(np.int64) - operator.input.zero_point
        if isinstance(operator, ops.Conv):
            layer = cls(image, weights, operator.biases(), operator.window, operator.groups)
        else:
            rows = image.reshape(1, -1, 1, weights.shape[1])
            layer = cls(rows, weights[:, None, None], operator.biases(), Window(), 1)
        products = run.golden.acc.size * layer.terms
        patch_values = products // len(weights) * layer.groups
        return layer if products <= _MOST_PRODUCTS and patch_values <= _MOST_PATCH_VALUES else None

    @property
    def terms(self) -> int:
        return int(self.weights[0].size)

    @cached_property
    def patches(self) -> Array:
        return self.gather()

    @cached_property
    def products(self) -> Array:
        """[row, channel]: the sums without the bias."""
        return self.multiply(self.patches, self.weights)

    @cached_property
    def padding(self) -> Array:
        """Patches that are 1 where a tap is outside the image."""
        return 1 - replace(self, image=np.ones_like(self.image)).patches

    def gather(self, reading: Reading | None = None, slides: Window | None = None) -> Array:
        """[group, row, term], with a row for each output pixel. Outside the image is real zero."""
        images, height, width, _ = self.image.shape
        counts, slides = self.window.outputs(height, width), slides or self.window
        y, x = np.broadcast_arrays(
            _positions(slides.y, counts[0])[:, None, :, None],
            _positions(slides.x, counts[1])[None, :, None, :],
        )
        y, x = reading(y, x) if reading else (y, x)
        inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
        pixels = self.image.reshape(images, height * width, -1).astype(np.float64)
        taps = np.pad(pixels, ((0, 0), (0, 1), (0, 0)))[:, np.where(inside, y * width + x, -1)]
        by_group = taps.reshape(
            images * counts[0] * counts[1], -1, self.groups, self.weights.shape[3]
        )
        return np.moveaxis(by_group, 2, 0).reshape(self.groups, len(by_group), -1)

    def multiply(self, patches: Array, weights: Array) -> Array:
        """float64 is exact here, as no sum nears 2**53."""
        by_group = weights.reshape(self.groups, -1, self.terms).transpose(0, 2, 1)
        sums = patches @ by_group.astype(np.float64)
        return np.asarray(sums.transpose(1, 0, 2).reshape(-1, len(weights)), np.int64)

    def sums(self, patches: Array | None = None, weights: Array | None = None) -> Array:
        """[row, channel], with other patches or other weights."""
        patches = self.patches if patches is None else patches
        return self.multiply(patches, self.weights if weights is None else weights) + self.bias

    def patches_of(self, channel: int) -> Array:
        """[row, term]"""
        return np.asarray(self.patches[channel * self.groups // len(self.weights)])

    def term_products(self, term: int) -> Array:
        """[row, channel]: one of the products that each sum adds up."""
        inputs = self.patches[:, :, term].T.repeat(len(self.weights) // self.groups, 1)
        return inputs.astype(np.int64) * self.weights.reshape(-1, self.terms)[:, term]


def _positions(slide: Slide, outputs: int) -> Array:
    starts = np.arange(outputs) * slide.stride - slide.before
    return starts[:, None] + np.arange(slide.kernel) * slide.dilation
