"""Running a model file in the runtime that it was made for."""

import importlib
import importlib.metadata
import platform
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import flatbuffers
import numpy as np

from zeropoint.errors import ToolError, printable
from zeropoint.formats.tflite.editing import with_outputs
from zeropoint.formats.tflite.file_builder import TfliteFile
from zeropoint.formats.tflite.flatbuffer import read_flatbuffer
from zeropoint.model.tensor import Array, Quantization, Tensor
from zeropoint.runtimes.onnx_sessions import Session, with_taps


@dataclass(frozen=True)
class Answer:
    """`tensors` are those that the runtime shows, by name. `notes` say how it was set up.

    `departure` says how this copy of the runtime differs from the one whose rules are known.
    """

    outputs: list[Array]
    tensors: dict[str, Array]
    notes: tuple[str, ...] = ()
    departure: str | None = None


Runner = Callable[[Sequence[Array]], Answer]
Taps = Callable[[Sequence[Array]], tuple[list[Array], dict[str, Array]]]  # outputs, inner tensors

_NOT_TAPPED = "Showing its inner tensors would change its kernels, so only outputs were compared."
_WITHOUT_VNNI = (
    "This CPU has no VNNI, so the default session's own kernels would saturate. They got their "
    "weights as uint8, as session.x64quantprecision does, which gives the bits of a CPU with VNNI."
)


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
    """LiteRT's object API, which reads and writes every field. The `tflite` package has none."""
    return require_package("ai_edge_litert.schema_py_generated", "ai-edge-litert")


def rewritten(source: bytes, change: Callable[[Any], None]) -> bytes:
    """A .tflite file, after `change` has had its model as objects."""
    change(model := tflite_objects().ModelT.InitFromPackedBuf(source))
    for buffer in model.buffers:
        if buffer.offset > 1:  # it lies behind the flatbuffer, and goes inside
            buffer.data = np.frombuffer(source, np.uint8, buffer.size, buffer.offset)
            buffer.offset = buffer.size = 0
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def _tflite_micro(source: bytes, shows: bool) -> Runner:
    runtime, schema = load_runtime("tflite-micro")
    model, notes = schema.Model.GetRootAs(source), list[str]()
    if any(model.Buffers(index).Offset() > 1 for index in range(model.BuffersLength())):
        source = rewritten(source, lambda _: None)
        notes += ["It does not read buffers that follow the flatbuffer, so it got them inside."]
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
            tuple(notes),
        )

    return run


def _tapped(plain: Runner, open_taps: Callable[[], Taps | None]) -> Runner:
    """Outputs from the untouched model, and inner tensors from a copy while that gives the same."""
    try:
        taps = open_taps()
    except Exception:  # the runtimes' errors have no common base
        taps = None

    def run(inputs: Sequence[Array]) -> Answer:
        nonlocal taps
        answer = plain(inputs)
        if taps:
            outputs, tensors = taps(inputs)
            if [own.tobytes() for own in outputs] == [own.tobytes() for own in answer.outputs]:
                return replace(answer, tensors=tensors)
        taps = None  # its state may differ from here on
        return replace(answer, notes=(*answer.notes, _NOT_TAPPED))

    return run


def _litert(source: bytes, shows: bool) -> Runner:
    """The default interpreter. Asking it to keep its tensors would turn XNNPACK off."""
    (module,) = load_runtime("litert")
    interpreter = module.Interpreter(model_content=source, num_threads=1)
    interpreter.allocate_tensors()

    def run(inputs: Sequence[Array]) -> Answer:
        for details, value in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(details["index"], value)
        interpreter.invoke()
        outputs = interpreter.get_output_details()
        return Answer([interpreter.get_tensor(details["index"]) for details in outputs], {})

    def open_taps() -> Taps:
        raw = read_flatbuffer(source)
        computed = set(raw.inputs)
        for operator in raw.operators:
            computed.update(operator.outputs * (not computed.isdisjoint(operator.inputs)))
        shown = {
            name: index
            for name, index in _unique_results(source).items()
            if index in computed - set(raw.outputs) and raw.tensors[index].type in ("int8", "uint8")
        }
        copy, count = _litert(with_outputs(source, [*shown.values()]), False), len(raw.outputs)

        def taps(inputs: Sequence[Array]) -> tuple[list[Array], dict[str, Array]]:
            outputs = copy(inputs).outputs
            return outputs[:count], dict(zip(shown, outputs[count:], strict=True))

        return taps

    return _tapped(run, open_taps) if shows else run


def _onnxruntime(source: bytes, shows: bool) -> Runner:
    _, onnx = load_runtime("onnxruntime")
    model = onnx.load_from_string(source)
    session, names = Session(model), [port.name for port in model.graph.output]

    def run(inputs: Sequence[Array]) -> Answer:
        results = session.run(dict(zip(session.inputs, inputs, strict=True)))
        return Answer(
            [results[name] for name in names], {}, (_WITHOUT_VNNI,) * session.avoids_saturation
        )

    def open_taps() -> Taps | None:
        tapped, made_unsigned = with_taps(model)
        copy = Session(tapped)

        def taps(inputs: Sequence[Array]) -> tuple[list[Array], dict[str, Array]]:
            results = copy.run(dict(zip(session.inputs, inputs, strict=True)))
            for name in made_unsigned & results.keys():
                results[name] = np.asarray(results[name] ^ np.uint8(128)).view(np.int8)
            return [results[name] for name in names], results

        return taps if copy.kernels == session.kernels else None

    return _tapped(run, open_taps) if shows else run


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


@cache
def _rounds_once(runtime: str) -> bool:
    """Whether TFLite's own kernels were built with TFLITE_SINGLE_ROUNDING: 1/4 is then 0, not 1."""
    x, y = (Tensor(f"t{n}", (1,), np.dtype(np.int8), Quantization.of(n)) for n in (1, 4))
    (file := TfliteFile()).add("RELU", [x], [y])
    answer = RUNTIMES[runtime].open(file.finish([x], [y]), False)([np.ones(1, np.int8)])
    return bool(answer.outputs[0].item() == 0)


def departure(runtime: str) -> str | None:
    """TFLite Micro's reference kernels are the same on every CPU."""
    machine = platform.machine()
    if runtime != "tflite-micro" and machine.lower() not in ("x86_64", "amd64"):
        return f"its kernels for {machine} are not those for x86-64, for which the rules hold"
    if RUNTIMES[runtime].format == "tflite" and _rounds_once(runtime):
        return "it was built with TFLITE_SINGLE_ROUNDING, and the rules are of the default build"
    return None


def open_runtime(runtime: str, source: bytes, shows: bool = True) -> Runner:
    """The model in one of RUNTIMES. If `shows`, its answers have inner tensors."""

    @contextmanager
    def rejecting() -> Iterator[None]:
        try:
            yield
        except ToolError:
            raise
        except Exception as error:  # ONNX Runtime's errors have no common base
            cause = printable(str(error), 300)
            raise ModelRejected(f"{runtime} cannot run this model: {cause}") from None

    with rejecting():
        runner = RUNTIMES[runtime].open(source, shows)

    def run(inputs: Sequence[Array]) -> Answer:
        with rejecting():
            return replace(runner(inputs), departure=departure(runtime))

    return run


def run_runtime(
    runtime: str, source: bytes, inputs: Sequence[Sequence[Array]], shows: bool = True
) -> list[Answer]:
    """One answer for each inference."""
    return list(map(open_runtime(runtime, source, shows), inputs))
