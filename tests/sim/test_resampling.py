"""Resizing, transposed convolution and gathering on the RTL: their values and their cycles."""

from dataclasses import replace

import numpy as np
import pytest

from support.graphs import chain, constant, flat, make, program_of, random_codes, shaped, tensor
from zeropoint.compiler.lowering.layers import CompileError
from zeropoint.compiler.lowering.resize.digits import TOTAL, passes_down
from zeropoint.golden.network import infer
from zeropoint.golden.rules import missing_rules
from zeropoint.isa.config import BASE, SMALL
from zeropoint.model import operators as ops
from zeropoint.model.gather import Gather, mirroring, picked_shape
from zeropoint.model.match import Match
from zeropoint.model.model import Model
from zeropoint.model.resampling import Bilinear, TransposedConv
from zeropoint.model.window import Slide, Window
from zeropoint.regress.generator import Style, resampling_network
from zeropoint.sim.device import open_device
from zeropoint.sim.simulate import simulate

MICRO, LITERT = Match.TFLITE_MICRO, Match.LITERT


def run(graph, values, match=MICRO, config=BASE, **options):
    """The RTL's output and its cycles, once every stage has been found equal to golden's."""
    inputs = shaped(graph, values)
    with open_device(config) as device:
        result = simulate(program_of(graph, match, config, **options), [inputs], device)
    assert result.first_mismatch is None
    np.testing.assert_array_equal(result.inferences[0][0], infer(graph, inputs, match).outputs[0])
    return result.inferences[0][0], result.cycles[0]


def like(x, shape):
    return replace(x, name=f"{x.name}'", shape=tuple(shape))


def gather(x, picks):
    return make(Gather, x, like(x, picked_shape(x.shape, picks)), picks=picks)


