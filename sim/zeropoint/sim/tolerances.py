"""How far each tensor may be from the runtime's, by what the compiler said of its program."""

import math
import re
from dataclasses import dataclass, replace

import numpy as np

from zeropoint.model import operators as ops
from zeropoint.model.inexact import Inexact
from zeropoint.model.movement import Movement
from zeropoint.model.tensor import Array, Tensor
from zeropoint.program.program import Program

ROUNDING_CODES = 2  # the most that a reason may put down to rounding without stating a bound
_SPEAKS_OF_ROUNDING = re.compile(r"\bround|\bties?\b|last bits|one code(?! or more)")
_LAST_BITS = 1e-6  # what counts as one code of a float32 probability
_FLOAT_SLACK = 1e-3  # of a code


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
        return np.where(ours == theirs, 0, np.nan_to_num(apart, nan=math.inf, posinf=math.inf))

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


def tolerances(program: Program) -> dict[Tensor, Tolerance]:
    """For each input and result. A bound on a layer lasts only through what cannot magnify it."""
    graph, of_the_model = program.model.graph, []
    own: dict[ops.Operator, list[Inexact]] = {operator: [] for operator in graph.operators}
    for entry in program.inexact:
        if entry.layer is not None:
            own[graph.layers[entry.layer].operator].append(entry)
        elif named := [each for each in own if entry.reason.startswith(str(each.origin))]:
            computing = [each for each in named if not isinstance(each, Movement)]
            own[(computing or named)[-1]].append(entry)
        else:
            of_the_model.append(entry)
    found = dict.fromkeys(graph.inputs, Tolerance())
    for operator, entries in own.items():
        before = [found.get(operand, Tolerance()) for operand in operator.operands]
        worst = max(before, key=lambda tolerance: tolerance.codes)
        if worst.codes and not _keeps_distances(operator):
            worst = Tolerance(math.inf, worst.entries)
        result = worst.plus(entries)
        if isinstance(operator, ops.Dequantize):
            result = replace(result, step=float(operator.input.codes.scales.max()))
        if isinstance(operator, ops.Softmax) and operator.output.is_float:
            codes = max(result.codes, 1) if entries else result.codes
            result = Tolerance(codes, result.entries, _LAST_BITS, in_last_bits=not worst.codes)
        found[operator.output] = result
    return {tensor: tolerance.plus(of_the_model) for tensor, tolerance in found.items()}
