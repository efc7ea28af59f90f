"""A model file cut at named tensors (`--until`), or with its free axes given a size (`--shape`).

The result is again a file of its format, so the importers and the runtimes need to know of neither.
"""

import importlib
import importlib.util
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, cast

from zeropoint.errors import quoted
from zeropoint.formats.wiring import Port, Wiring
from zeropoint.model.tensor import TENSOR_LIMIT, Array, Shape, require, show_shape


class Editor(Protocol):
    def read_wiring(self, source: bytes) -> Wiring: ...
    def float_constants(self, source: bytes) -> list[Array]: ...
    def edit(self, source: bytes, until: Sequence[str], shapes: Mapping[str, Shape]) -> bytes: ...


@dataclass(frozen=True)
class Edits:
    """Without `shapes`, `measure` gives the shape of each input in the user's data, or None."""

    until: tuple[str, ...] = ()
    shapes: tuple[Shape, ...] = ()
    measure: Callable[[Sequence[Port]], Sequence[Shape] | None] | None = None
    integer_io: bool = False  # this one changes the graph, and not the file

    @classmethod
    def of(cls, until: Sequence[str], shapes: Sequence[Sequence[int]], integer_io: bool) -> "Edits":
        ends = (until,) if isinstance(until, str) else tuple(until)
        return cls(ends, tuple(map(tuple, shapes)), integer_io=integer_io)

    @property
    def flags(self) -> str:
        """Those that were given, for a message."""
        given = {"--until": self.until, "--shape": self.shapes, "--integer-io": self.integer_io}
        return " and ".join(flag for flag, value in given.items() if value)


def editor_of(model_format: str | None) -> Editor | None:
    if model_format not in ("tflite", "onnx") or not importlib.util.find_spec(model_format):
        return None
    return cast(Editor, importlib.import_module(f"zeropoint.formats.{model_format}.editing"))


def edited(source: bytes, model_format: str | None, edits: Edits) -> bytes:
    if not (edits.until or edits.shapes or edits.measure):
        return source
    if (editor := editor_of(model_format)) is None:
        require(
            model_format == "onnx" or not (edits.until or edits.shapes),
            "is no .tflite or .onnx model, which --until and --shape are for; leave them out",
        )
        return source
    ports = editor.read_wiring(source).inputs
    free = [port for port in ports if any(port.free_axes)]  # a free batch is always 1
    shapes = list(edits.shapes)
    if free and not shapes and edits.measure and (measured := edits.measure(ports)):
        found = dict(zip(ports, measured, strict=True))
        # A longer first axis is several inferences. Data that do not fit get their own message.
        shapes = [_with_stored_batch(port, found[port]) for port in free]
        shapes = shapes if all(map(_fits, free, shapes)) else []
    if not shapes and not edits.until:
        return source
    chosen = _assigned(ports if len(shapes) == len(ports) else free, shapes) if shapes else {}
    return editor.edit(source, tuple(dict.fromkeys(edits.until)), chosen)


def _with_stored_batch(port: Port, shape: Shape) -> Shape:
    return (port.shape[0] or 1, *shape[1:])


def _fits(port: Port, shape: Shape) -> bool:
    sizes = enumerate(zip(port.shape, shape, strict=False))
    return len(shape) == len(port.shape) and all(
        0 < size <= TENSOR_LIMIT and (axis in port.free_axes or size == stored)
        for axis, (stored, size) in sizes
    )


def _assigned(ports: Sequence[Port], shapes: Sequence[Shape]) -> dict[str, Shape]:
    require(
        len(shapes) == len(ports),
        f"has {len(ports)} input(s) of free size, and --shape is given {len(shapes)} time(s); "
        "give it once for each",
    )
    for port, shape in zip(ports, shapes, strict=True):
        own = ",".join(
            "?" if n in port.free_axes else str(size) for n, size in enumerate(port.shape)
        )
        require(
            _fits(port, shape),
            f"its input {quoted(port.name)} is [{own}], which --shape {show_shape(shape)} does not "
            "fit; change only the free axes, to sizes from 1",
        )
    return {port.name: shape for port, shape in zip(ports, shapes, strict=True)}
