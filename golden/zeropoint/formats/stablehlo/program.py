"""A parsed program as plain data."""

import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from zeropoint.errors import printable
from zeropoint.model.operators import Origin
from zeropoint.model.tensor import (
    Array,
    Quantization,
    Shape,
    Tensor,
    UnsupportedError,
    code_range,
    require,
    show_shape,
)

SUM_SCALE_TOLERANCE = 1e-3  # within which StableHLO takes an int32 type's scale for the sums' own
STORAGE = {
    "i8": "int8",
    "si8": "int8",
    "u8": "uint8",
    "ui8": "uint8",
    "i32": "int32",
    "si32": "int32",
}
_PLAIN = {
    "i1": "bool",
    "i16": "int16",
    "i64": "int64",
    "f16": "float16",
    "f32": "float32",
    "f64": "float64",
}
TENSOR_TYPE = re.compile(r"tensor<((?:(?:\d+|\?)x)*)(!quant\.uniform<(?:[^<>]|<[^<>]*>)*>|\w+)>")
_UNIFORM = re.compile(
    r"!quant\.uniform<(?P<storage>\w+)(?:<(?P<lowest>-?\d+):(?P<highest>-?\d+)>)?:f32"
    r"(?::(?P<axis>-?\d+))?,\{?(?P<pairs>[\w.+-]+(?::-?\d+)?(?:,[\w.+-]+(?::-?\d+)?)*)\}?>"
)


class InvalidTypeError(UnsupportedError):
    """A quantized type that breaks StableHLO's own rules."""


@dataclass(frozen=True)
class Type:
    """Plain int8, uint8 and int32 count as codes with scale 1. `dtype` is None if none fits."""

    text: str
    shape: Shape = ()
    dtype: np.dtype[Any] | None = None
    quantization: Quantization | None = None

    @property
    def is_quantized(self) -> bool:
        return "!quant." in self.text

    @property
    def is_plain_integer(self) -> bool:
        return self.quantization is not None and not self.is_quantized

    def tensor(self, name: str, data: Array | None = None) -> Tensor:
        if self.dtype is None:
            raise UnsupportedError(
                f"its type is {printable(self.text)}, where only f32, and i8, u8 and i32 codes of "
                "f32, run, in a static shape"
            )
        return Tensor(name, self.shape, self.dtype, self.quantization, data)


@dataclass(frozen=True, eq=False)
class Value:
    origin: Origin
    type: Type


@dataclass(frozen=True, eq=False)
class Operation:
    origin: Origin
    operands: tuple[Value, ...]
    results: tuple[Value, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    reducer: str | None = None  # what its region does with its two arguments, if that is one thing
    read_attributes: set[str] = field(default_factory=set)

    @property
    def name(self) -> str:
        return self.origin.type

    def attribute(self, name: str, default: Any = None) -> Any:
        self.read_attributes.add(name)
        value = self.attributes.get(name, default)
        require(value is not None, f"it has no attribute {name}")
        if isinstance(value, UnsupportedError):
            raise value
        return value

    def integers(self, name: str, default: Any = None) -> list[Any]:
        return list(np.asarray(self.attribute(name, default), np.int64).tolist())


@dataclass(frozen=True)
class Function:
    origin: Origin
    is_public: bool
    arguments: tuple[Value, ...]
    operations: tuple[Operation, ...]  # the last one returns


def _scale(text: str) -> float:
    if text.startswith("0x"):
        return float(struct.unpack(">d", bytes.fromhex(text[2:].zfill(16)))[0])
    return float(text)


def _valid(condition: object, problem: str) -> None:
    if not condition:
        raise InvalidTypeError(problem)


def _quantization(found: re.Match[str], shape: Shape, dtype: np.dtype[Any]) -> Quantization:
    pairs = [pair.partition(":") for pair in found["pairs"].split(",")]
    scales, zero_points = [_scale(pair[0]) for pair in pairs], [int(pair[2] or 0) for pair in pairs]
    limits = (int(found["lowest"]), int(found["highest"])) if found["lowest"] else code_range(dtype)
    finfo = np.finfo(np.float32)
    for scale, zero_point in zip(scales, zero_points, strict=True):
        _valid(
            float(finfo.smallest_subnormal) <= scale <= float(finfo.max),
            f"the scale {scale:g} is not positive and finite in float32",
        )
        _valid(
            limits[0] <= zero_point <= limits[1],
            f"the zero point {zero_point} is out of the range {limits[0]} to {limits[1]}",
        )
    axis = None if found["axis"] is None else int(found["axis"])
    _valid(
        len(pairs) == 1 if axis is None else 0 <= axis < len(shape) and shape[axis] == len(pairs),
        f"the list of {len(pairs)} scales does not fit axis {axis} of {show_shape(shape)}",
    )
    is_whole_type = limits == code_range(dtype) and dtype.itemsize == 1
    return Quantization(
        np.array(scales),
        np.array(zero_points, np.int64),
        axis if len(pairs) > 1 else None,
        None if is_whole_type else limits,
    )


def plain_codes(dtype: np.dtype[Any], zero_point: int = 0) -> Quantization:
    limits = code_range(dtype) if dtype.itemsize > 1 else None
    return Quantization(np.ones(1), np.array([zero_point], np.int64), None, limits)


def read_type(text: str) -> Type:
    """From MLIR's own print of it: the bindings have no class for quantized types."""
    if not (found := TENSOR_TYPE.fullmatch(text)):
        return Type(text)
    sizes, element = found[1].split("x")[:-1], found[2]
    if "?" in sizes[1:]:
        return Type(text)
    shape = tuple(1 if size == "?" else int(size) for size in sizes)
    if element in _PLAIN:
        return Type(text, shape, np.dtype(_PLAIN[element]))
    uniform = _UNIFORM.fullmatch(re.sub(r"\s", "", element))
    if (storage := uniform["storage"] if uniform else element) not in STORAGE:
        return Type(text, shape)
    dtype = np.dtype(STORAGE[storage])
    quantization = _quantization(uniform, shape, dtype) if uniform else plain_codes(dtype)
    return Type(text, shape, dtype, quantization)
