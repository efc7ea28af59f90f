"""Packed constants, read back by the rules of docs/formats.md."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from zeropoint.compiler.emit.compression import bit_planes, short_records
from zeropoint.compiler.emit.packing import pack_records


def unpacked(packed):
    """[half, byte]"""
    halves = [[[] for _ in range(8)] for _ in range(2)]
    for number in range(8):
        stream = iter(packed[number::8])
        for header in stream:
            for half, width in zip(halves, (header & 15, header >> 4), strict=True):
                planes = [next(stream) for _ in range(width)]
                values = [*(1 << bit for bit in range(width - 1)), -(1 << width) // 2][:width]
                bits = np.array([[plane >> n & 1 for plane in planes] for n in range(8)])
                half[number] += [bits @ values] if width else []
    return np.array(halves).transpose(0, 2, 1, 3).reshape(2, -1)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.data(), st.integers(1, 4))
def test_unpacking_gives_back_any_weights(data, words):
    weights = data.draw(arrays(np.int8, (2, 8 * words, 8)))
    weights = weights >> data.draw(arrays(np.int8, (2, 8 * words, 1), elements=st.integers(0, 7)))
    first, second = weights.reshape(2, -1)
    assert (unpacked(bit_planes(first.tobytes(), second.tobytes(), 8)) == [first, second]).all()


def test_a_block_is_as_narrow_as_its_widest_weight():
    for weight, planes in ((0, 1), (-1, 1), (1, 2), (-2, 2), (63, 7), (-65, 8), (-128, 8)):
        half = np.tile(np.int8([0, 0, weight, 0, 0, 0, 0, 0]), 8).tobytes()
        assert len(bit_planes(half, half, 8)) == 8 * (1 + 2 * planes)


def test_records_are_short_only_if_all_but_their_biases_is_equal():
    records = pack_records(bias=[1, -2], multiplier=7, shift=3)
    assert short_records(records) == records[0].tobytes() + np.int32([1, -2]).tobytes()
    assert short_records(pack_records(bias=1, multiplier=7, shift=[3, 4])) is None
