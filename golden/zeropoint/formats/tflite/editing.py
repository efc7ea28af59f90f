"""A .tflite file with other ends or input shapes, as a file that the runtimes run too.

The flatbuffer is patched, not written again, so every field that we do not know stays. A new list
goes behind the file, because a flatbuffer's offsets point forward.
"""

import math
import struct
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from zeropoint.formats.tflite.flatbuffer import RawModel, read_flatbuffer
from zeropoint.formats.tflite.schema import field_offset, generated, nested
from zeropoint.formats.wiring import Port, Wires, Wiring
from zeropoint.model.tensor import Array, Shape, require

_SIGNATURES = 7  # a slot of Model
_INPUTS, _OUTPUTS, _OPERATORS = 1, 2, 3  # of SubGraph
_SHAPE = 0  # of Tensor
_FLOAT_TYPES = ("float16", "float32")
_INITIAL_STATE = "initial state"


def _names(raw: RawModel) -> list[str]:
    """A tensor without a name of its own is known by its index."""
    counts = Counter(tensor.name for tensor in raw.tensors)
    return [
        t.name if t.name and counts[t.name] == 1 else f"#{n}" for n, t in enumerate(raw.tensors)
    ]


def read_wiring(source: bytes) -> Wiring:
    raw = read_flatbuffer(source)
    names, operators = _names(raw), []
    variables = {
        index: f"variable {operator.options.get('SharedName')!r}"
        for operator in raw.operators
        for index in operator.outputs
        if operator.type == "VAR_HANDLE"
    }
    for operator in raw.operators:
        reads = [names[index] for index in operator.inputs if index != -1]
        states = [variables[index] for index in operator.inputs if index in variables]
        if operator.type == "READ_VARIABLE":
            reads += [*states, _INITIAL_STATE]
        effects = {"ASSIGN_VARIABLE": states, "CALL_ONCE": [_INITIAL_STATE]}.get(operator.type, [])
        writes = [names[index] for index in operator.outputs]
        operators.append(Wires(operator.type, reads, writes, effects))
    inputs = ((names[index], raw.tensors[index]) for index in raw.inputs)
    ports = [Port(name, each.shape, each.free_axes, each.type) for name, each in inputs]
    return Wiring(ports, [names[index] for index in raw.outputs], operators)


def float_constants(source: bytes) -> list[Array]:
    tensors = (each for each in read_flatbuffer(source).tensors if each.type in _FLOAT_TYPES)
    return [
        tensor.content.view(tensor.type).reshape(tensor.shape)
        for tensor in tensors
        if 0 < tensor.content.size == math.prod(tensor.shape) * np.dtype(tensor.type).itemsize
    ]


class _Patch:
    def __init__(self, source: bytes) -> None:
        self.content = bytearray(source)

    def _pointer(self, table: Any, slot: int) -> int:
        require(field_offset(table, slot), "has no list there to change; convert it again")
        return int(table._tab.Pos + field_offset(table, slot))

    def set_integers(self, table: Any, slot: int, values: Sequence[int]) -> None:
        self.content += bytes(-len(self.content) % 4)
        pointer = self._pointer(table, slot)
        struct.pack_into("<I", self.content, pointer, len(self.content) - pointer)
        self.content += struct.pack(f"<I{len(values)}i", len(values), *values)

    def keep_tables(self, table: Any, slot: int, kept: Sequence[int]) -> None:
        """Shorten a list of tables where it lies."""
        if field_offset(table, slot):
            start = table._tab.Vector(field_offset(table, slot))
            offsets = [
                table._tab.Indirect(start + 4 * old) - start - 4 * new
                for new, old in enumerate(kept)
            ]
            struct.pack_into(f"<{len(kept) + 1}I", self.content, start - 4, len(kept), *offsets)


def edit(source: bytes, until: Sequence[str], shapes: Mapping[str, Shape]) -> bytes:
    raw, patch = read_flatbuffer(source), _Patch(source)
    model = generated("Model").GetRootAs(source)
    graph, indices = nested(model, "Subgraphs", 0), {name: n for n, name in enumerate(_names(raw))}
    for name, shape in shapes.items():
        patch.set_integers(nested(graph, "Tensors", indices[name]), _SHAPE, shape)
    if until:
        kept = read_wiring(source).needed_for(until)
        read = {index for number in kept for index in raw.operators[number].inputs}
        patch.keep_tables(graph, _OPERATORS, kept)
        patch.set_integers(graph, _INPUTS, [index for index in raw.inputs if index in read])
        patch.set_integers(graph, _OUTPUTS, [indices[name] for name in until])
        patch.keep_tables(model, _SIGNATURES, [])  # they name the outputs that were there
    return bytes(patch.content)


def with_outputs(source: bytes, further: Sequence[int]) -> bytes:
    """The same operators, with these tensors as outputs behind the file's own."""
    patch, graph = _Patch(source), nested(generated("Model").GetRootAs(source), "Subgraphs", 0)
    patch.set_integers(graph, _OUTPUTS, [*read_flatbuffer(source).outputs, *further])
    return bytes(patch.content)
