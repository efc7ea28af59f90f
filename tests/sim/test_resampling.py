"""Resizing, transposed convolution and gathering on the RTL: their values and their cycles."""

from dataclasses import replace

import numpy as np
import pytest

from support.graphs import chain, constant, flat, make, program_of, random_codes, shaped, tensor
from zeropoint.compiler.compile import CompileError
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


def run(graph, values, match=MICRO, config=BASE):
    """The RTL's output and its cycles, once every stage has been found equal to golden's."""
    inputs = shaped(graph, values)
    with open_device(config) as device:
        result = simulate(program_of(graph, match, config), [inputs], device)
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
        return operators[-1], run(graph, random_codes(shape), config=config)[1]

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
        (bilinear, (1, 6, 6, 64), (12, 12)),
        (bilinear, (1, 12, 12, 24), (24, 24)),
        (bilinear, (1, 6, 6, 32), (24, 24)),
    ],
)
def test_a_resize_takes_at_most_twice_the_requantizers_time(resize, shape, sizes, config):
    operator, cycles = cycles_on_chip(lambda x: resize(x, *sizes), shape, config)
    assert cycles <= 2 * operator.output.size / config.requant_lanes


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
