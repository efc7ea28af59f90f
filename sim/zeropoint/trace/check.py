"""A whole trace, of one or more inferences, against golden."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from zeropoint.golden.match import Match
from zeropoint.golden.network import infer
from zeropoint.model.graph import Graph
from zeropoint.model.layers import fuse_layers
from zeropoint.model.schedule import Schedule
from zeropoint.model.tensor import Array
from zeropoint.trace.comparator import Beats, Comparator, Mismatch


@dataclass(frozen=True)
class TraceVerdict:
    """`compared` of the `expected` values were in the trace."""

    compared: int
    expected: int
    first_mismatch: Mismatch | None
    hints: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return self.first_mismatch is None


def check_trace(
    beats: Mapping[str, Beats],
    graph: Graph,
    schedule: Schedule,
    inputs: Sequence[Sequence[Array]],
    match: Match,
    advance: Callable[[int], None] = lambda _: None,
) -> TraceVerdict:
    comparator = Comparator(schedule, fuse_layers(graph))
    compared, expected, first = 0, 0, None
    for number, tensors in enumerate(inputs):
        # The last inference gets all that is left, so that surplus beats fail.
        is_last = number == len(inputs) - 1
        own = {
            stage: beats[stage][number * count : None if is_last else (number + 1) * count]
            for stage, count in comparator.beats.items()
        }
        comparison = comparator.compare(own, infer(graph, tensors, match).layers, number)
        compared += comparison.compared
        expected += comparison.expected
        first = first or comparison.first_mismatch
        advance(number + 1)
    if not compared:
        first = Mismatch("the trace has no beats of the four stages, so nothing was compared")
    return TraceVerdict(compared, expected, first)
