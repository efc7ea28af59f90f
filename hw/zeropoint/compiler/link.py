"""The last pass: core and host segments joined into a program over one block of memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from zeropoint.isa.commands import Region
from zeropoint.isa.config import Config
from zeropoint.model.inexact import Inexact
from zeropoint.model.match import Match
from zeropoint.model.model import Model
from zeropoint.model.schedule import Schedule
from zeropoint.model.tensor import Tensor
from zeropoint.model.warnings import said_once
from zeropoint.program.memory_map import Slot
from zeropoint.program.program import Options, Program
from zeropoint.program.segments import CoreSegment, HostSegment


@dataclass(frozen=True)
class CoreCode:
    """What the passes before made of all core subgraphs."""

    image: bytes
    spans: Sequence[range]  # each subgraph's part of the image
    schedule: Schedule
    region_sizes: Mapping[Region, int]
    slots: Mapping[Tensor, Slot]
    on_chip_bytes: int


def link(
    model: Model,
    config: Config,
    match: Match,
    core: CoreCode,
    warnings: Sequence[str],
    inexact: Sequence[Inexact],
    options: Options,
) -> Program:
    spans = iter(core.spans)
    segments = tuple(
        HostSegment(subgraph) if subgraph.on_host else CoreSegment(subgraph, next(spans))
        for subgraph in model.graph.subgraphs
    )
    return Program(
        model=model,
        config=config,
        match=match,
        image=core.image,
        segments=segments,
        schedule=core.schedule,
        region_sizes=core.region_sizes,
        slots=core.slots,
        on_chip_bytes=core.on_chip_bytes,
        warnings=said_once(warnings),
        inexact=tuple(inexact),
        options=options,
    )
