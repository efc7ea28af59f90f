"""Commands before they are ordered and encoded, with the memory that each one touches."""

from typing import NamedTuple

from zeropoint.isa.commands import Buffer, Load, Region, Run, Store

Access = tuple[Buffer | Region, range]


class Task(NamedTuple):
    command: Load | Store | Run
    reads: tuple[Access, ...]
    writes: tuple[Access, ...]
