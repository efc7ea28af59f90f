"""A model cut at named tensors, and one whose height and width are free."""

import json
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import Builder
from PIL import Image

from support.files import small_model
from support.graphs import chain, constant, conv, pool, random_codes, tensor
from support.streaming import streaming_model
from zeropoint import api
from zeropoint.cli.main import COMMANDS, zeropoint
from zeropoint.compiler.estimate import estimate_cycles
from zeropoint.formats.onnx.writer import write_onnx
from zeropoint.formats.tflite.writer import write_tflite


def convolution(height, width):
    source = tensor((1, height, width, 3), 0.1, -7, name="x")
    first = conv(source, constant(random_codes((4, 3, 3, 3)).clip(-127), 0.01), 0.5, 11, same=True)
    second = pool(first.output)
    return chain(first, replace(second, output=replace(second.output, name="y")))


def free_tflite():
    model = schema.ModelT.InitFromPackedBuf(write_tflite(convolution(2, 2)))
    graph = model.subgraphs[0]
    graph.tensors[graph.inputs[0]].shapeSignature = [1, -1, -1, 3]
    builder = Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    Path("free.tflite").write_bytes(builder.Output())
    return "free.tflite", (1, 6, 10, 3), ["--match", "litert"]


def free_onnx():
    model = onnx.load_from_string(write_onnx(convolution(2, 2), fused=False))
    for axis in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        axis.dim_param = "size"
    onnx.save(model, "free.onnx")
    return "free.onnx", (1, 3, 6, 10), []


def test_a_refusal_says_where_to_cut_and_the_cut_model_keeps_its_state(cli):
    model = streaming_model(tail=True)
    np.save("x.npy", random_codes((4, 4)))
    assert cli("check", model, "--json").json["until"] == ["y $(x)"]
    refusal = cli("sim", model)
    refusal.assert_refused("Decoder", "--until")
    flags = shlex.split(refusal.err.rpartition(" with ")[2])
    assert (
        cli(
            "sim", model, *flags, "--input", "x.npy", "--output", "y.npy", "--against-runtime"
        ).status
        == 0
    )
    whole = api.run_golden(api.load_model(streaming_model("whole.tflite")), "x.npy")
    np.testing.assert_array_equal(np.load("y.npy"), whole.outputs[0])


def test_an_onnx_model_is_cut_before_an_unknown_operator(cli):
    model = onnx.load_from_string(write_onnx(convolution(4, 4), fused=False))
    (output,) = model.graph.output
    model.graph.node.append(onnx.helper.make_node("Decoder", [output.name], ["z"], domain="mine"))
    name, output.name = output.name, "z"
    onnx.save(model, "m.onnx")
    assert cli("check", "m.onnx", "--json").json["until"] == [name]
    assert cli("compile", "m.onnx", "--until", name, "-o", "p.zpx").status == 0
    assert cli("sim", "p.zpx", "--against-runtime").status == 0
    cli("sim", "p.zpx", "--until", name).assert_refused("p.zpx", "compiled already")


def test_several_ends_are_the_outputs_in_their_order(cli):
    whole = api.load_model(small_model())
    first, second, _ = (operator.output.name for operator in whole.graph.operators)
    cut = api.run_golden(api.load_model("small.tflite", until=[second, first]))
    stages = api.run_golden(whole).layers[0].stages
    assert [each.tolist() for each in cut.outputs] == [stages.pool.tolist(), stages.relu.tolist()]
    cli("golden", "small.tflite", "--until", f"{first}x").assert_refused("did you mean", first)


@pytest.mark.parametrize("free", [free_tflite, free_onnx])
def test_a_free_size_comes_from_the_input_or_from_shape(cli, free):
    model, shape, flags = free()
    np.save("x.npy", random_codes((2, *shape[1:])))
    Image.new("RGB", (10, 6), (9, 200, 70)).save("x.png")
    run = cli("sim", model, *flags, "--input", "x.npy", "--output", "y.npy", "--against-runtime")
    assert (run.status, np.load("y.npy").size) == (0, 2 * 3 * 5 * 4)
    cli("golden", model, *flags, "--input", "x.png", "--output", "z.npy")
    assert np.load("z.npy").size == 3 * 5 * 4
    report = cli("check", model, *flags, "--shape", ",".join(map(str, shape)), "--json").json
    assert report["macs"] == 6 * 10 * 4 * 27
    assert not [entry for entry in report["inexact"] if "int8 codes" not in entry["reason"]]


