"""Commands before they are ordered and encoded, with the memory that each one touches."""

from typing import NamedTuple

from zeropoint.isa.commands import Buffer, Load, Region, Run, Store

Access = tuple[Buffer | Region, range]


class Task(NamedTuple):
    command: Load | Store | Run
    reads: tuple[Access, ...]
    writes: tuple[Access, ...]
    # Where runs overlap: the activations that it reads, and that it writes, beside its neighbours.
    head: tuple[range, ...] = ()
    tail: range = range(0)
