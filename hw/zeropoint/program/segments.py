"""The parts of a program: each is one run of the core, or the host's work between two."""

from dataclasses import dataclass

from zeropoint.model.layers import Subgraph


@dataclass(frozen=True)
class CoreSegment:
    subgraph: Subgraph
    image: range  # its own header, commands and constants, as bytes of the program's image


@dataclass(frozen=True)
class HostSegment:
    subgraph: Subgraph


Segment = CoreSegment | HostSegment
