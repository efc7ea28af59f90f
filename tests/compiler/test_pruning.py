"""Channels that are constant or unread are dropped, and no others."""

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
from zeropoint.model import operators as ops
from zeropoint.model.formulas import Formula
from zeropoint.model.functions import Function, curve_term
from zeropoint.model.graph import Graph
from zeropoint.model.match import Match

X = tensor((1, 4, 4, 2))
CODES = random_codes(X.shape)


def biases(*values):
    return constant(values, None, dtype=np.int32)


def pointwise(source, rows, *bias, **fields):
    weights = constant(np.array(rows)[:, None, None, :], 1 / 4)
    return conv(source, weights, bias=biases(*bias) if bias else None, **fields)


def dropped(graph, match=Match.TFLITE_MICRO):
    """For each layer that lacks channels: the constant ones, and the unread ones."""
    found = program_of(graph, match).schedule.dropped
    return {own.layer: (own.constant, own.unread) for own in found if own.count}


def test_a_channel_without_weights_goes_into_the_next_bias():
    first = pointwise(X, [[1, 2], [0, 0], [2, -1]], 0, 40, 0)
    graph = chain(first, pointwise(first.output, [[0, 3, 1], [1, -2, 0]], 5, 0))
    assert dropped(graph) == {0: ((1,), ())}
    golden = on_rtl(graph, np.zeros(X.shape))
    assert golden.layers[1].acc[0, 0, 0].tolist() == [5 + 3 * 10, -2 * 10]


@pytest.mark.parametrize("match", [Match.TFLITE_MICRO, Match.EXACT])
def test_a_channel_that_one_input_lifts_over_the_relus_bound_stays(match):
    # The greatest sum of products is 127 + 128. A sum of 0 gives code 0, and one of 3 gives 1.
    first = pointwise(X, [[1, -1], [1, -1], [1, 1]], -255, -252, 0, activation=ops.RELU)
    graph = chain(first, pointwise(first.output, [[100, 100, 1]]))
    assert dropped(graph, match) == {0: ((0,), ())}
    golden = on_rtl(graph, np.broadcast_to([127, -128], X.shape), match=match)
    assert golden.layers[0].pool[0, 0, 0].tolist() == [0, 1, 0]


def test_a_sum_that_can_wrap_is_not_constant():
    first = pointwise(X, [[1, 1], [1, 1], [1, 1]], 2**31 - 100, 2**30, 0)
    graph = chain(first, pointwise(first.output, [[1, 1, 1]]))
    assert dropped(graph) == {0: ((1,), ())}
    golden = on_rtl(graph, np.repeat([49, 50], X.size // 2))
    assert set(golden.layers[0].pool[..., 0].ravel()) == {-128, 127}


@pytest.mark.parametrize(("same", "gone"), [(False, (1, 2)), (True, (2,))])
def test_beside_padding_only_the_zero_point_is_constant(same, gone):
    first = pointwise(X, [[1, 2], [0, 0], [0, 0]], 0, 40, 0, zero_point=-7)
    graph = chain(first, conv(first.output, constant(np.ones((2, 3, 3, 3)), 0.1), same=same))
    assert dropped(graph) == {0: (gone, ())}
    on_rtl(graph, CODES)


def test_a_constant_passes_through_a_depthwise_layer_a_pool_and_a_table():
    first = pointwise(X, [[1, 2], [0, 0], [2, 1]], 0, -40, 0)
    each = conv(first.output, constant(np.ones((3, 2, 2, 1)), 0.25), groups=3)
    pooled = pool(each.output, 2, 1, kind=ops.AveragePool)
    curve = make(
        Function, pooled.output, tensor((1, 2, 2, 3)), term=curve_term(Formula.LEAKY_RELU, 0.5)
    )
    graph = chain(first, each, pooled, curve, dense(curve.output, constant(np.ones((2, 12)), 0.1)))
    assert dropped(graph) == dict.fromkeys(range(4), ((1,), ()))
    on_rtl(graph, CODES)


def test_a_channel_that_only_an_unread_one_reads_is_unread():
    first = pointwise(X, [[1, 2], [2, 1], [1, -1]])
    second = pointwise(first.output, [[1, 0, 1], [0, 1, 0]])
    graph = chain(first, second, pointwise(second.output, [[1, 0]]))
    assert dropped(graph) == {0: ((), (1,)), 1: ((), (1,))}
    on_rtl(graph, CODES)


def test_an_output_keeps_every_channel_and_a_layer_at_least_one():
    first = pointwise(X, [[0, 0], [0, 0], [0, 0]], 4, 8, 12)
    second = pointwise(first.output, [[1, 1, 2]])
    assert dropped(Graph((X,), (first.output, second.output), (first, second))) == {}
    assert dropped(chain(first, second)) == {0: ((1, 2), ())}
    assert (on_rtl(chain(first, second), CODES).layers[1].acc == 1 + 2 + 2 * 3).all()


def test_keep_channels_computes_them_all():
    first = pointwise(X, [[1, 2], [0, 0]])
    graph = chain(first, pointwise(first.output, [[1, 1]]))
    schedule = program_of(graph, keep_channels=True).schedule
    nests = [nest for nest in schedule.stages["acc"] if nest.layer == 0]
    shown = {element for nest in nests for element in nest.elements(schedule.lanes).ravel()}
    assert shown >= set(range(first.output.size))
    assert not schedule.dropped
