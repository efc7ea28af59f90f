"""A model as operators in running order."""

from dataclasses import dataclass
from functools import cached_property

from zeropoint.model.layers import Layer, Subgraph
from zeropoint.model.movement import Reshape
from zeropoint.model.operators import Operator
from zeropoint.model.passes.partition import partition
from zeropoint.model.state import State
from zeropoint.model.tensor import Tensor, require


@dataclass(frozen=True)
class Graph:
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    operators: tuple[Operator, ...]
    stored_subgraphs: tuple[Subgraph, ...] | None = None  # those that a stored program was made for
    states: tuple[State, ...] = ()

    def __post_init__(self) -> None:
        require(self.outputs, "it has no output")
        known = set(self.inputs)
        require(len(known) == len(self.inputs), "it lists one input twice")
        require(all(tensor.data is None for tensor in known), "one of its inputs is a constant")
        known |= {state.before for state in self.states}
        for operator in self.operators:
            for operand in operator.operands:
                require(
                    operand in known or operand.data is not None,
                    f"{operator.origin} reads {operand.label} before anything writes it",
                )
            require(
                operator.output not in known and operator.output.data is None,
                f"{operator.origin} writes {operator.output.label}, which already has a value",
            )
            known.add(operator.output)
        for output in self.outputs:
            require(output in known, f"nothing writes its output, {output.label}")

    @cached_property
    def subgraphs(self) -> tuple[Subgraph, ...]:
        """The one place where operators are given to the core or the host, and fused."""
        results = (*self.outputs, *(state.after for state in self.states))
        return self.stored_subgraphs or partition(self.operators, results)

    @cached_property
    def layers(self) -> tuple[Layer, ...]:
        """All that the core runs, in order."""
        return tuple(layer for subgraph in self.subgraphs for layer in subgraph.layers)

    @property
    def core_operators(self) -> list[Operator]:
        return [op for part in self.subgraphs if not part.on_host for op in part.operators]

    @property
    def host_operators(self) -> list[Operator]:
        """Without the reshapes, which compute nothing."""
        operators = (op for part in self.subgraphs if part.on_host for op in part.operators)
        return [operator for operator in operators if not isinstance(operator, Reshape)]

    @property
    def host_op_types(self) -> list[str]:
        """Of each operator of the file once, however many steps it takes."""
        return [origin.type for origin in dict.fromkeys(op.origin for op in self.host_operators)]
