"""Comparing a simulation with the runtime that its model was made for."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache

import numpy as np

from zeropoint.errors import InputError, ToolError, quoted
from zeropoint.golden.network import infer, starts_afresh
from zeropoint.golden.rules import scope_of
from zeropoint.model.movement import Movement
from zeropoint.model.operators import Dequantize
from zeropoint.model.tensor import Array, Tensor, show_shape
from zeropoint.program.program import Program
from zeropoint.runtimes.isolated import run_isolated
from zeropoint.runtimes.oracles import RUNTIMES, Answer, ModelRejected, release
from zeropoint.sim.tolerances import Tolerance, tolerances
from zeropoint.trace.comparator import Mismatch

_WRONG_RULE = (
    "golden is the cause, and not the RTL: it has the wrong rule for this model or release"
)


class Culprit(StrEnum):
    RTL = "rtl"
    GOLDEN = "golden"
    RUNTIME = "runtime"  # its own path, of which `check` warns


@dataclass(frozen=True)
class RuntimeVerdict:
    """A `cause` without a mismatch is for the last bits of the host's floats."""

    runtime: str
    tensors: int  # inner tensors that the runtime showed, and that were compared
    compared: int
    first_mismatch: Mismatch | None
    release: str = ""
    cause: Culprit | None = None
    notes: tuple[str, ...] = ()
    first_difference: str | None = None  # the first layer whose result is not the runtime's


@dataclass(frozen=True)
class _Compared:
    """`rtl` is None for an inner tensor, which `simulate` has compared with golden."""

    name: str
    tensor: Tensor
    theirs: Array
    golden: Array
    rtl: Array | None = None

    @property
    def ours(self) -> Array:
        return self.golden if self.rtl is None else self.rtl

    @property
    def is_golden(self) -> bool:
        return np.array_equal(self.ours, self.golden, equal_nan=True)


def ask_runtime(program: Program, inputs: Sequence[Sequence[Array]]) -> list[Answer]:
    model = program.model
    fitting = [name for name, runtime in RUNTIMES.items() if runtime.format == model.format]
    if program.match not in fitting:
        other = f"use --match {' or '.join(fitting)}, or " if fitting else ""
        raise InputError(
            f"{model.name}: there is no runtime that runs this file as --match {program.match}; "
            f"{other}leave out --against-runtime"
        )
    sequences: list[list[Sequence[Array]]] = []  # a fresh runtime has the initial state
    for tensors in inputs:
        if not sequences or (model.graph.states and starts_afresh(model.graph, tensors)):
            sequences.append([])
        sequences[-1].append(tensors[: len(model.graph.inputs)])
    try:
        runs = (run_isolated(program.match.value, model.source, each) for each in sequences)
        return [answer for answers in runs for answer in answers]
    except ToolError as error:
        excluded = scope_of(model, program.match).excluded_inputs
        known = f" ({'; '.join(excluded)})" * bool(excluded and isinstance(error, ModelRejected))
        raise ToolError(f"{model.name}: {error}{known}; or leave out --against-runtime") from None


def _tensors(
    program: Program, values: Mapping[Tensor, Array], answer: Answer, results: Sequence[Array]
) -> Iterator[_Compared]:
    """The inner tensors that the runtime shows, and then the outputs."""
    model = program.model
    for tensor, shown in model.shown.items():
        if (theirs := answer.tensors.get(shown.name)) is not None:
            yield _Compared(shown.name, tensor, theirs, shown.as_in_file(values[tensor]))
    for tensor, theirs, rtl in zip(model.graph.outputs, answer.outputs, results, strict=True):
        yield _Compared(tensor.name, tensor, theirs, values[tensor], rtl)


