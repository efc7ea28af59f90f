"""The layouts of the image and the registers as Amaranth structs."""

from typing import Any

from amaranth import signed
from amaranth.lib import data

from zeropoint.hw.parts import Named
from zeropoint.isa import commands, registers
from zeropoint.isa.bit_layout import BitLayout, Code, Kind, Signed
from zeropoint.isa.config import Config


def _shape(kind: Kind) -> Any:
    if isinstance(kind, BitLayout):
        return data.StructLayout({name: _shape(field.kind) for name, field in kind.fields.items()})
    if isinstance(kind, Code):
        return Named(kind.enum, kind.width)
    return signed(kind.width) if isinstance(kind, Signed) else kind


HEADER = _shape(commands.HEADER)
WAITS = _shape(commands.WAITS)
RECORD = _shape(commands.RECORD)
EVENTS = _shape(registers.EVENTS)
CONTROL_FIELDS = _shape(registers.CONTROL_FIELDS)
STATUS_FIELDS = _shape(registers.STATUS_FIELDS)


def _body(layout: BitLayout, config: Config) -> data.StructLayout:
    absent = [name for group in commands.OPTION_GROUPS[config.option_groups :] for name in group]
    members = _shape(layout).members
    return data.StructLayout({name: members[name] for name in members if name not in absent})


def copy_layout(config: Config) -> data.StructLayout:
    return _body(commands.COPY, config)


def run_layout(config: Config) -> data.StructLayout:
    return _body(commands.RUN, config)


def command_layout(config: Config) -> data.StructLayout:
    body = data.UnionLayout({"copy": copy_layout(config), "run": run_layout(config)})
    return data.StructLayout({**_shape(commands.COMMAND).members, "body": body})
