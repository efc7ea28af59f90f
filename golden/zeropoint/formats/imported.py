"""What an importer returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from zeropoint.formats.notes import Notes
from zeropoint.model.caveat import Caveat
from zeropoint.model.checks import Check
from zeropoint.model.graph import Graph
from zeropoint.model.host_operators import FLOAT_MAC_LIMIT, FloatDense
from zeropoint.model.model import Shown
from zeropoint.model.movement import Movement
from zeropoint.model.operators import Operator, Origin, Weighted
from zeropoint.model.passes.islands import join_islands
from zeropoint.model.refusal import Refusal
from zeropoint.model.state import State
from zeropoint.model.tensor import CODE_TYPES, Tensor, UnsupportedError, require

QUANTIZE = 'quantize it with "zeropoint quantize"'
REQUANTIZE = 'give the float model that it was made from to "zeropoint quantize"'
COUNT_LIMIT = 100_000  # operators or tensors in a file


@dataclass(frozen=True)
class Imported:
    """A program's graph, or the reasons why it is refused.

    A refused program has a `graph` too if every operator could be converted.
    """

    graph: Graph | None
    refusals: tuple[Refusal, ...] = ()
    warnings: tuple[str, ...] = ()
    shown: Mapping[Tensor, Shown] = field(default_factory=dict)
    checks: tuple[Check, ...] = ()
    caveats: tuple[Caveat, ...] = ()
    remainder: Graph | None = None  # of a refused program, the operators that were not refused


@dataclass(frozen=True)
class Part:
    """One of a file's programs. `imported` is None if it has no quantized types."""

    origin: Origin
    imported: Imported | None
    has_checks: bool = False


def damage_error(what: str) -> UnsupportedError:
    """Only for bytes that do not parse."""
    return UnsupportedError(f"is cut off or damaged: {what}; download or convert it again")


def require_valid(condition: object, what: str) -> None:
    """A rule of the file's own format."""
    require(condition, f"is not a valid model: {what}; convert it again")


def require_few(count: int, what: str, limit: int = COUNT_LIMIT) -> None:
    require(
        count <= limit, f"has {count:,} {what}, and the limit is {limit:,}; use a smaller model"
    )


def whole_model_error(error: UnsupportedError) -> UnsupportedError:
    return UnsupportedError(f"cannot run, as {error}; change that, and convert the model again")


def _stablehlo_only(operator: Operator) -> str | None:
    """Why the operator has a form that only StableHLO has rules for, or None."""
    if isinstance(operator, Weighted) and operator.weights.data is None:
        return f"{operator.weights.label} is computed, where a constant is needed"
    for tensor in () if isinstance(operator, Movement) else (*operator.operands, operator.output):
        if tensor.quantization and tensor.quantization.axis is not None:
            return f"{tensor.label} has a scale per channel; it needs one scale"
    return None


def _refuse_heavy_floats(operators: Sequence[Operator], notes: Notes) -> None:
    layers = [operator for operator in operators if isinstance(operator, FloatDense)]
    total = sum(layer.macs for layer in layers)
    if total > FLOAT_MAC_LIMIT:
        cause = f"such layers take {total:,} MACs here, and the host's limit is {FLOAT_MAC_LIMIT:,}"
    elif not notes.has_gaps and not any(isinstance(op, Weighted) for op in operators):
        cause = "no other layer is quantized, so this is a float model"
    else:
        return
    for layer in layers:
        notes.leave_out(layer.origin, f"it is a float32 dense layer, and {cause}; {QUANTIZE}")


def refused(operators: Sequence[Operator], notes: Notes) -> Imported:
    """A program with gaps. Its remainder takes what the refused operators give as inputs."""
    kept = [operator for operator in operators if operator.origin not in notes.reasons]
    read = dict.fromkeys(operand for operator in kept for operand in operator.operands)
    written = dict.fromkeys(operator.output for operator in kept)
    inputs = tuple(tensor for tensor in read if tensor.data is None and tensor not in written)
    try:
        remainder = Graph(inputs, tuple(t for t in written if t not in read), tuple(kept))
    except UnsupportedError:
        remainder = None
    return Imported(None, notes.refusals, tuple(notes.warnings), remainder=remainder)


def assemble(
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    operators: Sequence[Operator],
    notes: Notes,
    shown: Mapping[Tensor, Shown],
    states: Sequence[State] = (),
) -> Imported:
    """The program of a .tflite or .onnx file. With gaps, `inputs` and `outputs` do not count."""
    require(inputs or notes.has_gaps, "it has no input")
    _refuse_heavy_floats(operators, notes)
    if not notes.has_gaps:
        Graph(tuple(inputs), tuple(outputs), tuple(operators), states=tuple(states))  # checks them
        operators = join_islands(operators, outputs)
        left = {*inputs, *(operator.output for operator in operators)}
        shown = {tensor: name for tensor, name in shown.items() if tensor in left}
    whole = (
        None
        if notes.has_gaps
        else Graph(tuple(inputs), tuple(outputs), tuple(operators), states=tuple(states))
    )
    graph = whole or refused(operators, notes).remainder
    for operator in graph.core_operators if graph else ():
        if operator.output.dtype not in CODE_TYPES and not operator.output.is_wide:
            reason = f"it works on {operator.output.dtype}, where only int8 and uint8 run"
            notes.leave_out(operator.origin, reason)
    for operator in operators:
        if beyond := _stablehlo_only(operator):
            notes.leave_out(operator.origin, beyond)
    if notes.has_gaps:
        return refused(operators, notes)
    for tensor in inputs:
        usable = tensor.is_float or tensor.is_index or tensor.dtype in CODE_TYPES
        known = "int8, uint8, float32, int32 or int64"
        cause = f"its input, {tensor.label}, is {tensor.dtype} and not {known}"
        require(usable, cause)
    found = (
        refused(operators, notes) if notes.reasons else Imported(None, (), tuple(notes.warnings))
    )
    return replace(found, graph=whole, shown=shown, caveats=tuple(dict.fromkeys(notes.caveats)))
