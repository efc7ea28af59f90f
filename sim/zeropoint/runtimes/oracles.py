"""Running a model file in the runtime that it was made for."""

import importlib
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from zeropoint.errors import ToolError, printable
from zeropoint.formats.tflite.flatbuffer import read_flatbuffer
from zeropoint.model.graph import Graph
from zeropoint.model.operators import Conv, Origin
from zeropoint.model.tensor import Array, Quantization, Tensor
from zeropoint.model.window import Window


@dataclass(frozen=True)
class Answer:
    """`tensors` are those that the runtime shows, by name."""

    outputs: list[Array]
    tensors: dict[str, Array]


Runner = Callable[[Sequence[Array]], Answer]


def require_package(module: str, package: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ToolError(f'{package} is not installed; run "pip install {package}"') from None


def _unique_results(source: bytes) -> dict[str, int]:
    """The index of each tensor that an operator writes, unless another has the same name."""
    raw = read_flatbuffer(source)
    names = Counter(tensor.name for tensor in raw.tensors)
    written = (index for operator in raw.operators for index in operator.outputs)
    return {raw.tensors[i].name: i for i in written if names[raw.tensors[i].name] == 1}


def _tflite_micro(source: bytes) -> Runner:
    runtime = require_package("tflite_micro.python.tflite_micro.runtime", "tflite-micro")
    raw, shown = read_flatbuffer(source), _unique_results(source)
    arena = sum(8 * math.prod(tensor.shape) + 1024 for tensor in raw.tensors) + (1 << 20)
    keep_all = runtime.InterpreterConfig.kPreserveAllTensors
    try:
        interpreter = runtime.Interpreter.from_bytes(
            source, arena_size=arena, intrepreter_config=keep_all
        )
    except RuntimeError:  # it cannot keep the tensors of a model that has very many
        interpreter, shown = runtime.Interpreter.from_bytes(source, arena_size=arena), {}

    def run(inputs: Sequence[Array]) -> Answer:
        for index, value in enumerate(inputs):
            interpreter.set_input(np.ascontiguousarray(value), index)
        interpreter.invoke()
        return Answer(
            [np.array(interpreter.get_output(index)) for index in range(len(raw.outputs))],
            {
                name: np.array(interpreter.GetTensor(i, 0)["tensor_data"])
                for name, i in shown.items()
            },
        )

    return run


def _litert(source: bytes) -> Runner:
    """The default interpreter. Asking it to keep its tensors would change its kernels."""
    module = require_package("ai_edge_litert.interpreter", "ai-edge-litert")
    interpreter = module.Interpreter(model_content=source, num_threads=1)
    interpreter.allocate_tensors()

    def run(inputs: Sequence[Array]) -> Answer:
        for details, value in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(details["index"], value)
        interpreter.invoke()
        outputs = interpreter.get_output_details()
        return Answer([interpreter.get_tensor(details["index"]) for details in outputs], {})

    return run


def _session(source: bytes, *settings: str) -> Any:
    runtime = require_package("onnxruntime", "onnxruntime")
    options = runtime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    for setting in settings:
        options.add_session_config_entry(setting, "1")
    return runtime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


@cache
def _sums_saturate() -> bool:
    """On x86 without VNNI, ONNX Runtime's default kernels saturate pairs of products at 16 bits."""
    from zeropoint.formats.onnx.writer import write_onnx

    codes, dtype = np.full((1, 1, 1, 2), 127, np.int8), np.dtype(np.int8)
    source = Tensor("x", codes.shape, dtype, Quantization.of(1, -128))
    weights = Tensor("w", codes.shape, dtype, Quantization.of(1), codes)
    output = Tensor("y", (1, 1, 1, 1), dtype, Quantization.of(1024))
    conv = Conv(
        origin=Origin(0, "", ""), input=source, output=output, weights=weights, window=Window()
    )
    session = _session(write_onnx(Graph((source,), (output,), (conv,)), fused=True))
    return bool(session.run(None, {"x": codes.reshape(1, 2, 1, 1)})[0].item() != 63)


def _onnxruntime(source: bytes) -> Runner:
    """Outputs come from the model as it is; tensors from a copy that has them as outputs too."""
    onnx = require_package("onnx", "onnx")
    model = onnx.load_from_string(source)
    taken = {output.name for output in model.graph.output}
    quantizing = (node for node in model.graph.node if node.op_type.startswith("Q"))
    names = [node.output[0] for node in quantizing if node.output[0] not in taken]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    # By default x86 runs an operator in float if its int8 tensor branches or is shown. The two
    # settings do not work together, so a CPU that needs the first goes without the second.
    setting = "session.x64quantprecision" if _sums_saturate() else "session.qdqisint8allowed"
    plain, showing = _session(source, setting), _session(model.SerializeToString(), setting)

    def run(inputs: Sequence[Array]) -> Answer:
        feed = {port.name: value for port, value in zip(plain.get_inputs(), inputs, strict=True)}
        shown = (port.name for port in showing.get_outputs())
        return Answer(plain.run(None, feed), dict(zip(shown, showing.run(None, feed), strict=True)))

    return run


RUNTIMES: dict[str, tuple[str, Callable[[bytes], Runner]]] = {
    "tflite-micro": ("tflite", _tflite_micro),
    "litert": ("tflite", _litert),
    "onnxruntime": ("onnx", _onnxruntime),
}


def run_runtime(runtime: str, source: bytes, inputs: Sequence[Sequence[Array]]) -> list[Answer]:
    """One answer for each inference. `runtime` is a key of RUNTIMES."""
    try:
        runner = RUNTIMES[runtime][1](source)
        return [runner(tensors) for tensors in inputs]
    except ToolError:
        raise
    except Exception as error:  # ONNX Runtime's errors have no common base
        raise ToolError(
            f"{runtime} cannot run this model: {printable(str(error), 300)}; try another --match"
        ) from None
