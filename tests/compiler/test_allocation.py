"""Addresses for tensors."""

from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from support.graphs import tensor
from zeropoint.compiler.schedule.allocation import Staging, first_fit, largest_first

MEMORY, STAGING = 4096, 1024


def layers(sizes, skips):
    """Step n reads tensor n and writes the next. A skip keeps a tensor alive for longer."""
    tensors = [tensor((size,)) for size in sizes]
    lives = {
        own: range(max(n - 1, 0), min(n + 1 + skip, len(sizes) - 1))
        for n, (own, skip) in enumerate(zip(tensors, skips, strict=False))
    }
    return lives, [Staging(set(tensors[n : n + 2]), STAGING) for n in range(len(sizes) - 1)]


def test_the_largest_first_fits_what_first_fit_leaves_out():
    lives, stagings = layers([512, 512, 2560, 512], [0] * 4)
    assert len(first_fit(lives, MEMORY - STAGING)) == 3
    assert len(largest_first(lives, stagings, MEMORY)) == 4


@given(
    st.lists(st.integers(1, MEMORY), min_size=2, max_size=12),
    st.lists(st.integers(0, 3), min_size=12, max_size=12),
)
def test_no_byte_has_two_uses_at_one_step(sizes, skips):
    lives, stagings = layers(sizes, skips)
    for blocks in (first_fit(lives, MEMORY - STAGING), largest_first(lives, stagings, MEMORY)):
        assert all(len(block) == own.nbytes for own, block in blocks.items())
        for step, staging in enumerate(stagings):
            used = [block for own, block in blocks.items() if step in lives[own]]
            used.append(range(MEMORY - STAGING * bool(staging.tensors - set(blocks)), 2 * MEMORY))
            assert all(a.stop <= b.start or b.stop <= a.start for a, b in combinations(used, 2))
