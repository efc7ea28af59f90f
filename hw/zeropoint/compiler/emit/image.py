"""The image: a header, the commands, END, and then the constants."""

from collections.abc import Sequence
from dataclasses import replace

from zeropoint.compiler.emit.ordering import with_waits
from zeropoint.compiler.emit.tasks import Task
from zeropoint.isa.bit_layout import FieldOverflowError
from zeropoint.isa.commands import COMMAND_BYTES, End, Load, Region
from zeropoint.isa.config import Config
from zeropoint.isa.encoding import encode_command, encode_header, least_version
from zeropoint.model.tensor import UnsupportedError


def constants_offset(tasks: Sequence[Task]) -> int:
    return (len(tasks) + 2) * COMMAND_BYTES


def build_image(tasks: Sequence[Task], constants: bytes, config: Config) -> bytes:
    pieces = [encode_header(config, least_version(task.command for task in tasks))]
    for task, waits in with_waits(tasks):
        command = task.command
        if isinstance(command, Load) and command.region is Region.PROGRAM:
            command = replace(command, offset=command.offset + constants_offset(tasks))
        try:
            pieces.append(encode_command(command, waits))
        except FieldOverflowError as error:
            raise UnsupportedError(f"it is too large for the core's commands ({error})") from None
    return b"".join([*pieces, encode_command(End()), constants])
