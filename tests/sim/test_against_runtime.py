"""Whom `--against-runtime` blames, and the oracles' own traps."""

from dataclasses import replace

import numpy as np
import onnx.parser
import pytest

from support.graphs import chain, constant, conv, make, random_codes, tensor
from zeropoint.compiler.compile import compile_model
from zeropoint.formats.load import parse_model
from zeropoint.formats.onnx.writer import write_onnx
from zeropoint.formats.tflite.file_builder import TfliteFile
from zeropoint.formats.tflite.writer import write_tflite
from zeropoint.golden.network import infer
from zeropoint.golden.rules import scope_of
from zeropoint.model import operators as ops
from zeropoint.model.inexact import Inexact
from zeropoint.model.match import Match
from zeropoint.model.tensor import Quantization, Tensor
from zeropoint.regress.model_files.plans import Plan
from zeropoint.runtimes import oracles
from zeropoint.runtimes.oracles import Answer, release, run_runtime
from zeropoint.sim import demo
from zeropoint.sim.against_runtime import compare_with_runtime, other_release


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
    assert (len(behind.notes), usual.notes) == (1, ())


def test_the_release_is_printed(cli):
    flags = ("sim", demo.MODEL, "--against-runtime")
    assert f"Equal to tflite-micro {release('tflite-micro')} " in cli(*flags).out
    assert cli(*flags, "--json").json["runtime"]["release"] == release("tflite-micro")


def three_layers():
    """The first and the last are flagged. The middle one makes any difference larger."""
    layers = [conv(tensor((1, 4, 4, 1)), constant([[[[1]]]]), scale=4.0)]
    layers += [conv(layers[0].output, constant([[[[3]]]]), scale=4.0)]
    layers += [conv(layers[1].output, constant([[[[1]]]]), scale=8.0)]
    program = compile_model(parse_model(write_tflite(chain(*layers)), "model"))
    flags = Inexact(0, "the first is flagged", 1), Inexact(2, "the last is flagged", 1)
    return replace(program, inexact=flags)


def verdict_on_layers(program, offsets, **fields):
    """`offsets` has for each inference how far the runtime's three results are from golden's."""
    inputs, layers = [random_codes((1, 4, 4, 1))], program.model.graph.layers
    run = infer(program.model.graph, inputs, program.match)
    answers = []
    for own in offsets:
        shown = {
            each.name: run.values[each.output] + n for each, n in zip(layers, own, strict=True)
        }
        answers.append(Answer([shown[layers[-1].name]], shown, **fields))
    return compare_with_runtime(
        program, [inputs] * len(offsets), answers, [run.outputs] * len(offsets)
    )


@pytest.mark.parametrize(
    ("offsets", "layer", "cause", "phrase"),
    [
        ([(0, 0, 1)], 2, "runtime", "the last is flagged"),
        ([(1, 3, 2)], 0, "runtime", "the first is flagged"),
        ([(0, 1, 1)], 1, "golden", "wrong rule"),
        ([(0, 0, 2)], 2, "golden", "wrong rule"),
        ([(0, 0, 1), (0, 1, 0)], 1, "golden", "wrong rule"),
    ],
)
def test_only_the_first_layer_that_differs_is_judged(offsets, layer, cause, phrase):
    verdict = verdict_on_layers(program := three_layers(), offsets)
    name = program.model.graph.layers[layer].name
    assert (verdict.first_difference, verdict.first_mismatch.layer) == (name, name)
    assert (verdict.cause, phrase in verdict.first_mismatch.cause) == (cause, True)
    assert verdict_on_layers(program, [(0, 0, 0)]).first_difference is None


def test_golden_is_not_blamed_for_another_cpu_or_build(monkeypatch):
    assert [oracles.departure(name) for name in oracles.RUNTIMES] == [None] * 3
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    assert [bool(oracles.departure(name)) for name in oracles.RUNTIMES] == [False, True, True]

    def single_rounding(*_):
        return lambda inputs: Answer([(inputs[0] + 2) >> 2], {})

    other = oracles.RUNTIMES["tflite-micro"]._replace(open=single_rounding)
    monkeypatch.setitem(oracles.RUNTIMES, "another build", other)
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    departure = oracles.departure("another build")
    verdict = verdict_on_layers(three_layers(), [(0, 1, 1)], departure=departure)
    assert (verdict.cause, "TFLITE_SINGLE_ROUNDING" in verdict.first_mismatch.cause) == (
        "runtime",
        True,
    )


