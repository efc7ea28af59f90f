"""Comparing a simulation with the runtime that its model was made for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from zeropoint.errors import InputError, ToolError
from zeropoint.golden.network import infer
from zeropoint.model.tensor import Array
from zeropoint.program.program import Program
from zeropoint.runtimes.isolated import run_isolated
from zeropoint.runtimes.oracles import RUNTIMES, Answer
from zeropoint.trace.comparator import Mismatch


@dataclass(frozen=True)
class RuntimeVerdict:
    runtime: str
    tensors: int  # inner tensors that the runtime showed, and that were compared
    compared: int
    first_mismatch: Mismatch | None


def ask_runtime(program: Program, inputs: Sequence[Sequence[Array]]) -> list[Answer]:
    model = program.model
    fitting = [name for name, (model_format, _) in RUNTIMES.items() if model_format == model.format]
    if program.match not in fitting:
        other = f"use --match {' or '.join(fitting)}, or " if fitting else ""
        raise InputError(
            f"{model.name}: there is no runtime that runs this file as --match {program.match}; "
            f"{other}leave out --against-runtime"
        )
    try:
        return run_isolated(program.match.value, model.source, inputs)
    except ToolError as error:
        raise ToolError(f"{model.name}: {error}; or leave out --against-runtime") from None


def compare_with_runtime(
    program: Program,
    inputs: Sequence[Sequence[Array]],
    answers: Sequence[Answer],
    outputs: Sequence[Sequence[Array]],
) -> RuntimeVerdict:
    """Outputs are the RTL's. Inner tensors are golden's, which `simulate` compares with it."""
    model, compared, shown_tensors, first = program.model, 0, 0, None
    for number, (tensors, answer, results) in enumerate(zip(inputs, answers, outputs, strict=True)):
        values = infer(model.graph, tensors, program.match).values
        pairs = [
            (shown.name, answer.tensors[shown.name], shown.as_in_file(values[tensor]), "golden")
            for tensor, shown in model.shown.items()
            if shown.name in answer.tensors
        ]
        shown_tensors = len(pairs)
        for tensor, theirs, ours in zip(model.graph.outputs, answer.outputs, results, strict=True):
            pairs.append((tensor.name, theirs, ours, "the RTL's output"))
        for name, theirs, ours, what in pairs:
            theirs, ours = np.atleast_1d(theirs.reshape(ours.shape), ours)
            compared += ours.size
            if first is None and len(wrong := np.argwhere(theirs != ours)):
                index = tuple(wrong[0].tolist())
                cause = f"{what} differs from {program.match} in {len(wrong)} of {ours.size} values"
                found = {"expected": theirs[index].item(), "got": ours[index].item()}
                first = Mismatch(cause, number, layer=name, index=index, **found)
    return RuntimeVerdict(program.match, shown_tensors, compared, first)
