"""A .tflite file with a resource variable, laid out as TensorFlow's converter writes one."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from support.graphs import random_codes

OPS, TYPES = schema.BuiltinOperator, schema.TensorType


def _made(kind, **fields):
    table = getattr(schema, f"{kind}T")()
    vars(table).update(fields)
    return table


def streaming_model(path="streaming.tflite", initializes=True, tail=False):
    """A dense layer on the last three frames of 4 codes. `tail` adds a custom operator."""
    model = _made("Model", version=3, buffers=[_made("Buffer")], operatorCodes=[], subgraphs=[])

    def start():
        model.subgraphs.append(_made("SubGraph", tensors=[], operators=[], inputs=[], outputs=[]))

    def tensor(name, shape=(), kind=TYPES.INT8, scale=0.05, data=None):
        made = _made("Tensor", name=name, shape=list(shape), type=kind)
        if kind == TYPES.INT8:
            made.quantization = _made("QuantizationParameters", scale=[scale], zeroPoint=[0])
        if data is not None:
            made.buffer = len(model.buffers)
            model.buffers.append(_made("Buffer", data=np.frombuffer(data.tobytes(), np.uint8)))
        model.subgraphs[-1].tensors.append(made)
        return len(model.subgraphs[-1].tensors) - 1

    def add(code, inputs, outputs, options=None, **fields):
        operator = _made(
            "Operator", opcodeIndex=len(model.operatorCodes), inputs=inputs, outputs=outputs
        )
        entry = _made("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127))
        entry.customCode = "Decoder" if code == OPS.CUSTOM else None
        model.operatorCodes.append(entry)
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operator.builtinOptions = _made(options, **fields)
        model.subgraphs[-1].operators.append(operator)
        return outputs[0] if outputs else None

    def handle():
        resource = [tensor("handle", kind=TYPES.RESOURCE)]
        return add(
            OPS.VAR_HANDLE, [], resource, "VarHandleOptions", container="", sharedName="past"
        )

    def sizes(name, values):
        return tensor(name, [2], TYPES.INT32, data=np.int32(values))

    start()
    x = tensor("x", (1, 4))
    if initializes:
        add(OPS.CALL_ONCE, [], [], "CallOnceOptions", initSubgraphIndex=1)
    variable = handle()
    past = add(OPS.READ_VARIABLE, [variable], [tensor("past", (1, 8))])
    frames = add(
        OPS.CONCATENATION, [past, x], [tensor("frames", (1, 12))], "ConcatenationOptions", axis=1
    )
    kept = add(
        OPS.SLICE, [frames, sizes("begin", [0, 4]), sizes("size", [1, 8])], [tensor("kept", (1, 8))]
    )
    add(OPS.ASSIGN_VARIABLE, [variable, kept], [])
    weights = tensor("w", (6, 12), scale=0.01, data=random_codes((6, 12)).clip(-127))
    y = add(
        OPS.FULLY_CONNECTED,
        [frames, weights, -1],
        [tensor("y $(x)", (1, 6), scale=0.2)],
        "FullyConnectedOptions",
    )
    if tail:
        y = add(OPS.CUSTOM, [y], [tensor("boxes", (1, 4), TYPES.FLOAT32)])
    model.subgraphs[0].inputs, model.subgraphs[0].outputs = [x], [y]
    start()
    add(
        OPS.ASSIGN_VARIABLE,
        [handle(), tensor("first", (1, 8), data=np.arange(8, dtype=np.int8) * 9)],
        [],
    )

    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    with open(path, "wb") as file:
        file.write(builder.Output())
    return path
