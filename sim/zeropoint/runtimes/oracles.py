"""Running a model file in the runtime that it was made for."""

import importlib
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zeropoint.errors import ToolError, printable
from zeropoint.model.tensor import Array
from zeropoint.model.tflite.flatbuffer import read_flatbuffer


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
    interpreter = runtime.Interpreter.from_bytes(
        source, arena_size=arena, intrepreter_config=runtime.InterpreterConfig.kPreserveAllTensors
    )

    def run(inputs: Sequence[Array]) -> Answer:
        for index, value in enumerate(inputs):
            interpreter.set_input(np.ascontiguousarray(value), index)
        interpreter.invoke()
        return Answer(
            [np.array(interpreter.get_output(index)) for index in range(len(raw.outputs))],
            {name: np.array(interpreter.GetTensor(i, 0)["tensor_data"]) for name, i in shown.items()},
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


RUNTIMES: dict[str, tuple[str, Callable[[bytes], Runner]]] = {
    "tflite-micro": ("tflite", _tflite_micro),
    "litert": ("tflite", _litert),
}


def run_runtime(runtime: str, source: bytes, inputs: Sequence[Sequence[Array]]) -> list[Answer]:
    """One answer for each inference. `runtime` is a key of RUNTIMES."""
    try:
        runner = RUNTIMES[runtime][1](source)
        return [runner(tensors) for tensors in inputs]
    except (RuntimeError, ValueError) as error:
        raise ToolError(f"{runtime} cannot run this model: {printable(str(error), 300)}") from None
