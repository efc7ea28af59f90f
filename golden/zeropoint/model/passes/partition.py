"""Which operators run on the host, and which in the core."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from zeropoint.model.gather import Gather
from zeropoint.model.layers import Subgraph
from zeropoint.model.movement import Copy, Movement, Reshape
from zeropoint.model.operators import UNBOUNDED, HostOperator, Operator, Requantize, Weighted
from zeropoint.model.passes.fusion import fuse_layers
from zeropoint.model.tensor import Tensor


def partition(operators: Sequence[Operator], outputs: Sequence[Tensor]) -> tuple[Subgraph, ...]:
    """Host and core take turns. The core has at least one, even if it has nothing to do."""
    readers = Counter(operand for operator in operators for operand in operator.operands)
    readers.update(outputs)
    turns, subgraphs = _turns(operators), []
    for number, own in enumerate(turns):
        on_host = number % 2 == 0
        if own or number == 1:
            later = [operator for turn in turns[number + 1 :] for operator in turn]
            layers = () if on_host else fuse_layers(own, readers)
            subgraphs.append(Subgraph(on_host, tuple(own), layers, *edges(own, later, outputs)))
    return tuple(subgraphs)


def edges(
    own: Sequence[Operator], later: Sequence[Operator], outputs: Sequence[Tensor]
) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
    """The inputs and the outputs of a subgraph. `outputs` are the whole graph's."""
    written = {operator.output for operator in own}
    read = dict.fromkeys(operand for operator in own for operand in operator.operands)
    wanted = dict.fromkeys([*outputs, *(operand for op in later for operand in op.operands)])
    return (
        tuple(tensor for tensor in read if tensor.data is None and tensor not in written),
        tuple(tensor for tensor in wanted if tensor in written),
    )


def _turns(operators: Sequence[Operator]) -> list[list[Operator]]:
    """Each operator in the earliest turn that its side has. The host's turns are the even ones."""
    tail, turn_of = _tail(operators), dict[Tensor, int]()
    turns: list[list[Operator]] = [[], []]
    for operator in operators:
        turn = max(turn_of.get(operand, 0) for operand in operator.operands)
        # Behind a host operator, these are not worth a start of the core.
        may_stay = turn > 0 and (operator in tail or isinstance(operator, Reshape))
        if _needs_host(operator):
            turn += turn % 2
        elif not may_stay:
            turn += 1 - turn % 2
        if turn == len(turns):
            turns.append([])
        turns[turn].append(operator)
        turn_of[operator.output] = turn
    return turns


def _tail(operators: Sequence[Operator]) -> set[Operator]:
    """The operators after which there is no arithmetic left for the core."""
    tail: set[Operator] = set()
    feeds_core: set[Tensor] = set()
    for operator in reversed(operators):
        if operator.output in feeds_core or not (_needs_host(operator) or _converts(operator)):
            feeds_core.update(operator.operands)
        else:
            tail.add(operator)
    return tail


def _converts(operator: Operator) -> bool:
    """Whether it only gives a tensor another type or shape."""
    is_cast = isinstance(operator, Requantize) and operator.activation == UNBOUNDED
    return is_cast or (isinstance(operator, Movement) and not isinstance(operator, Copy | Gather))


def _needs_host(operator: Operator) -> bool:
    return isinstance(operator, HostOperator) or operator.output.is_plain or _is_too_wide(operator)


def _is_too_wide(operator: Operator) -> bool:
    """Of all that has wide codes, the core stores products, and narrows int32 to 8 bits."""
    if isinstance(operator, Weighted):
        return False
    if isinstance(operator, Requantize) and operator.input.dtype == np.int32:
        return operator.output.is_wide
    return any(tensor.is_wide for tensor in (*operator.operands, operator.output))
