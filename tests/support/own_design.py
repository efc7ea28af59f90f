"""Someone's layer, as a designer would compute it, with a mistake to plant at each step."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from support import graphs
from zeropoint.model import operators as ops
from zeropoint.model.model import Model


def wrap(values, bits):
    return (values + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


@dataclass(frozen=True)
class Design:
    """A dense layer is a 1x1 convolution here. The functions are the steps that can go wrong."""

    op: str
    x: np.ndarray
    w: np.ndarray
    bias: np.ndarray
    scales: np.ndarray
    x_zero: int
    y_zero: int
    stride: int
    margin: int
    lower: int
    padding: dict
    offset: tuple = (0, 0)
    multiply: Callable = np.multiply
    after_sum: Callable = lambda sums: sums
    rounding: Callable = np.rint
    after_rounding: Callable = lambda steps: steps
    saturate: Callable = lambda codes: codes.clip(-128, 127)
    activate: Callable = np.maximum
    reduce: Callable = lambda window: window.max(0)

    def stages(self):
        (count, height, width, _), (channels, kernel, *_) = self.x.shape, self.w.shape
        rows, columns = ((n + 2 * self.margin - kernel) // self.stride + 1 for n in (height, width))
        reach = self.margin + 1
        padded = np.pad(self.x, [(0, 0), (reach, reach), (reach, reach), (0, 0)], **self.padding)
        sums = np.zeros((count, rows, columns, channels), np.int64) + self.bias
        for y, x in np.ndindex(kernel, kernel):
            top, left = 1 + y + self.offset[0], 1 + x + self.offset[1]
            taps = padded[:, top :: self.stride, left :: self.stride][:, :rows, :columns]
            taps = taps[..., None] if self.op == "depthwise" else taps[..., None, :]
            sums += self.multiply(taps - self.x_zero, self.w[:, y, x]).sum(-1)
        sums = self.after_sum(sums)
        steps = self.after_rounding(self.rounding(sums * self.scales).astype(np.int64))
        codes = self.saturate(steps + self.y_zero)
        pooled = activated = self.activate(codes, self.lower)
        if self.op != "dense":
            even = activated[:, : rows // 2 * 2, : columns // 2 * 2]
            pooled = self.reduce(np.array([even[:, y::2, x::2] for y, x in np.ndindex(2, 2)]))
        return {"acc": sums, "requant": codes, "relu": activated, "pool": pooled}

    @property
    def inputs(self):
        return (self.x[:, 0, 0] if self.op == "dense" else self.x).astype(np.int8)

    def model(self):
        """Its arithmetic is that of `--match exact`."""
        source = graphs.tensor((1, *self.inputs.shape[1:]), 1, self.x_zero)
        weights = graphs.constant(self.w[:, 0, 0] if self.op == "dense" else self.w, self.scales)
        fields = {"bias": graphs.constant(self.bias, None, dtype=np.int32), "activation": ops.RELU}
        if self.op == "dense":
            operators = [graphs.dense(source, weights, 1, self.y_zero, **fields)]
        else:
            slide = graphs.Slide(self.w.shape[1], self.stride, 1, self.margin, self.margin)
            output = graphs.tensor((1, *self.stages()["acc"].shape[1:]), 1, self.y_zero)
            fields |= {"window": graphs.Window(slide, slide), "weights": weights}
            groups = len(self.w) if self.op == "depthwise" else 1
            conv = graphs.make(ops.Conv, source, output, groups=groups, **fields)
            operators = [conv, graphs.pool(output)]
        return Model("design", "tflite", b"", graphs.chain(*operators))


def random_design(random, op=None):
    def between(least, most):
        return int(random.integers(least, most + 1))

    op = op or random.choice(["conv", "conv", "depthwise", "dense"])
    channels, kernel, stride = between(3, 7), random.choice([2, 3, 3, 3, 5]), between(2, 4) // 2
    shape = (between(1, 2), stride * between(8, 10), stride * between(8, 10), between(2, 4))
    if op == "dense":
        kernel, shape = 1, (between(12, 40), 1, 1, between(6, 24))
    shape = (*shape[:3], channels) if op == "depthwise" else shape
    w = random.integers(-127, 128, (channels, kernel, kernel, 1 if op == "depthwise" else shape[3]))
    spread = 74 * 74 * np.sqrt(w[0].size)
    x_zero, y_zero = (int(random.choice([-1, 1])) * between(5, 40) for _ in range(2))
    return Design(
        op,
        x=random.integers(-128, 128, shape),
        w=w,
        bias=(random.uniform(-0.5, 0.5, channels) * spread).astype(np.int64),
        scales=np.float32(random.uniform(30, 90, channels) / spread).astype(np.float64),
        x_zero=x_zero,
        y_zero=y_zero,
        stride=stride,
        margin=between(0, 2).bit_length() and kernel // 2,
        lower=y_zero,
        padding={"constant_values": x_zero},
    )


def save_capture(path, stages, names=None):
    """Each stage's values in a column, one cycle after the stage before."""
    names, length = names or {}, max(np.size(own) for own in stages.values()) + len(stages)
    titles, columns = ["cycle"], [np.arange(length)]
    for delay, (stage, values) in enumerate(stages.items()):
        titles += [f"{names.get(stage, stage)}_{part}" for part in ("valid", "data")]
        margins = delay, length - delay - np.size(values)
        columns += [np.pad(np.ravel(own), margins) for own in (np.ones(np.size(values)), values)]
    np.savetxt(path, np.transpose(columns), "%d", ",", header=",".join(titles), comments="")
    return Path(path)


