"""A model's inputs and outputs, with the scales and zero points that its caller needs."""

from collections.abc import Sequence
from typing import Any

from zeropoint.api.array_files import tensor_keys
from zeropoint.errors import quoted
from zeropoint.model.graph import Graph
from zeropoint.model.tensor import Tensor, show_shape


def edges_json(tensors: Sequence[Tensor]) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "shape": tensor.shape,
            "dtype": tensor.dtype.name,
            "scale": tensor.scale if tensor.has_one_scale else None,
            "zero_point": tensor.zero_point if tensor.has_one_scale else None,
        }
        for name, tensor in zip(tensor_keys(tensors), tensors, strict=True)
    ]


def print_edges(graph: Graph) -> None:
    for side, tensors in (("Input", graph.inputs), ("Output", graph.outputs)):
        for each in tensors:
            line = f"{side} {quoted(each.name)}: {each.dtype} {show_shape(each.shape)}"
            if each.has_one_scale:
                line += f", scale {each.scale:.9g}, zero point {each.zero_point}"
            print(line)
