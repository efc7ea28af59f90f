"""The image that the core reads: 64-byte commands, and the records that they load.

The RTL and the compiler both use these layouts. A field named `last_*` holds a count less one.
"""

# ruff: noqa: RUF009 - `bits` makes a dataclass field

from dataclasses import dataclass
from enum import Enum
from typing import ClassVar

from zeropoint.isa.bit_layout import BitLayout, Code, Signed, bits
from zeropoint.isa.config import Config
from zeropoint.isa.modes import MacMode, Rounding

IMAGE_VERSION = 1  # what the VERSION register reads, and an image that every core runs
WIDE_IMAGE_VERSION = 2  # of an image with wide results or OPTIONS, which the first cores lack
IMAGE_MAGIC = int.from_bytes(b"ZPIM", "little")
COMMAND_BYTES = 64
RECORD_BYTES = 16
TABLE_ENTRIES = 512  # two tables of 256; each entry fills one bus word
COUNT_BITS = 16
OFFSET_BITS = 22
NO_WAIT = 15
CODES = 256
ADD_ENTRY_BITS = 24  # of the residual add's tables, with the sign
ADD_FRACTION_BITS = 10
# Fields that only some configs have. One that has a group also has the groups before it.
OPTION_GROUPS = (
    ("packed", "paired", "history", "transposed"),
    ("two_cycles", "adds", "add_table", "residual_distance", "maps", "shared_slot", "first_slot"),
)
OPTIONS = tuple(name for group in OPTION_GROUPS for name in group)


class Opcode(Enum):
    LOAD = 1
    STORE = 2
    RUN = 3
    END = 4


class Region(Enum):
    """External memory. The core writes only to OUTPUT and SCRATCH."""

    PROGRAM = 0
    INPUT = 1
    OUTPUT = 2
    SCRATCH = 3


class Buffer(Enum):
    """On-chip memory. Only ACTIVATIONS can be stored, or loaded at any byte alignment."""

    ACTIVATIONS = 0
    WEIGHTS = 1
    RECORDS = 2
    TABLES = 3


class WeightSource(Enum):
    BUFFER = 0
    ONES = 1
    WINDOW = 2  # a window's first beat is the weights of its second: tensor times tensor


class ResultType(Enum):
    """What a RUN writes. A value is the log2 of the bytes in one result.

    Wide results are little-endian, and pass neither the ReLU nor the pool.
    """

    CODES = 0
    INT16 = 1  # requantized, and saturated to 16 bits in place of 8
    INT32 = 2  # the accumulators, bias included


