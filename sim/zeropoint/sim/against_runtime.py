"""Comparing golden, or a simulation, with the runtime that its model was made for."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache

import numpy as np

from zeropoint.errors import InputError, ToolError, quoted
from zeropoint.golden.floats import dequantize
from zeropoint.golden.network import infer, starts_afresh
from zeropoint.golden.rules import quantize, scope_of
from zeropoint.model.match import Match
from zeropoint.model.movement import Movement
from zeropoint.model.operators import Dequantize
from zeropoint.model.tensor import Array, Tensor, show_shape
from zeropoint.runtimes.isolated import RuntimeProcess
from zeropoint.runtimes.oracles import RUNTIMES, Answer, ModelRejected, release
from zeropoint.sim.tolerances import Promise, Tolerance, tolerances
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


class Oracle:
    """The runtime that a model matches, in a process of its own. It keeps the model open."""

    def __init__(self, promise: Promise) -> None:
        self._model, self._match = model, match = promise.model, promise.match
        fitting = [name for name, runtime in RUNTIMES.items() if runtime.format == model.format]
        if match not in fitting:
            other = f"use --match {' or '.join(fitting)}, or " if fitting else ""
            raise InputError(
                f"{model.name}: there is no runtime that runs this file as --match {match}; "
                f"{other}leave out --against-runtime"
            )
        self._process, self._is_open = RuntimeProcess(match.value), False
        self.close = self._process.close

    def ask(self, inputs: Sequence[Array]) -> None:
        model, graph = self._model, self._model.graph
        # A fresh runtime has the initial state.
        goes_on = self._is_open and not (graph.states and starts_afresh(graph, inputs))
        given = [
            dequantize(values, tensor) if tensor in model.float_edges else values
            for tensor, values in zip(graph.inputs, inputs, strict=False)
        ]
        self._process.ask(None if goes_on else model.source, [given])
        self._is_open = True

    def answer(self) -> Answer:
        model = self._model
        try:
            (answer,) = self._process.answers()
        except ToolError as error:
            excluded = scope_of(model, self._match).excluded_inputs
            known = f" ({'; '.join(excluded)})" * bool(
                excluded and isinstance(error, ModelRejected)
            )
            raise ToolError(
                f"{model.name}: {error}{known}; or leave out --against-runtime"
            ) from None
        outputs = [
            quantize(values, tensor, Match.EXACT) if tensor in model.float_edges else values
            for tensor, values in zip(model.graph.outputs, answer.outputs, strict=True)
        ]
        return replace(answer, outputs=outputs)


def other_release(promise: Promise) -> str | None:
    """Why the rules do not hold for this model in the release that is installed."""
    others = scope_of(promise.model, promise.match).other_releases
    return next((str(each) for each in others if each.include(release(promise.match))), None)


def ask_runtime(promise: Promise, inputs: Sequence[Sequence[Array]]) -> list[Answer]:
    answers = []
    with closing(Oracle(promise)) as oracle:
        for tensors in inputs:
            oracle.ask(tensors)
            answers.append(oracle.answer())
    return answers


def _tensors(
    promise: Promise, values: Mapping[Tensor, Array], answer: Answer, results: Sequence[Array]
) -> Iterator[_Compared]:
    """The inner tensors that the runtime shows, and then the outputs."""
    model = promise.model
    for tensor, shown in model.shown.items():
        if (theirs := answer.tensors.get(shown.name)) is not None:
            yield _Compared(shown.name, tensor, theirs, shown.as_in_file(values[tensor]))
    for tensor, theirs, rtl in zip(model.graph.outputs, answer.outputs, results, strict=True):
        yield _Compared(tensor.name, tensor, theirs, values[tensor], rtl)


class _Judge:
    """One inference. `equal` are the tensors so far that are known to be the runtime's."""

    def __init__(self, promise: Promise, values: Mapping[Tensor, Array], answer: Answer) -> None:
        self.promise, self.values, self.answer = promise, values, answer
        self.equal: set[Tensor] = set()
        self.has_last_bits = False

    def first_difference(self, items: Iterable[_Compared]) -> _Compared | None:
        """Not counting a float that is within its bound, were all codes before it equal."""
        codes = {tensor for tensor in self.values if not tensor.is_float}
        of_floats = cache(lambda: tolerances(self.promise, [self.values], codes))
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
        graph, pending, last = self.promise.model.graph, {tensor}, None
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
        found = tolerances(self.promise, [self.values], self.equal)
        tolerance = found.get(item.tensor, Tolerance())
        distances = _distances(item, tolerance)
        departure = self.answer.departure or other_release(self.promise)
        if not item.is_golden:
            culprit, why = Culprit.RTL, "the RTL is the cause, as it differs from golden too"
        elif tolerance.allows(distances.max()) or departure:
            reasons = [entry.reason for entry in reversed(tolerance.entries)]
            reason = reasons[0] if tolerance.allows(distances.max()) else departure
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


