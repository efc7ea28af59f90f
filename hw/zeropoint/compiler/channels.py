"""Channel records for a layer: bias, proved scaling and activation bounds."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from zeropoint.compiler.packing import pack_records
from zeropoint.compiler.scaling import fit_scaling
from zeropoint.golden import rules
from zeropoint.golden.match import Match
from zeropoint.golden.rounding import Rescale
from zeropoint.hw.config import Config
from zeropoint.model.layers import Layer
from zeropoint.model.tensor import Array, code_range

INT32 = code_range(np.dtype(np.int32))
_LISTED = 4


@dataclass(frozen=True)
class Inexact:
    """A layer that can differ from the chosen runtime, and for which values."""

    layer: int
    reason: str


@dataclass
class Findings:
    warnings: list[str] = field(default_factory=list)
    inexact: list[Inexact] = field(default_factory=list)


@dataclass(frozen=True)
class Lowering:
    """What is known while one layer is lowered."""

    index: int
    layer: Layer
    config: Config
    match: Match
    findings: Findings

    def warn(self, message: str) -> None:
        self.findings.warnings.append(f"{self.layer.operator.origin}: {message}")

    def not_exact(self, detail: str) -> None:
        reason = f"{self.layer.operator.origin}: can differ from {self.match} by one code, {detail}"
        self.findings.inexact.append(Inexact(self.index, reason))

    def records(
        self,
        reach: tuple[ArrayLike, ArrayLike] = (-255, 255),
        rule: Rescale | None = None,
        bias: ArrayLike = 0,
        weight_zero_point: ArrayLike = 0,
    ) -> Array:
        """`reach` bounds the accumulators, bias included. The rule defaults to the operator's."""
        operator = self.layer.operator
        output = operator.output
        lowest, highest = (np.atleast_1d(np.asarray(end, np.int64)) for end in reach)
        if (wraps := (lowest < INT32[0]) | (highest > INT32[1])).any():
            self.warn(
                f"the accumulator of channel {np.argmax(wraps)} can overflow 32 bits; "
                "it wraps, as in the runtimes"
            )
            lowest, highest = np.where(wraps, INT32[0], lowest), np.where(wraps, INT32[1], highest)

        rule = rule or rules.rescale(operator, self.match)
        scaling, misses = fit_scaling(rule, output.zero_point, output.dtype, (lowest, highest))
        if misses:
            places = [
                ("" if miss.channel is None else f"channel {miss.channel}, ")
                + f"accumulators {_some([str(value) for value in miss.accumulators], ', ')}"
                for miss in misses
            ]
            self.not_exact(f"at {_some(places, '; ')}")

        lower, upper = rules.activation_range(operator, self.match)
        if self.layer.relu:
            lower, upper = np.clip([lower, upper], *rules.activation_range(self.layer.relu, self.match))
        return pack_records(
            bias=bias,
            multiplier=scaling.multipliers,
            shift=scaling.shifts,
            rounding=scaling.roundings,
            zero_point=output.zero_point,
            lower=lower,
            upper=upper,
            weight_zero_point=weight_zero_point,
        )


def _some(items: list[str], separator: str) -> str:
    more = f" and {len(items) - _LISTED} more" if len(items) > _LISTED else ""
    return separator.join(items[:_LISTED]) + more
