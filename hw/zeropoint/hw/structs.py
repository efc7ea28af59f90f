"""The layouts of the image and the registers as Amaranth structs."""

from typing import Any

from amaranth import Shape, signed
from amaranth.lib import data

from zeropoint.isa import commands, registers
from zeropoint.isa.bit_layout import BitLayout, Code, Kind, Signed


def _shape(kind: Kind) -> Any:
    if isinstance(kind, BitLayout):
        return data.StructLayout({name: _shape(field.kind) for name, field in kind.fields.items()})
    if isinstance(kind, Code):  # as an enum where that has the field's width, for its names
        return kind.enum if Shape.cast(kind.enum).width == kind.width else kind.width
    return signed(kind.width) if isinstance(kind, Signed) else kind


HEADER = _shape(commands.HEADER)
COPY = _shape(commands.COPY)
RUN = _shape(commands.RUN)
WAITS = _shape(commands.WAITS)
RECORD = _shape(commands.RECORD)
EVENTS = _shape(registers.EVENTS)
CONTROL_FIELDS = _shape(registers.CONTROL_FIELDS)
STATUS_FIELDS = _shape(registers.STATUS_FIELDS)
COMMAND = data.StructLayout(
    {**_shape(commands.COMMAND).members, "body": data.UnionLayout({"copy": COPY, "run": RUN})}
)
