"""Faults that users of other accelerators met: as .tflite files, in TFLite Micro and on the RTL."""

from dataclasses import dataclass

import numpy as np
import pytest

from support.graphs import (
    chain,
    constant,
    conv,
    dense,
    flat,
    make,
    on_rtl,
    pool,
    program_of,
    shaped,
    tensor,
)
from zeropoint.formats.load import parse_model
from zeropoint.formats.tflite.writer import write_tflite
from zeropoint.model import operators as ops
from zeropoint.model.graph import Graph
from zeropoint.runtimes.oracles import run_runtime

ONES = constant(np.ones((1, 3, 3, 1)))


@dataclass
class Case:
    operator: ops.Operator
    input: object
    expected: list
    warning: str | None = None

    @property
    def graph(self) -> Graph:
        return parse_model(write_tflite(chain(self.operator)), "pitfall.tflite").graph


def pointwise(values, scales):
    return constant(np.reshape(values, (-1, 1, 1, 1)), scales)


CASES = {
    "padding with raw 0": Case(
        conv(tensor((1, 3, 3, 1), 1, -43), ONES, 4, 5, same=True), [-43] * 9, [5] * 9
    ),
    "SAME pads more at the end": Case(
        conv(tensor((1, 4, 5, 1)), ONES, 1, -100, stride=2, same=True),
        range(1, 21),
        [-61, -28, -43, -44, -7, -32],
    ),
    "depth multiplier order": Case(
        conv(tensor((1, 1, 1, 2)), pointwise([8, 16, 24, 32], [1, 0.5, 0.25, 0.0625]), groups=2),
        [1, 10],
        [8, 8, 60, 20],
    ),
    "narrow accumulator": Case(
        conv(
            tensor((1, 3, 3, 64), 1, -128),
            constant([np.full((3, 3, 64), w) for w in (127, -127)]),
            2**18,
        ),
        [127] * 576,
        [71, -71],
    ),
    "multiplier above 1": Case(
        conv(tensor((1, 1, 6, 1)), pointwise([1], 3)),
        [-50, -1, 0, 1, 42, 43],
        [-128, -3, 0, 3, 126, 127],
    ),
    "dead channel": Case(
        conv(tensor((1, 1, 1, 1)), pointwise([127, 127], [2**-40, 2**-8]), 1, 7), [127], [7, 70]
    ),
    "channel with scale 0": Case(
        conv(tensor((1, 1, 1, 1)), pointwise([127, 127], [0, 2**-8]), 1, 7), [127], [7, 70]
    ),
    "accumulator wraps": Case(
        conv(
            tensor((1, 1, 3, 1)),
            pointwise([1], 2**-25),
            bias=constant([2**31 - 1], 2**-25, 0, np.int32),
        ),
        [-1, 0, 1],
        [64, 64, -64],
        "can overflow 32 bits",
    ),
    "bias scale is not sx times sw": Case(
        conv(
            tensor((1, 1, 1, 1), 0.5),
            pointwise([1, 1], [0.5, 0.5]),
            bias=constant([40, 40], [0.25, 0.5], 0, np.int32),
        ),
        [0],
        [10, 10],
        "bias scale",
    ),
    "padding wins a max pool": Case(
        pool(tensor((1, 3, 3, 1), 1, 5), same=True), range(-101, -110, -1), [-101, -103, -107, -109]
    ),
    "padding wins a 3x3 max pool": Case(
        pool(tensor((1, 3, 3, 1), 1, 5), kernel=3, same=True),
        range(-101, -110, -1),
        [-101, -102, -104, -105],
    ),
    "odd size leaves state behind": Case(pool(tensor((1, 3, 3, 1))), range(101, 110), [105]),
    "separate ReLU against literal 0": Case(
        make(ops.Requantize, tensor((3,)), tensor((3,), 1, -20), activation=ops.RELU),
        [-5, 0, 5],
        [-20, -20, -15],
    ),
    "fused ReLU against literal 0": Case(
        dense(tensor((3, 1)), constant([[1]]), 1, -20, activation=ops.RELU),
        [-5, 0, 5],
        [-20, -20, -15],
    ),
    "ReLU6 stops at the code of 6": Case(
        dense(tensor((3, 1)), constant([[1]]), 0.5, -20, activation=ops.RELU6),
        [-5, 5, 7],
        [-20, -10, -8],
    ),
}
each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@each_case
def test_golden_and_the_rtl_give_the_right_answer_twice(case):
    assert flat(on_rtl(case.graph, case.input, repeats=2).outputs[0]) == case.expected


@each_case
def test_tflite_micro_gives_the_same(case):
    graph = chain(case.operator)
    (answer,) = run_runtime("tflite-micro", write_tflite(graph), [shaped(graph, case.input)])
    assert flat(answer.outputs[0]) == case.expected


@each_case
def test_it_warns_where_it_should_and_is_proved_exact(case):
    program = program_of(case.graph)
    assert [case.warning in warning for warning in program.warnings] == (
        [True] if case.warning else []
    )
    assert not program.inexact
