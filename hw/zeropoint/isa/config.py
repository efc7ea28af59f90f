"""Every width and depth of one build of the hardware."""

import json
import zlib
from dataclasses import asdict, dataclass, field, fields

KIB = 1024
RESET_CYCLES = 4  # that `rst` must be held for, in every config


@dataclass(frozen=True)
class Config:
    """The sizes of one core. All are powers of two; two configs differ by sizes, not by name.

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

    def __post_init__(self) -> None:
        for size in fields(Config)[1:]:
            value = getattr(self, size.name)
            if type(value) is not int or value < 1 or value & (value - 1):
                raise ValueError(f"{size.name} must be a power of two, not {value!r}")
        if self.bus_bits not in (32, 64):
            raise ValueError(f"bus_bits must be 32 or 64, not {self.bus_bits}")
        self._require("rows", 2, 32)
        self._require("columns", max(2, self.bus_bytes // self.rows), 32)
        self._require(
            "depthwise_lanes", max(self.rows, self.columns, self.bus_bytes), min(self.macs, 64)
        )
        self._require("requant_lanes", max(1, self.depthwise_lanes // 8), self.rows)
        self._require("activation_bytes", 4 * KIB, 1024 * KIB)
        self._require("weight_bytes", 32 * self.macs, 8 * KIB * self.macs)
        self._require("weight_bytes", 128, 1024 * KIB)
        self._require("channel_records", 4 * self.depthwise_lanes, 8 * KIB)
        self._require("pool_columns", 4, 4 * KIB)

    def _require(self, name: str, least: int, most: int) -> None:
        value = getattr(self, name)
        if not least <= value <= most:
            raise ValueError(f"{name} must be between {least} and {most} here, not {value}")

    @property
    def macs(self) -> int:
        return self.rows * self.columns

    @property
    def bus_bytes(self) -> int:
        return self.bus_bits // 8

    @property
    def weight_words(self) -> int:
        """Depth of the weight buffer. One word feeds every multiplier for a cycle."""
        return self.weight_bytes // self.macs

    @property
    def address_bits(self) -> int:
        return (self.activation_bytes - 1).bit_length()

    def sizes(self) -> dict[str, int]:
        return {name: value for name, value in asdict(self).items() if name != "name"}

    @property
    def fingerprint(self) -> int:
        """32 bits by which the core tells its own programs from another config's.

        A field at its default is left out, so a new one changes no existing fingerprint.
        """
        defaults = {size.name: size.default for size in fields(self)}
        sizes = {name: value for name, value in self.sizes().items() if value != defaults[name]}
        return zlib.crc32(json.dumps(sizes, sort_keys=True).encode())


SMALL = Config("small", 4, 4, 8, 2, 32 * KIB, 16 * KIB, 512, 256, 32)
BASE = Config("base", 8, 8, 16, 4, 128 * KIB, 32 * KIB, 1024, 256, 64)
LARGE = Config("large", 16, 16, 32, 8, 256 * KIB, 128 * KIB, 2048, 256, 64)
CONFIGS = {config.name: config for config in (SMALL, BASE, LARGE)}
