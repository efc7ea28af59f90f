"""Functions, extrema, sums, squared differences and matrix products, on the RTL."""

import subprocess
import sys

import numpy as np
import pytest

from support.graphs import chain, constant, flat, make, on_rtl, program_of, random_codes, tensor
from zeropoint import api
from zeropoint.compiler.numerics.ramps import fit_ramps
from zeropoint.isa.config import BASE, SMALL
from zeropoint.model.arithmetic import MatMul, SquaredDifference, Sum
from zeropoint.model.formulas import Formula
from zeropoint.model.functions import Function, Term, float_constant
from zeropoint.model.match import Match
from zeropoint.model.tensor import all_codes
from zeropoint.regress.generator import Style
from zeropoint.regress.generator.arithmetic import arithmetic_network
from zeropoint.sim.device import open_device
from zeropoint.sim.simulate import simulate

CODES = all_codes(np.dtype(np.int8))


def run(graph, *values, match=Match.TFLITE_MICRO, config=BASE):
    """The RTL's output, once every stage that it shows is golden's."""
    pairs = zip(graph.inputs, values, strict=True)
    inputs = [np.array(value, port.dtype).reshape(port.shape) for port, value in pairs]
    with open_device(config) as device:
        result = simulate(program_of(graph, match, config), [inputs], device)
    assert result.first_mismatch is None
    return result.inferences[0][0]


def prelu(shape, slopes):
    term = Term(Formula.PRELU, (None, constant(slopes, 0.25)))
    return chain(make(Function, tensor(shape, 1, 3), tensor(shape, 1, -2), term=term))


def test_a_prelu_has_a_slope_for_each_channel():
    golden = on_rtl(prelu((2, 3), [1, -2, 8]), [-5, -5, -5, 7, 7, -100])
    assert flat(golden.outputs) == [-4, 2, -18, 2, 2, -128]


@pytest.mark.parametrize("match", list(Match))
def test_a_prelu_on_ties_follows_each_rule(match):
    codes = run(prelu((256, 4), [1, 2, -2, 3]), np.repeat(CODES, 4), match=match)
    to_even = match not in (Match.TFLITE_MICRO, Match.LITERT)
    assert codes[-2, 2] == (0 if to_even else 1)  # -5 times -1/2, less 2


def test_long_channels_that_come_first_get_a_table_each():
    values = random_codes((2, 1024))
    codes = run(prelu((2, 1024), [[0], [4]]), values).astype(int)
    assert flat(codes[0]) == flat(np.maximum(values[0].astype(int) - 3, 0) - 2)
    assert flat(codes[1]) == flat(np.maximum(values[1].astype(int) - 5, -128))


def test_a_normalization_with_gains_of_both_signs():
    scaled = Term(Formula.MULTIPLY, (None, float_constant("gains", [2, -0.3, 0])))
    term = Term(Formula.ADD, (scaled, float_constant("offsets", [1.2, 0, -7])))
    graph = chain(make(Function, tensor((2, 3)), tensor((2, 3)), term=term))
    assert flat(run(graph, [3, 9, 50, 100, -20, 0], match=Match.EXACT)) == [7, -3, -7, 127, 6, -7]


def test_nearly_every_rounded_line_is_a_ramp():
    random, centred = np.random.default_rng(0), np.arange(-100, 156)
    lines = random.normal(0, 1, (200, 1)) * centred + random.normal(0, 40, (200, 1))
    steps = np.clip(np.rint(lines), -128, 127).astype(np.int64)
    assert fit_ramps(centred, steps, np.full(200, -128), np.full(200, 127)).fits.mean() > 0.9


@pytest.mark.parametrize(
    ("match", "scale"), [(Match.TFLITE_MICRO, 0.004), (Match.LITERT, 0.7), (Match.EXACT, 2e-5)]
)
def test_a_squared_difference_on_all_65536_pairs(match, scale):
    a, b = tensor((65536,), 0.031, 5), tensor((65536,), 0.0173, -20)
    graph = chain(make(SquaredDifference, a, tensor(a.shape, scale, -128), second=b))
    first, second = np.repeat(CODES, 256), np.tile(CODES, 256)
    reals = ((first - 5.0) * a.scale - (second + 20.0) * b.scale) ** 2 / scale - 128
    assert np.abs(run(graph, first, second, match=match) - np.minimum(reals, 127)).max() < 0.7


def test_a_sum_is_not_divided():
    graph = chain(make(Sum, tensor((2, 3), 1, 1), tensor((2,), 2, -5), axes=(1,)))
    assert flat(on_rtl(graph, [2, 3, 4, 127, 127, 127]).outputs) == [-2, 127]


@pytest.mark.parametrize("config", [SMALL, BASE], ids=lambda config: config.name)
def test_stacks_of_matrices_broadcast(config):
    a, b = tensor((2, 1, 3, 11), 1, 1), tensor((3, 11, 10), 1, -1)
    first, second = random_codes(a.shape) >> 6, random_codes(b.shape, seed=1) >> 6
    graph = chain(make(MatMul, a, tensor((2, 3, 3, 10)), second=b))
    golden = on_rtl(graph, first, second, config=config)
    assert flat(golden.outputs) == flat((first - 1) @ (second + 1))


@pytest.mark.parametrize("seed", range(10))
def test_random_networks(seed):
    network = arithmetic_network(seed, Style(None, (np.int8, np.uint8)[seed % 2]))
    program = program_of(network.graph, list(Match)[seed % 5], SMALL)
    with open_device(SMALL) as device:
        result = simulate(program, [network.inputs], device)
    assert result.first_mismatch is None
    assert result.compared


def test_a_stored_program_opens_in_a_new_process(tmp_path):
    first = prelu((3, 3), [1, -2, 8]).operators[0]
    graph = chain(first, make(MatMul, first.output, tensor((3, 3)), second=first.output))
    api.save_program(program_of(graph), tmp_path / "p.zpx")
    code = (
        "import sys; from zeropoint import api; "
        "print(api.load_program(sys.argv[1]).model.graph.operators[0].term.formula.name)"
    )
    command = [sys.executable, "-c", code, tmp_path / "p.zpx"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "PRELU\n"