def nearest(x, *sizes):
    axes = enumerate(sizes, 1)
    return gather(x, {axis: np.arange(size) * x.shape[axis] // size for axis, size in axes})


def bilinear(x, *sizes, corners=False):
    output = like(x, (x.shape[0], *sizes, x.shape[3]))
    return make(
        Bilinear, x, output, sizes=sizes, aligns_corners=corners, centres_pixels=not corners
    )


def transposed(x, weights, stride, before=0, scale=1.0):
    sizes = x.shape[1] * stride, x.shape[2] * stride
    window = Window(*(Slide(taps, stride, before=before) for taps in weights.shape[1:3]))
    output = tensor((x.shape[0], *sizes, weights.shape[0]), scale)
    return make(TransposedConv, x, output, weights=weights, window=window, sizes=sizes)


@pytest.mark.parametrize(
    ("mode", "padded"),
    [
        ("reflect", [3, 2, 1, 2, 3, 2]),
        ("symmetric", [2, 1, 1, 2, 3, 3]),
        ("edge", [1, 1, 1, 2, 3, 3]),
        ("wrap", [2, 3, 1, 2, 3, 1]),
    ],
)
def test_padding_with_the_tensors_own_values(mode, padded):
    x = tensor((3,))
    assert flat(run(chain(gather(x, mirroring(x, [(2, 1)], mode))), [1, 2, 3])[0]) == padded


@pytest.mark.parametrize(
    ("match", "codes"),
    [
        (MICRO, [-2, -2, -1, 1, 2, 2]),
        (LITERT, [-2, -1, 0, 1, 2, 2]),
        (Match.EXACT, [-2, -2, 0, 0, 2, 2]),
    ],
)
def test_each_rule_rounds_a_resizes_ties_in_its_own_way(match, codes):
    """The true values are -2, -1.5, -0.5, 0.5, 1.5 and 2."""
    assert flat(run(chain(bilinear(tensor((1, 1, 3, 1)), 1, 6)), [-2, 0, 2], match)[0]) == codes


def test_a_transposed_convolution_adds_overlapping_products():
    weights = constant(np.reshape([1, 2, 3, 0, 0, 0], (1, 2, 3, 1)))
    result, _ = run(chain(transposed(tensor((1, 1, 2, 1), zero_point=5), weights, 2)), [6, 15])
    assert flat(result) == [1, 2, 3 + 10, 20, 0, 0, 0, 0]


@pytest.mark.parametrize("match", [MICRO, LITERT, Match.ONNXRUNTIME])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("sizes", [(7, 11), (4, 64), (32, 5)], ids=str)
def test_long_weights_are_exact_for_extreme_codes_and_at_ties(match, dtype, sizes):
    """16 channels have each pattern of the lowest and the highest code. Small codes make ties."""
    x, middle = tensor((1, 2, 2, 40), 0.1, 3, dtype), 128 * (dtype == np.uint8)
    patterns = (np.arange(16) >> np.arange(4)[:, None] & 1) * 255 - 128
    small = np.random.default_rng(0).integers(-9, 9, (4, 24))
    for corners in (False, True):
        run(
            chain(bilinear(x, *sizes, corners=corners)),
            np.hstack([patterns, small]) + middle,
            match,
        )


@pytest.mark.parametrize("needs_sign", [False, True])
def test_the_passes_down_give_the_rounded_sum_at_every_share(needs_sign):
    """Pairs of sums across: the extremes of each plane, and ties near zero between far codes."""
    ends = [-(2**18), 127 * 2**11, -(2**18) + 4095, 126 * 2**11, -1, 0, 31, 4064]
    extremes = np.array([np.repeat(ends, len(ends)), np.tile(ends, len(ends))])
    near = np.arange(-(2**18), 127 * 2**11, 997)
    for share in range(TOTAL):
        weights = np.array([[TOTAL - share], [share]])
        ties = [
            np.array([near, (half - weights.min() * near) // weights.max()])
            for half in (-(2**21), 2**21)
        ]
        sums = np.hstack([extremes, *(tie[:: 1 if share > TOTAL // 2 else -1] for tie in ties)])
        planes = np.stack([sums * 0, sums >> 12, sums >> 5 & 127, sums & 31], 1)
        for each in passes_down(share, needs_sign):
            assert abs(each.weights).max() <= 255
            result = (each.bias + np.einsum("rp,rpn->n", each.weights, planes)) >> each.shift
            assert -128 <= result.min() <= result.max() <= 127
            planes[each.row, 0] = result
        total = (weights * sums).sum(0)
        np.testing.assert_array_equal(result, (total + 2**21 - needs_sign * (total < 0)) >> 22)


def test_long_weights_over_several_blocks_and_images():
    x = tensor((2, 13, 11, 21), zero_point=9)
    run(chain(bilinear(x, 15, 27, corners=True)), random_codes(x.shape), config=SMALL)


@pytest.mark.parametrize("channels", [1, 2, 3, 5, 8])
def test_few_channels_in_blocks_of_pixels(channels):
    x = tensor((2, 20, 26, channels), zero_point=-7)
    weights = constant(random_codes((1, 3, 5, channels)).clip(-127))
    flipped = {1: np.arange(20)[::-1], 2: np.arange(26)[::-1]}
    layers = [bilinear(x, 40, 104), bilinear(x, 10, 13), nearest(x, 31, 65), gather(x, flipped)]
    layers += [transposed(x, weights, stride, 1, 500) for stride in (1, 2)]
    for layer in layers:
        run(chain(layer), random_codes(x.shape))


def test_a_resize_behind_a_host_operator_runs_in_the_core():
    x = tensor((1, 2, 2, 3))
    shares = make(ops.Softmax, x, tensor(x.shape, 1 / 256, -128))
    graph = chain(shares, nearest(shares.output, 4, 4))
    assert graph.host_operators == [shares]
    run(graph, random_codes(x.shape))


def test_a_rule_that_lacks_a_resize_refuses_it_by_name():
    graph = chain(bilinear(tensor((1, 5, 5, 1)), 19, 19))
    for match, reason in (
        (Match.EXACT, "16 even steps"),
        (Match.STABLEHLO, "no rule for a bilinear"),
    ):
        with pytest.raises(CompileError, match=reason):
            program_of(graph, match)


@pytest.mark.parametrize("seeds", [range(24), pytest.param(range(24, 200), marks=pytest.mark.ci)])
def test_random_networks_equal_golden(seeds):
    for seed in seeds:
        print("seed", seed)
        network = resampling_network(seed, Style(None, (np.int8, np.uint8)[seed % 2], False))
        match = (MICRO, LITERT, Match.ONNXRUNTIME, Match.EXACT)[seed // 2 % 4]
        if not missing_rules(Model("m", "random", b"", network.graph), match):
            run(network.graph, *network.inputs, match, SMALL if seed % 3 else BASE)


@pytest.mark.parametrize(
    "layer",
    [
        lambda x: nearest(x, 61, 50),
        lambda x: bilinear(x, 60, 60),
        lambda x: bilinear(x, 13, 11),
        lambda x: transposed(x, constant(random_codes((5, 3, 3, 40)).clip(-127)), 2, scale=2000),
    ],
    ids=["nearest", "bilinear", "long weights", "transposed"],
)
def test_tensors_that_do_not_fit_on_chip(layer):
    x = tensor((1, 30, 30, 40), zero_point=-7)
    run(chain(layer(x)), random_codes(x.shape), config=SMALL)


def cycles_on_chip(layer, shape, config):
    """Of the layer alone: a network with it, less that network's two ends around a tiny slice."""

    def between_ends(middle):
        x = tensor(shape)
        first = make(ops.Requantize, x, tensor(shape, 2.0))
        operators = [first, *middle(first.output)]
        corner = dict.fromkeys((1, 2), np.zeros(1, int))
        graph = chain(*operators, gather(operators[-1].output, corner))
        # With its optional passes, the compiler would leave out what the slice does not read.
        cycles = run(graph, random_codes(shape), config=config, passes=())[1]
        return operators[-1], cycles

    (operator, total), (_, ends) = between_ends(lambda x: [layer(x)]), between_ends(lambda x: [])
    print(f"{total - ends} cycles, {operator.output.size} elements, {operator.macs} MACs")
    return operator, total - ends


@pytest.mark.parametrize("config", [SMALL, BASE], ids=lambda config: config.name)
@pytest.mark.parametrize(
    ("resize", "shape", "sizes"),
    [
        (nearest, (1, 3, 4, 32), (12, 16)),
        (nearest, (1, 12, 12, 16), (24, 24)),
        (nearest, (1, 13, 13, 16), (20, 29)),
        (nearest, (1, 32, 32, 3), (64, 64)),
        (nearest, (1, 32, 32, 1), (64, 64)),
        (bilinear, (1, 32, 32, 1), (64, 64)),
        (bilinear, (1, 32, 32, 3), (64, 64)),
        (bilinear, (1, 16, 16, 8), (32, 32)),
        (bilinear, (1, 6, 6, 64), (12, 12)),
        (bilinear, (1, 12, 12, 24), (24, 24)),
        (bilinear, (1, 6, 6, 32), (24, 24)),
    ],
)
def test_a_resize_takes_at_most_twice_the_requantizers_time(resize, shape, sizes, config):
    operator, cycles = cycles_on_chip(lambda x: resize(x, *sizes), shape, config)
    assert 1 <= cycles / (operator.output.size / config.requant_lanes) <= 2


@pytest.mark.parametrize("config", [SMALL, BASE], ids=lambda config: config.name)
@pytest.mark.parametrize(
    ("depth", "channels", "taps", "stride"),
    [(32, 16, 2, 2), (16, 16, 3, 2), (16, 8, 4, 2), (16, 3, 4, 2), (16, 8, 5, 3)],
)
def test_a_transposed_convolution_takes_at_most_twice_the_arrays_time(
    depth, channels, taps, stride, config
):
    weights = constant(random_codes((channels, taps, taps, depth)).clip(-127))
    operator, cycles = cycles_on_chip(
        lambda x: transposed(x, weights, stride, (taps - stride) // 2, 2000),
        (1, 12, 12, depth),
        config,
    )
    assert operator.macs <= 12 * 12 * weights.size
    assert cycles <= 2 * operator.macs / config.macs
