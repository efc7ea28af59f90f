"""Where a host finds the core in a SoC, and what the SoC tells it about the rest."""

from typing import NamedTuple

CORE_ORIGIN = 0xA000_0000  # of the registers; uncached on LiteX's usual CPUs
INFO_OFFSET = 0x1000  # from there to the words of a `SocInfo`
INFO_VERSION = 1


class SocInfo(NamedTuple):
    """Read-only words, so that a host needs no csr.csv."""

    version: int
    memory_origin: int
    memory_bytes: int
    clock_hz: int