@pytest.mark.parametrize(("installed", "cause"), [("2.3.0", "runtime"), ("2.10.1", "golden")])
@pytest.mark.parametrize(("seed", "operator"), [(301195, "DENSIFY"), (309778, "BATCH_MATMUL")])
def test_golden_is_not_blamed_for_an_older_release(monkeypatch, seed, operator, installed, cause):
    monkeypatch.setattr("zeropoint.sim.against_runtime.release", lambda _: installed)
    file = Plan(seed, Match.LITERT, (operator,), 0.001, range(1)).file
    program = compile_model(parse_model(file.source, "model"), match=Match.LITERT)
    assert "releases before 2.4" in scope_of(program.model, program.match).platform
    (golden,) = infer(program.model.graph, file.inputs[0], program.match).outputs
    verdict = compare_with_runtime(program, file.inputs[:1], [Answer([golden ^ 1], {})], [[golden]])
    assert verdict.cause == cause


@pytest.mark.parametrize(("scale", "differs"), [(0.5, False), (0.6013284, True)])
def test_a_change_of_scale_on_which_litert_releases_differ_is_named(scale, differs):
    x, y = (Tensor(f"t{s}", (256,), np.dtype(np.int8), Quantization.of(s, 0)) for s in (scale, 1.0))
    (file := TfliteFile()).add("QUANTIZE", [x], [y])
    source, codes = file.finish([x], [y]), np.arange(256).astype(np.int8)
    program = compile_model(parse_model(source, "model"), match=Match.LITERT)
    others = scope_of(program.model, program.match).other_releases
    found = [(each.include("2.4.1"), each.include("2.5.1")) for each in others]
    assert found == [(False, True)] * differs
    (golden,) = infer(program.model.graph, [codes], program.match).outputs
    (answer,) = run_runtime("litert", source, [[codes]])
    assert np.array_equal(answer.outputs[0], golden) == (not other_release(program))


def test_a_final_float_within_its_bound_passes_whatever_was_flagged_before():
    source = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        g (int8[1,2] x) => (float[1,2] y)
        <float s = {0.02}, int8 z = {0}, int8[2,2] w = {1, 2, 3, 4}> {
            real = DequantizeLinear(x, s, z)  k = DequantizeLinear(w, s, z)
            sums = MatMul(real, k)  codes = QuantizeLinear(sums, s, z)
            logits = DequantizeLinear(codes, s, z)  y = Softmax(logits)
        }""").SerializeToString()
    assert len(compile_model(parse_model(source, "model")).inexact) == 2
    verdict = verdict_of(source, runtime_off=2e-7)
    assert (verdict.first_mismatch, verdict.first_difference) == (None, None)


@pytest.mark.parametrize("runtime", ["litert", "onnxruntime"])
def test_inner_tensors_come_from_a_copy_with_the_same_kernels(runtime, monkeypatch):
    codes = tensor((1, 4, 4, 2), 0.1)
    layers = [make(ops.Quantize, tensor(codes.shape, dtype=np.float32), codes)]
    for _ in range(2):
        layers += [conv(layers[-1].output, constant(random_codes((2, 1, 1, 2)), 0.01), 0.3)]
    layers += [make(ops.Dequantize, layers[-1].output, tensor(codes.shape, dtype=np.float32))]
    source = (
        write_tflite(chain(*layers))
        if runtime == "litert"
        else write_onnx(chain(*layers), fused=False)
    )
    model = parse_model(source, "model")
    x = np.random.default_rng(0).uniform(-9, 9, model.graph.inputs[0].shape).astype(np.float32)
    (answer,) = run_runtime(runtime, source, [[x]])
    values = infer(model.graph, [x], Match(runtime)).values
    for layer in model.graph.layers:
        if shown := model.shown.get(layer.output):
            assert np.array_equal(
                answer.tensors[shown.name], shown.as_in_file(values[layer.output])
            )
    assert len(answer.tensors) >= 3

    if runtime == "onnxruntime":  # shown as they are, int8 tensors stop its fusions

        def as_they_are(model):
            (tapped := onnx.ModelProto()).CopyFrom(model)
            names = (n.output[0] for n in model.graph.node if n.op_type == "QuantizeLinear")
            tapped.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
            return tapped, set()

        monkeypatch.setattr(oracles, "with_taps", as_they_are)
        (refused,) = run_runtime(runtime, source, [[x]])
        assert (refused.tensors, "would change its kernels" in refused.notes[-1]) == ({}, True)
        assert np.array_equal(refused.outputs[0], answer.outputs[0])
