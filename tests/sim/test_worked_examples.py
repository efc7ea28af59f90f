"""Small cases whose answers can be checked on paper, in golden and on the RTL."""

import numpy as np
import pytest

from support.graphs import chain, constant, conv, dense, flat, make, on_rtl, pool, tensor
from zeropoint import api, golden
from zeropoint.golden.host import dequantize, quantize
from zeropoint.model import operators as ops
from zeropoint.model.match import Match


def quarters(shape):
    return tensor(shape, 0.25, 128, np.uint8)


def exact(graph, values):
    return on_rtl(graph, values, match=Match.EXACT).layers


def test_codes_are_centred_before_they_are_multiplied():
    (layer,) = exact(
        chain(dense(quarters((1, 2)), constant([[3, -2]], 0.5), 0.25, 128)), [130, 126]
    )
    assert (flat(layer.acc), flat(layer.requant)) == ([10], [133])


def test_each_channel_has_its_own_weight_scale():
    operator = dense(quarters((1, 2)), constant([[3, -2], [3, -2]], [0.5, 0.25]), 0.125, 128)
    (layer,) = exact(chain(operator), [130, 126])
    assert flat(layer.acc) == [10, 10]
    assert flat(dequantize(layer.requant, operator.output)) == [1.25, 0.625]


def test_ties_go_to_the_even_code():
    coded = quarters((2,))
    codes = quantize(np.array([0.625, 0.375], np.float32), coded, Match.EXACT)
    assert flat(codes) == [130, 130]
    assert flat(golden.quantize([0.625, 0.375], 0.25, 128)) == [130, 130]
    assert dequantize(codes, coded)[0] - 0.625 == -0.125
    eighths = tensor((2,), 0.125, 128, np.uint8)
    (layer,) = exact(chain(make(ops.Requantize, eighths, coded)), [133, 131])
    assert flat(layer.requant) == [130, 130]


def test_padding_is_the_zero_point_and_not_code_0():
    ones = constant(np.ones((1, 3, 3, 1)))
    (layer,) = exact(chain(conv(quarters((1, 1, 1, 1)), ones, 0.25, 128, same=True)), [128])
    assert (flat(layer.acc), flat(layer.requant)) == ([0], [128])
    assert dequantize(np.zeros(1, np.uint8), quarters((1,))) == -32


def test_the_four_stages_of_one_fused_layer():
    first = conv(tensor((1, 2, 2, 1)), constant([[[[1]]]]), 2.0, activation=ops.RELU)
    (layer,) = exact(chain(first, pool(first.output)), [-2, 4, 6, -8])
    assert [flat(values) for values in vars(layer).values()] == [
        [-2, 4, 6, -8],
        [-1, 2, 3, -4],
        [0, 2, 3, 0],
        [3],
    ]


def test_relu_compares_with_the_zero_point():
    first = conv(quarters((1, 2, 2, 1)), constant([[[[1]]]]), 0.25, 128, activation=ops.RELU)
    (layer,) = exact(chain(first, pool(first.output)), [126, 132, 134, 120])
    assert (flat(layer.relu), flat(layer.pool)) == ([128, 132, 134, 128], [134])


def test_a_pool_of_negative_codes_stays_negative():
    (layer,) = exact(chain(pool(tensor((1, 2, 2, 1)))), [-8, -5, -3, -6])
    assert flat(layer.pool) == [-3]


@pytest.mark.parametrize(("side", "expected"), [(4, [5, 7, 13, 15]), (3, [4])])
def test_a_pool_drops_an_incomplete_row_and_column(side, expected):
    (layer,) = exact(chain(pool(quarters((1, side, side, 1)))), range(side * side))
    assert flat(layer.pool) == expected


@pytest.mark.parametrize(
    ("match", "expected"),
    [
        (Match.TFLITE_MICRO, [-3, -2, -1, 0, 1, 1, 2, 2, 3]),
        (Match.LITERT, [-2, -2, 0, 0, 0, 0, 1, 2, 2]),
        (Match.ONNXRUNTIME, [-2, -2, 0, 0, 0, 0, 1, 2, 2]),
        (Match.EXACT, [-2, -2, 0, 0, 0, 0, 1, 2, 2]),
        # The zero point, 1, is added before the rounding, so the other ties are even.
        (Match.STABLEHLO, [-3, -1, -1, 0, 0, 1, 1, 1, 3]),
    ],
)
def test_runtimes_round_quarters_differently(match, expected):
    graph = chain(dense(tensor((9, 1)), constant([[1]]), 4.0, 1))
    assert (
        flat(on_rtl(graph, [-10, -6, -2, -1, 1, 2, 5, 6, 10], match=match).outputs[0] - 1)
        == expected
    )


@pytest.mark.parametrize(("values", "average"), [([1, 1, 0, 0], 1), ([-1, -1, 0, 0], -1)])
def test_tflite_averages_round_away_from_zero(values, average):
    graph = chain(pool(tensor((1, 2, 2, 1)), kind=ops.AveragePool))
    assert flat(on_rtl(graph, values).outputs[0]) == [average]


def test_exact_finds_the_ties_of_a_ratio_that_is_no_binary_fraction():
    graph = chain(dense(tensor((6, 1)), constant([[1]]), 6.0))
    assert flat(on_rtl(graph, [3, 9, 15, -3, -9, -15], match=Match.EXACT).outputs[0]) == [
        0,
        2,
        2,
        0,
        -2,
        -2,
    ]


@pytest.mark.parametrize(
    ("given", "scale", "moved"),
    [((-10, 5), 12.8, (-10, 9.921875)), ((-10, 10), 12.7, (-10.07874, 10))],
)
def test_tensorflow_keeps_one_end_of_a_range_and_moves_the_other(given, scale, moved):
    grid = golden.quantization_range(*given)
    assert (grid.scale, grid.minimum, grid.maximum) == pytest.approx((scale, *moved), rel=1e-6)
    clamped = golden.quantize_and_dequantize([-99, 99], *given, range_given=True)
    assert flat(clamped) == pytest.approx(moved, rel=1e-6)


@pytest.mark.parametrize(("mode", "expected"), [("HALF_UP", [8, -7]), ("HALF_TO_EVEN", [8, -8])])
def test_tensorflows_round_modes(mode, expected):
    values = golden.quantize_and_dequantize(
        [7.5, -7.5], -128, 127, range_given=True, round_mode=mode
    )
    assert flat(values) == expected


def test_tensorflows_add_rounds_each_operand_upward_and_stablehlos_to_even():
    first, second = np.array([[1, 3, -1, -3, 5], [1, 0, -1, 0, 0]], np.int8)
    arguments = first, second, 1.0, 0, 1.0, 0, 2.0, 0
    assert flat(golden.uniform_quantized_add(*arguments)) == [2, 2, 0, -1, 3]
    assert flat(api.simulate_uniform_quantized_add(*arguments).outputs[0]) == [2, 2, 0, -1, 3]
    graph = chain(make(ops.Add, tensor((5,)), tensor((5,), 2.0), second=tensor((5,))))
    assert flat(on_rtl(graph, first, second, match=Match.STABLEHLO).outputs[0]) == [0, 2, 0, -2, 2]


def test_pairs_of_products_do_not_saturate_at_16_bits():
    graph = chain(dense(tensor((1, 2), 1.0, -128), constant([[127, 127]]), 1024.0))
    assert flat(on_rtl(graph, [127, 127], match=Match.ONNXRUNTIME).outputs[0]) == [63]
