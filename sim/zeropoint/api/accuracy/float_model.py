"""A float .onnx or .tflite file, which its own runtime runs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from zeropoint.errors import InputError, ToolError, quoted
from zeropoint.formats.editing import Edits, edited, editor_of
from zeropoint.formats.load import binary_format, read_source
from zeropoint.formats.wiring import Port
from zeropoint.model.tensor import Array, Tensor, UnsupportedError, require
from zeropoint.runtimes.isolated import RuntimeProcess
from zeropoint.runtimes.oracles import ModelRejected, release

_RUNTIMES = {"onnx": "onnxruntime", "tflite": "litert"}
_INPUT_TYPES = ("float32", "int32", "int64", "uint8")


class FloatModel:
    def __init__(self, path: Path, edits: Edits) -> None:
        self.name, source = str(path), read_source(path)
        with self.naming():
            kind = binary_format(source)
            require(kind, "is no .onnx or .tflite model; export the float model to one of them")
            self.format, self.runtime = str(kind), _RUNTIMES[str(kind)]
            release(self.runtime)  # which says so if it is missing
            if (editor := editor_of(kind)) is None:
                raise ToolError(
                    f'{path}: reading ONNX needs the onnx package; run "pip install onnx"'
                )
            self.source, self.editor = edited(source, kind, edits), editor
            self.wiring = editor.read_wiring(self.source)
            require(
                all(port.type != "int8" for port in self.wiring.inputs)
                and not any(_is_quantized(each.type) for each in self.wiring.operators),
                "is quantized already; give the float32 model that it was made from",
            )
            require(self.wiring.inputs and self.wiring.outputs, "has no input or no output")
            self.inputs = tuple(map(_input, self.wiring.inputs))

    @contextmanager
    def naming(self) -> Iterator[None]:
        try:
            yield
        except UnsupportedError as error:
            raise InputError(f"{self.name}: {error}") from None
        except ModelRejected as error:
            raise InputError(f"{self.name}: {error.cause}; export it again") from None


def _is_quantized(operator: str) -> bool:
    return "quantize" in operator.lower() or operator.startswith("QLinear")


def _input(port: Port) -> Tensor:
    label = f"its input {quoted(port.name)}"
    require(port.type in _INPUT_TYPES, f"{label} is {port.type}; export it with float32")
    shape = tuple(size or int(axis == 0) for axis, size in enumerate(port.shape))
    require(all(shape), f"{label} has a free axis besides the batch; give its size with --shape")
    return Tensor(port.name, shape, np.dtype(port.type))


class FloatRun:
    """One inference after another, each with all the tensors that it computes."""

    def __init__(self, model: FloatModel) -> None:
        self._model, wiring = model, model.wiring
        inputs = [port.name for port in wiring.inputs]
        self._names = list(dict.fromkeys([*wiring.outputs, *wiring.computed()]))
        self._names = [name for name in self._names if name not in inputs]
        with model.naming():
            self._source: bytes | None = model.editor.edit(model.source, self._names, {})
            self._read = [port.name for port in model.editor.read_wiring(self._source).inputs]
        self._process = RuntimeProcess(model.runtime)
        self._inputs: dict[str, Array] = {}
        self.close = self._process.close

    def ask(self, inputs: Sequence[Array]) -> None:
        self._inputs = {t.name: own for t, own in zip(self._model.inputs, inputs, strict=True)}
        self._process.ask(self._source, [[self._inputs[name] for name in self._read]], False)
        self._source = None

    def answer(self) -> dict[str, Array]:
        with self._model.naming():
            (answer,) = self._process.answers()
        pairs = zip(self._names, answer.outputs, strict=True)
        return self._inputs | {name: own for name, own in pairs if isinstance(own, np.ndarray)}
