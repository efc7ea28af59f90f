"""Layers at and beyond each on-chip limit, on the `small` core."""

import numpy as np
import pytest

from support.graphs import (
    chain,
    constant,
    conv,
    dense,
    make,
    on_rtl,
    pool,
    program_of,
    random_codes,
    tensor,
)
from zeropoint.isa.commands import Region
from zeropoint.isa.config import SMALL
from zeropoint.model import movement
from zeropoint.model import operators as ops
from zeropoint.model.window import Slide, Window


def weights(*shape):
    return constant(random_codes(shape, seed=1), np.linspace(0.5, 1, shape[0]))


def conv_of(shape, channels, kernel, groups=1, **fields):
    depth = shape[3] // groups
    scale = 100 * kernel * depth**0.5
    return conv(
        tensor(shape, 1, -7),
        weights(channels, kernel, kernel, depth),
        scale,
        3,
        groups=groups,
        **fields,
    )


def pooled(first, same=False):
    return chain(first, pool(first.output, same=same))


def far_padding():
    window = Window(Slide(3, 1, 40, 90, 90), Slide(1, 1, 1, 3, 0))
    source = tensor((1, 6, 4, 5), 1, 9)
    return chain(
        make(
            ops.Conv,
            source,
            tensor((1, 106, 7, 4), 300),
            weights=weights(4, 3, 1, 5),
            window=window,
        )
    )


def residual():
    first = conv_of((1, 60, 50, 3), 12, 3, same=True)
    second = conv(first.output, weights(12, 1, 1, 12), first.output.scale * 200)
    return chain(
        first,
        second,
        make(
            ops.Add,
            second.output,
            tensor(second.output.shape, second.output.scale),
            second=first.output,
        ),
    )


def five_axis_transpose():
    return chain(
        make(
            movement.Transpose,
            tensor((3, 4, 5, 30, 31)),
            tensor((31, 5, 3, 30, 4)),
            axes=(4, 2, 0, 3, 1),
        )
    )


GRAPHS = {
    "input larger than the chip": lambda: chain(
        conv_of((1, 90, 101, 5), 6, 3, same=True, stride=2)
    ),
    "one row larger than the chip": lambda: chain(conv_of((1, 3, 3000, 13), 3, 3, same=True)),
    "row wider than the pool": lambda: pooled(
        conv_of((1, 5, 2 * SMALL.pool_columns + 3, 2), 5, 3, same=True), same=True
    ),
    "odd tiles before the pool": lambda: pooled(conv_of((1, 71, 67, 9), 7, 3, same=True)),
    "more channels than records": lambda: chain(
        conv_of((1, 2, 2, 3), 2 * SMALL.channel_records + 5, 1)
    ),
    "weights larger than their buffer": lambda: chain(conv_of((1, 4, 4, 64), 70, 3, same=True)),
    "one sum larger than the buffer": lambda: chain(
        dense(tensor((2, 9001)), weights(5, 9001), 10_000)
    ),
    "a cut sum before a pool": lambda: pooled(conv_of((1, 3, 3, 600), 5, 3, same=True), same=True),
    "wide depthwise": lambda: chain(conv_of((1, 9, 9, 700), 700, 3, groups=700, same=True)),
    "a mean of more than the chip": lambda: chain(
        make(ops.Mean, tensor((1, 100, 90, 9)), tensor((1, 9), 0.02), axes=(1, 2))
    ),
    "a maximum of more than the chip": lambda: chain(pool(tensor((1, 80, 80, 9)), 80, 1)),
    "more elements than a count": lambda: chain(
        make(ops.Requantize, tensor((70_001,)), tensor((70_001,), 1.5))
    ),
    "tiles that are all padding": far_padding,
    "a branch that waits": residual,
    "more axes than loops": five_axis_transpose,
}


@pytest.mark.parametrize("build", GRAPHS.values(), ids=GRAPHS)
def test_tiled_layers_equal_golden_at_every_stage(build):
    graph = build()
    (output,) = on_rtl(graph, random_codes(graph.inputs[0].shape), config=SMALL).outputs
    assert len(np.unique(output)) > 1 or isinstance(graph.operators[0], ops.MaxPool)


def test_only_a_tensor_that_does_not_fit_and_is_needed_whole_leaves_the_chip():
    first = conv_of((1, 60, 50, 3), 12, 3, same=True)
    graph = chain(first, make(ops.Mean, first.output, tensor((1, 12), 100), axes=(1, 2)))
    assert program_of(graph, config=SMALL).region_sizes[Region.SCRATCH] == 36_000
    assert program_of(graph).region_sizes[Region.SCRATCH] == 0
    assert program_of(residual(), config=SMALL).region_sizes[Region.SCRATCH] == 0