def _changed(array, place, step):
    array = array.copy()
    array[place] = array[place] + step if abs(array[place] + step) < 128 else array[place] - step
    return array


def _somewhere(array, random):
    return tuple(random.integers(size) for size in array.shape)


def _zeroed(array, part):
    array = array.copy()
    array[part] = 0
    return array


def _swapped(array, axis, random):
    order = np.arange(array.shape[axis])
    pair = random.choice(len(order), 2, replace=False)
    order[pair] = pair[::-1]
    return array.take(order, axis)


def _bits(design):
    return int(np.abs(design.stages()["acc"]).max()).bit_length() - 1


def _one_of(values, random):
    return np.arange(len(values)) == random.integers(len(values))


def _cut(scales, bits):
    fractions, exponents = np.frexp(scales)
    return np.floor(fractions * 2**bits) * 2.0 ** (exponents - bits)


# For each: the stage that shows it, what its hint must say, and the changes to a design `d`.
MISTAKES = {
    "transposed kernel": ("acc", "kernel transposed", lambda d, r: {"w": d.w.swapaxes(1, 2)}),
    "flipped kernel": ("acc", "kernel flipped both", lambda d, r: {"w": d.w[:, ::-1, ::-1]}),
    "mirrored kernel": ("acc", "left to right", lambda d, r: {"w": d.w[:, :, ::-1]}),
    "weights as OIHW": (
        "acc",
        "OIHW",
        lambda d, r: {"w": d.w.transpose(0, 3, 1, 2).reshape(d.w.shape)},
    ),
    "one weight": (
        "acc",
        r"with weight \[[^,]*(, \d+)+\] being [-\d]+ in place of [-\d]+$",
        lambda d, r: {"w": _changed(d.w, _somewhere(d.w, r), r.integers(1, 100))},
    ),
    "weights one late": ("acc", "one address too late", lambda d, r: {"w": np.roll(d.w, -1)}),
    "two filters swapped": (
        "acc",
        r"filters \d and \d swapped",
        lambda d, r: {"w": _swapped(d.w, 0, r)},
    ),
    "stuck weight bit": ("acc", "bit 2 of the weights stuck at 1", lambda d, r: {"w": d.w | 4}),
    "unsigned weights": ("acc", "unsigned, in the weights", lambda d, r: {"w": d.w % 256}),
    "last tap lost": (
        "acc",
        "last tap .* left out",
        lambda d, r: {"w": _zeroed(d.w, np.s_[:, -1, -1])},
    ),
    "last input channel lost": (
        "acc",
        r"(input channel \d+|last product of each sum) left out",
        lambda d, r: {"w": _zeroed(d.w, np.s_[..., -1])} if d.w.shape[3] > 1 else {},
    ),
    "no bias": ("acc", "no bias", lambda d, r: {"bias": 0 * d.bias}),
    "bias twice": ("acc", "bias added twice", lambda d, r: {"bias": 2 * d.bias}),
    "next channel's bias": (
        "acc",
        "another channel's bias",
        lambda d, r: {"bias": np.roll(d.bias, -1)},
    ),
    "one bias": (
        "acc",
        r"with a bias of \S+ in place of \S+ in channel \d$|wrong bias",
        lambda d, r: {"bias": d.bias + _one_of(d.bias, r) * r.integers(2000, 4000)},
    ),
    "window to the right": ("acc", "1 pixel to the right", lambda d, r: {"offset": (0, 1)}),
    "window up": ("acc", "offset of 1 pixel up", lambda d, r: {"offset": (-1, 0)}),
    "padding 0": ("acc", "padding with 0", lambda d, r: {"padding": {"constant_values": 0}}),
    "padding -128": (
        "acc",
        "padding with -128",
        lambda d, r: {"padding": {"constant_values": -128}},
    ),
    "edge repeated": (
        "acc",
        "padding .* edge, repeated",
        lambda d, r: {"padding": {"mode": "edge"}},
    ),
    "zero point kept": ("acc", "not subtracted", lambda d, r: {"x_zero": 0}),
    "zero point added": ("acc", "added in place of subtracted", lambda d, r: {"x_zero": -d.x_zero}),
    "one input": (
        "acc",
        r"input \[.*\] being",
        lambda d, r: {"x": _changed(d.x, _somewhere(d.x, r), 64)},
    ),
    "sum wraps": (
        "acc",
        r"accumulator that wraps at \d+ bits",
        lambda d, r: {"after_sum": lambda sums: wrap(sums, _bits(d))},
    ),
    "sum saturates": (
        "acc",
        r"accumulator that saturates at \d+ bits",
        lambda d, r: {
            "after_sum": lambda s: s.clip(-(2 ** (_bits(d) - 1)), 2 ** (_bits(d) - 1) - 1)
        },
    ),
    "products wrap": (
        "acc",
        "products that wrap at 14",
        lambda d, r: {"multiply": lambda a, b: wrap(a * b, 14)},
    ),
    "sum not cleared": (
        "acc",
        "not cleared",
        lambda d, r: {"after_sum": lambda s: s.cumsum().reshape(s.shape)},
    ),
    "stuck sum bit": (
        "acc",
        "bit 9 stuck at 0",
        lambda d, r: {"after_sum": lambda sums: sums & ~512},
    ),
    "rows swapped": (
        "acc",
        r"rows \d+ and \d+ swapped",
        lambda d, r: {"after_sum": lambda sums: _swapped(sums, 0 if d.op == "dense" else 1, r)},
    ),
    "columns reversed": (
        "acc",
        "columns in reverse",
        lambda d, r: {"after_sum": lambda s: s[:, :, ::-1]},
    ),
    "channels rotated": (
        "acc",
        "channels rotated",
        lambda d, r: {"after_sum": lambda s: np.roll(s, 1, 3)},
    ),
    "column by column": (
        "acc",
        "column by column",
        lambda d, r: {"after_sum": lambda sums: sums.swapaxes(1, 2).reshape(sums.shape)},
    ),
    "truncation": ("requant", "truncation", lambda d, r: {"rounding": np.floor}),
    "rounding up": ("requant", "rounding up", lambda d, r: {"rounding": np.ceil}),
    "shift off by one": (
        "requant",
        "shift that is 1 too large",
        lambda d, r: {"scales": d.scales / 2},
    ),
    "short multiplier": (
        "requant",
        "multiplier cut to",
        lambda d, r: {"scales": _cut(d.scales, 5)},
    ),
    "one scale": ("requant", "one scale for all", lambda d, r: {"scales": d.scales[:1]}),
    "scales reversed": (
        "requant",
        "another channel's scale",
        lambda d, r: {"scales": d.scales[::-1]},
    ),
    "one multiplier": (
        "requant",
        r"with a multiplier of \S+ in place of \S+ in channel \d$|another channel's multiplier",
        lambda d, r: {"scales": d.scales * (1 + _one_of(d.scales, r) * r.uniform(0.1, 0.5))},
    ),
    "bias after the shift": (
        "requant",
        "bias added after",
        lambda d, r: {"rounding": lambda steps: np.rint(steps - d.bias * d.scales) + d.bias},
    ),
    "no output zero point": ("requant", "not added", lambda d, r: {"y_zero": 0}),
    "other output zero point": (
        "requant",
        "an output zero point of",
        lambda d, r: {"y_zero": d.y_zero + 3},
    ),
    "codes wrap": (
        "requant",
        "wrapping in place of",
        lambda d, r: {"saturate": lambda c: wrap(c, 8)},
    ),
    "saturation at 100": (
        "requant",
        "saturation .*100",
        lambda d, r: {"saturate": lambda c: c.clip(-128, 100)},
    ),
    "ReLU against 0": ("relu", "ReLU against 0", lambda d, r: {"lower": 0}),
    "no ReLU": ("relu", "no ReLU", lambda d, r: {"lower": -128}),
    "ReLU at the input's zero point": (
        "relu",
        "the input's zero point",
        lambda d, r: {"lower": d.x_zero},
    ),
    "ReLU gives 0": (
        "relu",
        "ReLU that gives 0",
        lambda d, r: {"activate": lambda codes, lower: np.where(codes < lower, 0, codes)},
    ),
    "average pool": ("pool", "the average", lambda d, r: {"reduce": lambda w: w.sum(0) >> 2}),
    "minimum pool": ("pool", "the minimum", lambda d, r: {"reduce": lambda w: w.min(0)}),
    "pool of one row": (
        "pool",
        "only the lower row",
        lambda d, r: {"reduce": lambda w: w[2:].max(0)},
    ),
    "pool of one column": (
        "pool",
        "only the left column",
        lambda d, r: {"reduce": lambda w: w[::2].max(0)},
    ),
    "pool of three": (
        "pool",
        "without its lower right",
        lambda d, r: {"reduce": lambda w: w[:3].max(0)},
    ),
    "unsigned pool": (
        "pool",
        "unsigned, in the pool",
        lambda d, r: {"reduce": lambda window: wrap((window % 256).max(0), 8)},
    ),
}


def planted(name, random):
    """A random design in which the mistake changes something, and that design's wrong stages."""
    stage, _, changes = MISTAKES[name]
    while True:
        design = random_design(random)
        if design.op == "dense" and name.startswith(("window", "last tap")):
            continue  # it has no window
        right, wrong = design.stages(), replace(design, **changes(design, random)).stages()
        if not np.array_equal(right[stage], wrong[stage]):
            return design, wrong
