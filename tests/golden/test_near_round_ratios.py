"""Scales whose ratio is round, or a float32 step from round, on all 256 codes.

Many codes are then ties, and show whether a runtime works out its multiplier in float32 or float64.
"""

import numpy as np
import pytest

from support.graphs import constant, tensor
from zeropoint.compiler.compile import compile_model
from zeropoint.formats.load import parse_model
from zeropoint.formats.tflite.file_builder import TfliteFile
from zeropoint.golden.network import infer
from zeropoint.model.match import Match
from zeropoint.runtimes.oracles import run_runtime
from zeropoint.sim.against_runtime import other_release

SHAPE = (1, 256, 1)
CODES = np.arange(-128, 128, dtype=np.int8).reshape(SHAPE)
LAST_AXIS = constant([2], None, dtype=np.int32)


def of_one_tensor(operator):
    return lambda factor: (operator, [], None, {})


def with_a_constant(operator, options=None):
    return lambda factor: (operator, [constant([3], factor / 3)], options, {})


def over_the_last_axis(operator):
    return lambda factor: (operator, [LAST_AXIS], "ReducerOptions", {"KeepDims": True})


FORMS = {
    **{name: of_one_tensor(name) for name in ("ABS", "HARD_SWISH", "QUANTIZE", "RELU", "RELU6")},
    **{name: over_the_last_axis(name) for name in ("MEAN", "SUM")},
    **{name: with_a_constant(name, f"{name.title()}Options") for name in ("ADD", "MUL")},
    "PRELU": with_a_constant("PRELU"),
    "SQUARED_DIFFERENCE": with_a_constant("SQUARED_DIFFERENCE"),
    "LEAKY_RELU": lambda factor: ("LEAKY_RELU", [], "LeakyReluOptions", {"Alpha": factor}),
    "FULLY_CONNECTED": lambda factor: (
        "FULLY_CONNECTED",
        [constant([[3]], factor / 3), None],
        "FullyConnectedOptions",
        {"KeepNumDims": True},
    ),
    "BATCH_MATMUL": lambda factor: (
        "BATCH_MATMUL",
        [constant([[[3]]], factor / 3)],
        "BatchMatMulOptions",
        {},
    ),
}


def model_of(form, factor, scale, output_scale, zero_point=-4):
    source = tensor(SHAPE, scale, 3)
    output = tensor(SHAPE, float(np.float32(output_scale)), zero_point)
    operator, constants, options, fields = form(factor)
    file = TfliteFile()
    file.add(operator, [source, *constants], [output], options, **fields)
    return parse_model(file.finish([source], [output]), "m.tflite")


def equals_the_runtime(model, match):
    (theirs,) = run_runtime(match, model.source, [[CODES]], shows=False)[0].outputs
    return (infer(model.graph, [CODES], match).outputs[0] == theirs).all()


def random_model(form, random):
    scale = float(np.float32(random.uniform(0.01, 0.1)))
    factor = float(random.choice([1.5, 0.75, 0.375, 0.1, 0.3, 3 / 1024]))
    ratio = random.choice([1, 2, 6, 4 / 3, 2 / 3, 0.4, 0.2, 1 / 256])
    return model_of(form, factor, scale, scale * ratio)


@pytest.mark.parametrize("match", [Match.TFLITE_MICRO, Match.LITERT])
@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("count", [12, pytest.param(200, marks=pytest.mark.long)])
def test_what_is_called_exact_equals_the_runtime(name, match, count):
    random, exact = np.random.default_rng(0), 0
    for number in range(count):
        model = random_model(FORMS[name], random)
        if not (program := compile_model(model, match=match)).inexact:
            assert equals_the_runtime(model, match) or other_release(program), number
            exact += 1
    assert exact >= count // 4


@pytest.mark.parametrize("match", [Match.TFLITE_MICRO, Match.LITERT])
def test_a_hard_swish_whose_16_bit_multiplier_is_itself_next_to_a_tie(match):
    random = np.random.default_rng(0)
    for number in range(100):
        scale = float(np.float32(random.uniform(0.01, 0.1)))
        ratio = (random.integers(2**14, 2**15) + 0.5) / 2**14
        model = model_of(FORMS["HARD_SWISH"], 1, scale, scale / ratio, -100)
        assert equals_the_runtime(model, match), number
