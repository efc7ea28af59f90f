"""What a comparison found, and what the page shows of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from zeropoint.model.schedule import Dropped
from zeropoint.trace.comparator import TOO_FEW, Difference, Mismatch, earliest
from zeropoint.trace.excerpts import Timeline, Waves
from zeropoint.trace.readers.source import Source
from zeropoint.trace.recording import Recording


@dataclass(frozen=True)
class LayerView:
    """A stage that the layer or the trace does not have is left out."""

    name: str
    op: str
    stages: dict[str, Difference]


@dataclass
class Views:
    """Of one inference: the first that fails, or else the first."""

    inference: int | None = None
    layers: list[LayerView] = field(default_factory=list)
    waves: Waves | None = None
    timeline: Timeline | None = None


class StageState(StrEnum):
    EQUAL = "equal"  # to golden
    WRONG = "wrong"  # by a fault of its own
    FOLLOWS = "follows"  # it differs from golden only because an earlier stage does
    NOT_JUDGED = "not judged"  # it differs, and what it got cannot be followed


@dataclass(frozen=True)
class StageVerdict:
    """One stage of a layer. The mismatch, hints and pattern are those of its own fault."""

    stage: str
    state: StageState
    compared: int
    expected: int
    first_mismatch: Mismatch | None = None
    hints: tuple[str, ...] = ()
    pattern: str | None = None


@dataclass(frozen=True)
class TraceVerdict:
    """`compared` of the `expected` values were in the trace.

    `hints` name the mistakes that explain every difference in the first wrong tensor, and `pattern`
    says where those lie. `notes` say how the trace was read. `written` counts the bytes that were
    compared as the core wrote them to memory. `stages` is filled by `compare_stages`.
    `dropped` are the channels that the compiler left out, and that so have no values to expect.
    """

    compared: int
    expected: int
    first_mismatch: Mismatch | None
    hints: tuple[str, ...] = ()
    pattern: str | None = None
    notes: tuple[str, ...] = ()
    views: Views = field(default_factory=Views, repr=False, compare=False)
    written: int = 0
    stages: tuple[StageVerdict, ...] = ()
    dropped: tuple[Dropped, ...] = ()

    @property
    def ok(self) -> bool:
        return self.first_mismatch is None


def first_failure(
    found: Sequence[Mismatch | None], source: Source, recording: Recording
) -> Mismatch | None:
    """The earliest, as the user finds it in the file. A file that is cut off always fails."""
    first = earliest([mismatch for mismatch in found if mismatch])
    if first is None or first.cycle is None:
        if source.cut_off:
            cause = f"the file is cut off: {source.cut_off}"
            return replace(first, cause=cause) if first else Mismatch(cause)
        if first and first.cause == TOO_FEW:
            end = source.place(recording, recording.cycles - 1).cycle
            return replace(
                first, cause=f"{TOO_FEW}; the trace ends at cycle {end}, and may be cut off"
            )
        return first
    cause = first.cause
    if source.cut_off:
        cause += f"; also, the file is cut off: {source.cut_off}"
    elif source.may_be_cut_off and first.cycle == recording.cycles - 1:
        cause += "; this last line has no line break, so the file may be cut off"
    return replace(first, cause=cause, **source.place(recording, first.cycle)._asdict())
