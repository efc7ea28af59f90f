"""The image that the core reads: 64-byte commands, and the records that they load.

The RTL and the compiler both use these layouts. A field named `last_*` holds a count less one.
"""

from enum import Enum

from zeropoint.isa.bit_layout import BitLayout, Signed
from zeropoint.isa.config import Config
from zeropoint.isa.modes import MacMode, Rounding

IMAGE_VERSION = 1
IMAGE_MAGIC = int.from_bytes(b"ZPIM", "little")
COMMAND_BYTES = 64
RECORD_BYTES = 16
TABLE_ENTRIES = 512  # two tables of 256; each entry fills one bus word
COUNT_BITS = 16
OFFSET_BITS = 22
NO_WAIT = 15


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


def aligned(size: int, multiple: int = COMMAND_BYTES) -> int:
    return -(-size // multiple) * multiple


def buffer_bytes(config: Config, buffer: Buffer) -> int:
    """Size of the address range by which LOAD sees a buffer."""
    return {
        Buffer.ACTIVATIONS: config.activation_bytes,
        Buffer.WEIGHTS: config.weight_bytes,
        Buffer.RECORDS: config.channel_records * RECORD_BYTES,
        Buffer.TABLES: TABLE_ENTRIES * config.bus_bytes,
    }[buffer]


# The first 64 bytes of an image.
HEADER = BitLayout({"magic": 32, "version": 32, "config": 32})

# A strided copy: planes of rows of consecutive bytes. On chip, rows follow at one stride.
COPY = BitLayout(
    {
        "offset": 32,
        "row_stride": Signed(32),
        "plane_stride": Signed(32),
        "last_row": COUNT_BITS,
        "last_plane": COUNT_BITS,
        "last_byte": OFFSET_BITS,
        "local_address": OFFSET_BITS,
        "local_row_stride": OFFSET_BITS,
        "region": Region,
        "buffer": Buffer,
    }
)

# One tile. Loops, outermost first: channel group, y, x, kernel y, kernel x, bytes of the span.
# Each byte has a row and a column offset; outside [0, limit) it reads as `fill`.
RUN = BitLayout(
    {
        "last_channel": COUNT_BITS,
        "last_y": COUNT_BITS,
        "last_x": COUNT_BITS,
        "last_kernel_y": COUNT_BITS,
        "last_kernel_x": COUNT_BITS,
        "last_span_byte": COUNT_BITS,
        "input_address": OFFSET_BITS,
        "row_start": Signed(OFFSET_BITS),
        "row_limit": Signed(OFFSET_BITS),
        "y_stride": Signed(OFFSET_BITS),
        "kernel_y_stride": Signed(OFFSET_BITS),
        "column_start": Signed(OFFSET_BITS),
        "column_limit": Signed(OFFSET_BITS),
        "group_stride": Signed(OFFSET_BITS),
        "x_stride": Signed(OFFSET_BITS),
        "kernel_x_stride": Signed(OFFSET_BITS),
        "output_address": OFFSET_BITS,
        "output_y_stride": OFFSET_BITS,
        "output_x_stride": OFFSET_BITS,
        "first_weight_word": 13,
        "first_record": 13,
        "input_zero_point": 8,
        "fill": 8,
        "mode": MacMode,
        "weight_source": WeightSource,
        "input_signed": 1,
        "weights_signed": 1,
        "output_signed": 1,
        "shared_records": 1,  # every group uses the first group's records
        "keep_accumulators": 1,  # no output: the next RUN goes on with this one's single sum
        "pool": 1,
        "pool_pad_right": 1,
        "pool_pad_below": 1,
    }
)

# A command starts once at most this many commands of each kind are unfinished.
WAITS = BitLayout({"loads": 4, "stores": 4, "runs": 4})

COMMAND = BitLayout(
    {
        "opcode": 8,
        "waits": WAITS,
        "reserved": 12,
        "body": max(COPY.width, RUN.width),  # one of the two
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
        "rounding": Rounding,
    }
)
