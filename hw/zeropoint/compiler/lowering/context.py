"""What the lowering of every operator shares: channel records, and what it finds on the way."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from zeropoint.compiler.ir.kernel import Kernel
from zeropoint.compiler.ir.records import UNSCALED, Records, Scaling
from zeropoint.compiler.ir.view import View
from zeropoint.compiler.numerics.scaling import Miss, fit_scaling, fit_wide_scaling
from zeropoint.golden import rules
from zeropoint.golden.rounding import DoubleRescale, Rescale
from zeropoint.isa.config import Config
from zeropoint.isa.modes import MacMode
from zeropoint.model.inexact import Deviation, Inexact
from zeropoint.model.layers import Layer
from zeropoint.model.match import Match
from zeropoint.model.operators import Operator
from zeropoint.model.tensor import Array, Tensor, UnsupportedError, code_range, require

INT32 = code_range(np.dtype(np.int32))
CENTRED = (-255, 255)
KERNEL_LIMIT = 50_000
_LISTED = 4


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

    @property
    def zero_points(self) -> tuple[int, int]:
        return rules.zero_points(self.layer.operator, self.match)

    def kernel(self, source: View, results: View, **fields: Any) -> Kernel:
        """By default a kernel sums centred codes lane by lane, into the layer's output."""
        zero_point = self.zero_points[0]
        defaults: dict[str, Any] = {
            "mode": MacMode.LANES,
            "zero_point": zero_point,
            "fill": zero_point,
        }
        defaults["target"] = replace(results, tensor=self.layer.output)
        return Kernel(layer=self.index, source=source, results=results, **defaults | fields)

    def helper(self, source: View, target: View, **fields: Any) -> Kernel:
        """A pass that no stage shows, from raw codes into a tensor of the compiler's own."""
        defaults: dict[str, Any] = {"mode": MacMode.LANES, "zero_point": 0, "fill": 0}
        defaults |= {"source": source, "results": target, "target": target}
        return Kernel(layer=self.index, observed=(), **defaults | fields)

    def of_channel(self, operator: Operator) -> "Lowering":
        """For one of the operators that `split_channels` makes of this layer's."""
        return replace(self, layer=replace(self.layer, operator=operator))

    def warn(self, message: str) -> None:
        self.findings.warnings.append(f"{self.layer.operator.origin}: {message}")

    def not_exact(self, cause: str, max_codes: int | None) -> None:
        entry = Deviation(cause, max_codes).of(self.layer.operator.origin, self.index, self.match)
        if entry not in self.findings.inexact:
            self.findings.inexact.append(entry)

    def records(
        self,
        reach: tuple[ArrayLike, ArrayLike] = CENTRED,
        rule: Rescale | None = None,
        bias: ArrayLike = 0,
        weight_zero_point: ArrayLike = 0,
    ) -> Records:
        """`reach` bounds the accumulators, bias included. The rule defaults to the operator's."""
        scaling, misses = self.fit(reach, rule)
        if misses:
            places = [
                ("" if miss.channel is None else f"channel {miss.channel}, ")
                + f"accumulators {_some([str(value) for value in miss.accumulators], ', ')}"
                for miss in misses
            ]
            if (stated := self.layer.operator.rescale) and stated.rounding:
                raise UnsupportedError(
                    f"no constants of the core, which rounds to the nearest, give rounding = "
                    f'"{stated.rounding}" at {places[0]}, though they can give "half-up"'
                )
            self.not_exact(f"at {_some(places, '; ')}", max(miss.max_codes for miss in misses))
        return self.records_of(scaling, bias, weight_zero_point)

    def wrapped(self, reach: tuple[ArrayLike, ArrayLike]) -> tuple[Array, Array]:
        """The reach of 32-bit accumulators, with a warning if they can overflow."""
        lowest, highest = (np.atleast_1d(np.asarray(end, np.int64)) for end in reach)
        if (wraps := (lowest < INT32[0]) | (highest > INT32[1])).any():
            self.warn(
                f"the accumulator of channel {np.argmax(wraps)} can overflow 32 bits; "
                "it wraps, as in the runtimes"
            )
            lowest, highest = np.where(wraps, INT32[0], lowest), np.where(wraps, INT32[1], highest)
        return lowest, highest

    def fit(
        self, reach: tuple[ArrayLike, ArrayLike] = CENTRED, rule: Rescale | None = None
    ) -> tuple[Scaling, list[Miss]]:
        operator, (lowest, highest) = self.layer.operator, self.wrapped(reach)
        rule = rule or rules.rescale(operator, self.match)
        if isinstance(rule, DoubleRescale) and rule.overflows(lowest, highest):
            self.not_exact("where the runtime's own shift of the accumulator overflows", None)
        if operator.output.dtype == np.int16:
            return fit_wide_scaling(rule, self.zero_points[1], (lowest, highest))
        return fit_scaling(rule, self.zero_points[1], operator.output.dtype, (lowest, highest))

    def records_of(
        self, scaling: Scaling, bias: ArrayLike = 0, weight_zero_point: ArrayLike = 0
    ) -> Records:
        bounds = rules.activation_range(self.layer.operator, self.match)
        if self.layer.relu:
            lower, upper = np.clip(bounds, *rules.activation_range(self.layer.relu, self.match))
            bounds = lower, upper
        if self.layer.output.is_wide:  # only the probes see the bounds
            bounds = code_range(np.dtype(np.int8))
        return Records.of(scaling, self.zero_points[1], bounds, bias, weight_zero_point)


def check_kernel_count(count: int) -> None:
    require(count <= KERNEL_LIMIT, f"it would take {count:,} passes; the limit is {KERNEL_LIMIT:,}")


def copy_records(tensor: Tensor) -> Records:
    """For a helper pass that leaves this tensor's codes as they are."""
    return Records.of(UNSCALED, tensor.zero_point, code_range(tensor.dtype))


def unbounded(records: Records, tensor: Tensor) -> Records:
    """The same records, with no activation."""
    lower, upper = code_range(tensor.dtype)
    return records.with_fields(lower=lower, upper=upper)


def _some(items: list[str], separator: str) -> str:
    more = f" and {len(items) - _LISTED} more" if len(items) > _LISTED else ""
    return separator.join(items[:_LISTED]) + more
