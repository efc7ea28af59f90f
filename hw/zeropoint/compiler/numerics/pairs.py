"""Weights in pairs, for an array that takes two products from each multiplier."""

from typing import NamedTuple

import numpy as np

from zeropoint.compiler.ir.records import Records
from zeropoint.isa.commands import aligned
from zeropoint.isa.config import Config
from zeropoint.model.tensor import Array


class Pairs(NamedTuple):
    """Both halves are [channel, beat, column]."""

    first: Array
    second: Array
    products: Array  # each channel's sum of w0 * w1, which the array adds to its accumulator


def zero_weights(records: Records, weights: Array) -> Array:
    """For each channel of `weights`, the code that stands for zero."""
    return np.broadcast_to(records.weight_zero_point.astype(weights.dtype), len(weights))


def in_spans(weights: Array, spans: bool) -> Array:
    """[channel, y, x, depth] as [channel, tap, span]. With `spans`, a row is one tap."""
    channels, rows, columns, _ = weights.shape
    return weights.reshape(channels, rows * (1 if spans else columns), -1)


def goes_in_pairs(weights: Array, config: Config) -> bool:
    """`weights` is [channel, tap, span]. A span of one beat gains nothing."""
    return config.paired_products and weights.shape[2] > config.columns


def pair_weights(weights: Array, records: Records, columns: int) -> Pairs:
    """`weights` is [channel, tap, span]."""
    (channels, taps, span), zeros = weights.shape, zero_weights(records, weights)[:, None, None]
    padded = np.empty((channels, taps, aligned(span, 2 * columns)), weights.dtype)
    padded[...] = zeros
    padded[..., :span] = weights
    first, second = padded.reshape(channels, -1, 2, columns).transpose(2, 0, 1, 3)
    centred = (half.astype(np.int32) - zeros for half in (first, second))
    return Pairs(first, second, np.multiply(*centred).sum((1, 2), np.int64))
