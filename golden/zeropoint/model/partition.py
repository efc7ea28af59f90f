"""Which operators run on the host, and which in the core."""

from dataclasses import dataclass

from zeropoint.model.graph import Graph
from zeropoint.model.movement import Movement, Reshape
from zeropoint.model.operators import UNBOUNDED, HostOperator, Operator, Requantize
from zeropoint.model.tensor import Tensor


@dataclass(frozen=True)
class Partition:
    """The host runs `before`, writes `core_inputs`, reads `core_outputs`, and runs `after`."""

    before: list[Operator]
    core: list[Operator]
    after: list[Operator]
    core_inputs: list[Tensor]
    core_outputs: list[Tensor]
    stranded: list[Operator]  # need the core, but follow a host operator that follows the core

    @property
    def host_operators(self) -> list[Operator]:
        return [op for op in (*self.before, *self.after) if not isinstance(op, Reshape)]

    @property
    def host_op_types(self) -> list[str]:
        return [operator.origin.type for operator in self.host_operators]


def _only_converts(operator: Operator) -> bool:
    """What converters put behind a softmax, to give the output its final type or shape."""
    is_cast = isinstance(operator, Requantize) and operator.activation == UNBOUNDED
    return is_cast or isinstance(operator, Movement)


def _needs_host(operator: Operator) -> bool:
    moves_wide_codes = isinstance(operator, Movement) and operator.output.is_wide
    return isinstance(operator, HostOperator) or operator.output.is_float or moves_wide_codes


def partition(graph: Graph) -> Partition:
    before: list[Operator] = []
    core: list[Operator] = []
    after: list[Operator] = []
    stranded: list[Operator] = []
    from_core: set[Tensor] = set()
    from_after: set[Tensor] = set()
    for operator in graph.operators:
        on_host = _needs_host(operator)
        late = not from_after.isdisjoint(operator.operands)
        if late and not (on_host or _only_converts(operator)):
            stranded.append(operator)
        elif late or (on_host and not from_core.isdisjoint(operator.operands)):
            after.append(operator)
            from_after.add(operator.output)
        elif on_host:
            before.append(operator)
        else:
            core.append(operator)
            from_core.add(operator.output)

    read = dict.fromkeys(operand for operator in core for operand in operator.operands)
    wanted = dict.fromkeys([*graph.outputs, *(operand for op in after for operand in op.operands)])
    core_inputs = [tensor for tensor in read if tensor.data is None and tensor not in from_core]
    core_outputs = [tensor for tensor in wanted if tensor in from_core]
    return Partition(before, core, after, core_inputs, core_outputs, stranded)
