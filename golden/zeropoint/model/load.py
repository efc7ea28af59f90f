"""From a file to a model, by the importer for its format."""

import importlib.util
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from zeropoint.errors import InputError, ToolError
from zeropoint.errors.files import MIB, read_file
from zeropoint.model.graph import Graph
from zeropoint.model.imported import Imported, Shown, describe_refusals
from zeropoint.model.tensor import Tensor, UnsupportedError
from zeropoint.model.tflite.importer import import_tflite

MODEL_LIMIT = 256 * MIB
_ONNX_START = b"\x08"  # protobuf field 1, the IR version

# First bytes of files that users mistake for a model, and what to do about each.
_LOOK_ALIKES = {
    b"ZPX\0": "is a compiled program; give the model that it was compiled from",
    b"\x93NUMPY": "is a NumPy array; give it with --input, and a model here",
    b"PK\3\4": "is a zip archive (Keras or PyTorch); convert it to a quantized .tflite or .onnx",
    b"\x89HDF": "is an HDF5 (Keras) file; convert the model to a quantized .tflite or .onnx",
    b"\x1f\x8b": "is compressed with gzip; unpack it first",
    b"<!DOCTYPE": "is a web page; download the raw model file, not the page that shows it",
    b"<html": "is a web page; download the raw model file, not the page that shows it",
}


@dataclass(frozen=True)
class Model:
    """A quantized graph, with the file that it came from."""

    name: str  # the file as the user gave it, for messages
    format: str
    source: bytes
    graph: Graph
    warnings: tuple[str, ...] = ()
    shown: Mapping[Tensor, Shown] = field(default_factory=dict)


def load_model(path: Path) -> Model:
    return parse_model(read_file(path, "model", MODEL_LIMIT), str(path))


def parse_model(source: bytes, name: str) -> Model:
    model_format, imported = import_model(source, name)
    if imported.graph is None:
        raise InputError(f"{name}: {describe_refusals(imported.refusals)}")
    return Model(name, model_format, source, imported.graph, imported.warnings, imported.shown)


def import_model(source: bytes, name: str) -> tuple[str, Imported]:
    """The file's format, and all that its importer found. A fault of the whole file raises."""
    try:
        if source[4:8] == b"TFL3":
            return "tflite", import_tflite(source)
        for start, remedy in _LOOK_ALIKES.items():
            if source[:256].lstrip().lower().startswith(start.lower()):
                raise UnsupportedError(remedy)
        if source.startswith(_ONNX_START) or name.lower().endswith(".onnx"):
            return "onnx", _import_onnx(source, name)
        raise UnsupportedError(
            "is not a TFLite or ONNX model, or its start is cut off or damaged; "
            "give a quantized .tflite or .onnx file"
        )
    except UnsupportedError as error:
        raise InputError(f"{name}: {error}") from None


def _import_onnx(source: bytes, name: str) -> Imported:
    if importlib.util.find_spec("onnx") is None:
        raise ToolError(f'{name}: reading ONNX needs the onnx package; run "pip install onnx"')
    from zeropoint.model.onnx.importer import import_onnx

    return import_onnx(source)
