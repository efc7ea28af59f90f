"""From a file to a model, by the importer for its format."""

import importlib.util
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from zeropoint.errors import InputError, ToolError, printable
from zeropoint.files.reading import MIB, read_file
from zeropoint.formats.editing import Edits, edited, editor_of
from zeropoint.formats.imported import Imported, Part, damage_error
from zeropoint.formats.notes import WHOLE_FILE
from zeropoint.formats.tflite.importer import import_tflite
from zeropoint.model.model import Model
from zeropoint.model.operators import Origin
from zeropoint.model.passes.integer_io import with_integer_io
from zeropoint.model.refusal import Refusal, describe_refusals
from zeropoint.model.tensor import UnsupportedError
from zeropoint.model.warnings import said_once

NO_EDITS = Edits()
MODEL_LIMIT = 256 * MIB
_MOST_CUTS = 20
_ONNX_START = b"\x08"  # protobuf field 1, the IR version
_LAYER_FILE_KEY = re.compile(rb"^(\xef\xbb\xbf)?[ \t]*op *= *[\"']", re.MULTILINE)

# First bytes of files that users mistake for a model, and what to do about each.
_LOOK_ALIKES = {
    b"ZPX\0": "is a compiled program; give the model that it was compiled from",
    b"\x93NUMPY": "is a NumPy array; give it with --input, and a model here",
    b"PK\3\4": "is a zip archive (Keras or PyTorch); convert it to a quantized .tflite or .onnx",
    b"\x89HDF": "is an HDF5 (Keras) file; convert the model to a quantized .tflite or .onnx",
    b"ML\xefR": "is MLIR bytecode; print it as text with stablehlo-translate or stablehlo-opt",
    b"\x1f\x8b": "is compressed with gzip; unpack it first",
    b"<!DOCTYPE": "is a web page; download the raw model file, not the page that shows it",
    b"<html": "is a web page; download the raw model file, not the page that shows it",
}


@dataclass(frozen=True)
class ModelFile:
    """A file and its imported programs. Only an .mlir file can have several."""

    name: str
    format: str
    source: bytes
    parts: Sequence[Part]
    integer_io: bool = False

    @property
    def quantized(self) -> list[Imported]:
        return [part.imported for part in self.parts if part.imported]

    def nothing_to_run(self) -> InputError:
        return InputError(
            f"{self.name}: has no quantized types (!quant.uniform), so nothing in it runs; "
            "quantize the model first"
        )

    def model(self, imported: Imported | None = None) -> Model:
        """One program as a model; by default the file's only quantized one."""
        if not self.quantized:
            raise self.nothing_to_run()
        if imported is None and len(self.quantized) > 1:
            raise InputError(
                f"{self.name}: holds {len(self.quantized)} quantized programs, which only golden, "
                "sim and check take together; put one in a file of its own"
            )
        own = imported or self.quantized[0]
        if own.graph is None or own.refusals:
            raise InputError(
                f"{self.name}: {describe_refusals(own.refusals)}{self._cut_advice(own)}"
            )
        found = own.graph, said_once(own.warnings), own.shown, own.checks, own.caveats
        model = Model(self.name, self.format, self.source, *found)
        if self.integer_io and own.checks:
            raise InputError(f"{self.name}: checks its own float results; leave out --integer-io")
        return with_integer_io(model) if self.integer_io else model

    def ends_before(self, refusals: Sequence[Refusal]) -> list[str]:
        """The tensors that end the longest part of the model that has none of these operators."""
        editor, until, source = editor_of(self.format), list[str](), self.source
        # A cut can leave an operator without what it needs behind it, which is then refused too.
        for _ in range(_MOST_CUTS):
            if not editor or any(refusal.origin == WHOLE_FILE for refusal in refusals):
                break
            until = editor.read_wiring(source).ends_before({r.origin.index for r in refusals})
            try:
                cut = import_file(source, self.name, Edits(tuple(until))) if until else None
            except InputError:
                break
            if cut is None:
                break
            source, refusals = cut.source, cut.quantized[0].refusals
            if not refusals:
                return until if cut.model().graph.layers else []
        return []

    def _cut_advice(self, imported: Imported) -> str:
        until = self.ends_before(imported.refusals)
        return f"; or end the model before it with {until_flags(until)}" if until else ""

    def remainder(self, imported: Imported) -> Model | None:
        """The operators of a refused program that its importer accepted, if there are any."""
        if imported.remainder is None:
            return None
        return Model(self.name, self.format, self.source, imported.remainder, imported.warnings)

    def compiled_model(self) -> Model:
        """For a model that an earlier release compiled: a refusal that leaves a graph is waived."""
        return self.model(*(replace(own, refusals=()) for own in self.quantized if own.graph))