def aligned(size: int, multiple: int = COMMAND_BYTES) -> int:
    return -(-size // multiple) * multiple


def group_size(mode: MacMode, config: Config) -> int:
    """Channels that the array works on at once."""
    return config.rows if mode in (MacMode.DOT, MacMode.LOOKUP) else config.depthwise_lanes


def entries_address(config: Config) -> int:
    """In TABLES, the entries for LOOKUP and the residual add follow the channel tables."""
    return config.channel_tables * CODES


def buffer_bytes(config: Config, buffer: Buffer) -> int:
    """Size of the address range by which LOAD sees a buffer.

    With paired products, the upper half of WEIGHTS holds the second weight of each pair.
    """
    return {
        Buffer.ACTIVATIONS: config.activation_bytes,
        Buffer.WEIGHTS: config.weight_bytes,
        Buffer.RECORDS: config.channel_records * RECORD_BYTES,
        Buffer.TABLES: entries_address(config) + TABLE_ENTRIES * config.bus_bytes,
    }[buffer]


# The first 64 bytes of an image.
HEADER = BitLayout({"magic": 32, "version": 32, "config": 32})


@dataclass(frozen=True, kw_only=True)
class Copy:
    """A strided copy: planes of rows of consecutive bytes. On chip, rows follow at one stride.

    A `packed` load of WEIGHTS or RECORDS is unpacked from `local_address` on, as
    docs/formats.md describes. Its addresses wrap.
    """

    offset: int = bits(32)
    row_stride: int = bits(Signed(32))
    plane_stride: int = bits(Signed(32))
    last_row: int = bits(COUNT_BITS)
    last_plane: int = bits(COUNT_BITS)
    last_byte: int = bits(OFFSET_BITS)
    local_address: int = bits(OFFSET_BITS)
    local_row_stride: int = bits(OFFSET_BITS)
    region: Region = bits(Code(Region, 2))
    buffer: Buffer = bits(Code(Buffer, 2))
    packed: bool = bits(1)


class Load(Copy):
    opcode: ClassVar = Opcode.LOAD


class Store(Copy):
    opcode: ClassVar = Opcode.STORE


@dataclass(frozen=True, kw_only=True)
class Run:
    """One tile. Loops, outermost first: channel group, y, x, kernel y, kernel x, bytes of the span.

    Each byte has a row and a column offset; outside [0, limit) it reads as `fill`.
    The output's address and strides count results, so wide ones are aligned to their size.
    """

    opcode: ClassVar = Opcode.RUN
    last_channel: int = bits(COUNT_BITS)
    last_y: int = bits(COUNT_BITS)
    last_x: int = bits(COUNT_BITS)
    last_kernel_y: int = bits(COUNT_BITS)
    last_kernel_x: int = bits(COUNT_BITS)
    last_span_byte: int = bits(COUNT_BITS)
    input_address: int = bits(OFFSET_BITS)
    row_start: int = bits(Signed(OFFSET_BITS))
    row_limit: int = bits(Signed(OFFSET_BITS))
    y_stride: int = bits(Signed(OFFSET_BITS))
    kernel_y_stride: int = bits(Signed(OFFSET_BITS))
    column_start: int = bits(Signed(OFFSET_BITS))
    column_limit: int = bits(Signed(OFFSET_BITS))
    group_stride: int = bits(Signed(OFFSET_BITS))
    x_stride: int = bits(Signed(OFFSET_BITS))
    kernel_x_stride: int = bits(Signed(OFFSET_BITS))
    output_address: int = bits(OFFSET_BITS)
    output_y_stride: int = bits(OFFSET_BITS)
    output_x_stride: int = bits(OFFSET_BITS)
    first_weight_word: int = bits(13)
    first_record: int = bits(13)
    input_zero_point: int = bits(8)
    fill: int = bits(8)
    mode: MacMode = bits(Code(MacMode, 2))
    weight_source: WeightSource = bits(Code(WeightSource, 2))
    input_signed: bool = bits(1)
    weights_signed: bool = bits(1)
    output_signed: bool = bits(1)
    shared_records: bool = bits(1)  # every group uses the first group's records
    keep_accumulators: bool = bits(1)  # no output: the next RUN goes on with this one's single sum
    pool: bool = bits(1)
    pool_pad_right: bool = bits(1)
    pool_pad_below: bool = bits(1)
    result_type: ResultType = bits(Code(ResultType, 2))  # in version 1, always CODES
    paired: bool = bits(1)  # DOT: a beat is 2 * `columns` bytes, and adds its pairs' w0 * w1
    history: int = bits(2)  # LANES: earlier pixels that join in; a row's first ones give no result
    transposed: bool = bits(1)  # the x loop reads by `y_stride`, and the y loop by `x_stride`
    two_cycles: bool = bits(1)  # for each beat of results; else magnitudes saturate at 18 bits
    adds: bool = bits(1)  # each requantized code meets a residual, before the ReLU
    add_table: int = bits(1)  # which 256 entries give their two terms
    residual_distance: int = bits(20)  # from a result's address to that of its residual
    maps: bool = bits(1)  # each code goes through a channel table, after the ReLU
    shared_slot: bool = bits(1)  # every beat uses the tables of the first slot
    first_slot: int = bits(8)

    def beats(self, config: Config) -> int:
        """Of one sum."""
        chunks = self.last_span_byte // (config.span_bytes if self.paired else config.columns) + 1
        return chunks * (self.last_kernel_y + 1) * (self.last_kernel_x + 1)

    @property
    def pixels(self) -> tuple[int, int]:
        """Iterations of the y and the x loop that give results."""
        return self.last_y + 1, self.last_x + 1 - self.history


@dataclass(frozen=True, kw_only=True)
class End:
    opcode: ClassVar = Opcode.END


@dataclass(frozen=True)
class Waits:
    """A command starts once at most this many commands of each kind are unfinished."""

    loads: int = bits(4)
    stores: int = bits(4)
    runs: int = bits(4)


Command = Load | Store | Run | End
NO_WAITS = Waits(NO_WAIT, NO_WAIT, NO_WAIT)
COPY, RUN, WAITS = BitLayout.of(Copy), BitLayout.of(Run), BitLayout.of(Waits)
COMMAND = BitLayout(
    {
        "opcode": 8,
        "waits": WAITS,
        "reserved": 12,
        "body": RUN.width,  # a COPY or a RUN
    }
)

# One output channel's parameters, padded to RECORD_BYTES.
RECORD = BitLayout(
    {
        "bias": Signed(32),
        "multiplier": 32,
        "zero_point": 8,
        "lower": 8,
        "upper": 8,
        "weight_zero_point": 8,
        "shift": 6,
        "rounding": Code(Rounding, 3),
    }
)
