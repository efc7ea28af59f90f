"""Mistakes that are worked out from the trace, in the order of how little they suppose."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from zeropoint.mistakes import Tries
from zeropoint.model.tensor import UnsupportedError
from zeropoint.trace.diagnosis import clamps, operands, pools, scalings, solved_sums, widths
from zeropoint.trace.diagnosis.arithmetic import arithmetic_mistakes
from zeropoint.trace.diagnosis.evidence import LEAST_WRONG, Evidence
from zeropoint.trace.diagnosis.layer_run import Scaling
from zeropoint.trace.diagnosis.linear import LinearLayer

Family = tuple[str, Callable[[Evidence], Tries]]  # the stage whose values its forms give


def _of_sums(forms: Callable[[LinearLayer, Evidence], Tries]) -> Family:
    return "acc", lambda seen: forms(seen.linear, seen) if seen.linear else iter(())


def _of_scaling(forms: Callable[[Scaling, Evidence], Tries]) -> Family:
    return "requant", lambda seen: forms(seen.run.scaling, seen) if seen.run.scaling else iter(())


# A later rank can often do what an earlier one does, with more numbers. So it is asked only if
# no earlier one fits.
_RANKS: tuple[tuple[Family, ...], ...] = (
    (
        _of_sums(operands.kernel_orders),
        _of_sums(operands.biases),
        _of_sums(operands.window_places),
        _of_sums(operands.missing_products),
        _of_sums(widths.uncleared),
        ("acc", widths.accumulator_widths),
        _of_scaling(scalings.additions),
        _of_scaling(scalings.late_biases),
        ("pool", pools.poolings),
    ),
    (
        _of_sums(operands.paddings),
        _of_sums(operands.zero_points),
        _of_scaling(scalings.multipliers),
        _of_scaling(scalings.narrow_inputs),
        _of_scaling(clamps.saturations),
        ("relu", clamps.activations),
    ),
)
_SOLVED: tuple[tuple[Family, ...], ...] = (
    (_of_scaling(scalings.fitted),),
    (_of_sums(solved_sums.solved_input),),
    (_of_sums(solved_sums.solved_weights),),
)


def _fitting(evidence: Evidence, families: tuple[Family, ...]) -> Iterator[str]:
    """The first form of each family that gives the trace."""
    for stage, forms in families:
        if getattr(evidence.run.golden, stage) is not None and evidence.may_begin_at(stage):
            with suppress(UnsupportedError):  # the runtime has no such rule
                tries = forms(evidence)
                if words := next(
                    (w for w, got in tries if evidence.follows_from(stage, got)), None
                ):
                    yield f"equals golden with {words}"


def _first_rank(evidence: Evidence, ranks: tuple[tuple[Family, ...], ...]) -> list[str]:
    # Two sums of 32 bits say more than three codes.
    if evidence.difference.wrong.sum() < LEAST_WRONG - (evidence.stage == "acc"):
        return []
    return next(filter(None, (list(_fitting(evidence, rank)) for rank in ranks)), [])


def saturating_mistakes(evidence: Evidence) -> list[str]:
    """For one code in each channel, which a late bias gives most simply. None for one in all."""
    own = evidence.difference
    if not np.ptp(own.got[own.seen].astype(np.int64)):
        return []
    late = list(_fitting(evidence, (_of_scaling(scalings.late_biases),)))
    return late or arithmetic_mistakes(evidence.run, evidence.seen)


def varied_mistakes(evidence: Evidence) -> list[str]:
    """Those with at most one number to find."""
    return _first_rank(evidence, _RANKS)


def solved_mistakes(evidence: Evidence) -> list[str]:
    return _first_rank(evidence, _SOLVED)
