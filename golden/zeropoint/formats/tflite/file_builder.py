"""Builds a .tflite file from the graph's tensors, and operators given by their TFLite names."""

from collections.abc import Sequence
from typing import Any

import tflite

from zeropoint.formats.tflite.serializer import (
    Table,
    operator_code,
    operator_table,
    quantization_table,
    serialize,
)
from zeropoint.model.tensor import Tensor


class TfliteFile:
    def __init__(self, free_batch: bool = False) -> None:
        self._free_batch = free_batch
        self._tensors: dict[Tensor, int] = {}
        self._codes: dict[str, int] = {}
        self._operators: list[Table] = []

    def _indices(self, tensors: Sequence[Tensor | None]) -> list[int]:
        known = self._tensors
        return [-1 if each is None else known.setdefault(each, len(known)) for each in tensors]

    def _described(self, tensor: Tensor, buffers: list[Table]) -> Table:
        kind = getattr(tflite.TensorType, tensor.dtype.name.upper())
        table = Table("Tensor", name=tensor.name, shape=tensor.shape, type=kind)
        if self._free_batch and tensor.data is None and tensor.quantization is not None:
            table["shapeSignature"] = (-1, *tensor.shape[1:])
        if tensor.data is not None:
            table["buffer"] = len(buffers)
            buffers.append(Table("Buffer", data=tensor.data.tobytes()))
        if own := tensor.quantization:
            table["quantization"] = quantization_table(own.scales, own.zero_points, own.axis or 0)
        return table

    def add(
        self,
        operator: str,
        inputs: Sequence[Tensor | None],
        outputs: Sequence[Tensor],
        options: str | None = None,
        **fields: Any,
    ) -> None:
        """`options` names the operator's options table, and `fields` fill it."""
        code = self._codes.setdefault(operator, len(self._codes))
        ends = self._indices(inputs), self._indices(outputs)
        own = None if options is None else Table(options, **fields)
        self._operators.append(operator_table(code, *ends, own))

    def finish(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> bytes:
        graph = Table("SubGraph", inputs=self._indices(inputs), outputs=self._indices(outputs))
        buffers = [Table("Buffer")]
        tensors = [self._described(tensor, buffers) for tensor in self._tensors]
        graph.update(tensors=tensors, operators=self._operators)
        codes = list(map(operator_code, self._codes))
        return serialize(
            Table("Model", version=3, operatorCodes=codes, subgraphs=[graph], buffers=buffers)
        )
