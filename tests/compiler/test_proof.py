"""The proof that the requantizer's constants reproduce a rule, and what follows if they cannot."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.graphs import chain, constant, dense, make, on_rtl, pool, program_of, shaped, tensor
from zeropoint.compiler.numerics.scaling import fit_scaling, hardware_codes
from zeropoint.golden.rounding import ExactRescale
from zeropoint.golden.rules import product_rescale
from zeropoint.isa.config import BASE
from zeropoint.model import operators as ops
from zeropoint.model.match import Match
from zeropoint.model.tensor import all_codes
from zeropoint.sim.device import open_device
from zeropoint.sim.simulate import simulate

INT8 = np.dtype(np.int8)


def wrong_accumulators(rule, scaling, zero_point, accumulators):
    got, expected = (
        np.clip(c, -128, 127)
        for c in (
            hardware_codes(accumulators[:, None], scaling, zero_point),
            rule(accumulators[:, None], zero_point),
        )
    )
    return accumulators[(got != expected).ravel()].tolist()


@pytest.mark.parametrize("match", list(Match))
@given(scale=st.floats(2.0**-7, 300.0, width=32), zero_point=st.integers(-128, 127))
def test_a_proved_channel_is_right_for_every_accumulator(match, scale, zero_point):
    rule = product_rescale(match, 0.75, np.array([scale]), 1.5)
    scaling, misses = fit_scaling(rule, zero_point, INT8, (np.array([-70_000]), np.array([70_000])))
    assert not misses
    assert not wrong_accumulators(rule, scaling, zero_point, np.arange(-70_000, 70_001))


def test_the_proof_names_accumulators_that_really_are_wrong():
    rule = ExactRescale((Fraction(1, 2**23) * Fraction(1_000_003, 1_000_033), Fraction(1, 4)))
    scaling, (miss,) = fit_scaling(rule, 0, INT8, (np.full(2, -(2**31)), np.full(2, 2**31 - 1)))
    assert miss.channel == 0
    named = np.array(miss.accumulators)[:, None].repeat(2, 1)
    assert (hardware_codes(named, scaling, 0) != rule(named, 0))[:, 0].all()


def test_an_input_that_hits_an_unprovable_step_is_a_mismatch_with_that_cause():
    def graph_with(bias):
        weights = constant(np.full((1, 40_000), 127), 1_000_003 / 2**43)
        return chain(
            dense(
                tensor((1, 40_000)),
                weights,
                1_000_033 / 2**20,
                bias=constant([bias], None, 0, np.int32),
            )
        )

    (entry,) = program_of(graph_with(0), Match.EXACT).inexact
    accumulator = int(entry.reason.split("accumulators ")[1].split(",")[0].split()[0])
    graph = graph_with(accumulator)
    program = program_of(graph, Match.EXACT)
    with open_device(BASE) as device:
        mismatch = simulate(program, [shaped(graph, np.zeros(40_000))], device).first_mismatch
    assert (mismatch.stage, mismatch.cause) == ("requant", program.inexact[0].reason)
    assert abs(mismatch.got - mismatch.expected) == 1


@pytest.mark.parametrize("match", list(Match))
@pytest.mark.parametrize(
    "scales", [(0.031, 0.047, 0.061), (0.5, 0.5, 1.0), (0.002, 0.3, 0.21)], ids=str
)
@pytest.mark.parametrize("subtracts", [False, True])
def test_adds_are_right_on_the_rtl_for_all_65536_pairs(match, scales, subtracts):
    first, second = tensor((256, 1), scales[0], -3), tensor((256,), scales[1], 100)
    graph = chain(
        make(ops.Add, first, tensor((256, 256), scales[2], 8), second=second, subtracts=subtracts)
    )
    (output,) = on_rtl(graph, all_codes(INT8), all_codes(INT8), match=match).outputs
    a, b = (all_codes(INT8).astype(float) - t.zero_point for t in (first, second))
    real = (a[:, None] * scales[0] + b * scales[1] * (-1 if subtracts else 1)) / scales[2] + 8
    assert np.abs(output - np.clip(real, -128, 127)).max() <= (
        1.001 if match == Match.STABLEHLO else 0.501
    )


def test_onnx_runtimes_float_average_is_foretold_only_where_it_has_ties():
    def inexact(kernel):
        return program_of(
            chain(pool(tensor((1, 6, 6, 1), 0.1), kernel, 3, kind=ops.AveragePool)),
            Match.ONNXRUNTIME,
        ).inexact

    assert "adds in float32" in inexact(2)[0].reason
    assert not inexact(3)


def test_a_left_shift_that_can_overflow_in_tflite_is_foretold():
    def inexact(bias):
        biases = constant([bias], None, 0, np.int32)
        return program_of(chain(dense(tensor((1, 1)), constant([[1]], 3.0), bias=biases))).inexact

    assert "overflows" in inexact(2**29)[0].reason
    assert not inexact(2**29 - 128)
