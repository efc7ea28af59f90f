"""Every width and depth of one build of the hardware."""

import json
import zlib
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import Any

from zeropoint.isa.modes import Rounding

KIB = 1024
RESET_CYCLES = 4  # that `rst` must be held for, in every config
MOST_TAPS = 3
HISTORY_BEATS = 16  # the longest window whose beats the array remembers
SHORT_SUM_BITS = 18  # of the magnitude that a requantizer lane of two DSPs takes in one cycle
PACKED_BLOCK = 8  # weights that are packed together
ROUNDINGS = tuple(rounding.label for rounding in Rounding)


class RangeError(ValueError):
    """One setting does not go with the others, and `nearest` would."""

    def __init__(self, setting: str, nearest: int, allowed: str) -> None:
        super().__init__(f"{setting} must be {allowed}")
        self.setting, self.nearest = setting, nearest


@dataclass(frozen=True)
class Config:
    """The sizes and options of one core. Two configs differ by these, not by name.

    A field that is added needs a default, which gives the core that there was without it.
    """

    name: str = field(compare=False)
    rows: int  # output channels that a dot product works on at once
    columns: int  # products that each row sums in a cycle
    depthwise_lanes: int  # channels at once when each has its own input
    requant_lanes: int  # channels a cycle through requantizer, ReLU and pool
    activation_bytes: int
    weight_bytes: int
    channel_records: int  # channels whose parameters fit on chip
    pool_columns: int  # widest row that the 2x2 pool takes
    bus_bits: int
    paired_products: bool = False  # two MACs of a dot product from each multiplier
    depthwise_taps: int = 1  # products that each depthwise lane sums in a cycle
    packed_constants: bool = False  # weights and records are unpacked as they load
    requant_dsps: int = 4  # in each lane; with 2, long sums take two cycles
    overlapped_runs: bool = False  # a RUN can start before the last one has drained
    side_port: bool = False  # copies go on while the array reads and writes
    residual_add: bool = False  # a second tensor can be added behind the requantizer
    channel_tables: int = 0  # tables of 256 codes behind the ReLU, each for one channel
    roundings: tuple[str, ...] = ROUNDINGS  # that the requantizer has
    wide_results: bool = True  # a RUN can write int16 and int32
    lookup_tables: bool = True  # the array has the LOOKUP mode
    counters: bool = True  # without them the COUNT registers read 0

    def __post_init__(self) -> None:
        if not (self.roundings and set(self.roundings) <= set(ROUNDINGS)):
            raise ValueError(f"roundings must list one or more of {', '.join(ROUNDINGS)}")
        # In one order, so that equal cores have one fingerprint.
        vars(self)["roundings"] = tuple(name for name in ROUNDINGS if name in self.roundings)
        for setting in fields(Config)[1:]:
            name, value = setting.name, getattr(self, setting.name)
            if setting.default is MISSING:
                if type(value) is not int or value < 1 or value & (value - 1):
                    raise ValueError(f"{name} must be a power of two, not {value!r}")
            elif type(value) is not type(setting.default):
                kind = "true or false" if setting.type is bool else "a whole number"
                raise ValueError(f"{name} must be {kind}, not {value!r}")
        if self.bus_bits not in (32, 64, 128):
            raise ValueError(f"bus_bits must be 32, 64 or 128, not {self.bus_bits}")
        self._require("rows", 2, 32)
        self._require("columns", max(2, self.bus_bytes // self.rows), 32)
        self._require(
            "depthwise_lanes", max(self.rows, self.span_bytes, self.bus_bytes), min(self.macs, 64)
        )
        self._require("depthwise_taps", 1, min(MOST_TAPS, self.macs // self.depthwise_lanes))
        self._require("requant_lanes", max(1, self.depthwise_lanes // 8), self.rows)
        self._require("activation_bytes", 4 * KIB, 1024 * KIB)
        self._require("weight_bytes", 32 * self.peak_macs, 8 * KIB * self.peak_macs)
        self._require("weight_bytes", 128, 1024 * KIB)
        self._require("channel_records", 4 * self.depthwise_lanes, 8 * KIB)
        self._require("pool_columns", 4, 4 * KIB)
        self._check_options()

    def _check_options(self) -> None:
        is_wide, lanes = self.bus_bits >= 64, self.requant_lanes
        multipliers, least_lanes = (max(self.bus_bytes, 8) * n // 8 for n in (64, 2))
        unpacks = is_wide and self.macs >= multipliers and lanes >= least_lanes
        if self.packed_constants and not (self.paired_products and unpacks):
            raise RangeError(
                "packed_constants",
                False,
                f"false without paired_products, a bus of 64 bits or more, {multipliers} "
                f"multipliers and {least_lanes} requant_lanes",
            )
        if self.requant_dsps != 4 and not (self.requant_dsps == 2 and lanes >= 2):
            allowed = f"4, or 2 with several requant_lanes, not {self.requant_dsps}"
            raise RangeError("requant_dsps", 4, allowed)
        if self.residual_add and not (self.side_port and self.lookup_tables and is_wide):
            allowed = "false without side_port, lookup_tables and a bus of 64 bits or more"
            raise RangeError("residual_add", False, allowed)
        if tables := self.channel_tables:
            self._require("channel_tables", 2 * self.depthwise_lanes, 256)
            if tables & (tables - 1):
                raise ValueError(f"channel_tables must be 0 or a power of two, not {tables}")

    def _require(self, name: str, least: int, most: int) -> None:
        value = getattr(self, name)
        if not least <= value <= most:
            nearest = least if value < least else most
            raise RangeError(name, nearest, f"between {least} and {most} here, not {value}")

    @property
    def macs(self) -> int:
        """Multipliers in the array."""
        return self.rows * self.columns

    @property
    def span_bytes(self) -> int:
        """The most input bytes that a dot product takes in a cycle."""
        return self.columns * (2 if self.paired_products else 1)

    @property
    def peak_macs(self) -> int:
        return self.rows * self.span_bytes

    @property
    def bus_bytes(self) -> int:
        return self.bus_bits // 8

    @property
    def weight_words(self) -> int:
        """Depth of the weight buffer. One word feeds every multiplier for a cycle."""
        return self.weight_bytes // self.peak_macs

    @property
    def address_bits(self) -> int:
        return (self.activation_bytes - 1).bit_length()

    def sizes(self) -> dict[str, Any]:
        """A field at its default is left out, so a new one changes nothing that is stored."""
        values = ((setting, getattr(self, setting.name)) for setting in fields(self)[1:])
        return {setting.name: value for setting, value in values if value != setting.default}

    @property
    def rounding_modes(self) -> frozenset[Rounding]:
        return frozenset(mode for mode in Rounding if mode.label in self.roundings)

    @property
    def left_out(self) -> frozenset[str]:
        """The options and roundings that it lacks, and that a program may need."""
        options = (name for name in ("wide_results", "lookup_tables") if not getattr(self, name))
        return frozenset({*options, *ROUNDINGS} - set(self.roundings))

    @property
    def side_bytes(self) -> int:
        """Of one write to the activation memory, and of one read through its side port."""
        return max(self.bus_bytes, self.requant_lanes)

    @property
    def has_two_cycles(self) -> bool:
        return self.requant_dsps == 2

    @property
    def table_slots(self) -> int:
        """A slot has one channel table for each lane of the requantizer."""
        return self.channel_tables // self.requant_lanes

    @property
    def option_groups(self) -> int:
        """How many of the groups of optional fields its commands have."""
        if self.has_two_cycles or self.residual_add or self.channel_tables:
            return 2
        return int(self.paired_products or self.depthwise_taps > 1)

    @property
    def fingerprint(self) -> int:
        """32 bits by which the core tells its own programs from another config's."""
        return zlib.crc32(json.dumps(self.sizes(), sort_keys=True).encode())


def _doubled(config: Config) -> Config:
    """The same multipliers at two MACs each, and what it takes to feed and drain them."""
    return replace(
        config,
        name=f"{config.name}-x2",
        requant_lanes=2 * config.requant_lanes,
        weight_bytes=2 * config.weight_bytes,
        paired_products=True,
        depthwise_taps=MOST_TAPS,
        packed_constants=True,
    )


TINY = Config("tiny", 4, 4, 8, 1, 32 * KIB, 8 * KIB, 128, 256, 32, counters=False)
SMALL = Config("small", 4, 4, 8, 2, 32 * KIB, 16 * KIB, 512, 256, 32)
BASE = Config("base", 8, 8, 16, 4, 128 * KIB, 32 * KIB, 1024, 256, 64)
LARGE = Config("large", 16, 16, 32, 8, 256 * KIB, 128 * KIB, 2048, 256, 64)
BASE_X2, LARGE_X2 = _doubled(BASE), _doubled(LARGE)
BASE_X4 = replace(
    BASE_X2,
    name="base-x4",
    rows=16,
    depthwise_lanes=32,
    weight_bytes=128 * KIB,
    bus_bits=128,
    requant_dsps=2,
    overlapped_runs=True,
    side_port=True,
    residual_add=True,
    channel_tables=64,
)
CONFIGS = {config.name: config for config in (TINY, SMALL, BASE, LARGE, BASE_X2, LARGE_X2, BASE_X4)}
SETTINGS = tuple(setting.name for setting in fields(Config)[1:])
