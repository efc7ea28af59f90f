"""CHLO's broadcasting arithmetic, as which TensorFlow exports its own, in plain StableHLO."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from zeropoint.formats.stablehlo.program import Operation, Value

_PREFIX = "chlo.broadcast_"
_KINDS = ("add", "maximum", "minimum", "multiply", "subtract")


def _spread(operation: Operation, operand: Value) -> Operation | None:
    operation.read_attributes.add("broadcast_dimensions")
    shape, own = operation.results[0].type.shape, operand.type
    if own.shape == shape:
        return None
    places = list(range(len(shape))[len(shape) - len(own.shape) :])
    if len(own.shape) < len(shape):
        places = operation.attributes.get("broadcast_dimensions", places)
    origin = replace(operation.origin, type="stablehlo.broadcast_in_dim")
    # A float type leaves the codes as they are, and their quantized axis to the move.
    wider = replace(own, text="f32", shape=shape, dtype=np.dtype(np.float32), quantization=None)
    result = Value(origin, replace(own, shape=shape) if own.is_plain_integer else wider)
    return Operation(origin, (operand,), (result,), {"broadcast_dimensions": places})


def with_plain_broadcasts(operations: Iterable[Operation]) -> Iterator[Operation]:
    for operation in operations:
        if operation.name.startswith(_PREFIX) and operation.name.removeprefix(_PREFIX) in _KINDS:
            operands = list(operation.operands)
            for index, operand in enumerate(operation.operands):
                if spread := _spread(operation, operand):
                    operands[index] = spread.results[0]
                    yield spread
            origin = replace(operation.origin, type=operation.name.replace(_PREFIX, "stablehlo."))
            operation = replace(operation, origin=origin, operands=tuple(operands))
        yield operation
