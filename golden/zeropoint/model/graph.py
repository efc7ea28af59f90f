"""A model as operators in running order."""

from dataclasses import dataclass

from zeropoint.model.operators import Operator
from zeropoint.model.tensor import Tensor, require


@dataclass(frozen=True)
class Graph:
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    operators: tuple[Operator, ...]

    def __post_init__(self) -> None:
        require(self.outputs, "it has no output")
        known = set(self.inputs)
        require(len(known) == len(self.inputs), "it lists one input twice")
        require(all(tensor.data is None for tensor in known), "one of its inputs is a constant")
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
