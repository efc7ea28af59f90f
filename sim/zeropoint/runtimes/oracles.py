"""Running a model file in the runtime that it was made for."""

import importlib
import importlib.metadata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import flatbuffers
import numpy as np

from zeropoint.errors import ToolError, printable
from zeropoint.formats.tflite.flatbuffer import read_flatbuffer
from zeropoint.model.tensor import Array
from zeropoint.runtimes.onnx_sessions import open_session, prepare_model


@dataclass(frozen=True)
class Answer:
    """`tensors` are those that the runtime shows, by name. `note` says how it was set up."""

    outputs: list[Array]
    tensors: dict[str, Array]
    note: str | None = None


Runner = Callable[[Sequence[Array]], Answer]


def _missing(package: str) -> ToolError:
    only = " (it exists only for Linux on x86-64)" * (package == "tflite-micro")
    return ToolError(f'{package} is not installed; run "pip install {package}"{only}')


def require_package(module: str, package: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise _missing(package) from None


def _unique_results(source: bytes) -> dict[str, int]:
    """The index of each tensor that an operator writes, unless another has the same name."""
    raw = read_flatbuffer(source)
    names = Counter(tensor.name for tensor in raw.tensors)
    results = (index for operator in raw.operators for index in operator.outputs)
    written = (index for index in results if raw.tensors[index].type != "resource")  # no values
    return {raw.tensors[i].name: i for i in written if names[raw.tensors[i].name] == 1}


def tflite_objects() -> Any:
    """The schema's object API, which can write every field. The `tflite` package has none."""
    return require_package("ai_edge_litert.schema_py_generated", "ai-edge-litert")


def _with_buffers_inside(source: bytes) -> bytes:
    model = tflite_objects().ModelT.InitFromPackedBuf(source)
    for buffer in model.buffers:
        if buffer.offset > 1:
            buffer.data = np.frombuffer(source, np.uint8, buffer.size, buffer.offset)
            buffer.offset = buffer.size = 0
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def _tflite_micro(source: bytes, shows: bool) -> Runner:
    runtime, schema = load_runtime("tflite-micro")
    model, note = schema.Model.GetRootAs(source), None
    if any(model.Buffers(index).Offset() > 1 for index in range(model.BuffersLength())):
        source = _with_buffers_inside(source)
        note = "It does not read buffers that follow the flatbuffer, so it got them inside."
    graph, shown = model.Subgraphs(0), _unique_results(source) if shows else {}
    tensors = (graph.Tensors(index) for index in range(graph.TensorsLength()))
    arena = sum(8 * int(np.prod(t.ShapeAsNumpy())) + 1024 for t in tensors) + (1 << 20)
    keep_all = runtime.InterpreterConfig.kPreserveAllTensors
    try:
        interpreter = runtime.Interpreter.from_bytes(
            source, arena_size=arena, intrepreter_config=keep_all
        )
    except RuntimeError:  # it cannot keep the tensors of a model that has very many
        interpreter, shown = runtime.Interpreter.from_bytes(source, arena_size=arena), {}

    def run(inputs: Sequence[Array]) -> Answer:
        for index, value in enumerate(inputs):
            interpreter.set_input(np.asarray(value, order="C"), index)
        interpreter.invoke()
        return Answer(
            [np.array(interpreter.get_output(index)) for index in range(graph.OutputsLength())],
            {
                name: np.array(interpreter.GetTensor(i, 0)["tensor_data"])
                for name, i in shown.items()
            },
            note,
        )

    return run


def _litert(source: bytes, shows: bool) -> Runner:
    """The default interpreter. Asking it to keep its tensors would change its kernels."""
    (module,) = load_runtime("litert")
    interpreter = module.Interpreter(model_content=source, num_threads=1)
    interpreter.allocate_tensors()

    def run(inputs: Sequence[Array]) -> Answer:
        for details, value in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(details["index"], value)
        interpreter.invoke()
        outputs = interpreter.get_output_details()
        return Answer([interpreter.get_tensor(details["index"]) for details in outputs], {})

    return run


def _onnxruntime(source: bytes, shows: bool) -> Runner:
    """Inner tensors come from a second session, as showing them could change the outputs."""
    _, onnx = load_runtime("onnxruntime")
    model = onnx.load_from_string(source)
    setting, note = prepare_model(model)
    plain, showing = open_session(model.SerializeToString(), setting), None
    if shows:
        taken = {output.name for output in model.graph.output}
        quantizing = (node for node in model.graph.node if node.op_type.startswith("Q"))
        names = [node.output[0] for node in quantizing if node.output[0] not in taken]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
        showing = open_session(model.SerializeToString(), setting)

    def run(inputs: Sequence[Array]) -> Answer:
        feed = {port.name: value for port, value in zip(plain.get_inputs(), inputs, strict=True)}
        tensors = (
            zip(showing.get_outputs(), showing.run(None, feed), strict=True) if showing else ()
        )
        return Answer(plain.run(None, feed), {port.name: value for port, value in tensors}, note)

    return run


class Runtime(NamedTuple):
    """`modules` has the package that installs each. The first is the runtime's own."""

    format: str
    modules: dict[str, str]
    open: Callable[[bytes, bool], Runner]


RUNTIMES = {
    "tflite-micro": Runtime(
        "tflite",
        {
            "tflite_micro.python.tflite_micro.runtime": "tflite-micro",
            "tflite": "tflite",
        },
        _tflite_micro,
    ),
    "litert": Runtime("tflite", {"ai_edge_litert.interpreter": "ai-edge-litert"}, _litert),
    "onnxruntime": Runtime("onnx", {"onnxruntime": "onnxruntime", "onnx": "onnx"}, _onnxruntime),
}


class ModelRejected(ToolError):
    """The runtime is there, but it cannot run this model, or crashes on it."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.cause}; try another --match"


def load_runtime(runtime: str) -> list[Any]:
    return [require_package(*item) for item in RUNTIMES[runtime].modules.items()]


@cache
def release(runtime: str) -> str:
    """The installed package's version."""
    package = next(iter(RUNTIMES[runtime].modules.values()))
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        raise _missing(package) from None


def run_runtime(
    runtime: str, source: bytes, inputs: Sequence[Sequence[Array]], shows: bool = True
) -> list[Answer]:
    """One answer for each inference, with inner tensors if `shows`. `runtime` is in RUNTIMES."""
    try:
        runner = RUNTIMES[runtime].open(source, shows)
        return [runner(tensors) for tensors in inputs]
    except ToolError:
        raise
    except Exception as error:  # ONNX Runtime's errors have no common base
        cause = printable(str(error), 300)
        raise ModelRejected(f"{runtime} cannot run this model: {cause}") from None
