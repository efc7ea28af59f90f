"""Comparing a simulation with the runtime that its model was made for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from zeropoint.errors import InputError, ToolError
from zeropoint.golden.network import infer, starts_afresh
from zeropoint.model.tensor import Array, Tensor, show_shape
from zeropoint.program.program import Program
from zeropoint.runtimes.isolated import run_isolated
from zeropoint.runtimes.oracles import RUNTIMES, Answer, release
from zeropoint.sim.tolerances import Tolerance, tolerances
from zeropoint.trace.comparator import Mismatch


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
        raise ToolError(f"{model.name}: {error}; or leave out --against-runtime") from None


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


def _blame(item: _Compared, tolerance: Tolerance, distance: float) -> tuple[Culprit, str]:
    if not np.array_equal(item.ours, item.golden, equal_nan=True):
        return Culprit.RTL, "the RTL is the cause, as it differs from golden too"
    if tolerance.allows(distance):
        reason = tolerance.entries[0].reason
        return Culprit.RUNTIME, f"the runtime's own path is the cause, and not the RTL ({reason})"
    return Culprit.GOLDEN, (
        "golden is the cause, and not the RTL: it has the wrong rule for this model or release"
    )


def _difference(
    item: _Compared, tolerance: Tolerance, runtime: str, inference: int
) -> tuple[Culprit, Mismatch | None] | None:
    """None if they are equal. There is no mismatch if only a float's last bits differ."""
    what = "golden" if item.rtl is None else "the output"
    if item.theirs.size != item.ours.size:
        culprit, why = _blame(item, tolerance, np.inf)
        shapes = f"{show_shape(item.ours.shape)}, not {show_shape(item.theirs.shape)}"
        cause = f"{what} differs from {runtime} in its shape, which is {shapes}; {why}"
        return culprit, Mismatch(cause, inference, layer=item.name)
    theirs, ours = np.atleast_1d(item.theirs.reshape(item.ours.shape), item.ours)
    distances = tolerance.distances(ours, theirs)
    if not len(wrong := np.argwhere(distances)):
        return None
    culprit, why = _blame(item, tolerance, distances.max())
    if culprit == Culprit.RUNTIME and tolerance.in_last_bits and distances.max() <= 1:
        return culprit, None
    index = tuple(wrong[0].tolist())
    cause = f"{what} differs from {runtime} in {len(wrong)} of {ours.size} values; {why}"
    found = {"expected": theirs[index].item(), "got": ours[index].item()}
    return culprit, Mismatch(cause, inference, layer=item.name, index=index, **found)


def compare_with_runtime(
    program: Program,
    inputs: Sequence[Sequence[Array]],
    answers: Sequence[Answer],
    outputs: Sequence[Sequence[Array]],
) -> RuntimeVerdict:
    """Outputs are the RTL's. Inner tensors are golden's, which `simulate` compares with it."""
    version = release(program.match)
    notes = dict.fromkeys(answer.note for answer in answers if answer.note)
    compared, inner, first, culprit = 0, 0, None, None
    for number, (tensors, answer, results) in enumerate(zip(inputs, answers, outputs, strict=True)):
        values = infer(program.model.graph, tensors, program.match).values
        items, allowed = (
            list(_tensors(program, values, answer, results)),
            tolerances(program, [values]),
        )
        inner = sum(item.rtl is None for item in items)
        compared += sum(item.ours.size for item in items)
        for item in items:
            tolerance = allowed.get(item.tensor, Tolerance())
            found = _difference(item, tolerance, f"{program.match} {version}", number)
            if found and first is None:
                culprit, first = found
    if culprit and first is None:
        notes["Its own library decides the last bits of the floats that the host computes."] = None
    return RuntimeVerdict(program.match, inner, compared, first, version, culprit, tuple(notes))
