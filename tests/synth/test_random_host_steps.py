"""Random programs with host steps, through the C driver under the sanitizers, against golden."""

from dataclasses import replace

import numpy as np
import pytest

from support.firmware import OK
from support.graphs import constant, dense, program_of, random_codes, tensor
from support.host_cases import CASES, Operators
from zeropoint.compiler.host.lowering import lower_host
from zeropoint.golden.network import infer
from zeropoint.model import operators as ops
from zeropoint.model.code_operators import Normalize
from zeropoint.model.match import Match
from zeropoint.model.movement import Reshape

# Zeros, subnormals, the largest floats, infinities and NaNs.
MAGNITUDES = np.uint32([0, 1, 0x7FFFFF, 0x800000, 0x7F7FFFFF, 0x7F800000, 0x7F800001, 0x7FFFFFFF])
ONLY_TFLITE = ("l2", "row products")


def coded(random, shape, scale, dtype=None):
    dtype = dtype or (np.int8, np.uint8)[random.integers(2)]
    zero_point = np.iinfo(dtype).min + random.choice([0, 255, *random.integers(256, size=2)])
    return tensor(shape, float(np.float32(scale)), int(zero_point), dtype)


def given_codes(made, coded_as):
    """Wide or narrow, so that some rows are flat and some have one peak."""
    width, random = made.random.choice([0.2, 3, 20, 90]), made.random
    values = random.normal(random.uniform(0, 255), width, coded_as.shape).clip(0, 255)
    return made.given((values + np.iinfo(coded_as.dtype).min).astype(coded_as.dtype), coded_as)


def quantize(made, match, size):
    """Of the floats on both sides of every threshold, of the odd ones, and of any bits."""
    random = made.random
    exponent = random.choice(
        [random.uniform(-12, 4), random.uniform(-140, 126), -7], p=[0.7, 0.2, 0.1]
    )
    output, probe = coded(random, (1,), 2.0**exponent), Operators(random)
    probe.add(ops.Quantize, probe.floats((1,)), output=output)
    (step,) = lower_host(program_of(probe.graph, match)).steps
    ranks = (step.call.arguments[-6] + np.arange(-2, 2)[:, None]).astype(np.uint32).ravel()
    near = np.where(ranks >> 31, ranks & 0x7FFFFFFF, ~ranks)
    with np.errstate(over="ignore"):
        usual = np.float32(random.normal(0, 150 * output.scale, size)).view(np.uint32)
    anything = random.integers(2**32, size=size, dtype=np.uint32)
    bits = np.concatenate([near, MAGNITUDES, MAGNITUDES | 2**31, usual, anything], dtype=np.uint32)
    made.add(
        ops.Quantize, made.given(bits.view(np.float32)), output=replace(output, shape=bits.shape)
    )


def softmax(made, match, size):
    random = made.random
    depth = int(2 ** random.uniform(0, 11))
    shape = size // depth + 1, depth
    given = given_codes(made, coded(random, shape, 2 ** random.uniform(-7, 1)))
    output = tensor(shape, 1 / 256, int(np.iinfo(given.dtype).min), given.dtype)
    if match in (Match.ONNXRUNTIME, Match.EXACT) and random.integers(2):
        output = coded(random, shape, 2 ** random.uniform(-16, -6), given.dtype.type)
    made.add(ops.Softmax, given, output=output)


def normalize(made, match, size):
    random = made.random
    depth, stride = int(2 ** random.uniform(1, 13)), int(random.choice([1, 3]))
    shape = size // depth // stride + 1, depth, stride
    varied = (1, depth, 1) if random.integers(2) else (shape[0], 1, stride)
    gains, offsets = random.normal(0, 2 ** random.uniform(-3, 3), (2, *varied)).astype(np.float32)
    given = given_codes(made, coded(random, shape, 2 ** random.uniform(-14, 3)))
    output = coded(random, shape, 2 ** random.uniform(-13, 0))
    constants = {"gains": gains, "offsets": offsets, "epsilon": 10 ** random.uniform(-12, -1)}
    made.add(Normalize, given, output=output, axes=range(1, 2), **constants)


def around_the_core(made, match, size):
    reals = made.add(Reshape, made.floats((2, 6)), (1, 12))
    codes = made.add(ops.Quantize, reals, output=tensor((1, 12), 0.05, 3))
    layer = dense(codes, constant(random_codes((10, 12), seed=size).clip(-127), 0.002), 0.04, -5)
    made.operators.append(layer)
    made.add(Reshape, made.add(ops.Dequantize, layer.output, dtype=np.float32), (2, 5))


def random_program(seed, size):
    random = np.random.default_rng(seed)
    made, match = Operators(random), list(Match)[seed % len(Match)]
    (quantize, softmax, normalize)[seed % 3](made, match, size)
    around_the_core(made, match, seed)
    name = random.choice([name for name in CASES if name not in ONLY_TFLITE])
    CASES[name](made, tuple(map(int, random.integers(2, 9, 2))))
    return program_of(made.graph, match), list(made.inputs.values())


def assert_equal_golden(firmware, seeds, size):
    cases = [random_program(seed, size) for seed in seeds]
    steps = [step for n in range(len(cases)) for step in (f"load {n}", "infer")]
    run = firmware([p for p, _ in cases], steps, [x for _, inputs in cases for x in inputs])
    assert set(run.statuses) == {OK}
    got = memoryview(run.outputs)
    for seed, (program, inputs) in zip(seeds, cases, strict=True):
        for n, expected in enumerate(infer(program.model.graph, inputs, program.match).outputs):
            ours = np.frombuffer(got[: expected.nbytes], expected.dtype).reshape(expected.shape)
            np.testing.assert_array_equal(ours, expected, f"seed {seed}, output {n}")
            got = got[expected.nbytes :]
    assert not got


@pytest.mark.ci
def test_a_few_programs_with_large_tensors(firmware):
    assert_equal_golden(firmware, range(1000, 1030), 200_000)


@pytest.mark.long
@pytest.mark.parametrize("first", range(0, 1000, 100))
def test_a_thousand_programs(firmware, first):
    assert_equal_golden(firmware, range(first, first + 100), 50_000)
