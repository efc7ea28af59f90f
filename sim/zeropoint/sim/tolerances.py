"""How far each tensor may be from the runtime's, by what `check` says of the model."""

import math
import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from zeropoint.golden.last_bits import float_errors, has_own_last_bits
from zeropoint.golden.network import operands_of
from zeropoint.model import operators as ops
from zeropoint.model.inexact import Inexact
from zeropoint.model.match import Match
from zeropoint.model.model import Model
from zeropoint.model.movement import Movement, Reshape
from zeropoint.model.tensor import Array, Tensor

ROUNDING_CODES = 2  # the most that a reason may put down to rounding without stating a bound
_SPEAKS_OF_ROUNDING = re.compile(r"\bround|\bties?\b|last bits|one code(?! or more)")
_LAST_BITS = 1e-6  # what counts as one code of a float32 probability
_FLOAT_SLACK = 1e-3  # of a code


class Promise(Protocol):
    """A model, its runtime, and where the two can differ. A program is one."""

    @property
    def model(self) -> Model: ...
    @property
    def match(self) -> Match: ...
    @property
    def inexact(self) -> tuple[Inexact, ...]: ...


@dataclass(frozen=True)
class Tolerance:
    """`codes` is infinite where nothing is promised. `step` is a code's size in a float tensor."""

    codes: float = 0
    entries: tuple[Inexact, ...] = ()
    step: float = 1.0
    in_last_bits: bool = False  # of a float that the host computed from equal codes

    def distances(self, ours: Array, theirs: Array) -> Array:
        """In codes."""
        with np.errstate(invalid="ignore"):
            apart = np.abs(ours.astype(float) - theirs.astype(float)) / self.step
        same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
        return np.where(same, 0, np.nan_to_num(apart, nan=math.inf, posinf=math.inf))

    def allows(self, distance: float) -> bool:
        return distance <= self.codes + _FLOAT_SLACK * bool(self.codes)

    def plus(self, entries: list[Inexact]) -> "Tolerance":
        codes = self.codes + sum(map(promised_codes, entries))
        return replace(self, codes=codes, entries=(*self.entries, *entries))


def promised_codes(entry: Inexact) -> float:
    if entry.max_codes is not None:
        return entry.max_codes
    return ROUNDING_CODES if _SPEAKS_OF_ROUNDING.search(entry.reason) else math.inf


def _keeps_distances(operator: ops.Operator) -> bool:
    if isinstance(operator, ops.Requantize | ops.MaxPool):
        return operator.input.is_coded_like(operator.output)
    return isinstance(operator, Movement | ops.Dequantize)


def _last_bits(promise: Promise, runs: Sequence[Mapping[Tensor, Array]]) -> dict[Tensor, float]:
    """How far each float of the host can be off, if the codes before it are equal."""
    largest: dict[Tensor, float] = {}
    for values in runs:
        for tensor, errors in float_errors(promise.model.graph.operators, values).items():
            own = errors[np.isfinite(values[tensor])].max(initial=np.finfo(np.float32).tiny)
            largest[tensor] = max(float(own), largest.get(tensor, 0))
    return largest


def _leaves_int32(operator: ops.Quantize, runs: Sequence[Mapping[Tensor, Array]]) -> bool:
    limit = 2.0**31 * float(operator.output.codes.scales.min())
    reals = (operands_of(operator, values)[0].astype(float) for values in runs)
    return not all((np.abs(own) < limit).all() for own in reals)


def _last_to_compute(parts: Sequence[ops.Operator]) -> Sequence[ops.Operator]:
    """Of the parts of a file's operator. It may give its result both as floats and as codes."""
    last, read = [], set[Tensor]()
    for part in reversed(parts):
        if part.output in read or not isinstance(part, Movement):
            last += [part] * (part.output not in read)
            read.update(part.operands)
    return last or parts[-1:]


def tolerances(
    promise: Promise, runs: Sequence[Mapping[Tensor, Array]] = (), equal: Container[Tensor] = ()
) -> dict[Tensor, Tolerance]:
    """For each input and result. A bound on a layer lasts only through what cannot magnify it.

    `runs` are golden's values in some inferences, on which the bounds of floats depend. The
    `equal` tensors are known to be the runtime's, so nothing before them counts behind them.
    """
    last_bits = _last_bits(promise, runs)
    graph, of_the_model = promise.model.graph, []
    own: dict[ops.Operator, list[Inexact]] = {operator: [] for operator in graph.operators}
    on_host = set(graph.host_operators)
    # A reshape may bear the name of a quantize whose work an earlier layer does.
    changing = [each for each in own if not isinstance(each, Reshape)]
    for entry in promise.inexact:
        if entry.layer is not None:
            own[graph.layers[entry.layer].operator].append(entry)
        elif named := [each for each in changing if entry.reason.startswith(str(each.origin))]:
            named = [each for each in named if each in on_host] or named
            # A file's operator with several outputs has last bits of its own in each.
            rounding = [
                each for each in named if "last bits" in entry.reason and has_own_last_bits(each)
            ]
            for operator in rounding or _last_to_compute(named):
                own[operator].append(entry)
        else:
            of_the_model.append(entry)
    found = dict.fromkeys(graph.inputs, Tolerance())
    for state in graph.states if promise.inexact else ():  # it carries any earlier difference
        found[state.before] = (
            Tolerance() if state.before in equal else Tolerance(math.inf, promise.inexact)
        )
    for operator, entries in own.items():
        before = [found.get(operand, Tolerance()) for operand in operator.operands]
        worst = max(before, key=lambda tolerance: tolerance.codes)
        if worst.codes and not _keeps_distances(operator):
            worst = Tolerance(math.inf, worst.entries)
        result = (worst if operator.output.is_float else replace(worst, step=1.0)).plus(entries)
        if isinstance(operator, ops.Dequantize):
            result = replace(result, step=float(operator.input.codes.scales.max()))
        is_close = all(each.in_last_bits or not each.codes for each in before)
        is_close &= all("last bits" in entry.reason for entry in entries)
        if isinstance(operator, ops.Softmax) and operator.output.is_float and not worst.codes:
            codes = max(result.codes, 1) if entries else result.codes
            result = Tolerance(codes, result.entries, _LAST_BITS, in_last_bits=True)
        elif is_close and result.codes and operator.output in last_bits:
            step = last_bits[operator.output]
            is_bounded = math.isfinite(step)
            result = Tolerance(math.inf, result.entries)
            result = Tolerance(1, result.entries, step, True) if is_bounded else result
        elif isinstance(operator, ops.Quantize) and before[0].codes and before[0].in_last_bits:
            apart = before[0].codes * before[0].step / operator.output.codes.scales.min()
            result = Tolerance(math.ceil(apart), worst.entries).plus(entries)
        if isinstance(operator, ops.Quantize) and _leaves_int32(operator, runs):
            reason = f"{operator.origin}: a float of 2^31 steps, or no number, has no defined code"
            result = result.plus([Inexact(None, reason)])
        found[operator.output] = Tolerance() if operator.output in equal else result
    return {tensor: tolerance.plus(of_the_model) for tensor, tolerance in found.items()}
