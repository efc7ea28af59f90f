"""Mistakes in what the sums are made of: the weights, the bias, the window and its padding."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from zeropoint.mistakes import Tries
from zeropoint.mistakes.orders import order_words, usual_orders
from zeropoint.mistakes.widths import wrapped
from zeropoint.model.tensor import Array, code_range
from zeropoint.model.window import Window
from zeropoint.trace.diagnosis.evidence import Evidence
from zeropoint.trace.diagnosis.linear import LinearLayer

_LAYOUTS = ("OIHW", "HWIO", "HWOI", "IHWO", "IOHW", "OIWH")
_MOST_OFFSET = 2
_MOST_PARTS = 32  # taps or input channels that are each tried
_NEAR = 6  # integers that are tried on each side of an estimate from codes


def _counted(count: int, noun: str, back: str, forth: str) -> str:
    return f"{abs(count)} {noun}{'s' * (abs(count) > 1)} {forth if count > 0 else back}"


def _channel_orders(evidence: Evidence) -> list[Array]:
    """The usual ones, and the swap of the wrong channels if those are two."""
    wrong = evidence.wrong_in_channels()
    pair, swap = np.flatnonzero(wrong), np.arange(len(wrong))
    swap[pair] = pair[::-1]
    return [*usual_orders(len(wrong)), *[swap] * (len(pair) == 2)]


def kernel_orders(layer: LinearLayer, evidence: Evidence) -> Tries:
    weights = layer.weights
    channels, height, width, depth = weights.shape
    forms = {
        "the kernel transposed": weights.swapaxes(1, 2),
        "the kernel flipped both ways, as in a true convolution": weights[:, ::-1, ::-1],
        "the kernel flipped upside down": weights[:, ::-1],
        "the kernel flipped left to right": weights[:, :, ::-1],
        "the weights' input channels in reverse order": weights[..., ::-1],
        "the order of each output's weights reversed": weights[:, ::-1, ::-1, ::-1],
    }
    if height * width == 1:
        forms["the weight matrix transposed"] = weights.reshape(channels, depth).T
        forms["the weight matrix read transposed"] = weights.reshape(depth, channels).T
    for layout in _LAYOUTS:
        axes = ["OHWI".index(letter) for letter in layout]
        stored = weights.transpose(axes)
        forms[f"weights that lie in {layout} order read as OHWI"] = stored
        read = weights.reshape(stored.shape).transpose(np.argsort(axes))
        forms[f"the weights, which lie in OHWI order, read as {layout}"] = read
    for order in _channel_orders(evidence):
        forms[f"other outputs' weights: {order_words(order, 'filter')}"] = weights[order]
    for step in (1, -1):
        words = f"the weights read one address too {'late' if step < 0 else 'early'}"
        forms[words] = np.roll(weights, step)
        forms[f"{words} within each filter"] = np.roll(weights.reshape(channels, -1), step, 1)
    forms["every weight negated"] = -weights
    for words, other in forms.items():
        if not np.array_equal(other := other.reshape(weights.shape), weights):
            yield words, layer.sums(weights=other)
    for order in _channel_orders(evidence):
        yield (
            f"the sums of {order_words(order, 'channel')}",
            (layer.products + layer.bias)[:, order],
        )


def _parts(shape: tuple[int, ...]) -> Iterator[tuple[str, tuple[int | slice, ...]]]:
    _, height, width, depth = shape
    if depth > 1:
        yield "the last product of each sum", np.s_[:, -1, -1, -1]
        yield "the first product of each sum", np.s_[:, 0, 0, 0]
    if 1 < height * width <= _MOST_PARTS:
        for y, x in np.ndindex(height, width):
            edge = {(0, 0): "first ", (height - 1, width - 1): "last "}.get((y, x), "")
            yield f"the kernel's {edge}tap ({y}, {x})", np.s_[:, y, x]
    if height > 1 and width > 1:
        yield from ((f"row {y} of the kernel", np.s_[:, y]) for y in range(height))
        yield from ((f"column {x} of the kernel", np.s_[:, :, x]) for x in range(width))
    for channel in (range(depth) if depth <= _MOST_PARTS else (0, depth - 1)) if depth > 1 else ():
        yield f"input channel {channel}", np.s_[:, :, :, channel]


def missing_products(layer: LinearLayer, _: Evidence) -> Tries:
    sums = layer.products + layer.bias
    for name, part in _parts(layer.weights.shape):
        only = np.zeros_like(layer.weights)
        only[part] = layer.weights[part]
        share = layer.multiply(layer.patches, only)
        yield f"{name} left out", sums - share
        yield f"{name} added twice", sums + share


def biases(layer: LinearLayer, evidence: Evidence) -> Tries:
    bias, taps = layer.bias, layer.terms // layer.weights.shape[3]
    forms = {"no bias": 0 * bias, "the bias added twice": 2 * bias, "the bias subtracted": -bias}
    for times in {taps, layer.terms, layer.weights.shape[3], layer.weights.shape[1]} - {1, 2}:
        forms[f"the bias added {times} times"] = times * bias
    first, last = np.zeros(len(bias), int), np.full(len(bias), len(bias) - 1)
    for order in (first, last, *_channel_orders(evidence)):
        forms[f"another channel's bias: {order_words(order, 'channel')}"] = bias[order]
    for bits in (24, 16, 12, 8):
        forms[f"the bias cut to {bits} bits"] = wrapped(bias, bits)
        forms[f"the bias cut to {bits} bits, whose sign is not extended"] = bias % (1 << bits)
    for words, other in forms.items():
        if not np.array_equal(other, bias):
            yield words, layer.products + other


def window_places(layer: LinearLayer, _: Evidence) -> Tries:
    window, (_images, height, width, _depth) = layer.window, layer.image.shape
    if width == 1 and window == Window():
        return
    steps = range(-_MOST_OFFSET, _MOST_OFFSET + 1)
    for dy, dx in sorted(itertools.product(steps, steps), key=lambda at: np.abs(at).sum())[1:]:
        ways = [_counted(dy, "pixel", "up", "down")] * bool(dy)
        ways += [_counted(dx, "pixel", "to the left", "to the right")] * bool(dx)
        words = f"the window shifted, at an offset of {' and '.join(ways)}"
        yield words, layer.sums(layer.gather(lambda y, x: (y + dy, x + dx)))  # noqa: B023
        if abs(dy) <= 1 >= abs(dx):
            # The image itself has moved, and the padding has stayed in its place.
            rolled = np.roll(layer.image, (-dy, -dx), (1, 2))
            yield f"{words}, going round the image", replace(layer, image=rolled).sums()
            margins = np.pad(layer.image, ((0, 0), (1, 1), (1, 1), (0, 0)))
            moved = margins[:, 1 + dy :, 1 + dx :][:, :height, :width]
            yield words, replace(layer, image=moved).sums()
    for name in ("stride", "dilation"):
        right = getattr(window.y, name), getattr(window.x, name)
        for used in {(1, 1), (2, 2), (1, right[1]), (right[0], 1), right[::-1]} - {right}:
            y, x = replace(window.y, **{name: used[0]}), replace(window.x, **{name: used[1]})
            patches = layer.gather(slides=Window(y, x))
            yield f"a {name} of {used} in place of {right}", layer.sums(patches)
    swapped = layer.image.swapaxes(1, 2).reshape(layer.image.shape)
    yield "the input image transposed", replace(layer, image=swapped).sums()


def paddings(layer: LinearLayer, evidence: Evidence) -> Tries:
    if not layer.padding.any():
        return
    _, height, width, _ = layer.image.shape

    def padded(mode: str) -> Array:
        def source(places: Array, size: int) -> Array:
            reach = int(np.abs(places).max())
            return np.asarray(np.pad(np.arange(size), reach, mode)[places + reach])  # type: ignore[call-overload]

        return layer.gather(lambda y, x: (source(y, height), source(x, width)))

    for mode, words in (
        ("edge", "the pixel at the edge, repeated"),
        ("reflect", "the image, mirrored"),
        ("symmetric", "the image, mirrored with its edge"),
        ("wrap", "the opposite edge of the image"),
    ):
        yield f"padding that holds {words}", layer.sums(padded(mode))
    words = "padding left and right that holds the end of the line before, or the start of the next"
    for reading in (
        lambda y, x: (y + x // width, x % width),
        lambda y, x: (np.where((y < 0) | (y >= height), -1, y + x // width), x % width),
        lambda y, x: ((y + x // width) % height, x % width),
    ):
        yield words, layer.sums(layer.gather(reading))
    source, share = evidence.run.operator.input, layer.multiply(layer.padding, layer.weights)
    least, most = code_range(source.dtype)
    for step in _multiples(evidence, share):
        if least <= (code := source.zero_point + step) <= most:
            words = f"padding with {code} in place of the zero point ({source.zero_point})"
            yield words, layer.sums() + step * share


def _multiples(evidence: Evidence, share: Array) -> list[int]:
    """The whole numbers of `share` that the errors of the sums may be, likeliest first."""
    errors = evidence.sum_errors
    known = ~np.isnan(errors) & (share != 0)
    if not known.any():
        return []
    ratios, weights = errors[known] / share[known], np.abs(share[known])
    order = np.argsort(ratios)  # a weighted median, as the pool hides which sum a code is from
    estimate = round(ratios[order][np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)])
    near = 0 if "acc" in evidence.seen else _NEAR
    return [estimate + step for step in sorted(range(-near, near + 1), key=abs) if estimate + step]


def zero_points(layer: LinearLayer, evidence: Evidence) -> Tries:
    operator, sums = evidence.run.operator, layer.products + layer.bias
    right = operator.input.zero_point
    for ones in (1 - layer.padding, np.ones_like(layer.padding)):
        share = layer.multiply(ones, layer.weights)
        yield (
            f"the input's zero point ({right}) added in place of subtracted",
            sums + 2 * right * share,
        )
        yield f"the input's zero point ({right}) subtracted twice", sums - right * share
        for step in (right - operator.output.zero_point, *_multiples(evidence, share)):
            if abs(right - step) < 256:
                whose = ", the output's," * (right - step == operator.output.zero_point)
                words = f"an input zero point of {right - step}{whose} in place of {right}"
                yield words, sums + step * share
    share = layer.multiply(layer.patches, np.ones_like(layer.weights))
    for step in _multiples(evidence, share):
        yield (
            f"every weight off by {step:+}, as with a wrong zero point of theirs",
            sums + step * share,
        )
