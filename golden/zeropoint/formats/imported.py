"""What an importer returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from zeropoint.model.checks import Check
from zeropoint.model.graph import Graph
from zeropoint.model.model import Shown
from zeropoint.model.movement import Movement
from zeropoint.model.operators import Operator, Origin, Weighted
from zeropoint.model.refusal import Refusal
from zeropoint.model.tensor import CODE_TYPES, Tensor, UnsupportedError, require

COUNT_LIMIT = 100_000  # operators or tensors in a file


@dataclass(frozen=True)
class Imported:
    """A program's graph, or the reasons why it is refused."""

    graph: Graph | None
    refusals: tuple[Refusal, ...] = ()
    warnings: tuple[str, ...] = ()
    shown: Mapping[Tensor, Shown] = field(default_factory=dict)
    checks: tuple[Check, ...] = ()


@dataclass(frozen=True)
class Part:
    """One of a file's programs. `imported` is None if it has no quantized types."""

    origin: Origin
    imported: Imported | None
    has_checks: bool = False


def damage_error(what: str) -> UnsupportedError:
    return UnsupportedError(f"is cut off or damaged: {what}; download or convert it again")


def require_valid(condition: object, what: str) -> None:
    if not condition:
        raise damage_error(what)


def _stablehlo_only(operator: Operator) -> str | None:
    """Why the operator has a form that only StableHLO has rules for, or None."""
    if isinstance(operator, Weighted) and operator.weights.data is None:
        return f"{operator.weights.label} is computed, where a constant is needed"
    for tensor in () if isinstance(operator, Movement) else (*operator.operands, operator.output):
        if tensor.quantization and tensor.quantization.axis is not None:
            return f"{tensor.label} has a scale per channel; it needs one scale"
    return None


def assemble(
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    operators: Sequence[Operator],
    warnings: Sequence[str],
    shown: Mapping[Tensor, Shown],
) -> Imported:
    require(inputs, "it has no input")
    graph = Graph(tuple(inputs), tuple(outputs), tuple(operators))
    refusals = []
    for operator in graph.core_operators:
        if operator.output.dtype not in CODE_TYPES:
            reason = f"it works on {operator.output.dtype}, where only int8 and uint8 run"
            refusals.append(Refusal(operator.origin, reason))
    for operator in operators:
        if beyond := _stablehlo_only(operator):
            refusals.append(Refusal(operator.origin, beyond))
    if refusals:
        return Imported(None, tuple(refusals), tuple(warnings))
    for tensor in inputs:
        usable = tensor.is_float or tensor.dtype in CODE_TYPES
        require(usable, f"its input, {tensor.label}, is {tensor.dtype}")
    return Imported(graph, (), tuple(warnings), shown)
