"""Numbers into the bit layouts that the hardware declares."""

from collections.abc import Mapping
from enum import Enum
from typing import Any

import numpy as np
from amaranth import Shape
from numpy.typing import ArrayLike

from zeropoint.hw.commands import RECORD, RECORD_BYTES, TABLE_ENTRIES
from zeropoint.hw.config import Config
from zeropoint.model.tensor import Array, require

_FIELDS: dict[int, dict[str, tuple[int, int, bool]]] = {}


def _fields(layout: Any) -> dict[str, tuple[int, int, bool]]:
    # Amaranth's own `const` takes a millisecond for a command, and a model can have thousands.
    if id(layout) not in _FIELDS:
        _FIELDS[id(layout)] = {
            name: (field.offset, field.width, Shape.cast(field.shape).signed)
            for name, field in layout
        }
    return _FIELDS[id(layout)]


def pack_fields(layout: Any, values: Mapping[str, int | Enum]) -> int:
    """Fields that are left out are 0."""
    fields, bits = _fields(layout), 0
    for name, given in values.items():
        value = int(given.value if isinstance(given, Enum) else given)
        offset, width, is_signed = fields[name]
        lowest = -(1 << width - 1) if is_signed else 0
        require(
            lowest <= value < lowest + (1 << width),
            f"it is too large for the core's commands ({name} would be {value})",
        )
        bits |= (value & (1 << width) - 1) << offset
    return bits


def pack_records(**fields: ArrayLike) -> Array:
    """[channel, byte]. Each field is one number, or one for each channel."""
    columns = np.broadcast_arrays(*(np.atleast_1d(value) for value in fields.values()))
    words = np.zeros((len(columns[0]), RECORD_BYTES // 8), "<u8")
    for name, column in zip(fields, columns, strict=True):
        offset, width, _ = _fields(RECORD)[name]
        bits = (column.astype(np.int64) & (1 << width) - 1).astype(np.uint64)
        words[:, offset // 64] |= bits << np.uint64(offset % 64)
    return words.view(np.uint8)


def _pad_axis(values: Array, axis: int, multiple: int) -> Array:
    margins = [(0, 0)] * values.ndim
    margins[axis] = (0, -values.shape[axis] % multiple)
    return np.pad(values, margins)


def pack_dot_weights(weights: Array, config: Config) -> bytes:
    """[channel, tap, span] as the array reads it: group, tap, chunk, then column and row."""
    padded = _pad_axis(_pad_axis(weights, 0, config.rows), 2, config.columns)
    _, taps, span = padded.shape
    split = padded.reshape(-1, config.rows, taps, span // config.columns, config.columns)
    return split.transpose(0, 2, 3, 4, 1).tobytes()


def pack_lane_weights(weights: Array, config: Config) -> bytes:
    """[channel, tap] as group, tap, lane."""
    padded = _pad_axis(weights, 0, config.depthwise_lanes)
    return padded.reshape(-1, config.depthwise_lanes, padded.shape[1]).transpose(0, 2, 1).tobytes()


def pack_table(entries: Array, config: Config) -> bytes:
    """One entry in the low 32 bits of each bus word."""
    assert len(entries) <= TABLE_ENTRIES
    return entries.astype(f"<i{config.bus_bytes}").tobytes()
