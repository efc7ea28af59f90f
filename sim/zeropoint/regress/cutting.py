"""Smaller networks that compute a part of what a given one does."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

import numpy as np

from zeropoint.golden.network import infer
from zeropoint.model import operators as ops
from zeropoint.model.graph import Graph
from zeropoint.model.match import Match
from zeropoint.model.tensor import Array, Tensor, UnsupportedError
from zeropoint.regress.generator import Network


def smaller_networks(network: Network, match: Match) -> Iterator[Network]:
    """Each layer alone, then fewer operators, then shorter axes. The constants stay as they are."""
    operators = network.graph.operators
    values = infer(network.graph, network.inputs, match).values
    parts: list[Sequence[ops.Operator]] = [layer.operators for layer in network.graph.layers]
    for part in (*parts, operators[:-1], operators[1:]):
        if 0 < len(part) < len(operators):
            yield _alone(part, values)
    for choice in range(3):
        for tensor, axis in _axes(network.graph):
            size = tensor.shape[axis]
            kept = (slice(size // 2), slice(size // 2, size), slice(size - 1))[choice]
            with suppress(UnsupportedError):  # the operators do not fit together any more
                yield _cropped(network, tensor, axis, kept)


def _alone(operators: Sequence[ops.Operator], values: Mapping[Tensor, Array]) -> Network:
    """What the other operators computed for them becomes their input."""
    read = dict.fromkeys(t for operator in operators for t in operator.operands if t.data is None)
    written = [operator.output for operator in operators]
    inputs = tuple(tensor for tensor in read if tensor not in written)
    outputs = tuple(tensor for tensor in written if tensor not in read)
    return Network(Graph(inputs, outputs, tuple(operators)), [values[t] for t in inputs])


def _axes(graph: Graph) -> Iterator[tuple[Tensor, int]]:
    """Those of the first input, and each operator's output channels."""
    axes = [(tensor, axis) for tensor in graph.inputs[:1] for axis in range(len(tensor.shape))]
    axes += [(op.weights, 0) for op in graph.operators if isinstance(op, ops.Weighted)]
    return ((tensor, axis) for tensor, axis in axes if tensor.shape[axis] > 1)


def _crop(tensor: Tensor, axis: int, kept: slice) -> Tensor:
    shape, codes = list(tensor.shape), tensor.quantization
    shape[axis] = len(range(shape[axis])[kept])
    if codes and codes.axis == axis:
        own = None if shape[axis] == 1 else axis
        codes = replace(
            codes, scales=codes.scales[kept], zero_points=codes.zero_points[kept], axis=own
        )
    data = None if tensor.data is None else _part(tensor.data, axis, kept)
    return replace(tensor, shape=tuple(shape), quantization=codes, data=data)


def _part(values: Array, axis: int, kept: slice) -> Array:
    return np.ascontiguousarray(values[(slice(None),) * axis + (kept,)])


def _cropped(network: Network, tensor: Tensor, axis: int, kept: slice) -> Network:
    """Crop one axis of one tensor, and the same axis of all that has to match it."""
    graph, size = network.graph, tensor.shape[axis]
    new: dict[Tensor, Tensor] = {}
    inputs = dict(zip(graph.inputs, network.inputs, strict=True))

    def crop(own: Tensor | None, along: int) -> None:
        if own and own not in new and -len(own.shape) <= along and own.shape[along] == size:
            along %= len(own.shape)
            new[own] = _crop(own, along, kept)
            if own in inputs:
                inputs[own] = _part(inputs[own], along, kept)

    crop(tensor, axis)
    operators = []
    for operator in graph.operators:
        changes: dict[str, Any] = {}
        if isinstance(operator, ops.Binary) and tensor in graph.inputs:
            for operand in operator.operands:
                if operand.data is not None or operand in inputs:
                    crop(operand, axis - len(tensor.shape))
        if isinstance(operator, ops.Weighted):
            source = new.get(operator.input, operator.input)
            if source.shape[-1:] != operator.input.shape[-1:]:
                by_lane = isinstance(operator, ops.Conv) and operator.groups == size
                crop(operator.weights, 0 if by_lane else -1)
                changes = {"groups": source.shape[-1]} if by_lane else {}
            if new.get(operator.weights, operator.weights).shape[0] != operator.channels:
                crop(operator.bias, 0)
        operators.append(_rebuilt(operator, new, changes))

    def renewed(tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return tuple(new.get(own, own) for own in tensors)

    cropped = Graph(renewed(graph.inputs), renewed(graph.outputs), tuple(operators))
    return Network(cropped, list(inputs.values()))


def _rebuilt(
    operator: ops.Operator, new: dict[Tensor, Tensor], changes: dict[str, Any]
) -> ops.Operator:
    """The operator on the tensors in `new`, to which its output is added if its shape changes."""
    for field in fields(operator):
        value = getattr(operator, field.name)
        if isinstance(value, Tensor) and value in new:
            changes[field.name] = new[value]
    try:
        return replace(operator, **changes)
    except ops.OutputShapeError as error:
        new[operator.output] = replace(operator.output, shape=error.shape)
        return replace(operator, **changes, output=new[operator.output])
