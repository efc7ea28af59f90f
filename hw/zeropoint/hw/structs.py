"""The image's layouts as Amaranth structs."""

from typing import Any

from amaranth import signed
from amaranth.lib import data

from zeropoint.isa import commands
from zeropoint.isa.bit_layout import BitLayout, Kind, Signed


def _shape(kind: Kind) -> Any:
    if isinstance(kind, BitLayout):
        return data.StructLayout({name: _shape(field.kind) for name, field in kind.fields.items()})
    return signed(kind.width) if isinstance(kind, Signed) else kind


HEADER = _shape(commands.HEADER)
COPY = _shape(commands.COPY)
RUN = _shape(commands.RUN)
WAITS = _shape(commands.WAITS)
RECORD = _shape(commands.RECORD)
COMMAND = data.StructLayout(
    {**_shape(commands.COMMAND).members, "body": data.UnionLayout({"copy": COPY, "run": RUN})}
)
