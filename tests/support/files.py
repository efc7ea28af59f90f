"""Random networks as real model files, and their comparison with the real runtimes."""

from dataclasses import replace

import numpy as np

from zeropoint.golden.host import run_on_host
from zeropoint.golden.match import Match
from zeropoint.golden.network import operands_of
from zeropoint.model.load import parse_model
from zeropoint.runtimes.onnx_writer import in_file_order, write_onnx
from zeropoint.runtimes.tflite_writer import write_tflite
from zeropoint.sim.generator import Style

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
