"""One layer from arrays: a TOML file, or the same fields given in Python."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np

from zeropoint.errors import InputError
from zeropoint.files.reading import MIB, past_limit, read_file
from zeropoint.files.settings import (
    Positive,
    Table,
    check_version,
    lowercase_keys,
    parse_toml,
    read_table,
    wanted,
)
from zeropoint.formats.npy import read_npy
from zeropoint.model import operators as ops
from zeropoint.model.fixed_point import FixedPoint, ShiftRounding
from zeropoint.model.graph import Graph
from zeropoint.model.tensor import (
    TENSOR_LIMIT,
    Array,
    Quantization,
    Shape,
    Tensor,
    UnsupportedError,
    code_range,
    show_shape,
)
from zeropoint.model.window import Slide, Window

VERSION = 1
TEXT_LIMIT = 4 * MIB
_ARRAY_LIMIT = 4 * TENSOR_LIMIT  # a file may hold int8 codes as wider integers
_INT32 = np.dtype(np.int32)
_MOST = {"multiplier": 2**32 - 1, "right_shift": 63}  # with which a product fits 64 bits
_WEIGHT_AXES = {
    "conv": "[output channels, height, width, {channels}]",
    "depthwise": "[a multiple of {channels}, height, width, 1], or TFLite's [1, height, width, it]",
    "dense": "[output channels, {size}]",
}


_Numbers = Annotated[Any, wanted("numbers, or the name of an .npy file")]


class _Coding(Table, kw_only=True, frozen=True):
    type: Literal["int8", "uint8"] | None = None
    scale: _Numbers = None
    zero_point: _Numbers = 0


class _Input(_Coding, kw_only=True, frozen=True):
    shape: Annotated[Positive | tuple[Positive, ...], wanted("a list of sizes")]


class _Weights(_Coding, kw_only=True, frozen=True):
    values: _Numbers


class _Output(_Coding, kw_only=True, frozen=True):
    multiplier: _Numbers = None
    right_shift: _Numbers = None
    rounding: ShiftRounding | None = None


class _LayerFile(Table, kw_only=True, frozen=True):
    version: int = VERSION
    op: Literal["conv", "depthwise", "dense"]
    stride: Annotated[
        Positive | tuple[Positive, ...], wanted("a positive integer, or [down, across]")
    ] = 1
    padding: Literal["valid", "same"] = "valid"
    relu: bool = False
    pool: bool = False
    bias: _Numbers = None
    input: _Input
    weights: _Weights
    output: _Output


def _sizes(given: int | Shape) -> Shape:
    return (given,) if isinstance(given, int) else given


def import_layer_file(source: bytes, name: str) -> Graph:
    """An .npy file that it names is looked for from the folder of `name`."""
    if len(source) > TEXT_LIMIT:
        raise InputError(
            f"{name}: has {past_limit(len(source), TEXT_LIMIT)} for a layer file; "
            "put its arrays into .npy files"
        )
    return import_layer(parse_toml(source, name, 'op = "conv"'), name, Path(name).parent)


def import_layer(fields: Mapping[str, Any], name: str, folder: Path) -> Graph:
    keys = lowercase_keys(fields, name)
    if "unit" in keys:
        raise InputError(f'{name}: describes a design, not a layer; give it to "regress --dut"')
    if "extends" in keys or "rows" in keys:
        raise InputError(f"{name}: describes a config, not a layer; give it with --config")
    check_version(fields, name, VERSION)
    table = read_table(_LayerFile, fields, name)
    try:
        operators = _Reader(table, folder).operators()
        return Graph((operators[0].input,), (operators[-1].output,), tuple(operators))
    except UnsupportedError as error:
        raise InputError(f"{name}: {error}; describe a smaller layer") from None


class _Reader:
    def __init__(self, table: _LayerFile, folder: Path) -> None:
        self.table, self.folder = table, folder
        self.op, self.input = table.op, table.input
        self.weights, self.output = table.weights, table.output

    def operators(self) -> list[ops.Operator]:
        self._check_arithmetic()
        source = self._activations(self.input, "input", self._input_shape(), "int8")
        weights = self._weights(source)
        channels = weights.shape[0]
        fields: dict[str, Any] = {
            "origin": ops.Origin(0, self.op, self.op),
            "input": source,
            "weights": weights,
            "bias": self._bias(source, weights),
            "activation": ops.RELU if self.table.relu else ops.UNBOUNDED,
            "rescale": self._rescale(channels),
        }
        pooled = self.table.pool
        if self.op == "dense":
            for key, given in (("pool", pooled), *self._window_keys()):
                if given:
                    raise self.table.error(key, "is not for a dense layer; leave it out")
            shape = source.size // weights.shape[1], channels
            output = self._activations(self.output, "output", shape, source.dtype.name)
            return [ops.Dense(output=output, **fields)]
        window = self._window(source.shape, weights.shape)
        image = source.shape[0], *window.outputs(*source.shape[1:3]), channels
        name = "unpooled" if pooled else "output"
        output = self._activations(self.output, name, image, source.dtype.name)
        groups = source.shape[3] // weights.shape[3]
        conv = ops.Conv(output=output, window=window, groups=groups, **fields)
        return [conv, self._pool(output)] if pooled else [conv]

    def _check_arithmetic(self) -> None:
        """It is given by three scales, or by integers."""
        output = self.output
        integers = [key for key in (*_MOST, "rounding") if getattr(output, key) is not None]
        for table in (self.input, self.weights, output):
            if integers and table.scale is not None:
                raise table.error(
                    "scale",
                    f"and {output.label(integers[0])} both say how sums are scaled; give the three "
                    "scales, or multiplier, right_shift and rounding",
                )
            if not integers and table.scale is None:
                raise table.error(
                    "scale",
                    "is missing; give it in all three tables, or multiplier, right_shift and "
                    "rounding in [output]",
                )
        for key in ("right_shift", "rounding") if integers else ():
            if key not in integers:
                raise output.missing(key)

    def _rescale(self, channels: int) -> FixedPoint | None:
        if not self.output.rounding:
            return None
        columns = [np.array(1)]
        for key, most in _MOST.items():
            if getattr(self.output, key) is not None:
                values = self._whole(self.output, key, 0, most)
                self._check_channels(self.output, key, values, channels)
                columns.append(values)
        multipliers, shifts = np.broadcast_arrays(*map(np.atleast_1d, columns[-2:]))
        pairs = tuple(multipliers.tolist()), tuple(shifts.tolist())
        return FixedPoint(*pairs, rounding=self.output.rounding)

    def _input_shape(self) -> Shape:
        """With the batch in front."""
        shape = _sizes(self.input.shape)
        if self.op == "dense" and not 1 <= len(shape) <= 4:
            raise self.input.wrong("shape", "[depth], or an image's shape")
        if self.op != "dense" and len(shape) not in (3, 4):
            raise self.input.wrong("shape", "[height, width, channels]")
        return (1, *shape) if len(shape) % 2 else shape

    def _activations(self, table: _Coding, name: str, shape: Shape, usual_type: str) -> Tensor:
        dtype = np.dtype(table.type or usual_type)
        return Tensor(name, shape, dtype, self._quantization(table, dtype, 1))

    def _weights(self, source: Tensor) -> Tensor:
        dtype = np.dtype(self.weights.type or "int8")
        given = values = self._integers(self.weights, "values", dtype)
        depth, size = source.shape[-1], math.prod(source.shape[1:])
        if self.op == "dense":
            fits = values.ndim == 2 and values.shape[1] == size
        elif self.op == "conv":
            fits = values.ndim == 4 and values.shape[3] == depth
        else:
            if values.ndim == 4 and values.shape[0] == 1:
                values = values.transpose(3, 1, 2, 0)
            fits = values.ndim == 4 and values.shape[3] == 1 and values.shape[0] % depth == 0
        if not fits or not values.size:
            raise self.weights.error(
                "values",
                f"has shape {show_shape(given.shape)}, which does not fit a {self.op} layer with "
                f"this input.shape; give {_WEIGHT_AXES[self.op].format(channels=depth, size=size)}",
            )
        quantization = self._quantization(self.weights, dtype, len(values))
        return Tensor("weights", values.shape, dtype, quantization, np.ascontiguousarray(values))

    def _bias(self, source: Tensor, weights: Tensor) -> Tensor:
        channels, biases = weights.shape[0], np.zeros(weights.shape[0], _INT32)
        if self.table.bias is not None:
            biases = np.atleast_1d(self._integers(self.table, "bias", _INT32))
        if biases.shape != (channels,):
            raise self.table.error(
                "bias",
                f"has shape {show_shape(biases.shape)}; "
                f"give a list of {channels}, one for each output channel",
            )
        quantization = Quantization.of(source.scale * weights.codes.scales)
        return Tensor("bias", biases.shape, _INT32, quantization, biases)

    def _window_keys(self) -> list[tuple[str, bool]]:
        """Whether each says anything but its default."""
        return [("stride", self._strides() != (1, 1)), ("padding", self._is_padded())]

    def _strides(self) -> tuple[int, int]:
        if len(strides := _sizes(self.table.stride)) not in (1, 2):
            raise self.table.wrong("stride")
        return strides[0], strides[-1]

    def _is_padded(self) -> bool:
        return self.table.padding == "same"

    def _window(self, image: Shape, weights: Shape) -> Window:
        axes = list(zip(image[1:3], weights[1:3], self._strides(), strict=True))
        if self._is_padded():
            return Window(*(Slide.same(*axis) for axis in axes))
        if any(kernel > size for size, kernel, _ in axes):
            raise self.weights.error(
                "values",
                f"has a kernel of {show_shape(weights[1:3])}, larger than the input's "
                f'{show_shape(image[1:3])}; give a larger input.shape, or padding = "same"',
            )
        return Window(*(Slide(kernel, stride) for _, kernel, stride in axes))

    def _pool(self, source: Tensor) -> ops.MaxPool:
        batch, height, width, channels = source.shape
        if min(height, width) < 2:
            raise self.table.error(
                "pool", f"needs 2x2 pixels, and the layer gives {height}x{width}; leave it out"
            )
        shape = batch, height // 2, width // 2, channels
        return ops.MaxPool(
            origin=ops.Origin(1, "pool", "pool"),
            input=source,
            output=Tensor("output", shape, source.dtype, source.quantization),
            window=Window(Slide(2, 2), Slide(2, 2)),
        )

    def _quantization(self, table: _Coding, dtype: np.dtype[Any], channels: int) -> Quantization:
        scales = self._scales(table, channels)
        with np.errstate(over="ignore"):
            stored = scales.astype(np.float32)
        if (bad := scales[~(np.isfinite(stored) & (stored > 0))]).size:
            raise table.error("scale", f"holds {bad[0]:g}; give a positive number within float32")
        zero_points = self._integers(table, "zero_point", dtype)
        for key, values in (("scale", scales), ("zero_point", zero_points)):
            self._check_channels(table, key, values, channels)
        return Quantization.of(np.resize(scales, max(scales.size, zero_points.size)), zero_points)

    def _scales(self, table: _Coding, channels: int) -> Array:
        """With integers, the weights' scales stand for their ratios, and the others are 1."""
        if table.scale is not None:
            return self._array(table, "scale")
        if table is not self.weights or not (stated := self._rescale(channels)):
            return np.array(1.0)
        return np.asarray(np.maximum(stated.multipliers, 1) / 2.0 ** np.array(stated.shifts))

    def _check_channels(self, table: Table, key: str, values: Array, channels: int) -> None:
        if values.ndim > 1 or values.size not in (1, channels):
            each = f", or {channels}: one for each output channel" if channels > 1 else ""
            raise table.error(key, f"has shape {show_shape(values.shape)}; give one number{each}")

    def _integers(self, table: Table, key: str, dtype: np.dtype[Any]) -> Array:
        other = "" if dtype == _INT32 else f", or change {table.label('type')}"
        values = self._whole(table, key, *code_range(dtype), f", which is outside {dtype}", other)
        return values.astype(dtype)

    def _whole(
        self, table: Table, key: str, lowest: int, highest: int, why: str = "", other: str = ""
    ) -> Array:
        values = self._array(table, key)
        if values.dtype.kind == "f" and values.size:
            raise table.error(key, "holds floats; quantize them, and give the integers")
        if (outside := values[(values < lowest) | (values > highest)]).size:
            remedy = f"keep it from {lowest} to {highest}{other}"
            raise table.error(key, f"holds {outside[0]}{why}; {remedy}")
        return values

    def _array(self, table: Table, key: str) -> Array:
        value = getattr(table, key)
        if isinstance(value, str | os.PathLike):
            if Path(value).suffix.lower() != ".npy" or not str(value).isprintable():
                raise table.wrong(key)
            try:
                path = self.folder / value
                return read_npy(read_file(path, "NumPy file", _ARRAY_LIMIT), path)
            except InputError as error:
                raise table.error(key, f"names {error}") from None
        try:
            values = np.asarray(value)
        except ValueError:
            raise table.error(key, "has rows of different lengths; make them equal") from None
        if values.dtype.kind not in "iuf":
            raise table.wrong(key)
        return values
