"""The image: a header, the commands, END, and then the constants."""

from collections.abc import Sequence
from dataclasses import replace

from zeropoint.isa.bit_layout import FieldOverflowError
from zeropoint.isa.commands import COMMAND_BYTES, End, Load, Region, Run, Store, Waits, aligned
from zeropoint.isa.config import Config
from zeropoint.isa.encoding import encode_command, encode_header, least_version
from zeropoint.model.tensor import UnsupportedError


class Constants:
    """The data that follows the commands in the image. Equal pieces are stored once."""

    def __init__(self) -> None:
        self.content = bytearray()
        self._offsets: dict[bytes, int] = {}

    def add(self, piece: bytes) -> int:
        if piece not in self._offsets:
            self._offsets[piece] = len(self.content)
            self.content += piece.ljust(aligned(len(piece)), b"\0")
        return self._offsets[piece]


def constants_offset(commands: int) -> int:
    return (commands + 2) * COMMAND_BYTES


def build_image(
    commands: Sequence[tuple[Load | Store | Run, Waits]], constants: Constants, config: Config
) -> bytes:
    pieces = [encode_header(config, least_version(command for command, _ in commands))]
    for command, waits in commands:
        if isinstance(command, Load) and command.region is Region.PROGRAM:
            command = replace(command, offset=command.offset + constants_offset(len(commands)))
        try:
            pieces.append(encode_command(command, waits))
        except FieldOverflowError as error:
            raise UnsupportedError(f"it is too large for the core's commands ({error})") from None
    return b"".join([*pieces, encode_command(End()), constants.content])
