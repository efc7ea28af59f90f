"""StableHLO has no softmax. This finds the operations that spell one out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from zeropoint.formats.stablehlo.program import Operation, Value

Writers = Mapping[Value, Operation]


def _from(writers: Writers, value: Value | None, name: str) -> Operation | None:
    writer = writers.get(value) if value else None
    return writer if writer and writer.name == f"stablehlo.{name}" else None


def _unspread(writers: Writers, value: Value) -> Value:
    """Before the broadcasts that keep the leading axes in place."""
    while writer := _from(writers, value, "broadcast_in_dim"):
        places = writer.integers("broadcast_dimensions")
        if places != list(range(len(places))):
            break
        value = writer.operands[0]
    return value


def _is_number(writers: Writers, value: Value, number: float) -> bool:
    writer = _from(writers, _unspread(writers, value), "constant")
    return writer is not None and bool(np.all(writer.attributes["value"] == number))


def _reduces(writers: Writers, value: Value, source: Value, reducer: str, start: float) -> bool:
    value = _unspread(writers, value)
    if (guard := _from(writers, value, "maximum")) and _is_number(
        writers, guard.operands[0], -np.inf
    ):
        value = guard.operands[1]  # as JAX writes it
    reduction = _from(writers, value, "reduce")
    return (
        reduction is not None
        and reduction.reducer == f"stablehlo.{reducer}"
        and reduction.operands[0] is source
        and _is_number(writers, reduction.operands[1], start)
        and reduction.integers("dimensions") == [len(source.type.shape) - 1]
    )


def _softmax_input(writers: Writers, division: Operation) -> Value | None:
    powers, total = division.operands
    exponential = _from(writers, powers, "exponential")
    difference = _from(writers, exponential.operands[0] if exponential else None, "subtract")
    if difference is None or division.results[0].type.dtype != np.float32:
        return None
    source, top = difference.operands
    is_softmax = _reduces(writers, total, powers, "add", 0) and _reduces(
        writers, top, source, "maximum", -np.inf
    )
    return source if is_softmax else None


def with_softmaxes(operations: Sequence[Operation]) -> list[Operation]:
    """Also drops the operations whose results nothing uses, unless they check or call."""
    writers = {result: operation for operation in operations for result in operation.results}
    kept: list[Operation] = []
    used: set[Value] = set()
    for operation in reversed(operations):
        if operation.name == "stablehlo.divide" and (source := _softmax_input(writers, operation)):
            origin = replace(operation.origin, type="softmax")
            operation = replace(operation, origin=origin, operands=(source,))
        has_effect = not operation.results or operation.name.endswith(("call", "composite"))
        if has_effect or not used.isdisjoint(operation.results):
            used.update(operation.operands)
            kept.append(operation)
    return kept[::-1]
