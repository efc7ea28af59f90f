"""A core's area from its config alone, with no synthesis.

DSPs and block RAMs are counted. LUTs and flip-flops are sums of terms, whose factors
tests/synth/fit_area.py fits to Yosys's netlists, part by part.
"""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from zeropoint.hw.core.fetcher import QUEUED_COMMANDS
from zeropoint.isa.commands import CODES, COMMAND_BYTES, RECORD, TABLE_ENTRIES
from zeropoint.isa.config import HISTORY_BEATS, PACKED_BLOCK, Config
from zeropoint.isa.modes import FLOAT_ROUNDINGS
from zeropoint.synth.designs import Design
from zeropoint.synth.ram_cells import RamUse, map_ram
from zeropoint.synth.targets import Family, Resources, Target

FACTORS = files(__package__) / "area_factors.json"
_USABLE_LOGIC = 0.9  # the estimate may be a tenth too low


class Rams(NamedTuple):
    """Equal RAMs in one part of the core."""

    part: str
    copies: int
    depth: int
    width: int
    enables: int = 1
    unread: range = range(0)


def core_rams(config: Config) -> Iterator[Rams]:
    """All but the queues of 16 words or fewer, whose LUTs the terms take in."""
    lanes, wide, bus = config.requant_lanes, config.depthwise_lanes, config.bus_bits
    yield Rams("bus", 1, QUEUED_COMMANDS * COMMAND_BYTES // config.bus_bytes, bus)
    yield Rams("activations", wide, config.activation_bytes // wide, 8)
    bank = PACKED_BLOCK if config.packed_constants else config.bus_bytes
    yield Rams("buffers", config.peak_macs // bank, config.weight_words, 8 * bank)
    records, apart = config.channel_records, RECORD.fields["weight_zero_point"].offset
    for first in range(0, RECORD.width, bus):
        unread = range(apart - first, apart - first + 8)
        yield Rams("buffers", lanes, records // lanes, min(bus, RECORD.width - first), 1, unread)
    together = wide if config.packed_constants else 1
    yield Rams("buffers", wide // together, records // wide, 8 * together, together)
    if config.lookup_tables:
        yield Rams("array", max(config.rows, 2 * lanes * config.residual_add), TABLE_ENTRIES, 32)
    if config.depthwise_taps > 1:
        yield Rams("array", 1, HISTORY_BEATS, 9 * wide * (config.depthwise_taps - 1))
    for pixels in (1, config.pool_columns // 2):
        yield Rams("lanes", 1, max(pixels * wide // lanes, 2), 8 * lanes)
    if config.channel_tables:
        codes = max(config.bus_bytes // lanes, 1)
        yield Rams("lanes", lanes, config.table_slots * CODES // codes, 8 * codes)


def terms(config: Config) -> dict[str, dict[str, float]]:
    """For each part of the core, what its logic grows with."""
    lanes, wide, bus = config.requant_lanes, config.depthwise_lanes, config.bus_bytes
    row_bits = wide * math.log2(config.activation_bytes // wide)
    return {
        "bus": {"fixed": 1, "word": bus, "counters": config.counters},
        "activations": {
            "rows": row_bits,
            "rotation": wide * math.log2(wide) + config.side_bytes * math.log2(config.side_bytes),
            "side rows": config.side_port * row_bits,
            "side word": config.side_port * config.side_bytes,
        },
        "buffers": {
            "word": config.peak_macs + 12 * lanes + wide,
            "unpackers": config.packed_constants * bus,
        },
        "addressing": {
            "fixed": 1,
            "window": wide,
            "weights": config.peak_macs,
            "wide results": config.wide_results * lanes,
            "overlap": config.overlapped_runs,
            "residuals": config.residual_add * config.side_bytes,
        },
        "array": {
            "multipliers": config.macs,
            "pairs": config.paired_products * config.macs,
            "accumulators": wide,
            "taps": (config.depthwise_taps - 1) * wide,
            "look-up": config.lookup_tables * config.rows,
        },
        "lanes": {
            "each": lanes,
            "floats": bool(config.rounding_modes & FLOAT_ROUNDINGS) * lanes,
            "wide results": config.wide_results * lanes,
            "two cycles": config.has_two_cycles * lanes,
            "add": config.residual_add * lanes,
            "tables": bool(config.channel_tables) * lanes,
        },
    }


@cache
def ram_use(rams: Rams, family: Family) -> RamUse:
    return map_ram(family.rams, *rams[2:])


def ram_luts(rams: Rams, family: Family) -> float:
    use = ram_use(rams, family)
    return rams.copies * (use.luts + family.selected_bit_luts * use.selected_bits)


def usable(target: Target) -> Target:
    """With the room that an estimate may fill."""
    luts, ffs = (int(_USABLE_LOGIC * count) for count in target.capacity[:2])
    return replace(target, capacity=target.capacity._replace(luts=luts, ffs=ffs))


def counted(estimate: Resources) -> Resources:
    """The part of an estimate that is sure enough to refuse a design for."""
    return estimate._replace(luts=0, ffs=0)


@cache
def _factors() -> dict[str, dict[str, dict[str, dict[str, float]]]]:
    """By family, resource, part and term."""
    return dict(json.loads(FACTORS.read_text()))


@cache
def estimate_area(config: Config, family: Family) -> Resources:
    """As `zeropoint synth` counts it, with the timing wrapper."""
    rams, own = list(core_rams(config)), terms(config)

    def logic(resource: str) -> float:
        factors = _factors()[family.name][resource]
        return sum(factors[part][name] * own[part][name] for part in own for name in own[part])

    luts = logic("luts") + sum(ram_luts(each, family) for each in rams)
    blocks = sum(each.copies * ram_use(each, family).blocks for each in rams)
    return Resources(
        round(luts), round(logic("ffs")), Design(config).multipliers, math.ceil(blocks)
    )