def until_flags(until: Sequence[str]) -> str:
    """As a shell takes them."""
    return " ".join(f"--until {shlex.quote(printable(name, 4096))}" for name in until)


def load_model(path: Path, edits: Edits = NO_EDITS) -> Model:
    return load_file(path, edits).model()


def load_file(path: Path, edits: Edits = NO_EDITS) -> ModelFile:
    return import_file(read_source(path), str(path), edits)


def binary_format(source: bytes) -> str | None:
    if source[4:8] == b"TFL3":
        return "tflite"
    return "onnx" if source.startswith(_ONNX_START) else None


def read_source(path: Path) -> bytes:
    """The model's bytes, with the weights that it keeps in other files."""
    source = read_file(path, "model", MODEL_LIMIT)
    if binary_format(source) != "onnx" or not importlib.util.find_spec("onnx"):
        return source
    from zeropoint.formats.onnx.external_data import with_weights_inside

    return with_weights_inside(source, path, MODEL_LIMIT)


def parse_model(source: bytes, name: str, edits: Edits = NO_EDITS) -> Model:
    return import_file(source, name, edits).model()


def import_file(source: bytes, name: str, edits: Edits = NO_EDITS) -> ModelFile:
    """The file's programs. Only a fault of the whole file raises."""

    def whole(model_format: str, imported: Imported) -> ModelFile:
        parts = [Part(Origin(0, "model", name), imported)]
        return ModelFile(name, model_format, source, parts, edits.integer_io)

    try:
        source = edited(source, binary := binary_format(source), edits)
        if binary == "tflite":
            return whole("tflite", import_tflite(source))
        if source[4:8] == b"ORTM":
            raise UnsupportedError("is in ONNX Runtime's own format; give the .onnx file")
        for start, remedy in _LOOK_ALIKES.items():
            if source[:256].lstrip().lower().startswith(start.lower()):
                raise UnsupportedError(remedy)
        if name.lower().endswith(".toml"):
            return whole("layer", _import_layer_file(source, name))
        if binary == "onnx" or name.lower().endswith(".onnx"):
            return whole("onnx", _import_onnx(source, name))
        if name.lower().endswith(".mlir") or _is_mlir(source):
            return ModelFile(
                name, "mlir", source, _import_stablehlo(source, name), edits.integer_io
            )
        if _LAYER_FILE_KEY.search(source[:MIB]):
            return whole("layer", _import_layer_file(source, name))
        if len(source) < len(b"....TFL3"):
            raise damage_error(f"it has only {len(source)} bytes")
        raise UnsupportedError(
            "is not a TFLite, ONNX or StableHLO model, by its first bytes; "
            "give a quantized .tflite, .onnx or .mlir file, or a .toml layer file"
        )
    except UnsupportedError as error:
        raise InputError(f"{name}: {error}") from None


def _import_layer_file(source: bytes, name: str) -> Imported:
    from zeropoint.formats.layer_file import import_layer_file

    return Imported(import_layer_file(source, name))


def _is_mlir(source: bytes) -> bool:
    from zeropoint.formats.stablehlo.text import is_mlir

    return is_mlir(source)


def _import_stablehlo(source: bytes, name: str) -> list[Part]:
    if not (importlib.util.find_spec("iree") and importlib.util.find_spec("iree.compiler")):
        raise ToolError(
            f'{name}: reading StableHLO needs MLIR; run "pip install iree-base-compiler"'
        )
    from zeropoint.formats.stablehlo.importer import import_stablehlo

    return import_stablehlo(source)


def _import_onnx(source: bytes, name: str) -> Imported:
    if importlib.util.find_spec("onnx") is None:
        raise ToolError(f'{name}: reading ONNX needs the onnx package; run "pip install onnx"')
    from zeropoint.formats.onnx.importer import import_onnx

    return import_onnx(source)
