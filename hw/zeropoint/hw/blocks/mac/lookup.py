"""The tables of the LOOKUP mode, which a residual add can borrow."""

from typing import Any

from amaranth import Cat, Module, Mux, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from zeropoint.hw.parts import advancing, ram
from zeropoint.hw.pipeline_builder import PipelineBuilder
from zeropoint.isa.commands import TABLE_ENTRIES

LATENCY = 2


def table_write(lends: bool = False) -> data.StructLayout:
    """Tables that lend take two values: the second is for the copies of an add's second operand."""
    value = 64 if lends else 32
    return data.StructLayout({"enable": 1, "index": range(TABLE_ENTRIES), "value": value})


def loan_signature(lanes: int) -> wiring.Signature:
    """Reads of a copy for each lane's first operand, and then of one for each second operand."""
    return wiring.Signature(
        {
            "enable": Out(1),
            "indices": Out(data.ArrayLayout(range(TABLE_ENTRIES), 2 * lanes)),
            "entries": In(data.ArrayLayout(signed(32), 2 * lanes)),
        }
    )


def look_up(
    m: Module, s: PipelineBuilder, advance: Value | None, table: Any, loan: Any
) -> list[Value]:
    """The entries for `s.codes`, `LATENCY` stages later. A `loan`, if there is one, goes first."""
    own = [Cat(code, ~s.first) for code in s.codes]
    lent = [] if loan is None else list(loan.indices)
    enable = advancing(advance) & s.is_lookup
    entries = []
    for row in range(max(len(own), len(lent))):
        m.submodules[f"table{row}"] = copy = ram(32, TABLE_ENTRIES)
        write, read = copy.write_port(), copy.read_port()
        index, *borrowed = own[row : row + 1] + lent[row : row + 1]
        m.d.comb += [
            write.en.eq(table.enable),
            write.addr.eq(table.index),
            write.data.eq(table.value.word_select(int(len(lent) // 2 <= row < len(lent)), 32)),
            read.en.eq(enable | loan.enable if row < len(lent) else enable),
            read.addr.eq(Mux(loan.enable, borrowed[0], index) if borrowed else index),
        ]
        entries.append(read.data.as_signed())
    s.add_next(entries=entries)
    s.wait(LATENCY)
    if lent:
        m.d.comb += loan.entries.eq(Cat(s.entries[: len(lent)]))
    return list(s.entries[: len(own)])
