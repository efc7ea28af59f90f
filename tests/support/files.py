"""Random networks as real model files, and their comparison with the real runtimes."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from support.graphs import chain, constant, conv, dense, pool, random_codes, tensor
from zeropoint.formats.load import parse_model
from zeropoint.formats.onnx.writer import in_file_order, write_onnx
from zeropoint.formats.tflite.writer import write_tflite
from zeropoint.golden.host import run_on_host
from zeropoint.golden.network import operands_of
from zeropoint.model.match import Match
from zeropoint.regress.generator import Style

FORMS = {
    "tflite-micro": Match.TFLITE_MICRO,
    "litert": Match.LITERT,
    "qdq": Match.ONNXRUNTIME,
    "qoperator": Match.ONNXRUNTIME,
}


def style_for(form, seed):
    """TFLite Micro has no uint8 kernels."""
    dtype = np.uint8 if form != "tflite-micro" and seed % 3 == 0 else np.int8
    return Style("onnx" if FORMS[form] == Match.ONNXRUNTIME else "tflite", dtype)


def as_file(network, form):
    """The model as read back from its file, and the input in the file's layout."""
    if FORMS[form] == Match.ONNXRUNTIME:
        source = write_onnx(network.graph, fused=form == "qoperator")
        return parse_model(source, "random.onnx"), [in_file_order(x) for x in network.inputs]
    graph = network.graph
    if form == "litert":  # it shows only outputs
        graph = replace(graph, outputs=tuple(operator.output for operator in graph.operators))
    return parse_model(write_tflite(graph), "random.tflite"), network.inputs


def small_model(path="small.tflite"):
    """A convolution, a pool and a dense layer in a few hundred cycles, for slow simulators."""
    source = tensor((1, 4, 5, 2), zero_point=-7)
    first = conv(source, constant(random_codes((5, 3, 3, 2))), 400, 11, same=True)
    second = pool(first.output)
    weights = constant(random_codes((6, second.output.size), seed=1))
    Path(path).write_bytes(write_tflite(chain(first, second, dense(second.output, weights, 1e5))))
    return Path(path)


def runtime_differences(model, inputs, answer, match):
    """For each operator whose result the runtime shows: by how much golden differs on the
    runtime's own operands, so that one difference does not spread."""
    shown = {t.name: v for t, v in zip(model.graph.outputs, answer.outputs, strict=True)}
    shown |= answer.tensors
    values = dict(zip(model.graph.inputs, inputs, strict=True))
    differences = {}
    for operator in model.graph.operators:
        ours = run_on_host(operator, operands_of(operator, values), match)
        entry = model.shown.get(operator.output)
        if entry and entry.name in shown:
            theirs = shown[entry.name]
            theirs = (theirs.transpose(np.argsort(entry.axes)) if entry.axes else theirs).reshape(
                ours.shape
            )
            differences[operator] = np.abs(theirs.astype(np.float64) - ours).max()
            ours = theirs
        values[operator.output] = ours
    return differences
