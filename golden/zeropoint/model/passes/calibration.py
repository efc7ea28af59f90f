"""What a graph shows of the values that its inputs were made for."""

from zeropoint.model import operators as ops
from zeropoint.model.graph import Graph
from zeropoint.model.host_operators import IndexedGather
from zeropoint.model.movement import Movement
from zeropoint.model.tensor import Tensor


def before_quantizing(graph: Graph) -> list[ops.Operator]:
    """The operators that read only float inputs and what comes of them, up to the quantizers."""
    floats, found = {tensor for tensor in graph.inputs if tensor.is_float}, []
    for operator in graph.operators:
        if all(tensor in floats or tensor.data is not None for tensor in operator.operands):
            found.append(operator)
            floats |= {operator.output} if operator.output.is_float else set()
    return found


def input_codes(graph: Graph, source: Tensor) -> Tensor | None:
    """A tensor whose codes stand for the input's own values, if there is one such coding."""
    moved, coded = {source}, [source] * (not source.is_float)
    for operator in before_quantizing(graph):
        if operator.input in moved and isinstance(operator, ops.Quantize):
            coded.append(operator.output)
        elif moved.intersection(operator.operands) and isinstance(operator, Movement):
            moved.add(operator.output)
    if not coded or any(t.quantization is None or t.codes.axis is not None for t in coded):
        return None
    grids = {(tensor.scale, tensor.zero_point - tensor.limits[0]) for tensor in coded}
    return coded[0] if len(grids) == 1 else None


def is_symmetric(graph: Graph, codes: Tensor) -> bool:
    """Whether real zero is the middle code here and after every layer, whatever the data was."""
    results = [op.output for op in graph.operators if isinstance(op, ops.Weighted)]
    return all(
        (tensor.codes.zero_points == (0 if tensor.is_signed else 128)).all()
        for tensor in (codes, *results)
    )


def index_limit(graph: Graph, source: Tensor) -> int | None:
    """The rows of the shortest table that an integer input picks from, if it picks from any."""
    indices, sizes = {source}, list[int]()
    for operator in graph.operators:
        if isinstance(operator, IndexedGather) and operator.indices in indices:
            sizes += operator.sizes
        elif indices.intersection(operator.operands) and operator.output.is_plain:
            indices.add(operator.output)
    return min(sizes, default=None)
