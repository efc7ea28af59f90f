"""The image: a header, the commands, END, and then the constants."""

from collections.abc import Mapping, Sequence
from enum import Enum

from zeropoint.compiler.ordering import with_waits
from zeropoint.compiler.packing import pack_fields
from zeropoint.compiler.steps import Command
from zeropoint.isa import commands as layouts
from zeropoint.isa.commands import COMMAND_BYTES, Opcode, Region
from zeropoint.isa.config import Config


def encode_header(config: Config) -> bytes:
    fields = {
        "magic": layouts.IMAGE_MAGIC,
        "version": layouts.IMAGE_VERSION,
        "config": config.fingerprint,
    }
    return pack_fields(layouts.HEADER, fields).to_bytes(COMMAND_BYTES, "little")


def encode_command(
    opcode: Opcode, fields: Mapping[str, int | Enum], waits: Mapping[str, int]
) -> bytes:
    body = pack_fields(layouts.RUN if opcode == Opcode.RUN else layouts.COPY, fields)
    parts = {"opcode": opcode.value, "waits": pack_fields(layouts.WAITS, waits), "body": body}
    return pack_fields(layouts.COMMAND, parts).to_bytes(COMMAND_BYTES, "little")


def constants_offset(commands: Sequence[Command]) -> int:
    return (len(commands) + 2) * COMMAND_BYTES


def build_image(commands: Sequence[Command], constants: bytes, config: Config) -> bytes:
    pieces = [encode_header(config)]
    for command, waits in with_waits(commands):
        fields = dict(command.fields)
        if fields.get("region") is Region.PROGRAM:
            offset = fields["offset"]
            assert isinstance(offset, int)
            fields["offset"] = offset + constants_offset(commands)
        pieces.append(encode_command(command.opcode, fields, waits))
    return b"".join([*pieces, encode_command(Opcode.END, {}, {}), constants])
