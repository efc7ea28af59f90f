"""From the differences in a tensor to the mistakes that explain every one of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from zeropoint.golden.operators import Stages
from zeropoint.model.layers import STAGES
from zeropoint.model.tensor import Array
from zeropoint.trace.comparator import Beats, Comparator, Difference, Mismatch, probed
from zeropoint.trace.diagnosis.arithmetic import arithmetic_mistakes
from zeropoint.trace.diagnosis.evidence import Evidence
from zeropoint.trace.diagnosis.inferred import saturating_mistakes, solved_mistakes, varied_mistakes
from zeropoint.trace.diagnosis.layer_run import LayerRun
from zeropoint.trace.diagnosis.likeness import likely_mistakes
from zeropoint.trace.diagnosis.order import (
    BeatRun,
    Shift,
    blanked_lag,
    layout_mistakes,
    order_mistakes,
)
from zeropoint.trace.diagnosis.pattern import error_pattern
from zeropoint.trace.diagnosis.permutations import reordered
from zeropoint.trace.diagnosis.widths import stuck_bits

__all__ = ["Diagnosis", "LayerRun", "diagnose", "diagnose_layer", "value_mistakes"]

MOST_HINTS = 3


@dataclass(frozen=True)
class Diagnosis:
    hints: tuple[str, ...] = ()
    pattern: str | None = None


def diagnose(
    subject: str,
    runs: list[BeatRun],
    stages: Mapping[str, Difference],
    layer: LayerRun | None,
) -> Diagnosis:
    """`runs` are the beats that a mistake of order may explain, the longest first.

    `stages` end with the wrong one. With their `layer` each mistake is computed; without, it is
    told by the marks that it leaves.
    """
    *_, difference = stages.values()
    found = next(filter(None, map(order_mistakes, runs)), []) + blanked_lag(runs[-1])
    if difference.wrong.any() and not difference.unknown.any():
        found = value_mistakes(found, stages, layer)
    hints = tuple(f"{subject} {words}" for words in found[:MOST_HINTS])
    return Diagnosis(hints, error_pattern(difference))


def value_mistakes(
    of_order: list[str], stages: Mapping[str, Difference], layer: LayerRun | None
) -> list[str]:
    """Those of the simplest kind that has any."""
    *_, difference = stages.values()
    evidence = Evidence(layer, stages) if layer else None
    if evidence and evidence.is_flat:
        # Many mistakes saturate a result. Between a right requantizer and its ReLU only few can.
        in_relu = list(stages)[-2:] == ["requant", "relu"]
        named = arithmetic_mistakes(layer, stages) if layer and in_relu else []
        return of_order + (named or saturating_mistakes(evidence))
    named = layout_mistakes(difference) + (arithmetic_mistakes(layer, stages) if layer else [])
    # A shift says nothing of the values at one end, so a mistake that gives those too is likelier.
    whole = [words for words in of_order if not isinstance(words, Shift)]
    if whole:
        is_reversed = difference.fits(difference.expected[..., ::-1])
        return [w + ", so the channels are reversed" * is_reversed for w in of_order] + named
    found = named or reordered(difference)
    if not evidence:
        return found or of_order or stuck_bits(difference) or likely_mistakes(difference)
    found = found or varied_mistakes(evidence) or of_order
    return found or stuck_bits(difference) or solved_mistakes(evidence)


def diagnose_layer(
    comparator: Comparator,
    beats: Mapping[str, Beats],
    golden: Sequence[Stages],
    layer: LayerRun,
    at: Mismatch,
    complete: bool = True,
    sample: Callable[[Array], Beats] | None = None,
    shown: Callable[[int], int] = int,
) -> Diagnosis:
    """For the stage and layer of the core's first mismatch. The later layers read its errors."""
    stage, index = at.stage, at.layer_index
    if stage is None or index is None or getattr(golden[index], stage) is None:
        return Diagnosis()
    seen, skipped = beats[stage], beats[stage].skipped or 0
    want, used = (rows[skipped:] for rows in comparator.expected_beats(stage, golden))
    span = comparator.beats_of(stage, index)
    own = slice(max(0, span.start - skipped), max(0, span.stop - skipped))
    of_layer = used[own] & comparator.lanes_of(stage, index)[skipped:][own]
    runs = [
        BeatRun(seen, want, used, complete, sample, shown),
        BeatRun(seen[own], want[own], of_layer, False, sample, shown),
    ]
    stages = {
        own: comparator.difference(beats[own], own, index, tensor)
        for own in STAGES[: STAGES.index(stage) + 1]
        if own in beats and (tensor := probed(golden[index], own)) is not None
    }
    shows_all = stage == "acc" or not layer.operator.output.is_wide
    return diagnose(f"{stage} of layer {index}", runs, stages, layer if shows_all else None)
