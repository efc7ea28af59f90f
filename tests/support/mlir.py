"""StableHLO programs written in a test, and the specification's rules in plain NumPy."""

from dataclasses import dataclass, replace

import numpy as np

from zeropoint import api
from zeropoint.formats.load import parse_model
from zeropoint.golden.rules import inexact_reasons

LIMITS = {"i8": (-128, 127), "u8": (0, 255), "i32": (-(2**31), 2**31 - 1)}
DTYPES = {"i8": np.int8, "u8": np.uint8, "i32": np.int32}


@dataclass(frozen=True)
class Coded:
    """A quantized tensor type."""

    shape: tuple
    scale: object = 1.0
    zero_point: object = 0
    storage: str = "i8"
    axis: int | None = None
    narrow: tuple | None = None

    def __str__(self):
        scales, zero_points = np.broadcast_arrays(np.ravel(self.scale), self.zero_point)
        pairs = ",".join(f"{s:.17e}:{z}" for s, z in zip(scales, zero_points, strict=True))
        pairs = f", {pairs}" if self.axis is None else f":{self.axis}, {{{pairs}}}"
        narrow = "<{}:{}>".format(*self.narrow) if self.narrow else ""
        return plain(self.shape, f"!quant.uniform<{self.storage}{narrow}:f32{pairs}>")

    def shaped(self, shape, **changes):
        return replace(self, shape=tuple(shape), **changes)

    @property
    def limits(self):
        return self.narrow or LIMITS[self.storage]

    @property
    def scales(self):
        return self._along(self.scale)

    @property
    def zero_points(self):
        return self._along(self.zero_point)

    def _along(self, values):
        return np.reshape(values, [-1 if n == self.axis else 1 for n in range(len(self.shape))])

    def random(self, random):
        return self.stored(random.integers(*self.limits, self.shape, endpoint=True))

    def stored(self, codes):
        return np.asarray(np.clip(codes, *self.limits), DTYPES[self.storage])

    def reals(self, codes):
        return np.float32(codes - self.zero_points) * np.float32(self.scales)

    def quantize(self, reals):
        steps = np.float32(reals) / np.float32(self.scales) + np.float32(self.zero_points)
        return self.stored(np.rint(steps).astype(np.float64))

    def requantized(self, codes, source):
        """Before the clamp."""
        ratio = source.scales / self.scales
        offset = np.float32(self.zero_points - source.zero_points * ratio)
        return np.rint(np.float32(codes) * np.float32(ratio) + offset).astype(np.int64)


def plain(shape, element="f32"):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def dense(values):
    return f"dense<{np.asarray(values).tolist()}>".lower()


class Program:
    """Each method gives the name of a new value."""

    def __init__(self):
        self.types, self.arguments, self.lines = {}, [], []

    def argument(self, kind):
        self.arguments.append(name := f"%arg{len(self.arguments)}")
        self.types[name] = kind
        return name

    def op(self, name, operands, result, attributes="", region=""):
        own = f"%{len(self.lines)}"
        name = name if "." in name else f"stablehlo.{name}"
        signature = f"({', '.join(str(self.types[each]) for each in operands)}) -> {result}"
        properties = f"<{{{attributes}}}>" if attributes else ""
        self.lines.append(
            f'{own} = "{name}"({", ".join(operands)}) {properties} {region} : {signature}'
        )
        self.types[own] = result
        return own

    def constant(self, values, kind=None):
        values = np.asarray(values)
        values = values.view(np.int8) if values.dtype == np.uint8 else values
        if values.dtype.kind == "f":
            values = values.astype(np.float32)
        stored = plain(values.shape, f"{values.dtype.kind}{8 * values.itemsize}")
        value = f'value = dense<"0x{values.tobytes().hex()}"> : {stored}'
        return self.op("constant", [], kind or stored, value)

    def dequantize(self, value):
        return self.op("uniform_dequantize", [value], plain(self.types[value].shape))

    def quantize(self, value, kind):
        return self.op("uniform_quantize", [value], kind)

    def text(self, *results):
        arguments = ", ".join(f"{name}: {self.types[name]}" for name in self.arguments)
        types = ", ".join(str(self.types[name]) for name in results)
        body = "\n".join([*self.lines, f"return {', '.join(results)} : {types}"])
        return f"func.func @main({arguments}) -> ({types}) {{\n{body}\n}}\n"

    def model(self, *results):
        return parse_model(self.text(*results).encode(), "test.mlir")


def in_golden_and_rtl(model, inputs, config="base", is_proved=True):
    """The only output, once the RTL and golden agree at every stage."""
    program = api.compile_model(model, config=config)
    result = api.simulate(program, inputs or None)
    assert result.first_mismatch is None
    assert result.compared
    # The specification leaves some results on floats open. The core's own proof must still hold.
    on_floats = b"uniform_dequantize" in model.source
    left_open = inexact_reasons(model, program.match) if on_floats else []
    assert not (is_proved and set(program.inexact) - set(left_open))
    np.testing.assert_array_equal(
        result.outputs[0], api.run_golden(model, inputs or None).outputs[0]
    )
    return result.outputs[0]


def array(values):
    return f"array<i64{': ' if len(values) else ''}{', '.join(map(str, values))}>"


def spread_and_pad(values, factors, margins, fill):
    spread = np.full([(n - 1) * f + 1 for n, f in zip(values.shape, factors, strict=True)], fill)
    spread[tuple(slice(None, None, factor) for factor in factors)] = values
    padded = np.pad(spread, np.maximum(margins, 0), constant_values=fill)
    cuts = zip(padded.shape, margins, strict=True)
    return padded[tuple(slice(max(-low, 0), n + min(high, 0)) for n, (low, high) in cuts)]


def windows(values, kernel, strides, dilations):
    """[*position, *tap]"""
    extents = [(size - 1) * step + 1 for size, step in zip(kernel, dilations, strict=True)]
    view = np.lib.stride_tricks.sliding_window_view(values, extents)
    return view[tuple(slice(None, None, step) for step in (*strides, *dilations))]
