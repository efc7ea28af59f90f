"""Commands before they are ordered and encoded, with the memory that each one touches."""

from dataclasses import dataclass

from zeropoint.isa.commands import Buffer, Load, Region, Run, Store

Access = tuple[Buffer | Region, range]


@dataclass(frozen=True)
class Task:
    command: Load | Store | Run
    reads: tuple[Access, ...]
    writes: tuple[Access, ...]
    cycles: int  # an estimate, which only guides the order

    def conflicts_with(self, other: "Task") -> bool:
        return _overlap(self.writes, other.reads + other.writes) or _overlap(
            self.reads, other.writes
        )


def _overlap(first: tuple[Access, ...], second: tuple[Access, ...]) -> bool:
    return any(
        memory is other_memory and one.start < other.stop and other.start < one.stop
        for memory, one in first
        for other_memory, other in second
    )


@dataclass(frozen=True)
class TileTasks:
    """One tile: what it loads, its RUN, and the STORE of its results if they leave the chip."""

    loads: list[Task]
    run: Task
    stores: list[Task]