class _Judge:
    """One inference. `equal` are the tensors so far that are known to be the runtime's."""

    def __init__(self, program: Program, values: Mapping[Tensor, Array], answer: Answer) -> None:
        self.program, self.values, self.answer = program, values, answer
        self.equal: set[Tensor] = set()
        self.has_last_bits = False

    def first_difference(self, items: Iterable[_Compared]) -> _Compared | None:
        """Not counting a float that is within its bound, were all codes before it equal."""
        codes = {tensor for tensor in self.values if not tensor.is_float}
        of_floats = cache(lambda: tolerances(self.program, [self.values], codes))
        for item in items:
            if not _distances(item, Tolerance()).any():
                self.equal.add(item.tensor)
                continue
            bound = of_floats().get(item.tensor, Tolerance())
            if not (item.is_golden and bound.in_last_bits and _distances(item, bound).max() <= 1):
                return item
            self.has_last_bits = True
        return None

    def layer_name(self, tensor: Tensor) -> str:
        """Of the last operator on the way to the tensor that computes, and was not found equal."""
        graph, pending, last = self.program.model.graph, {tensor}, None
        for operator in reversed(graph.operators):
            if operator.output in pending:
                last = last or operator
                if not isinstance(operator, Movement | Dequantize):
                    last = operator
                    break
                pending |= set(operator.operands) - self.equal
        if last is None:
            return tensor.name
        return next(
            (layer.name for layer in graph.layers if last in layer.operators), last.origin.name
        )

    def blame(self, item: _Compared, runtime: str) -> tuple[Culprit, Mismatch]:
        """By what `check` said of the operators since the last tensors that were equal."""
        found = tolerances(self.program, [self.values], self.equal)
        tolerance = found.get(item.tensor, Tolerance())
        distances = _distances(item, tolerance)
        if not item.is_golden:
            culprit, why = Culprit.RTL, "the RTL is the cause, as it differs from golden too"
        elif tolerance.allows(distances.max()) or self.answer.departure:
            reasons = [entry.reason for entry in reversed(tolerance.entries)]
            reason = reasons[0] if tolerance.allows(distances.max()) else self.answer.departure
            culprit = Culprit.RUNTIME
            why = f"the runtime's own path is the cause, and not the RTL ({reason})"
        else:
            culprit = Culprit.GOLDEN
            why = _WRONG_RULE
        what = f"{'golden' if item.rtl is None else 'the output'} {quoted(item.name)}"
        name, ours = self.layer_name(item.tensor), np.atleast_1d(item.ours)
        if item.theirs.size != ours.size:
            shapes = f"{show_shape(item.ours.shape)}, not {show_shape(item.theirs.shape)}"
            cause = f"{what} differs from {runtime} in its shape, which is {shapes}; {why}"
            return culprit, Mismatch(cause, layer=name)
        wrong = np.argwhere(distances)
        index, theirs = tuple(wrong[0].tolist()), item.theirs.reshape(ours.shape)
        cause = f"{what} differs from {runtime} in {len(wrong)} of {ours.size} values; {why}"
        values = {"expected": theirs[index].item(), "got": ours[index].item()}
        return culprit, Mismatch(cause, layer=name, index=index, **values)


def _distances(item: _Compared, tolerance: Tolerance) -> Array:
    if item.theirs.size != item.ours.size:
        return np.full(1, np.inf)
    return tolerance.distances(*np.atleast_1d(item.ours, item.theirs.reshape(item.ours.shape)))


def compare_with_runtime(
    program: Program,
    inputs: Sequence[Sequence[Array]],
    answers: Sequence[Answer],
    outputs: Sequence[Sequence[Array]],
    wrong_layer: int | None = None,
) -> RuntimeVerdict:
    """Outputs are the RTL's. Inner tensors are golden's, which `simulate` compares with it.

    `wrong_layer` is the first in which it found them to differ.
    """
    version, graph = release(program.match), program.model.graph
    notes = dict.fromkeys(note for answer in answers for note in answer.notes)
    order = {operator.output: number for number, operator in enumerate(graph.operators)}
    compared, inner, has_last_bits = 0, 0, False
    first: tuple[int, Culprit, Mismatch] | None = None
    states = {state.before for state in graph.states}  # those that are known to be equal
    for number, (tensors, answer, results) in enumerate(zip(inputs, answers, outputs, strict=True)):
        judge = _Judge(program, infer(graph, tensors, program.match).values, answer)
        items = list(_tensors(program, judge.values, answer, results))
        inner = sum(item.rtl is None for item in items)
        compared += sum(item.ours.size for item in items)
        judge.equal |= states
        # An earlier layer that differs in a later inference comes first, unless a state links them.
        before = math.inf if first is None else -math.inf if graph.states else first[0]
        items = sorted(items, key=lambda item: order.get(item.tensor, -1))
        if item := judge.first_difference(i for i in items if order.get(i.tensor, -1) < before):
            culprit, mismatch = judge.blame(item, f"{program.match} {version}")
            first = order.get(item.tensor, -1), culprit, replace(mismatch, inference=number)
        has_last_bits |= judge.has_last_bits
        states = states if answer.tensors and not has_last_bits else set()
    verdict = RuntimeVerdict(program.match, inner, compared, None, version, None, tuple(notes))
    if first is None:
        if has_last_bits:
            note = "Its own library decides the last bits of the floats that the host computes."
            return replace(verdict, cause=Culprit.RUNTIME, notes=(*notes, note))
        return verdict
    place, culprit, mismatch = first
    name = mismatch.layer
    if wrong_layer is not None and order[graph.layers[wrong_layer].operator.output] < place:
        name = graph.layers[wrong_layer].name
    return replace(verdict, first_mismatch=mismatch, cause=culprit, first_difference=name)
