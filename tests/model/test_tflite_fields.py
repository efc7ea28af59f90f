"""Every field of a .tflite file is used, harmless, flagged or refused by name."""

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from support.graphs import constant, random_codes, tensor
from zeropoint import api
from zeropoint.api.check import check_file
from zeropoint.errors import InputError, ToolError
from zeropoint.formats.load import import_file, load_file, parse_model
from zeropoint.formats.tflite.file_builder import TfliteFile
from zeropoint.isa.config import BASE
from zeropoint.model.match import Match
from zeropoint.runtimes.oracles import run_runtime


def sizes(values):
    return constant(values, None, 0, np.int32)


def network(**dense_options):
    """DEPTHWISE_CONV_2D, ADD, FULLY_CONNECTED and SPLIT_V."""
    x, sums, added = tensor((1, 2, 2, 2)), tensor((1, 2, 2, 4), 99), tensor((1, 2, 2, 4), 99)
    y, parts, file = tensor((4, 3), 9999), [tensor((4, n), 9999) for n in (1, 2)], TfliteFile()
    inputs = [x, constant(random_codes((1, 1, 1, 4))), constant([0] * 4, 1.0, 0, np.int32)]
    window = {"StrideH": 1, "StrideW": 1, "DepthMultiplier": 2}
    file.add("DEPTHWISE_CONV_2D", inputs, [sums], "DepthwiseConv2DOptions", **window)
    file.add("ADD", [sums, constant([1, 2, 3, 4], 99)], [added], "AddOptions")
    inputs = [added, constant(random_codes((3, 4))), None]
    file.add("FULLY_CONNECTED", inputs, [y], "FullyConnectedOptions", **dense_options)
    file.add("SPLIT_V", [y, sizes([1, -1]), sizes(1)], parts, "SplitVOptions", NumSplits=2)
    return file.finish([x], parts)


