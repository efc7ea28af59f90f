"""Which int8 tensors ONNX Runtime's default session on x86-64 turns into uint8.

It does that to a QuantizeLinear whose one reader is a DequantizeLinear, after it has given each
reader of a DequantizeLinear a copy of its own. Its earlier rewrites can change who reads what.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from zeropoint.formats.onnx.protobuf import RawModel, RawNode
from zeropoint.model.tensor import CODE_TYPES

_QUANTIZE, _DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"
_INT8 = 3  # in TensorProto
# The runtime removes these where they do nothing, or moves them past a quantization.
_MAY_VANISH = {"Cast", "Dropout", "Expand", "Identity", "Slice", "Transpose", "Unsqueeze"}
_FUSES_THROUGH = {"Cast", "Clip", "Identity", "Relu"}
_QUANTIZES_AFTER = {"MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"}


class Fate(NamedTuple):
    """Of a tensor's int8 codes. Where the rewrites decide, it has both."""

    may_become_uint8: bool
    why_int8: str | None  # as it may stay


class Int8Codes:
    def __init__(self, raw: RawModel, constants: dict[str, Any]) -> None:
        self._raw, self._constants = raw, constants
        nodes = [node for node in raw.nodes if node.inputs and node.outputs]
        self._writers = {name: node for node in nodes for name in node.outputs}
        self._readers: dict[str, list[RawNode | None]] = defaultdict(list)  # None for an output
        for reader, names in (*((node, node.inputs) for node in nodes), (None, raw.outputs)):
            for name in names:
                self._readers[name].append(reader)
        self._quantized = Counter(node.inputs[0] for node in nodes if node.type == _QUANTIZE)
        # The int8 codes that each float value comes from, and those that it becomes.
        self._sources: dict[str, str] = {}
        self._results: dict[str, str] = {}
        signed = dict.fromkeys(self._signed_values(nodes))
        for node in nodes:
            if node.type == _DEQUANTIZE and node.inputs[0] in signed:
                self._sources[node.outputs[0]] = node.inputs[0]
            elif node.type in _FUSES_THROUGH and node.inputs[0] in self._sources:
                self._sources[node.outputs[0]] = self._sources[node.inputs[0]]
        for node in reversed(nodes):
            if node.type == _QUANTIZE and node.outputs[0] in signed:
                self._results[node.inputs[0]] = node.outputs[0]
            elif node.type in _FUSES_THROUGH and node.outputs[0] in self._results:
                self._results[node.inputs[0]] = self._results[node.outputs[0]]
        self._fates: dict[str, Fate] = defaultdict(lambda: Fate(True, "out of order in the file"))
        for name in signed:  # in the order of the file
            self._fates[name] = self._fate(name)

    def around(self, node: RawNode) -> Fate:
        """Of an operator's activations together. Weights may be of either type."""
        inputs = [self._sources.get(name) for name in node.inputs[:2]]
        result = self._results.get("".join(node.outputs[:1]))
        activations = inputs[:1] if node.type in ("Conv", "Gemm", "MatMul") else inputs
        fates = {name: self._fates[name] for name in (*inputs, result) if name}
        reasons = (
            f"its {side} is {why}"
            for side, name in (*(("input", name) for name in activations), ("output", result))
            if name and (why := fates[name].why_int8)
        )
        return Fate(any(fate.may_become_uint8 for fate in fates.values()), next(reasons, None))

    def stops_the_session(self, node: RawNode) -> bool:
        """The change to uint8 forgets an `output_dtype`, and the graph is then not valid.

        From opset 21 on, the runtime itself puts such a QuantizeLinear behind a movement, and
        it copies one from behind a movement of floats to its front.
        """
        if not (node.inputs and node.outputs):
            return False
        if node.type == _QUANTIZE:
            is_stated = node.attributes.get("output_dtype") == _INT8
            is_plain = is_stated and self._zero_point(node) is not None
            writer = self._writers.get(node.inputs[0])
            is_copied = bool(
                writer and writer.type in _QUANTIZES_AFTER and writer.inputs[0] not in self._sources
            )
            return is_plain and (is_copied or self._fates[node.outputs[0]].may_become_uint8)
        if node.type not in _QUANTIZES_AFTER or self._raw.opset < 21:
            return False
        readers = self._readers[node.outputs[0]]
        is_quantized = all(reader and reader.type == _QUANTIZE for reader in readers)
        codes = self._sources.get(node.inputs[0])
        return codes is not None and codes not in self._constants and not is_quantized

    def _signed_values(self, nodes: list[RawNode]) -> Iterator[str]:
        """A float that was dequantized counts as its codes."""
        types = {port.name: port.dtype for port in self._raw.inputs}
        types |= {name: np.asarray(value).dtype for name, value in self._constants.items()}
        for node in nodes:
            codes = (types[name] for name in node.inputs if types.get(name) in CODE_TYPES)
            dtype = next(codes, np.dtype(np.float32))
            if node.type == _QUANTIZE:
                stated = np.int8 if node.attributes.get("output_dtype") == _INT8 else np.uint8
                dtype = types.get("".join(node.inputs[2:3]), np.dtype(stated))
            types |= dict.fromkeys(node.outputs, dtype)
        return (name for name, dtype in types.items() if dtype == np.int8)

    def _zero_point(self, node: RawNode) -> int | None:
        """If it and the scale are single constants."""
        names = (name for name in node.inputs[1:] if name not in self._raw.overridable)
        given = [np.ravel(self._constants[name]) for name in names if name in self._constants]
        is_plain = [(own.size, own.dtype.kind) for own in given] == [(1, "f"), (1, "i")]
        return int(given[1][0]) if is_plain else None

    def _fate(self, name: str) -> Fate:
        writer, readers = self._writers.get(name), self._readers[name]
        if writer is None:
            return Fate(False, "a constant" if name in self._constants else "an input of the model")
        if writer.type != _QUANTIZE:
            return Fate(writer.type in _MAY_VANISH, f"the result of {writer.type}")
        if None in readers:
            return Fate(False, "an output of the model")
        kinds = [reader.type for reader in readers if reader]
        if other := [kind for kind in kinds if kind != _DEQUANTIZE]:
            return Fate(set(other) <= {*_MAY_VANISH, "Shape"}, f"read by {other[0]} as it is")
        floats = [own for reader in readers if reader for own in self._readers[reader.outputs[0]]]
        if len(floats) != 1:  # the runtime folds a Shape where it can, and merges equal readers
            kinds = [own.type for own in floats if own]
            return Fate("Shape" in kinds or len(set(kinds)) == 1, "a tensor that branches")
        if self._quantized[writer.inputs[0]] > 1 or writer.inputs[0] in self._constants:
            return Fate(True, "quantized from a constant, or twice from one tensor")
        zero_points = {self._zero_point(own) for own in (writer, *readers) if own}
        if None in zero_points or len(zero_points) > 1:
            return Fate(False, "a tensor without one constant zero point")
        return Fate(True, self._why_int8_before(writer) or self._why_int8_once_merged(floats[0]))

    def _why_int8_before(self, quantizer: RawNode) -> str | None:
        """The runtime drops a DequantizeLinear and a QuantizeLinear with nothing between them."""
        name = quantizer.inputs[0]
        while (writer := self._writers.get(name)) and writer.type in _MAY_VANISH:
            name = writer.inputs[0]
        return self._fates[self._sources[name]].why_int8 if name in self._sources else None

    def _why_int8_once_merged(self, reader: RawNode | None) -> str | None:
        """Behind operators that may vanish, and further pairs, which the runtime makes one."""
        while reader and reader.type in (*_MAY_VANISH, _QUANTIZE, _DEQUANTIZE):
            is_codes, readers = reader.type == _QUANTIZE, self._readers[reader.outputs[0]]
            if len(readers) != 1 or (is_codes and (readers[0] and readers[0].type) != _DEQUANTIZE):
                return f"passed on by {reader.type} to a tensor that branches, or stays int8"
            reader = readers[0]
        return None