class RuntimeComparison:
    """Adds up over inferences. Inner tensors are golden's, which `simulate` holds to the RTL."""

    def __init__(self, promise: Promise) -> None:
        self._promise, graph = promise, promise.model.graph
        self._order = {operator.output: number for number, operator in enumerate(graph.operators)}
        self._verdict = RuntimeVerdict(promise.match, 0, 0, None, release(promise.match))
        self._place = math.inf  # of the first mismatch, among the operators
        self._states = {state.before for state in graph.states}  # that are known to be equal
        self._count, self._has_last_bits = 0, False

    def add(self, values: Mapping[Tensor, Array], answer: Answer, outputs: Sequence[Array]) -> None:
        """`values` are golden's, and `outputs` the RTL's, if that ran."""
        promise, verdict = self._promise, self._verdict

        def place(item: _Compared) -> int:
            return self._order.get(item.tensor, -1)

        items = sorted(_tensors(promise, values, answer, outputs), key=place)
        verdict = replace(
            verdict,
            tensors=sum(item.rtl is None for item in items),
            compared=verdict.compared + sum(item.ours.size for item in items),
            notes=tuple(dict.fromkeys((*verdict.notes, *answer.notes))),
        )
        judge = _Judge(promise, values, answer)
        judge.equal |= self._states
        # An earlier layer that differs in a later inference comes first, unless a state links them.
        before = -math.inf if verdict.cause and promise.model.graph.states else self._place
        if item := judge.first_difference(each for each in items if place(each) < before):
            culprit, mismatch = judge.blame(item, f"{verdict.runtime} {verdict.release}")
            mismatch, self._place = replace(mismatch, inference=self._count), place(item)
            verdict = replace(
                verdict, first_mismatch=mismatch, cause=culprit, first_difference=mismatch.layer
            )
        self._verdict, self._count = verdict, self._count + 1
        self._has_last_bits |= judge.has_last_bits
        if self._has_last_bits or not answer.tensors:
            self._states = set()

    def verdict(self, wrong_layer: int | None = None) -> RuntimeVerdict:
        """`wrong_layer` is the first in which the RTL differs from golden."""
        verdict = self._verdict
        if verdict.first_mismatch is None and self._has_last_bits:
            note = "Its own library decides the last bits of the floats that the host computes."
            return replace(verdict, cause=Culprit.RUNTIME, notes=(*verdict.notes, note))
        if verdict.first_mismatch and wrong_layer is not None:
            layer = self._promise.model.graph.layers[wrong_layer]
            if self._order[layer.operator.output] < self._place:
                return replace(verdict, first_difference=layer.name)
        return verdict


def compare_with_runtime(
    promise: Promise,
    inputs: Sequence[Sequence[Array]],
    answers: Sequence[Answer],
    outputs: Sequence[Sequence[Array]],
    wrong_layer: int | None = None,
) -> RuntimeVerdict:
    comparison = RuntimeComparison(promise)
    for tensors, answer, results in zip(inputs, answers, outputs, strict=True):
        comparison.add(infer(promise.model.graph, tensors, promise.match).values, answer, results)
    return comparison.verdict(wrong_layer)
