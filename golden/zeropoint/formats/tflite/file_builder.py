"""Builds a .tflite flatbuffer from tensors and operators given by their TFLite names."""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
import tflite

from zeropoint.model.tensor import Array, Tensor

_LAST_OLD_OPCODE = 127


class TfliteFile:
    def __init__(self, free_batch: bool = False) -> None:
        self._free_batch = free_batch
        self._builder = flatbuffers.Builder()
        self._indices: dict[Tensor, int] = {}
        self._tensors: list[int] = []
        self._buffers = [self._table("Buffer")]
        self._codes: list[str] = []
        self._operators: list[int] = []

    def _table(self, kind: str, **fields: Any) -> int:
        getattr(tflite, f"{kind}Start")(self._builder)
        for name, value in fields.items():
            getattr(tflite, f"{kind}Add{name}")(self._builder, value)
        return int(getattr(tflite, f"{kind}End")(self._builder))

    def _vector(self, values: Array | Sequence[int], dtype: type = np.int32) -> int:
        return int(self._builder.CreateNumpyVector(np.asarray(values, dtype)))

    def _tables(self, offsets: Sequence[int]) -> int:
        self._builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self._builder.PrependUOffsetTRelative(offset)
        return int(self._builder.EndVector())

    def _index(self, tensor: Tensor | None) -> int:
        if tensor is None:
            return -1
        if tensor not in self._indices:
            self._indices[tensor] = len(self._tensors)
            self._tensors.append(self._add_tensor(tensor))
        return self._indices[tensor]

    def _add_tensor(self, tensor: Tensor) -> int:
        fields = {
            "Name": self._builder.CreateString(tensor.name),
            "Shape": self._vector(tensor.shape),
            "Type": getattr(tflite.TensorType, tensor.dtype.name.upper()),
        }
        if self._free_batch and tensor.data is None and tensor.quantization is not None:
            fields["ShapeSignature"] = self._vector((-1, *tensor.shape[1:]))
        if tensor.data is not None:
            content = np.frombuffer(tensor.data.tobytes(), np.uint8)
            self._builder.Prep(16, len(content))  # kernels read the data in place
            fields["Buffer"] = len(self._buffers)
            self._buffers.append(self._table("Buffer", Data=self._vector(content, np.uint8)))
        if (quantization := tensor.quantization) is not None:
            fields["Quantization"] = self._table(
                "QuantizationParameters",
                Scale=self._vector(quantization.scales, np.float32),
                ZeroPoint=self._vector(quantization.zero_points, np.int64),
                QuantizedDimension=quantization.axis or 0,
            )
        return self._table("Tensor", **fields)

    def add(
        self,
        operator: str,
        inputs: Sequence[Tensor | None],
        outputs: Sequence[Tensor],
        options: str | None = None,
        **fields: Any,
    ) -> None:
        """`options` names the operator's options table, and `fields` fill it."""
        if operator not in self._codes:
            self._codes.append(operator)
        described = {
            "OpcodeIndex": self._codes.index(operator),
            "Inputs": self._vector([self._index(tensor) for tensor in inputs]),
            "Outputs": self._vector([self._index(tensor) for tensor in outputs]),
        }
        if options is not None:
            described["BuiltinOptionsType"] = getattr(tflite.BuiltinOptions, options)
            described["BuiltinOptions"] = self._table(options, **fields)
        self._operators.append(self._table("Operator", **described))

    def finish(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> bytes:
        numbers = [getattr(tflite.BuiltinOperator, name) for name in self._codes]
        codes = [
            self._table(
                "OperatorCode",
                BuiltinCode=number,
                DeprecatedBuiltinCode=min(number, _LAST_OLD_OPCODE),
            )
            for number in numbers
        ]
        graph = self._table(
            "SubGraph",
            Inputs=self._vector([self._index(tensor) for tensor in inputs]),
            Outputs=self._vector([self._index(tensor) for tensor in outputs]),
            Tensors=self._tables(self._tensors),
            Operators=self._tables(self._operators),
        )
        model = self._table(
            "Model",
            Version=3,
            OperatorCodes=self._tables(codes),
            Subgraphs=self._tables([graph]),
            Buffers=self._tables(self._buffers),
        )
        self._builder.Finish(model, file_identifier=b"TFL3")
        return bytes(self._builder.Output())
