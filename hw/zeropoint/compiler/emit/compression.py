"""The packed forms of weights and records, which docs/formats.md describes."""

import numpy as np

from zeropoint.isa.commands import RECORD
from zeropoint.isa.config import PACKED_BLOCK
from zeropoint.model.tensor import Array

_PLANES = 8
_BIAS_BYTES = RECORD.fields["bias"].width // 8
_WIDTHS = np.array([magnitude.bit_length() + 1 for magnitude in range(128)], np.uint8)


def bit_planes(first: bytes, second: bytes, count: int) -> bytes:
    """The two halves of the weight buffer's words, with each block as narrow as its weights.

    They go in `count` streams: one for each byte of the bus.
    """
    halves = [
        np.frombuffer(half, np.int8).reshape(-1, count, PACKED_BLOCK) for half in (first, second)
    ]
    blocks = np.ascontiguousarray(np.stack(halves).transpose(2, 1, 0, 3))  # stream, pair, half
    words = blocks.view("<u8")[..., 0]
    magnitudes = (blocks ^ blocks >> 7).view("<u8")[..., 0]
    for distance in (32, 16, 8):
        magnitudes = magnitudes | magnitudes >> np.uint64(distance)
    widths = _WIDTHS[magnitudes.astype(np.uint8)]

    planes = _transposed(words)[..., None].view(np.uint8).reshape(count, -1, 2 * _PLANES)
    headers = widths[..., :1] | widths[..., 1:] << 4
    used = (np.arange(_PLANES) < widths[..., None]).reshape(planes.shape)
    entries = np.concatenate([headers, planes], 2)
    used = np.concatenate([np.ones(headers.shape, bool), used], 2)
    streams = [stream[kept] for stream, kept in zip(entries, used, strict=True)]
    packed = np.zeros((max(map(len, streams)), count), np.uint8)
    for column, stream in zip(packed.T, streams, strict=True):
        column[: len(stream)] = stream
    return packed.tobytes()


def _transposed(words: Array) -> Array:
    """Bit n of byte k becomes bit k of byte n, by swapping ever larger squares of bits."""
    for distance, mask in ((7, 0xAA00AA00AA00AA), (14, 0xCCCC0000CCCC), (28, 0xF0F0F0F0)):
        moved = (words ^ words >> np.uint64(distance)) & np.uint64(mask)
        words = words ^ moved ^ moved << np.uint64(distance)
    return words


def short_records(records: Array) -> bytes | None:
    """For records that differ only in their biases, which fill whole bus words."""
    if (records[:, _BIAS_BYTES:] != records[0, _BIAS_BYTES:]).any():
        return None
    return bytes(records[0].tobytes() + records[:, :_BIAS_BYTES].tobytes())
