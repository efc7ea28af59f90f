"""One file through its runtime, `check` and golden, and whether what `check` said was true."""

import math
import os
import threading
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache
from pathlib import Path

import numpy as np

from zeropoint.compiler.compile import compile_model
from zeropoint.errors import InputError, ToolError
from zeropoint.formats.load import parse_model
from zeropoint.golden.network import Inference, carry_state, infer
from zeropoint.isa.config import Config
from zeropoint.model.tensor import Array, Tensor, show_shape
from zeropoint.program.program import Program
from zeropoint.regress.model_files.plans import Plan
from zeropoint.runtimes.isolated import RuntimeProcess
from zeropoint.runtimes.oracles import Answer, ModelRejected
from zeropoint.sim.against_runtime import (
    Culprit,
    RuntimeVerdict,
    compare_with_runtime,
    other_release,
)
from zeropoint.sim.tolerances import Tolerance, promised_codes, tolerances

_SECONDS = 20  # for a runtime on one tiny file


class Claim(StrEnum):
    """What `check` says of a file."""

    EXACT = "exact"
    INEXACT = "inexact"
    REFUSED = "refused"


class Fault(StrEnum):
    DIFFERS = "called exact, but differs"
    CANNOT_RUN = "given a promise, but the runtime cannot run it"
    BOUND = "a stated bound is broken"
    ROUNDING = "a mistake is called a rounding difference"
    BLAME = "the first layer that differs is not the one that is blamed, or breaks its promise"
    CRASH = "zeropoint itself failed"


@dataclass(frozen=True)
class Judgement:
    """`said` are `check`'s reasons. `unchecked` means that it differs where no bound reaches."""

    claim: Claim
    fault: Fault | None = None
    detail: str = ""
    said: tuple[str, ...] = ()
    unchecked: bool = False
    compared: int = 0
    ours: list[list[Array]] = field(default_factory=list)
    theirs: list[list[Array]] = field(default_factory=list)


@cache
def _process(runtime: str, *owner: int) -> RuntimeProcess:
    return RuntimeProcess(runtime, _SECONDS)


def runtime_process(runtime: str) -> RuntimeProcess:
    """Each job and thread keeps its own."""
    if not _process(runtime, os.getpid(), threading.get_ident()).close.alive:
        _process.cache_clear()
    return _process(runtime, os.getpid(), threading.get_ident())


def runtime_answers(plan: Plan) -> list[Answer]:
    return runtime_process(plan.runtime).run(plan.file.source, plan.file.inputs)


def _crash(claim: Claim, error: Exception) -> Judgement:
    if isinstance(error, ToolError):
        raise error
    place = traceback.extract_tb(error.__traceback__)[-1]
    return Judgement(claim, Fault.CRASH, f"{error!r} in {Path(place.filename).name}:{place.lineno}")


def judge(plan: Plan, config: Config) -> Judgement:
    file = plan.file
    try:
        program = compile_model(parse_model(file.source, plan.name), config, plan.runtime)
    except InputError as error:
        return Judgement(Claim.REFUSED, said=(str(error),))
    except Exception as error:
        return _crash(Claim.REFUSED, error)
    claim = Claim.INEXACT if program.inexact else Claim.EXACT
    said = tuple(entry.reason for entry in program.inexact)
    try:
        sequence = carry_state(program.model.graph, file.inputs, plan.runtime)
        runs = [infer(program.model.graph, each, plan.runtime) for each in sequence]
    except Exception as error:
        return _crash(claim, error)
    try:
        answers = runtime_answers(plan)
    except ModelRejected as error:
        promised = all(math.isfinite(promised_codes(entry)) for entry in program.inexact)
        return Judgement(claim, Fault.CANNOT_RUN if promised else None, error.cause, said)
    ours, allowed = [run.outputs for run in runs], tolerances(program, [run.values for run in runs])
    theirs = [answer.outputs for answer in answers]
    fault, detail, unchecked = _compare(program, allowed, ours, theirs)
    if fault and other_release(program):  # `check` promised nothing for this release
        fault, detail, unchecked = None, "", True
    if not fault:
        verdict = compare_with_runtime(program, sequence, answers, ours)
        if detail := _wrong_blame(program, verdict, runs, answers):
            fault = Fault.BLAME
    compared = sum(output.size for outputs in ours for output in outputs)
    return Judgement(claim, fault, detail, said, unchecked, compared, ours, theirs)


def _wrong_blame(
    program: Program, verdict: RuntimeVerdict, runs: Sequence[Inference], answers: Sequence[Answer]
) -> str:
    """Holds what `--against-runtime` says against the codes that the runtime showed."""
    if verdict.cause == Culprit.GOLDEN:
        return str(verdict.first_mismatch)
    model, differing = program.model, set()
    for run, answer in zip(runs, answers, strict=True):
        pairs = list(zip(model.graph.outputs, run.outputs, answer.outputs, strict=True))
        for tensor, shown in model.shown.items():
            if shown.name in answer.tensors:
                pairs += [
                    (tensor, shown.as_in_file(run.values[tensor]), answer.tensors[shown.name])
                ]
        differing |= {t for t, a, b in pairs if not t.is_float and a.tobytes() != b.tobytes()}
        if differing and model.graph.states:
            break
    earlier = set()  # the names of all operators up to the first whose codes differ
    for operator in model.graph.operators if differing else ():
        earlier.add(operator.origin.name)
        if operator.output in differing and verdict.first_difference not in earlier:
            return f"{operator.origin} differs, and {verdict.first_difference} is blamed"
    return ""


def _compare(
    program: Program,
    allowed: dict[Tensor, Tolerance],
    ours: list[list[Array]],
    theirs: list[list[Array]],
) -> tuple[Fault | None, str, bool]:
    unchecked = False
    for index, tensor in enumerate(program.model.graph.outputs):
        own, other = (np.stack([outputs[index] for outputs in side]) for side in (ours, theirs))
        if tensor.shape == () and other.size == own.size:  # TFLite Micro's Python has no scalars
            other = other.reshape(own.shape)
        tolerance = allowed[tensor]
        distance, detail = _difference(own, other, tolerance)
        if not tolerance.allows(distance):
            return _fault_of(tolerance), f"output {tensor.name} {detail}", False
        unchecked |= distance > 0 and math.isinf(tolerance.codes)
    return None, "", unchecked


def _difference(ours: Array, theirs: Array, tolerance: Tolerance) -> tuple[float, str]:
    """The largest distance in codes, and its description. The first axis is the inference."""
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        golden, runtime = (f"{a.dtype}{show_shape(a.shape[1:])}" for a in (ours, theirs))
        return math.inf, f"is {golden} in golden and {runtime} in the runtime"
    distances = tolerance.distances(ours, theirs)
    worst = np.unravel_index(distances.argmax(), distances.shape)
    return float(distances[worst]), (
        f"differs in {np.count_nonzero(distances)} of {ours.size} values, by up to "
        f"{distances[worst]:.4g} codes: golden has {ours[worst]!s} and the runtime "
        f"{theirs[worst]!s} at {show_shape(tuple(map(int, worst[1:])))} of inference {worst[0]}"
    )


def _fault_of(tolerance: Tolerance) -> Fault:
    if not tolerance.entries:
        return Fault.DIFFERS
    stated = all(entry.max_codes is not None for entry in tolerance.entries)
    return Fault.BOUND if stated else Fault.ROUNDING
