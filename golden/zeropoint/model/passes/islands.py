"""Float islands between codes that are one operator.

The core runs a function of one code as a table, and the host a normalization on integers.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from zeropoint.model.functions import LISTED, Function
from zeropoint.model.host_operators import Arithmetic, Cast, FloatFunction, PlainOperator
from zeropoint.model.movement import Reshape
from zeropoint.model.operators import Dequantize, Operator, Quantize
from zeropoint.model.passes.normalizations import as_normalization
from zeropoint.model.tensor import CODE_TYPES, Array, Quantization, Tensor, all_codes, centred_codes

_LONGEST = 64  # operators in one island


def island_values(island: Sequence[Operator]) -> dict[Tensor, Array]:
    """Its constants, and each of its float tensors at each of `all_codes`."""
    values = {t: t.data.ravel() for op in island for t in op.operands if t.data is not None}
    for operator in island:
        given = operator.input
        if isinstance(operator, Dequantize):
            with np.errstate(over="ignore"):
                reals = centred_codes(given).astype(np.float32) * np.float32(given.scale)
            values[operator.output] = reals
        elif _reads_codes(operator):
            values[operator.output] = all_codes(given.dtype).astype(np.float32)
        elif isinstance(operator, PlainOperator):
            values[operator.output] = operator.compute([values[t] for t in operator.operands])
    return values


def _reads_codes(operator: Operator) -> bool:
    return isinstance(operator, Dequantize | Cast) and operator.input.dtype in CODE_TYPES


def _has_one_scale(tensor: Tensor) -> bool:
    return tensor.quantization is None or tensor.quantization.axis is None


def _island(end: Quantize, writers: Mapping[Tensor, Operator]) -> set[Operator] | None:
    """All that leads from one tensor of codes to `end`, if that works element by element."""
    found: set[Operator] = {end}
    sources, waiting = set(), [end.input]
    while waiting and len(found) < _LONGEST:
        tensor = waiting.pop()
        writer = writers.get(tensor)
        if (tensor.data is not None and tensor.size == 1) or writer in found:
            continue
        if writer is None or tensor.shape != end.output.shape:
            return None
        found.add(writer)
        if _reads_codes(writer) and writer.input.data is None:
            sources.add(writer.input)
        elif isinstance(writer, FloatFunction | Arithmetic):
            waiting += writer.operands
        else:
            return None
    computes = any(isinstance(operator, PlainOperator) for operator in found)
    is_table = len(sources) == 1 and all(map(_has_one_scale, [*sources, end.output]))
    return found if computes and is_table and not waiting else None


def _table(island: tuple[Operator, ...]) -> list[Operator]:
    end, source = island[-1], next(op.input for op in island if _reads_codes(op))
    origin = [op.origin for op in island if isinstance(op, PlainOperator)][-1]
    operators: list[Operator] = []
    if source.quantization is None:  # bytes that are cast stand for themselves
        coded = replace(source, name=f"{source.name} (as codes)", quantization=Quantization.of(1))
        operators.append(Reshape(origin=origin, input=source, output=coded))
        source = coded
    reals = island_values(island)[end.input]
    table = Function(
        term=LISTED, origin=origin, input=source, output=end.output, reals=reals, island=island
    )
    return [*operators, table]


def join_islands(operators: Sequence[Operator], outputs: Sequence[Tensor]) -> list[Operator]:
    """An island's operators stay too, where something else needs their floats."""
    writers = {operator.output: operator for operator in operators}
    places = {operator: place for place, operator in enumerate(operators)}
    changed: list[Operator] = []
    joined: set[Operator] = set()
    for operator in operators:
        if isinstance(operator, Quantize) and (island := _island(operator, writers)):
            ordered = tuple(sorted(island, key=places.__getitem__))
            if ordered[-1] is operator and _reads_codes(ordered[0]):
                changed += _table(ordered)
                joined |= island
                continue
        if isinstance(operator, Quantize) and (found := as_normalization(operator, writers)):
            changed.append(found[0])
            joined.update(found[1])
            continue
        changed.append(operator)
    readers = Counter([*outputs, *(operand for op in changed for operand in op.operands)])
    kept = []
    for operator in reversed(changed):
        if operator in joined and not readers[operator.output]:
            readers.subtract(operator.operands)
        else:
            kept.append(operator)
    return kept[::-1]