def packed(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def changed(part, **fields):
    """`part` picks a table of the model, by its subgraph."""
    model = schema.ModelT.InitFromPackedBuf(network())
    table = part(model.subgraphs[0], model)
    assert fields.keys() <= vars(table).keys()
    vars(table).update(fields)
    return packed(model)


def operator(index):
    return lambda graph, _: graph.operators[index]


def options(index):
    return lambda graph, _: graph.operators[index].builtinOptions


def addend(graph, _):
    return graph.tensors[graph.operators[1].inputs[1]]


def quantization(graph, model):
    return addend(graph, model).quantization


def reasons(source, match):
    program = api.compile_model(parse_model(source, "m.tflite"), match=Match(match))
    return " ".join(entry.reason for entry in program.inexact)


@pytest.mark.parametrize("match", ["tflite-micro", "litert"])
def test_harmless_fields_leave_a_model_exact(match):
    assert not reasons(network(AsymmetricQuantizeInputs=True, QuantizedBiasType=2), match)
    assert not reasons(changed(quantization, min=[0.0], max=[1.0]), match)


@pytest.mark.parametrize(
    ("part", "fields", "phrase"),
    [
        (addend, {"isVariable": True}, "is_variable"),
        (addend, {"externalBuffer": 1}, "external_buffer"),
        (quantization, {"detailsType": 1, "details": schema.CustomQuantizationT()}, "details"),
        (options(2), {"quantSpec": [1]}, "quant_spec"),
        (operator(1), {"inputs": [3, 4, 4]}, "input 2"),
        (operator(1), {"mutatingVariableInputs": [True, False]}, "mutating_variable_inputs"),
        (operator(1), {"builtinOptions2Type": 1}, "builtin_options_2"),
        (operator(0), {"builtinOptionsType": 1}, "options of another operator"),
    ],
)
def test_a_field_that_is_not_applied_is_refused_by_name(part, fields, phrase):
    file = import_file(changed(part, **fields), "m.tflite")
    with pytest.raises(InputError, match=phrase):
        file.model()
    assert len(file.compiled_model().graph.operators) == 5  # as a .zpx of version 1 needs it


@pytest.mark.parametrize("kind", ["Model", "SubGraph", "Tensor", "Buffer", "AddOptions"])
def test_a_field_of_a_later_schema_is_refused(monkeypatch, kind):
    def start(builder):
        builder.StartObject(21)
        builder.PrependInt32Slot(20, 1, 0)

    monkeypatch.setattr(schema, f"{kind}Start", start)
    with pytest.raises(InputError, match=f"field 20 of {kind}"):
        parse_model(changed(addend), "m.tflite")


def test_an_option_that_no_converter_reads_is_refused():
    x, y, total = tensor((1, 4)), tensor((1, 4)), tensor((2,), None, 0, np.int32)
    file = TfliteFile()
    operands = [sizes([1, 2]), sizes([0, 2])]
    file.add("ADD", operands, [total], "AddOptions", FusedActivationFunction=2)
    file.add("RESHAPE", [x, total], [y])
    with pytest.raises(InputError, match="option FusedActivationFunction is 2"):
        parse_model(file.finish([x], [y]), "m.tflite")


@pytest.mark.parametrize(
    ("part", "fields", "match", "phrase"),
    [
        (options(0), {"depthMultiplier": 0}, "tflite-micro", "DepthMultiplier is 0"),
        (options(2), {"keepNumDims": True}, "litert", r"shape [1,2,2,3], not [4,3]"),
        (options(2), {"quantizedBiasType": 4}, "litert", "QuantizedBiasType"),
        (options(3), {"numSplits": 3}, "litert", "NumSplits"),
        (operator(1), {"customOptions": [1]}, "tflite-micro", "custom_options"),
        (lambda _, model: model.operatorCodes[1], {"version": 99}, "litert", "version 99"),
        (quantization, {"quantizedDimension": 3}, "litert", "quantized_dimension 3"),
    ],
)
def test_what_only_troubles_the_runtime_is_flagged(part, fields, match, phrase):
    source = changed(part, **fields)
    assert phrase in reasons(source, match)
    assert not reasons(source, "exact")


def test_litert_loads_the_last_version_that_is_called_exact_and_no_later():
    last, later = (changed(lambda _, m: m.operatorCodes[1], version=n) for n in (6, 7))
    assert not reasons(last, "litert")
    assert reasons(later, "litert")
    run_runtime("litert", last, [])
    with pytest.raises(ToolError, match="version"):
        run_runtime("litert", later, [])


def test_a_second_signature_is_named():
    model, second = schema.ModelT.InitFromPackedBuf(network()), schema.SignatureDefT()
    model.subgraphs *= 2
    assert "2 subgraphs" in reasons(packed(model), "tflite-micro")
    second.signatureKey, second.subgraphIndex = "decode", 1
    model.signatureDefs = [second]
    assert 'signature "decode"' in reasons(packed(model), "tflite-micro")


def test_buffers_behind_the_flatbuffer_are_read_with_a_warning():
    model, tail, start = schema.ModelT.InitFromPackedBuf(network()), b"", 4096
    for buffer in model.buffers[1:]:
        buffer.offset, buffer.size = start + len(tail), len(buffer.data)
        tail, buffer.data = tail + bytes(buffer.data), None
    imported = parse_model(packed(model).ljust(start, b"\0") + tail, "m.tflite")
    weights = imported.graph.operators[2].weights.data
    np.testing.assert_array_equal(weights, random_codes((3, 4)))
    assert "behind the flatbuffer" in imported.warnings[0]


def test_a_flag_is_kept_in_a_stored_program(tmp_path):
    source = changed(options(0), depthMultiplier=0)
    program = api.compile_model(parse_model(source, "m.tflite"))
    api.save_program(program, tmp_path / "m.zpx")
    stored = api.load_program(tmp_path / "m.zpx")
    assert [entry.layer for entry in stored.inexact] == [0]
    assert stored.model.caveats == program.model.caveats


def test_check_lists_the_importers_and_the_compilers_refusals_in_one_run(tmp_path):
    x, root, y = tensor((2,) * 5), tensor((2,) * 5), tensor((2, 2))
    wide, widened, file = tensor((2,), 1, 0, np.int32), tensor((2, 1), 1, 0, np.int32), TfliteFile()
    file.add("SIGN", [x], [root])
    file.add("MEAN", [root, sizes([0, 2, 4])], [y], "ReducerOptions")
    file.add("CUMSUM", [y, sizes(0)], [wide])
    file.add("RESHAPE", [wide, sizes([2, 1])], [widened])
    (path := tmp_path / "m.tflite").write_bytes(file.finish([x], [widened]))
    listed = [
        refusal.origin.type for refusal in check_file(load_file(path), BASE, None).unsupported
    ]
    assert listed == ["SIGN", "MEAN", "CUMSUM", "RESHAPE"]
