"""The requests that both harnesses serve, over a pair of pipes.

A request is its header, and for WRITE_MEMORY the bytes. Every request gets one reply.
"""

import struct
from enum import IntEnum

from zeropoint.isa.config import RESET_CYCLES

REQUEST = struct.Struct("<III")  # kind, first argument, second argument
REPLY = struct.Struct("<QIIQ")  # cycle, value, AXI response, bytes that follow
TRANSFER = struct.Struct("<QIHBB")  # cycle, address, value, channel, whether it had to wait
REGISTER_PATIENCE = 1000  # cycles
CLOCK_PERIOD_NS = 10
STALL_SCALE = 1 << 16


class Request(IntEnum):
    RESET = 0
    MAP_MEMORY = 1  # address, size: fresh random bytes; any other address answers SLVERR
    SET_TIMING = 2  # latency, chance of a stall out of STALL_SCALE
    SET_FAULT = 3  # address, size: bus words that start in this range answer SLVERR
    WRITE_MEMORY = 4  # address, size
    READ_MEMORY = 5  # address, size
    WRITE_REGISTER = 6  # offset, value; the cycle is that of the data's handshake
    READ_REGISTER = 7  # offset
    AWAIT_INTERRUPT = 8  # most cycles; the value is 1 if `irq` is high, the cycle when it rose
    TAKE_BEATS = 9  # stage: each beat since the last take, as a 64-bit cycle and its data
    TAKE_EVENTS = 10  # the same for each change of `probe_events`
    WATCH_BUS = 11  # 1 or 0: whether to record the transfers on `m_axi`
    TAKE_TRANSFERS = 12  # each since the last take, as a TRANSFER
    WRITE_REGISTER_BYTE = 13  # offset of the byte, its value; one strobe is set
    SET_WORD_TIME = (
        14  # for which a word read or written holds the memory, in 1 / STALL_SCALE cycles
    )


class Channel(IntEnum):
    """Of `m_axi`, with what a transfer's `value` holds."""

    AR = 0  # arlen
    R = 1  # rresp, and rlast above it
    AW = 2  # awlen
    W = 3  # wstrb
    B = 4  # bresp


def c_header() -> str:
    constants = {
        "RESET_CYCLES": RESET_CYCLES,
        "REGISTER_PATIENCE": REGISTER_PATIENCE,
        "CLOCK_PERIOD_NS": CLOCK_PERIOD_NS,
        "STALL_SCALE": STALL_SCALE,
    }
    lines = ["#pragma once"]
    for kind, prefix in ((Request, ""), (Channel, "CHANNEL_")):
        members = ", ".join(f"{prefix}{member.name} = {member.value}" for member in kind)
        lines.append(f"enum {kind.__name__} {{ {members} }};")
    lines += [f"constexpr unsigned {name} = {value};" for name, value in constants.items()]
    return "\n".join(lines) + "\n"
