"""The AXI4-Lite register map: the one description that the RTL and the drivers are made from."""

from dataclasses import dataclass
from enum import Enum, StrEnum

from zeropoint.isa.bit_layout import BitLayout, Code
from zeropoint.isa.commands import Region

ADDRESS_BITS = 12
CORE_ID = int.from_bytes(b"ZPNT", "little")


class ErrorCode(Enum):
    NONE = 0
    BAD_IMAGE = 1
    WRONG_VERSION = 2
    WRONG_CONFIG = 3
    BAD_COMMAND = 4
    NO_END = 5
    OUT_OF_RANGE = 6
    MISALIGNED = 7
    READ_FAILED = 8
    WRITE_FAILED = 9
    TIMEOUT = 10
    ABORTED = 11


ERROR_MEANINGS = {
    ErrorCode.BAD_IMAGE: "the program region does not start with an image header",
    ErrorCode.WRONG_VERSION: "the image has another format version",
    ErrorCode.WRONG_CONFIG: "the image was compiled for another config",
    ErrorCode.BAD_COMMAND: "a command has an unknown opcode or a field that is not allowed",
    ErrorCode.NO_END: "the program region ends before an END command",
    ErrorCode.OUT_OF_RANGE: "a copy reaches outside its region or its on-chip buffer",
    ErrorCode.MISALIGNED: "the program is not 64-byte aligned, or a load is not word-aligned",
    ErrorCode.READ_FAILED: "the bus answered a read with an error",
    ErrorCode.WRITE_FAILED: "the bus answered a write with an error",
    ErrorCode.TIMEOUT: "the inference reached CYCLE_LIMIT",
    ErrorCode.ABORTED: "the host wrote CONTROL.abort",
}


class Activity(StrEnum):
    """What the array does in a cycle: it works, or it waits for one of the others."""

    WORKING = "working"
    WEIGHTS = "weights"
    ACTIVATIONS = "activations"
    REQUANTIZER = "requantizer"
    COMMANDS = "commands"
    OUTPUT = "output"


_COUNTED = {
    Activity.WORKING: "Cycles in which the array took a beat",
    Activity.WEIGHTS: "Cycles of waiting for a load of weights, records or tables",
    Activity.ACTIVATIONS: "Cycles of waiting for a load of activations",
    Activity.REQUANTIZER: "Cycles of waiting for the previous result to leave the array",
    Activity.COMMANDS: "Cycles of waiting for the next command to arrive or start",
    Activity.OUTPUT: "Cycles of waiting for a tile's results to drain, or for a store",
    "read_beats": "Words read from the bus, commands included",
    "write_beats": "Words written to the bus",
}
EVENTS = BitLayout({str(name): 1 for name in _COUNTED})
CONTROL_FIELDS = BitLayout({"start": 1, "abort": 1, "acknowledge": 1})
STATUS_FIELDS = BitLayout({"busy": 1, "done": 1, "reserved": 6, "error": Code(ErrorCode, 4)})


@dataclass(frozen=True)
class Register:
    name: str
    offset: int
    access: str  # "r", "w" or "rw"
    meaning: str
    reset: int = 0


ID = Register("ID", 0x00, "r", 'The bytes "ZPNT"')
VERSION = Register("VERSION", 0x04, "r", "Reads 1. The core runs images of versions 1 and 2")
CONFIG = Register("CONFIG", 0x08, "r", "The config's fingerprint")
CONTROL = Register("CONTROL", 0x0C, "w", "Bit 0 starts, bit 1 aborts, bit 2 clears `done`")
STATUS = Register("STATUS", 0x10, "r", "Bit 0 `busy`, bit 1 `done`, bits 11:8 the error code")
INTERRUPT_ENABLE = Register("INTERRUPT_ENABLE", 0x14, "rw", "Bit 0: `irq` follows `done`", 1)
CYCLES = Register("CYCLES", 0x18, "r", "Cycles from the start to the interrupt")
CYCLE_LIMIT = Register("CYCLE_LIMIT", 0x1C, "rw", "Cycles after which to time out", 0xFFFFFFFF)
COMMAND_INDEX = Register("COMMAND_INDEX", 0x20, "r", "The 64-byte command reached; 0 is the header")
REGION_BASE = {
    region: Register(f"{region.name}_BASE", 0x40 + 8 * region.value, "rw", "The region's address")
    for region in Region
}
REGION_SIZE = {
    region: Register(f"{region.name}_SIZE", 0x44 + 8 * region.value, "rw", "Its size in bytes")
    for region in Region
}

COUNTERS = {
    str(name): Register(f"COUNT_{name.upper()}", 0x80 + 4 * index, "r", meaning)
    for index, (name, meaning) in enumerate(_COUNTED.items())
}

REGISTERS = sorted(
    [
        *(ID, VERSION, CONFIG, CONTROL, STATUS, INTERRUPT_ENABLE),
        *(CYCLES, CYCLE_LIMIT, COMMAND_INDEX, *REGION_BASE.values(), *REGION_SIZE.values()),
        *COUNTERS.values(),
    ],
    key=lambda register: register.offset,
)
