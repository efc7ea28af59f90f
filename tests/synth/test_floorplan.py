"""Blocks that many wires join get sites side by side."""

from collections import Counter
from itertools import count, pairwise

import numpy as np
import pytest

from zeropoint.synth.floorplan import conductances, fix_blocks
from zeropoint.synth.routing import needs_floorplan
from zeropoint.synth.targets import TARGETS, Resources, Site

PART = TARGETS["ecp5-85f"]


def cell(kind, *bits):
    return {"type": kind, "attributes": {}, "connections": {"A": [*bits, "0"]}}


def test_wires_count_through_the_logic_between_two_blocks():
    blocks = [cell("DSP", 1, 2), cell("DSP", 3, 4, 5), cell("DSP", 5)]
    logic = [cell("LUT", 1, 3), cell("LUT", 2, 4), cell("LUT", 9)]
    expected = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]])  # two paths of two wires count as one
    assert conductances(blocks, logic) == pytest.approx(expected, abs=1e-4)


def test_a_chain_of_blocks_is_laid_out_in_its_order_on_sites_of_their_kinds():
    bits, blocks, logic = count(2), [cell("DSP" if n % 2 else "RAM") for n in range(8)], []
    for pair in pairwise(blocks):
        logic.append(cell("LUT", *(ends := (next(bits), next(bits)))))
        for block, end in zip(pair, ends, strict=True):
            block["connections"]["A"].append(end)
    sites = [Site("DSP" if x % 2 else "RAM", x, 0, "B") for x in range(9)]
    fix_blocks({"cells": dict(enumerate(blocks + logic))}, sites)
    places = [block["attributes"]["BEL"] for block in blocks]
    assert places in ([f"X{x}/Y0/B" for x in order] for order in (range(8), range(8, 0, -1)))
    assert not any(each["attributes"] for each in logic)


def test_only_a_large_part_that_is_crowded_gets_a_floorplan():
    assert Counter(site.cell for site in set(PART.sites)) == {"MULT18X18D": 156, "DP16KD": 208}
    planned = [needs_floorplan(PART, Resources(0, 0, dsps, 0)) for dsps in (80, 104, 152)]
    assert planned == [False, True, True]
    assert not needs_floorplan(TARGETS["ecp5-25f"], Resources(0, 0, 28, 0))
