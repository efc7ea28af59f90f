"""Addresses for tensors."""

from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from support.graphs import tensor
from zeropoint.compiler.schedule.allocation import first_fit


def test_a_tensor_takes_the_place_of_one_that_is_dead():
    needs = {tensor((size,)): (range(n, n + 2), size) for n, size in enumerate([100, 10, 70, 200])}
    starts = [block.start for block in first_fit(needs, 64).values()]
    assert starts == [0, 128, 0, 128]


@given(st.lists(st.tuples(st.integers(1, 4096), st.integers(0, 9), st.integers(1, 4)), max_size=12))
def test_no_byte_has_two_uses_at_one_step(drawn):
    needs = {tensor((size,)): (range(first, first + n), size) for size, first, n in drawn}
    blocks = first_fit(needs, 4)
    assert all(len(blocks[own]) >= size for own, (_, size) in needs.items())
    for step in range(13):
        used = [block for own, block in blocks.items() if step in needs[own][0]]
        assert all(a.stop <= b.start or b.stop <= a.start for a, b in combinations(used, 2))
