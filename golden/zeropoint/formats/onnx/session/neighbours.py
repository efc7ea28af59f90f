"""What lies between each operator and the DequantizeLinear and QuantizeLinear around it."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from zeropoint.formats.onnx.protobuf import RawModel, RawNode
from zeropoint.formats.onnx.session.signedness import Int8Codes
from zeropoint.model.qdq import QdqPattern

Codes = tuple[str, float, int]  # type, scale and zero point


@dataclass(frozen=True)
class Neighbours:
    pattern: QdqPattern = QdqPattern()  # noqa: RUF009
    next_codes: Codes | None = None  # if every path from its result ends in these codes
    is_quantized_later: bool = False  # on any path from its result
    stops_the_session: bool = False  # the runtime's default one, as it rewrites int8 codes


def _codes(node: RawNode, constants: dict[str, object]) -> Codes | None:
    scale, zero_point = (np.asarray(constants.get(name)) for name in (*node.inputs, "", "")[1:3])
    if scale.size == zero_point.size == 1 and (scale.dtype.kind, zero_point.itemsize) == ("f", 1):
        return zero_point.dtype.name, scale.item(), zero_point.item()
    return None


def _oddities(node: RawNode, constants: dict[str, object]) -> set[str]:
    """Of the scale and zero point of a QuantizeLinear or DequantizeLinear."""
    given = [constants.get(name) for name in node.inputs[1:] if name]
    is_listed = any(value is None or np.asarray(value).ndim for value in given)
    return {name for name, holds in (("listed", is_listed), ("bare", len(given) < 2)) if holds}


def find_neighbours(raw: RawModel) -> list[Neighbours]:
    """For each node. One pass in each direction gathers the types on the way to a value."""
    constants: dict[str, object] = dict(raw.constants)
    before: dict[str, set[str]] = {}  # only for the values that follow a DequantizeLinear
    odd_before: dict[str, set[str]] = defaultdict(set)
    for node in raw.nodes:
        if node.type == "Constant" and node.outputs:
            constants[node.outputs[0]] = node.attributes.get("value")
        if node.type == "DequantizeLinear":
            before |= dict.fromkeys(node.outputs, set())  # noqa: RUF024
            odd_before |= dict.fromkeys(node.outputs, _oddities(node, constants))
        elif node.type not in ("QuantizeLinear", "Shape") and before.keys() & set(node.inputs):
            types = {node.type}.union(*(before.get(name, ()) for name in node.inputs))
            before |= dict.fromkeys(node.outputs, types)
            odd_before |= dict.fromkeys(node.outputs, odd_before[node.inputs[0]])

    int8 = Int8Codes(raw, constants)
    readers = Counter([*raw.outputs, *(name for node in raw.nodes for name in node.inputs)])
    after: dict[str, set[str]] = defaultdict(set)
    odd_after: dict[str, set[str]] = defaultdict(set)
    ends: dict[str, Codes | None] = dict.fromkeys(raw.outputs)
    found, quantized = [], set[str]()
    for node in reversed(raw.nodes):
        types = set[str]().union(*(after[name] for name in node.outputs))
        own = {ends[name] for name in node.outputs if name in ends}
        codes = own.pop() if len(own) == 1 else None
        earlier = set[str]().union(*(before.get(name, ()) for name in node.inputs))
        odd_inputs = set[str]().union(*(odd_before[name] for name in node.inputs[:2]))
        odd = set[str]().union(*(odd_after[name] for name in node.outputs))
        if any(readers[name] > 1 or name in raw.outputs for name in node.outputs[:1]):
            odd.add("shared")
        pattern = QdqPattern(
            tuple(sorted(earlier)),
            tuple(sorted(types)),
            is_shared="shared" in odd,
            lists_input_scale="listed" in odd_inputs,
            lists_output_scale="listed" in odd,
            lacks_input_zero_point="bare" in odd_inputs,
            lacks_output_zero_point="bare" in odd,
            **int8.around(node)._asdict(),
        )
        is_quantized = not quantized.isdisjoint(node.outputs)
        found.append(Neighbours(pattern, codes, is_quantized, int8.stops_the_session(node)))
        if node.type == "QuantizeLinear" or is_quantized:
            quantized.update(node.inputs)
        if node.type == "Shape":
            continue
        if node.type == "QuantizeLinear":
            types, codes, odd = set(), _codes(node, constants), _oddities(node, constants)
        else:
            types.add(node.type)
        for name in node.inputs:
            after[name] |= types
            odd_after[name] |= odd
            ends[name] = codes if ends.get(name, codes) == codes else None
    return found[::-1]
