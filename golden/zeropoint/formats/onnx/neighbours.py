"""What lies between each operator and the DequantizeLinear and QuantizeLinear around it."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from zeropoint.formats.onnx.protobuf import RawModel, RawNode
from zeropoint.model.qdq import QdqPattern

Codes = tuple[str, float, int]  # type, scale and zero point


@dataclass(frozen=True)
class Neighbours:
    pattern: QdqPattern = QdqPattern()  # noqa: RUF009
    next_codes: Codes | None = None  # if every path from its result ends in these codes


def _codes(node: RawNode, constants: dict[str, object]) -> Codes | None:
    scale, zero_point = (np.asarray(constants.get(name)) for name in (*node.inputs, "", "")[1:3])
    if scale.size == zero_point.size == 1 and (scale.dtype.kind, zero_point.itemsize) == ("f", 1):
        return zero_point.dtype.name, scale.item(), zero_point.item()
    return None


def find_neighbours(raw: RawModel) -> list[Neighbours]:
    """For each node. One pass in each direction gathers the types on the way to a value."""
    constants: dict[str, object] = dict(raw.constants)
    before: dict[str, set[str]] = {}  # only for the values that follow a DequantizeLinear
    for node in raw.nodes:
        if node.type == "Constant" and node.outputs:
            constants[node.outputs[0]] = node.attributes.get("value")
        if node.type == "DequantizeLinear":
            before |= dict.fromkeys(node.outputs, set())  # noqa: RUF024
        elif node.type not in ("QuantizeLinear", "Shape") and before.keys() & set(node.inputs):
            types = {node.type}.union(*(before.get(name, ()) for name in node.inputs))
            before |= dict.fromkeys(node.outputs, types)

    readers = Counter([*raw.outputs, *(name for node in raw.nodes for name in node.inputs)])
    after: dict[str, set[str]] = defaultdict(set)
    ends: dict[str, Codes | None] = dict.fromkeys(raw.outputs)
    found = []
    for node in reversed(raw.nodes):
        types = set[str]().union(*(after[name] for name in node.outputs))
        own = {ends[name] for name in node.outputs if name in ends}
        codes = own.pop() if len(own) == 1 else None
        earlier = set[str]().union(*(before.get(name, ()) for name in node.inputs))
        is_shared = any(readers[name] > 1 or name in raw.outputs for name in node.outputs[:1])
        pattern = QdqPattern(tuple(sorted(earlier)), tuple(sorted(types)), is_shared)
        found.append(Neighbours(pattern, codes))
        if node.type == "Shape":
            continue
        if node.type == "QuantizeLinear":
            types, codes = set(), _codes(node, constants)
        else:
            types.add(node.type)
        for name in node.inputs:
            after[name] |= types
            ends[name] = codes if ends.get(name, codes) == codes else None
    return found[::-1]
