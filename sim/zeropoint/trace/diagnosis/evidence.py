"""What a trace shows of one layer, against which each supposed mistake is tried."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from zeropoint.golden import tensors
from zeropoint.golden.operators import Stages
from zeropoint.golden.rounding import saturate, wrap_int32
from zeropoint.model.layers import STAGES
from zeropoint.model.tensor import Array
from zeropoint.trace.comparator import Difference
from zeropoint.trace.diagnosis.layer_run import LayerRun
from zeropoint.trace.diagnosis.linear import LinearLayer

LEAST_WRONG = 3  # values that a mistake must explain, as fewer could be chance
_GLANCE = 8  # codes


@dataclass(frozen=True)
class Evidence:
    """`seen` has the stages that are in the trace, and ends with the first wrong one."""

    run: LayerRun
    seen: Mapping[str, Difference]

    @property
    def stage(self) -> str:
        return list(self.seen)[-1]

    @property
    def difference(self) -> Difference:
        return self.seen[self.stage]

    @cached_property
    def linear(self) -> LinearLayer | None:
        return LinearLayer.of(self.run)

    @cached_property
    def is_flat(self) -> bool:
        """Whether each channel has one code throughout, which says next to nothing of its cause."""
        own = self.difference
        rows = np.where(own.seen, own.got, np.nan).reshape(-1, own.got.shape[-1])
        varies = (np.fmax.reduce(rows) > np.fmin.reduce(rows)).any()
        return len(rows) > LEAST_WRONG and self.stage != "acc" and not varies

    def may_begin_at(self, stage: str) -> bool:
        """Whether the first stage that would show a mistake made at this one is wrong."""
        shown = (own for name, own in self.seen.items() if name in STAGES[STAGES.index(stage) :])
        first = next(shown, None)
        return first is not None and bool(first.wrong.any())

    def fits(self, stages: Stages) -> bool:
        return all(own.fits(getattr(stages, stage)) for stage, own in self.seen.items())

    def follows_from(self, stage: str, values: Array) -> bool:
        """Whether the trace is what golden makes of these values at a stage."""
        if stage == "requant":
            values = saturate(values, self.run.golden.requant.dtype)
        if stage in self.seen and not self.seen[stage].fits(values):
            return False
        if stage == self.stage:
            return True
        stages = self._is_near(stage, values) and self.run.continued(stage, values)
        return bool(stages and self.fits(stages))

    @cached_property
    def _glance(self) -> tuple[Array, Array]:
        """A few wrong codes that are not clamped, and [code, pixel] of the elements behind them."""
        own, pooling, shape = self.difference, self.run.layer.pooling, self.run.golden.relu.shape
        lower, upper = map(self.before_pool, self.run.bounds)
        picked = np.flatnonzero(own.wrong & (own.got > lower) & (own.got < upper))
        picked = picked[:: len(picked) // _GLANCE + 1]
        pixels = [numbers := np.arange(math.prod(shape)).reshape(shape)]
        if self.stage == "pool" and pooling:
            pixels = list(tensors.taps(numbers, pooling.window, -1))
        elements = np.array([tap.ravel()[picked] for tap in pixels]).T
        whole = (elements >= 0).all(1)
        return own.got.ravel()[picked][whole], elements[whole]

    def _is_near(self, stage: str, values: Array) -> bool:
        """A quick look, which spares most forms the run through the later stages."""
        (codes, elements), scaling = self._glance, self.run.scaling
        own = values.ravel()[elements]
        if stage == "acc" and scaling:
            own = wrap_int32(own) * scaling.multipliers.ravel()[elements]
            own += scaling.zero_points.ravel()[elements]
        return bool((np.abs(own.max(1) - codes.astype(float)) < 2).all())

    @cached_property
    def before_pool(self) -> Callable[[Array], Array]:
        """Takes a tensor of before the pool to the shape of the wrong stage."""
        pooling = self.run.layer.pooling
        if self.stage != "pool" or not pooling:
            return lambda values: values
        return lambda values: tensors.max_pool(values, pooling.window)

    @cached_property
    def sum_errors(self) -> Array:
        """[row, channel]: how far the design's sums are from golden's, or NaN where that is hidden.

        Codes show it to within a rounding, unless they are clamped or have lost in the pool.
        """
        run, scaling = self.run, self.run.scaling
        sums = np.asarray(run.golden.acc)
        if own := self.seen.get("acc"):
            errors = np.where(own.seen, own.got.astype(np.int64) - own.expected, np.nan)
        elif scaling:
            own, (lower, upper) = self.difference, map(self.before_pool, run.bounds)
            free = own.seen & (own.got > lower) & (own.got < upper)
            steps = np.where(free, own.got - self.before_pool(scaling.zero_points), np.nan)
            if steps.shape != sums.shape:
                steps = _at_winners(steps, sums)
            errors = steps / np.where(scaling.multipliers, scaling.multipliers, np.nan) - sums
        else:
            errors = np.full(sums.shape, np.nan)
        return errors.reshape(-1, sums.shape[-1])

    def wrong_in_channels(self) -> Array:
        wrong = self.difference.wrong
        return np.asarray(wrong.reshape(-1, wrong.shape[-1]).sum(0))


def _at_winners(pooled: Array, sums: Array) -> Array:
    """Each pooled value at the pixel with its window's largest sum, and NaN elsewhere."""
    rows, columns = (
        min(n // 2, m) for n, m in zip(sums.shape[1:3], pooled.shape[1:3], strict=True)
    )
    spread = np.full(sums.shape, np.nan)
    corners = [np.s_[:, y : 2 * rows : 2, x : 2 * columns : 2] for y in (0, 1) for x in (0, 1)]
    winners = np.argmax([sums[corner] for corner in corners], 0)
    for number, corner in enumerate(corners):
        spread[corner] = np.where(winners == number, pooled[:, :rows, :columns], np.nan)
    return spread
