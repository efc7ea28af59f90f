"""Copies become addresses where that gives the same codes, and the rest get faster."""

import numpy as np
import pytest

from support.graphs import (
    chain,
    constant,
    conv,
    make,
    on_rtl,
    pool,
    program_of,
    random_codes,
    tensor,
)
from zeropoint import api
from zeropoint.compiler.estimate import estimate_cycles
from zeropoint.model import movement
from zeropoint.model import operators as ops
from zeropoint.model.graph import Graph

X = tensor((1, 6, 5, 8), 0.1, 3)


def like(source, shape):
    return tensor(shape, source.scale, source.zero_point)


def pad(source, value=3):
    _, height, width, channels = source.shape
    output = like(source, (1, height + 3, width + 1, channels))
    return make(movement.Pad, source, output, margins=((0, 0), (1, 2), (0, 1), (0, 0)), value=value)


def crop(source, axis, kept):
    indices = movement.along_axis(source.shape, axis, kept)
    return make(movement.Slice, source, like(source, map(len, indices)), indices=indices)


def transpose(source, axes):
    output = like(source, (source.shape[axis] for axis in axes))
    return make(movement.Transpose, source, output, axes=axes)


def convolve(source, channels=8, kernel=3, **fields):
    weights = random_codes((channels, kernel, kernel, source.shape[3]), seed=channels).clip(-127)
    return conv(source, constant(weights, 0.002, 5), 0.1, 3, **fields)


def folded(graph):
    """The layers without beats, once the RTL has given golden's values."""
    on_rtl(graph, *(random_codes(t.shape, seed=n) for n, t in enumerate(graph.inputs)))
    schedule = program_of(graph).schedule
    return [index for index in range(len(graph.layers)) if not schedule.shows(index)]


def speedup(graph):
    assert not folded(graph)
    plain = program_of(graph, passes=())
    return estimate_cycles(plain) / estimate_cycles(program_of(graph))


def test_a_chain_of_moves_becomes_the_next_window():
    padded = pad(X)
    rows = crop(padded.output, 1, range(7))
    swapped = transpose(rows.output, (0, 2, 1, 3))
    graph = chain(padded, rows, swapped, convolve(swapped.output, same=True))
    assert folded(graph) == [0, 1, 2]
    result = api.simulate(program_of(graph))
    assert [layer.cycles for layer in result.layers[:3]] == [0, 0, 0]
    assert 0 < result.layers[3].cycles <= result.cycles[0]


@pytest.mark.parametrize(("same", "gone"), [(False, [0]), (True, [])])
def test_a_window_has_only_one_kind_of_padding(same, gone):
    padded = pad(X, 50)
    assert folded(chain(padded, pool(padded.output, 3, 1, same))) == gone


def test_a_dot_product_is_padded_only_with_the_zero_point():
    padded = pad(tensor((1, 6, 5, 3), 0.1, 3), 50)
    assert folded(chain(padded, convolve(padded.output))) == []


def test_a_copy_stays_if_it_is_an_output_or_has_a_relu():
    padded = pad(X)
    last = convolve(padded.output)
    assert folded(Graph((X,), (padded.output, last.output), (padded, last))) == []
    relu = make(ops.Requantize, padded.output, like(X, padded.output.shape), activation=ops.RELU)
    assert folded(chain(padded, relu, convolve(relu.output))) == []


@pytest.mark.parametrize("axis", [1, 2, 3])
def test_branches_write_into_their_concatenation(axis):
    first = convolve(X)
    second = convolve(first.output, 5 if axis == 3 else 8, 1)
    shape = np.concatenate([np.zeros(op.output.shape) for op in (first, second)], axis).shape
    joined = make(
        movement.Concatenate, first.output, like(X, shape), others=(second.output,), axis=axis
    )
    assert folded(chain(first, second, joined)) == [2]
    assert folded(chain(first, second, joined, convolve(joined.output))) == [2]


@pytest.mark.parametrize("kind", [ops.Add, ops.Multiply])
@pytest.mark.parametrize(("shape", "is_first"), [((), False), ((3,), False), ((3,), True)])
def test_a_constant_is_not_repeated(kind, shape, is_first):
    x, other = tensor((1, 40, 40, 3), 0.1, 3), constant(random_codes(shape), 0.02, -9)
    first, second = (other, x) if is_first else (x, other)
    assert speedup(chain(make(kind, first, tensor(x.shape, 0.2, 1), second=second))) > 1.4


def test_a_computed_vector_is_read_again_for_each_pixel():
    x = tensor((1, 32, 32, 24), 0.1, 3)
    gates = tensor((1, 1, 1, 24), 1 / 256, -128)
    assert speedup(chain(make(ops.Multiply, x, like(x, x.shape), second=gates))) > 1.3


def test_planes_become_pixels_and_channels_are_thinned_several_at_a_time():
    assert speedup(chain(transpose(tensor((1, 3, 40, 40), 0.1, 3), (0, 2, 3, 1)))) > 1.8
    assert speedup(chain(crop(tensor((1, 10, 10, 48), 0.1, 3), 3, range(1, 48, 2)))) > 3
