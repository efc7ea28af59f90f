"""Recipes for TFLite's operators with state. A file's inferences are a sequence."""

from dataclasses import replace

import numpy as np

from zeropoint.regress.model_files.steps import INT8, RESOURCE, Node, Recipe, Value, as_stored
from zeropoint.regress.model_files.tflite.step import NONE, RELU, TANH, TfliteStep

_STATE = {"isVariable": True}


def _variable(step: TfliteStep) -> Value:
    """A streaming layer's buffer: the rows of earlier inferences, joined to the new ones."""
    x = step.source(step.pick(2, 3, 4, 4))
    earlier = step.like(x, (x.shape[0], step.integer(1, 4), *x.shape[2:]))
    initial = step.constant(step.codes(earlier.shape, x.dtype), x.dtype, x.scale, x.zero_point)
    handle = step.value((), RESOURCE)
    unset = step.odd("a variable without an initial value", 0.3)
    names = {"container": "", "sharedName": handle.name}
    step.nodes.append(
        Node("VAR_HANDLE", [], [handle], names, "VarHandleOptions", None if unset else initial)
    )
    step.add("READ_VARIABLE", [handle], earlier)
    parts = [*[earlier] * (1 + bool(step.odd("a variable that is read twice", 2))), x]
    joined = step.like(x, (x.shape[0], sum(part.shape[1] for part in parts), *x.shape[2:]))
    step.add("CONCATENATION", parts, joined, "ConcatenationOptions", axis=1)
    start = step.indices([0, x.shape[1], *[0] * (x.rank - 2)])
    kept = step.add("SLICE", [joined, start, step.indices(earlier.shape)], step.like(earlier))
    step.nodes.append(Node("ASSIGN_VARIABLE", [handle, kept], [], {}))
    if step.odd("a variable as the result", 2):
        return earlier
    if step.odd("a read after the assignment"):
        return step.add("READ_VARIABLE", [handle], step.like(earlier))
    return step.reshaped(joined, joined.shape)


def _lstm(step: TfliteStep) -> Value:
    x, units = step.source(3), step.integer(1, 9)
    time_major = bool(step.odd("time_major", 2))
    y = step.value((*x.shape[:2], units), x.dtype, 2.0**-7 * step.pick(1, 0.75, 0.3125))
    y = replace(y, zero_point=step.new_zero_point(x.dtype, 20))
    shape = (x.shape[time_major], units)
    hidden = replace(step.kept(y, shape, 3), fields=_STATE)
    scale = 2.0 ** step.pick(-15, -14, -12, -12, -11, -9, -5)
    scale *= 1.5 if step.odd("a cell scale that is no power of two", 0.4) else 1
    cell = step.value(shape, np.int16, scale, fields=_STATE)
    from_inputs, from_hidden = (
        [step.weights((units, depth), x.dtype, 0, False) for _ in range(4)]
        for depth in (x.shape[2], units)
    )
    biases = [step.bias(x, weights, units) for weights in from_inputs]
    inputs = [x, *from_inputs, *from_hidden, *[None] * 3, *biases, None, None, hidden, cell]
    odd = step.odd("another activation", 0.4)
    options = {
        "fusedActivationFunction": odd.pick(NONE, RELU) if odd else TANH,
        "cellClip": step.pick(10.0, 10.0, 0.0, 0.4),
        "timeMajor": time_major,
    }
    kind = "UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTMOptions"
    return step.add(kind[0], [*inputs, *[None] * 4], y, kind[1], **options)


def _svdf(step: TfliteStep) -> Value:
    x, rank, units, memory = (
        step.source(2),
        step.pick(1, 1, 2, 3),
        *(step.integer(1, 7) for _ in "um"),
    )
    dtype, filters = np.dtype(step.pick("int16", "int16", "int8")), rank * units
    features = step.weights((filters, x.shape[1]), x.dtype, 0, False)
    sums = step.sum_result(x, features, (x.shape[0], filters * memory), x.shape[1], False)
    coding = (as_stored(sums.scale / 64), 0) if dtype != INT8 else (sums.scale, step.pick(0, 0, 9))
    state = step.value(sums.shape, dtype, *coding, fields=_STATE)
    times = step.constant(step.codes((filters, memory), dtype) >> 1, dtype, step.new_scale(-16, -9))
    scaled = replace(sums, scale=state.scale)
    y = step.sum_result(scaled, times, (x.shape[0], units), rank * memory, False)
    y = replace(y, scale=as_stored(y.scale * sums.scale / state.scale))
    inputs = [x, features, times, step.bias(scaled, times, units), state]
    options = {"rank": rank, "fusedActivationFunction": step.pick(RELU, RELU, NONE)}
    return step.add("SVDF", inputs, y, "SVDFOptions", **options)


RECIPES: dict[str, Recipe[TfliteStep]] = {
    "READ_VARIABLE": Recipe(_variable, 0.7),
    "SVDF": Recipe(_svdf, 0.4, on_host=True),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": Recipe(_lstm, 0.3),
}
