"""From the differences in a tensor to the known mistakes that explain every one of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from zeropoint.golden.operators import Stages
from zeropoint.model.layers import STAGES
from zeropoint.model.tensor import Array
from zeropoint.trace.comparator import Beats, Comparator, Difference, Mismatch, probed
from zeropoint.trace.diagnosis.arithmetic import arithmetic_mistakes
from zeropoint.trace.diagnosis.layer_run import LayerRun
from zeropoint.trace.diagnosis.likeness import likely_mistakes
from zeropoint.trace.diagnosis.order import BeatRun, blanked_lag, layout_mistakes, order_mistakes
from zeropoint.trace.diagnosis.pattern import error_pattern

__all__ = ["Diagnosis", "LayerRun", "diagnose", "diagnose_layer"]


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
        found += layout_mistakes(difference)
        if layer:
            found += arithmetic_mistakes(layer, stages)
        elif not found:
            found += likely_mistakes(difference)
    return Diagnosis(tuple(f"{subject} {words}" for words in found), error_pattern(difference))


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
    runs = [
        BeatRun(seen, want, used, complete, sample, shown),
        BeatRun(seen[own], want[own], used[own], False, sample, shown),
    ]
    stages = {
        own: comparator.difference(beats[own], own, index, tensor)
        for own in STAGES[: STAGES.index(stage) + 1]
        if own in beats and (tensor := probed(golden[index], own)) is not None
    }
    shows_all = stage == "acc" or not layer.operator.output.is_wide
    return diagnose(f"{stage} of layer {index}", runs, stages, layer if shows_all else None)
