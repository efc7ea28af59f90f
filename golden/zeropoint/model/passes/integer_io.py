"""A model without the conversions from and to float at its edges (`--integer-io`)."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from zeropoint.errors import quoted
from zeropoint.model.graph import Graph
from zeropoint.model.model import Model
from zeropoint.model.movement import Movement, Pad, Reshape
from zeropoint.model.operators import Dequantize, Operator, Quantize
from zeropoint.model.tensor import Tensor


def with_integer_io(model: Model) -> Model:
    """An edge at which the host computes in float stays as it is, with a warning."""
    graph, warnings = model.graph, list(model.warnings)
    operators, inputs, outputs = list(graph.operators), list(graph.inputs), list(graph.outputs)

    def keep(side: str, tensor: Tensor, cause: str) -> None:
        warnings.append(f"--integer-io leaves {side} {quoted(tensor.name)} float32, as {cause}")

    for position, tensor in enumerate(graph.inputs):
        if not tensor.is_float:
            continue
        moved, quantizers = _readers(operators, tensor)
        if cause := _why_no_codes(quantizers):
            keep("input", tensor, cause)
            continue
        coded = {each: _coded_like(each, quantizers[0].output) for each in moved}
        operators = [_on_codes(op, coded) if op.input in coded else op for op in operators]
        inputs[position], outputs = coded[tensor], [coded.get(each, each) for each in outputs]
    for position, tensor in enumerate(outputs):
        if not tensor.is_float:
            continue
        chain = _writers(operators, tensor)
        first = chain[0] if chain else None
        if not (isinstance(first, Dequantize) and first.input.has_one_scale):
            keep("output", tensor, f"{first.origin} computes it" if first else "its input is")
            continue
        coded = {op.output: _coded_like(op.output, first.input) for op in chain}
        operators += [_on_codes(op, coded) for op in chain]
        outputs[position] = coded[tensor]
    read = Counter([*outputs, *(operand for op in operators for operand in op.operands)])
    for operator in reversed(list(operators)):
        if operator.output.is_float and not read[operator.output]:
            operators.remove(operator)
            read.subtract(operator.operands)
    left = {operator.output for operator in operators}
    return replace(
        model,
        graph=Graph(tuple(inputs), tuple(outputs), tuple(operators), states=graph.states),
        warnings=tuple(warnings),
        shown={tensor: name for tensor, name in model.shown.items() if tensor in left},
        float_edges=tuple(t for t in (*inputs, *outputs) if t not in graph.inputs + graph.outputs),
    )


def _only_moves(operator: Operator) -> bool:
    is_move = isinstance(operator, Movement) and not isinstance(operator, Pad)
    return is_move and len(operator.operands) == 1


def _readers(operators: Sequence[Operator], source: Tensor) -> tuple[list[Tensor], list[Operator]]:
    """The tensors that hold only the source's values, and the operators that compute on them."""
    moved, others = [source], []
    for operator in operators:
        if any(operand in moved for operand in operator.operands):
            if _only_moves(operator):
                moved.append(operator.output)
            else:
                others.append(operator)
    return moved, others


def _why_no_codes(readers: Sequence[Operator]) -> str | None:
    for reader in readers:
        if not (isinstance(reader, Quantize) and reader.output.has_one_scale):
            return f"{reader.origin} computes on it"
        if not reader.output.is_coded_like(readers[0].output):
            return "it is quantized in two ways"
    return None if readers else "nothing quantizes it"


def _writers(operators: Sequence[Operator], result: Tensor) -> list[Operator]:
    """The last operator that computes the result's values, and those that move them from there."""
    chain: list[Operator] = []
    for operator in reversed(operators):
        if operator.output is result:
            chain.insert(0, operator)
            if not _only_moves(operator):
                break
            result = operator.input
    return chain


def _coded_like(reals: Tensor, codes: Tensor) -> Tensor:
    return replace(reals, dtype=codes.dtype, quantization=codes.quantization)


def _on_codes(operator: Operator, coded: dict[Tensor, Tensor]) -> Operator:
    source, result = (coded.get(each, each) for each in (operator.input, operator.output))
    if _only_moves(operator):
        return replace(operator, input=source, output=result)
    return Reshape(origin=operator.origin, input=source, output=result)
