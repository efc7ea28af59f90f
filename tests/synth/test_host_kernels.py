"""The C kernels on floats, indices and L2 normalization against golden, in one build."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from support.firmware import OK, STRICT
from support.graphs import constant, program_of, random_codes, tensor
from support.host_cases import Operators
from support.tools import passing
from zeropoint import api
from zeropoint.golden.network import infer
from zeropoint.model import formulas
from zeropoint.model import host_operators as host
from zeropoint.model.code_operators import L2Normalize
from zeropoint.model.match import Match
from zeropoint.model.movement import Concatenate
from zeropoint.model.operators import RELU6
from zeropoint.synth.c_program import program_source

pytestmark = pytest.mark.ci

SHAPE = (3, 4, 20)


def compiled(made):
    outputs = tuple(operator.output for operator in made.operators)
    return program_of(replace(made.graph, outputs=outputs), Match.LITERT)


def on_floats(random):
    made, values = Operators(), random.normal(0, 3, SHAPE).astype(np.float32)
    values[0, 0, :12] = [0, -0.0, np.inf, -np.inf, 3e38, -1e-40, 0.5, 1.5, -2.5, 3e9, -1e19, 300]
    values[1, 0, 0] = values[2, 1, 7] = np.nan
    x, column = made.given(values), constant([[2], [-0.5], [0], [np.inf]], None, dtype=np.float32)
    for function in formulas.FUNCTIONS:
        made.add(host.FloatFunction, x, function=function)
    for operation, (a, b) in product(formulas.OF_FLOATS, [(x, column), (column, x)]):
        made.add(host.Arithmetic, a, SHAPE, second=b, operation=operation)
    for statistic, (axes, shape) in product(host.Statistic, [((0, 2), (4,)), ((1,), (3, 1, 20))]):
        made.add(host.FloatReduce, x, shape, axes=axes, statistic=statistic)
    made.add(host.LogSoftmax, x)
    weights, bias = (constant(random.normal(size=n), None, dtype=np.float32) for n in ((5, 20), 5))
    made.add(host.FloatDense, x, (3, 4, 5), weights=weights, bias=bias, activation=RELU6)
    made.add(host.FloatDense, x, (12, 5), weights=weights)
    for dtype in np.int8, np.uint8, np.int32, np.int64, np.float32:
        made.add(host.Cast, x, dtype=dtype)
    made.add(host.ArgExtremum, x, (3, 4), np.int32, axis=2)
    made.add(host.ArgExtremum, x, (3, 20), np.int32, axis=1, takes_smaller=True, takes_last=True)
    return made


def on_integers(random):
    made = Operators()
    for dtype in np.int32, np.int64:
        values, limits = random.integers(-9, 9, SHAPE, dtype), np.iinfo(dtype)
        values[0, :, :2] = limits.min, limits.max
        x, column = made.given(values), constant([[-1], [4], [-3], [limits.min]], None, dtype=dtype)
        for operation in formulas.OF_INTEGERS:
            made.add(host.Arithmetic, x, second=column, operation=operation)
        for target in np.uint8, np.int32, np.int64, np.float32:
            made.add(host.Cast, x, dtype=target)
        made.add(Concatenate, x, (3, 8, 20), others=(x,), axis=1)
        picks = made.given(random.integers(-4, 4, (5, 2), dtype))
        gather = {"indices": picks, "axes": range(1, 2), "wraps": True}
        made.add(host.IndexedGather, x, (3, 5, 2, 20), **gather)
        pairs = made.given(random.integers(0, 3, (5, 2), dtype))
        made.add(host.IndexedGather, x, (5, 20), indices=pairs, axes=range(2), is_nd=True)
    for dtype, middle in (np.int8, 0), (np.uint8, 128):
        x = made.given(random_codes(SHAPE, dtype) // 32, tensor(SHAPE, dtype=dtype))
        made.add(host.Cast, x, dtype=np.float32)
        for smaller, last in product((False, True), repeat=2):
            choice = {"takes_smaller": smaller, "takes_last": last}
            made.add(host.ArgExtremum, x, (3, 20), np.int64, axis=1, **choice)
        for shape, step in ((200, 2), 128), ((200, 3), 32), ((99, 9), 1), ((1, 32_000), 1):
            rows = tensor(shape, 0.1, 0, dtype)
            made.given((random_codes(shape, dtype) // np.int16(step)).astype(dtype), rows)
            made.add(L2Normalize, rows, output=tensor(shape, 1 / 128, middle, dtype))
    return made


def test_every_kernel_equals_golden_after_its_program_was_stored(firmware, tmp_path):
    cases, programs = [each(np.random.default_rng(0)) for each in (on_floats, on_integers)], []
    for case in cases:
        api.save_program(compiled(case), tmp_path / "stored.zpx")
        programs.append(api.load_program(tmp_path / "stored.zpx"))
    inputs = [list(case.inputs.values()) for case in cases]
    run = firmware(programs, ["load 0", "infer", "load 1", "infer"], [*inputs[0], *inputs[1]])
    assert set(run.statuses) == {OK}
    got = memoryview(run.outputs)
    for program, given in zip(programs, inputs, strict=True):
        graph = program.model.graph
        outputs = infer(graph, given, program.match).outputs
        for operator, expected in zip(graph.operators, outputs, strict=True):
            ours = np.frombuffer(got[: expected.nbytes], expected.dtype).reshape(expected.shape)
            np.testing.assert_array_equal(ours, expected, str(operator))
            got = got[expected.nbytes :]
    assert not got


def test_a_program_on_integers_needs_no_maths_library(tmp_path):
    source = program_source(compiled(on_integers(np.random.default_rng(0))), "p")
    (tmp_path / "p.c").write_text(source)
    passing(f"cc {STRICT} -O2 -ffreestanding -fno-stack-protector -c p.c", tmp_path)
    assert ("math.h" in source, passing("nm --undefined-only p.o", tmp_path)) == (False, "")
