"""What an importer returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from zeropoint.model.graph import Graph
from zeropoint.model.operators import Operator, Origin
from zeropoint.model.partition import partition
from zeropoint.model.tensor import CODE_TYPES, Array, Tensor, UnsupportedError, require

COUNT_LIMIT = 100_000  # operators or tensors in a file


@dataclass(frozen=True)
class Refusal:
    origin: Origin
    reason: str


def describe_refusals(refusals: Sequence[Refusal]) -> str:
    first, *others = refusals
    more = f'; "zeropoint check" lists {len(others)} more that are not' if others else ""
    return (
        f"{first.origin} is not supported: {first.reason}; "
        f"replace it with what docs/operators.md lists{more}"
    )


@dataclass(frozen=True)
class Shown:
    """A tensor's name in the file. With `axes`, the file has it transposed by them."""

    name: str
    axes: tuple[int, ...] | None = None

    def as_in_file(self, values: Array) -> Array:
        return values if self.axes is None else values.transpose(self.axes)


@dataclass(frozen=True)
class Imported:
    """There is a graph only if nothing was refused."""

    graph: Graph | None
    refusals: tuple[Refusal, ...] = ()
    warnings: tuple[str, ...] = ()
    shown: Mapping[Tensor, Shown] = field(default_factory=dict)


def damaged(what: str) -> UnsupportedError:
    return UnsupportedError(f"is cut off or damaged: {what}; download or convert it again")


def intact(condition: object, what: str) -> None:
    if not condition:
        raise damaged(what)


def assemble(
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    operators: Sequence[Operator],
    warnings: Sequence[str],
    shown: Mapping[Tensor, Shown],
) -> Imported:
    graph = Graph(tuple(inputs), tuple(outputs), tuple(operators))
    parts = partition(graph)
    reason = (
        "it follows a softmax or a conversion to float, which run on the host and so only at the "
        "model's ends"
    )
    refusals = [Refusal(operator.origin, reason) for operator in parts.stranded]
    for operator in parts.core:
        if operator.output.dtype not in CODE_TYPES:
            reason = f"it works on {operator.output.dtype}, where only int8 and uint8 run"
            refusals.append(Refusal(operator.origin, reason))
    if refusals:
        return Imported(None, tuple(refusals), tuple(warnings))
    for tensor in inputs:
        usable = tensor.is_float or tensor.dtype in CODE_TYPES
        require(usable, f"its input, {tensor.label}, is {tensor.dtype}")
    return Imported(graph, (), tuple(warnings), shown)
