"""What the conditions on a rule see, and the bounds that they state."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from support.graphs import chain, constant, dense, make, pool, program_of, tensor
from zeropoint.compiler.numerics.scaling import fit_scaling, hardware_codes
from zeropoint.formats.onnx.writer import write_onnx
from zeropoint.golden.rounding import MergedRescale
from zeropoint.golden.rules import RUNTIMES
from zeropoint.model import operators as ops
from zeropoint.model.inexact import Deviation, Inexact
from zeropoint.model.match import Match


def test_a_condition_sees_the_neighbours_of_an_operator_even_if_it_is_fused(monkeypatch):
    first = dense(tensor((1, 1)), constant([[1]]))
    relu = make(ops.Requantize, first.output, replace(first.output), activation=ops.RELU)
    last = dense(relu.output, constant([[1]]))

    def stands_alone(operator, context):
        assert context.writers[operator.input] is first
        assert context.readers[operator.output] == [last]
        return Deviation(f"in a {context.model.format} file", 3)

    rules = RUNTIMES[Match.LITERT].rules
    monkeypatch.setitem(
        rules, ops.Requantize, rules[ops.Requantize]._replace(exact_if=[stands_alone])
    )
    reason = f"{relu.origin}: can differ from litert by up to 3 codes, in a tflite file"
    assert program_of(chain(first, relu, last), Match.LITERT).inexact == (Inexact(0, reason, 3),)


def test_a_condition_on_the_whole_model_belongs_to_no_layer(monkeypatch):
    unable = RUNTIMES[Match.LITERT]._replace(exact_if=[lambda _: Deviation("which stops", None)])
    monkeypatch.setitem(RUNTIMES, Match.LITERT, unable)
    program = program_of(chain(dense(tensor((1, 1)), constant([[1]]))), Match.LITERT)
    assert program.inexact == (Inexact(None, "the model: can differ from litert, which stops"),)


def test_a_shift_that_overflows_has_no_bound():
    bias = constant([2**29], None, 0, np.int32)
    (entry,) = program_of(chain(dense(tensor((1, 1)), constant([[1]], 3.0), bias=bias))).inexact
    assert entry.max_codes is None


def test_the_bound_of_a_miss_is_the_largest_difference_over_all_accumulators():
    # With this zero point float32 drops the accumulator's low bits, which the core keeps.
    rule, sums = MergedRescale((1.0,), (2**27,)), np.arange(-100, 101)[:, None]
    scaling, (miss,) = fit_scaling(rule, 0, np.dtype(np.int8), (sums[0], sums[-1]))
    assert miss.max_codes == np.abs(hardware_codes(sums, scaling, 0) - rule(sums, 0)).max() > 1


def test_check_shows_the_bound_of_each_entry(cli):
    graph = chain(pool(tensor((1, 6, 6, 1), 0.1), 2, 3, kind=ops.AveragePool))
    Path("pool.onnx").write_bytes(write_onnx(graph, fused=False))
    (entry,) = cli("check", "pool.onnx", "--json").json["inexact"]
    assert "by one code, because the runtime adds in float32" in entry.pop("reason")
    assert entry.pop("layer") is not None
    assert entry == {"max_codes": 1}
