"""Numbers into the bit layouts that the hardware declares."""

import numpy as np
from numpy.typing import ArrayLike

from zeropoint.isa.commands import CODES, RECORD, RECORD_BYTES, TABLE_ENTRIES, aligned
from zeropoint.isa.config import Config
from zeropoint.model.tensor import Array


def pack_records(**fields: ArrayLike) -> Array:
    """[channel, byte]. Each field is one number, or one for each channel."""
    columns = np.broadcast_arrays(*(np.atleast_1d(value) for value in fields.values()))
    words = np.zeros((len(columns[0]), RECORD_BYTES // 8), "<u8")
    for name, column in zip(fields, columns, strict=True):
        offset, width, _ = RECORD.fields[name]
        bits = (column.astype(np.int64) & (1 << width) - 1).astype(np.uint64)
        words[:, offset // 64] |= bits << np.uint64(offset % 64)
    return words.view(np.uint8)


def _pad_axis(values: Array, axis: int, multiple: int) -> Array:
    shape = list(values.shape)
    shape[axis] = -shape[axis] % multiple
    return np.concatenate([values, np.zeros(shape, values.dtype)], axis) if shape[axis] else values


def pack_dot_weights(weights: Array, config: Config) -> bytes:
    """[channel, tap, span] as the array reads it: group, tap, chunk, then column and row."""
    padded = _pad_axis(_pad_axis(weights, 0, config.rows), 2, config.columns)
    _, taps, span = padded.shape
    split = padded.reshape(-1, config.rows, taps, span // config.columns, config.columns)
    return split.transpose(0, 2, 3, 4, 1).tobytes()


def pack_lane_weights(weights: Array, config: Config) -> bytes:
    """[channel, tap, age] as group, tap, age, lane."""
    padded = _pad_axis(weights.reshape(len(weights), -1), 0, config.depthwise_lanes)
    return padded.reshape(-1, config.depthwise_lanes, padded.shape[1]).transpose(0, 2, 1).tobytes()


def pack_table(entries: Array, config: Config) -> bytes:
    """One entry in the low 32 bits of each bus word. An add has a row for each operand.

    With a residual add, the next 32 bits are for the copies that serve its second operand.
    """
    assert entries.shape[-1] <= TABLE_ENTRIES
    words = np.zeros((config.bus_bytes // 4, entries.shape[-1]), "<i4")
    words[: 1 + config.residual_add] = entries
    return words.T.tobytes()


def pack_channel_tables(tables: Array, config: Config) -> bytes:
    """[channel, code] as slot, code, lane. One for all channels fills one slot."""
    lanes = config.requant_lanes
    whole = np.resize(tables, (aligned(len(tables), lanes), CODES))
    return whole.reshape(-1, lanes, CODES).transpose(0, 2, 1).tobytes()
