"""Whom `--against-runtime` blames, and the oracles' own traps."""

from dataclasses import replace

import numpy as np
import onnx.parser
import pytest

from support.graphs import chain, constant, conv, make, random_codes, tensor
from zeropoint.compiler.compile import compile_model
from zeropoint.formats.load import parse_model
from zeropoint.formats.onnx.writer import write_onnx
from zeropoint.formats.tflite.writer import write_tflite
from zeropoint.golden.network import infer
from zeropoint.model import operators as ops
from zeropoint.model.inexact import Inexact
from zeropoint.model.match import Match
from zeropoint.regress.model_files.plans import Plan
from zeropoint.runtimes.oracles import Answer, release, run_runtime
from zeropoint.sim import demo
from zeropoint.sim.against_runtime import compare_with_runtime


def verdict_of(source, inexact=None, runtime_off=0, rtl_off=0):
    program = compile_model(parse_model(source, "model"))
    program = program if inexact is None else replace(program, inexact=inexact)
    inputs = [random_codes(program.model.graph.inputs[0].shape)]
    (golden,) = infer(program.model.graph, inputs, program.match).outputs
    answer = Answer([golden + runtime_off], {})
    return compare_with_runtime(program, [inputs], [answer], [[golden + rtl_off]])


@pytest.mark.parametrize(
    ("inexact", "runtime_off", "rtl_off", "cause", "phrase"),
    [
        ((), 0, 1, "rtl", "the RTL is the cause"),
        ((), 1, 0, "golden", "golden is the cause"),
        ((Inexact(0, "it sums in float32", 1),), 1, 0, "runtime", "it sums in float32"),
        ((Inexact(0, "it sums in float32", 1),), 2, 0, "golden", "golden is the cause"),
        ((Inexact(0, "it sums in float32", 1),), 0, 1, "rtl", "the RTL is the cause"),
    ],
)
def test_a_difference_names_its_cause(inexact, runtime_off, rtl_off, cause, phrase):
    source = write_tflite(chain(conv(tensor((1, 2, 2, 1)), constant([[[[1]]]]), scale=4.0)))
    verdict = verdict_of(source, inexact, runtime_off, rtl_off)
    assert verdict.cause == cause
    assert phrase in verdict.first_mismatch.cause
    assert release("tflite-micro") in verdict.first_mismatch.cause


@pytest.mark.parametrize(("off", "passes"), [(2e-7, True), (1e-3, False)])
def test_a_float_softmax_may_differ_in_its_last_bits_only(off, passes):
    source = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        g (int8[1,10] x) => (float[1,10] y) <float s = {0.02}, int8 z = {0}> {
            real = DequantizeLinear(x, s, z)
            y = Softmax(real)
        }""").SerializeToString()
    verdict = verdict_of(source, runtime_off=off)
    assert (verdict.first_mismatch is None) == passes
    assert verdict.cause == ("runtime" if passes else "golden")


@pytest.mark.parametrize("fused", [False, True], ids=["qdq", "qoperator"])
@pytest.mark.parametrize(("dtype", "lowest"), [(np.uint8, 0), (np.int8, -128)])
def test_the_oracle_does_not_saturate(fused, dtype, lowest):
    x = tensor((1, 1, 1, 2), 1.0, lowest, dtype)
    graph = chain(conv(x, constant([[[[127, 127]]]]), scale=1024.0, zero_point=lowest))
    codes = np.full((1, 2, 1, 1), lowest + 255, dtype)
    (answer,) = run_runtime("onnxruntime", write_onnx(graph, fused=fused), [[codes]])
    assert answer.outputs[0].item() == lowest + 63  # 2 * 255 * 127 / 1024


@pytest.mark.parametrize("opset", [13, 21])
def test_the_oracle_does_not_saturate_in_a_matrix_product(opset):
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : {opset}]>
        g (uint8[1,2] x) => (uint8[1,1] y)
        <float one = {{1}}, float s = {{1024}}, uint8 z = {{0}}, int8 zw = {{0}},
         int8[2,1] w = {{127, 127}}>
        {{ y = QLinearMatMul(x, one, z, w, one, zw, s, z) }}""")
    codes = np.full((1, 2), 255, np.uint8)
    (answer,) = run_runtime("onnxruntime", model.SerializeToString(), [[codes]])
    assert answer.outputs[0].item() == 63


def test_tflite_micro_takes_a_scalar_input():
    add = make(ops.Add, tensor((1, 2)), tensor((1, 2)), second=tensor(()))
    inputs = [np.array([[1, 2]], np.int8), np.array(5, np.int8)]
    (answer,) = run_runtime("tflite-micro", write_tflite(chain(add)), [inputs])
    assert answer.outputs[0].tolist() == [[6, 7]]


def test_tflite_micro_gets_buffers_that_follow_the_flatbuffer():
    plans = (Plan(seed, Match.TFLITE_MICRO, ("CONV_2D",), 0.02, range(1)) for seed in range(9999))
    plan = next(plan for plan in plans if plan.unusual_forms == ["buffers by offset"])
    inside = replace(plan, without=frozenset(plan.file.unusual))
    behind, usual = (
        run_runtime(plan.runtime, each.file.source, plan.file.inputs)[0] for each in (plan, inside)
    )
    assert np.array_equal(behind.outputs[0], usual.outputs[0])
    assert (bool(behind.note), usual.note) == (True, None)


def test_the_release_is_printed(cli):
    flags = ("sim", demo.MODEL, "--against-runtime")
    assert f"Equal to tflite-micro {release('tflite-micro')} " in cli(*flags).out
    assert cli(*flags, "--json").json["runtime"]["release"] == release("tflite-micro")
