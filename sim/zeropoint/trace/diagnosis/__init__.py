"""From the differences in a tensor to the known mistakes that explain every one of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from zeropoint.golden.operators import Stages
from zeropoint.model.tensor import Array
from zeropoint.trace.comparator import Beats, Comparator, Difference, Mismatch
from zeropoint.trace.diagnosis.arithmetic import arithmetic_mistakes
from zeropoint.trace.diagnosis.layer_run import LayerRun
from zeropoint.trace.diagnosis.likeness import likely_mistakes
from zeropoint.trace.diagnosis.order import BeatRun, layout_mistakes, order_mistakes
from zeropoint.trace.diagnosis.pattern import error_pattern

__all__ = ["Diagnosis", "LayerRun", "diagnose", "diagnose_layer"]


@dataclass(frozen=True)
class Diagnosis:
    hints: tuple[str, ...] = ()
    pattern: str | None = None


def diagnose(
    subject: str,
    runs: list[BeatRun],
    difference: Difference,
    layer: LayerRun | None,
    stage: str | None,
) -> Diagnosis:
    """`runs` are the beats that a mistake of order may explain, the longest first.

    With its `layer` each mistake is computed; without, it is told by the marks that it leaves.
    """
    found = next(filter(None, map(order_mistakes, runs)), [])
    if difference.wrong.any() and not difference.unknown.any():
        found += layout_mistakes(difference)
        if layer and stage:
            found += arithmetic_mistakes(layer, stage, difference)
        elif not found:
            found += likely_mistakes(difference)
    return Diagnosis(tuple(f"{subject} {words}" for words in found), error_pattern(difference))


def diagnose_layer(
    comparator: Comparator,
    seen: Beats,
    golden: Sequence[Stages],
    layer: LayerRun,
    at: Mismatch,
    complete: bool = True,
    sample: Callable[[Array], Beats] | None = None,
    shown: Callable[[int], int] = int,
) -> Diagnosis:
    """For the stage and layer of the core's first mismatch. The later layers read its errors."""
    stage, index = at.stage, at.layer_index
    if stage is None or index is None or (tensor := getattr(golden[index], stage)) is None:
        return Diagnosis()
    skipped = seen.skipped or 0
    want, used = (beats[skipped:] for beats in comparator.expected_beats(stage, golden))
    span = comparator.beats_of(stage, index)
    own = slice(max(0, span.start - skipped), max(0, span.stop - skipped))
    runs = [
        BeatRun(seen, want, used, complete, sample, shown),
        BeatRun(seen[own], want[own], used[own], False, sample, shown),
    ]
    difference = comparator.difference(seen, stage, index, tensor)
    return diagnose(f"{stage} of layer {index}", runs, difference, layer, stage)