def test_a_runtime_that_cannot_resize_is_not_called_exact(cli):
    report = cli("check", free_tflite()[0], "--shape", "1x6x10x3", "--json").json
    assert not report["exact"]
    assert "--match litert" in report["inexact"][0]["reason"]


@pytest.mark.parametrize(
    ("shapes", "phrase"),
    [
        (["1,6,10,4"], "[1,?,?,3]"),
        (["1,0,10,3"], "sizes from 1"),
        (["1,6,ten,3"], "no shape"),
        (["1,6,10,3"] * 2, "once for each"),
        (["1,60000,60000,3"], "the limit is"),
    ],
)
def test_a_shape_that_does_not_fit_is_refused(cli, shapes, phrase):
    flags = [word for shape in shapes for word in ("--shape", shape)]
    cli("golden", free_tflite()[0], *flags).assert_refused(phrase)


def test_a_free_onnx_model_without_a_size_asks_for_one(cli):
    cli("check", free_onnx()[0]).assert_refused("free.onnx", "--shape")


def test_a_long_inference_reports_its_progress_in_estimated_cycles(cli):
    Path("long.tflite").write_bytes(write_tflite(convolution(100, 100)))
    program, heard = api.compile_model(api.load_model("long.tflite")), []
    (cycles,) = api.simulate(program, cycle_progress=lambda *pair: heard.append(pair)).cycles
    assert heard[:2] == [(20_000, estimate_cycles(program)), (40_000, estimate_cycles(program))]
    assert cli("check", "long.tflite", "--json").json["estimated_cycles"] == pytest.approx(
        cycles, rel=0.1
    )


def test_every_command_that_takes_a_model_takes_both_flags():
    for name in COMMANDS:
        names = {each.name for each in zeropoint.get_command(None, name).params}
        assert ({"until", "shapes"} <= names) == bool({"model", "models"} & names), name
        assert ("pixel_range" in names) == ("inputs" in names), name


def test_vectors_regress_and_lower_take_the_until_that_they_advise(cli):
    model = onnx.load_from_string(write_onnx(convolution(4, 4), fused=False))
    (output,) = model.graph.output
    model.graph.node.append(onnx.helper.make_node("Decoder", [output.name], ["z"], domain="mine"))
    output.name = "z"
    onnx.save(model, "m.onnx")
    for line in ("vectors -o v", "regress --seeds 1 --config base", "lower --to qdq -o m.mlir"):
        refusal = cli(*line.split(), "m.onnx")
        flags = shlex.split(refusal.err.rpartition(" with ")[2])
        assert (refusal.status, cli(*line.split(), "m.onnx", *flags).status) == (2, 0)
    cli("regress", *flags).assert_refused("change a model")


def test_vectors_keep_a_pictures_size_where_the_models_is_free(cli):
    model, *_ = free_tflite()
    Image.fromarray(random_codes((6, 10, 3), np.uint8)).save("x.png")
    for flags, shape in (([], [1, 6, 10, 3]), (["--shape", "1,4,4,3"], [1, 4, 4, 3])):
        assert cli("vectors", model, "--input", "x.png", "-o", "v", *flags).status == 0
        assert json.loads(Path("v/manifest.json").read_text())["files"]["input"]["shape"] == shape


def test_an_onnx_input_may_be_an_output_too(cli):
    model = onnx.load_from_string(write_onnx(convolution(4, 4), fused=False))
    model.graph.output.append(model.graph.input[0])
    onnx.save(model, "m.onnx")
    np.save("x.npy", x := random_codes((1, 3, 4, 4)))
    line = "sim m.onnx --input x.npy --output y.npz --against-runtime"
    assert cli(*line.split()).status == 0
    assert np.array_equal(list(np.load("y.npz").values())[1], x)
