"""Headers and commands as the bytes of an image, and back."""

from collections.abc import Iterable, Iterator

from zeropoint.isa import commands
from zeropoint.isa.bit_layout import Code
from zeropoint.isa.commands import COMMAND_BYTES, Command, End, Load, ResultType, Run, Store, Waits
from zeropoint.isa.config import Config

_BODIES = {Load: commands.COPY, Store: commands.COPY, Run: commands.RUN, End: commands.RUN}


def least_version(body: Iterable[Command]) -> int:
    """The lowest image version that has all that these commands use."""
    return commands.WIDE_IMAGE_VERSION if any(map(_is_new, body)) else commands.IMAGE_VERSION


def _is_new(command: Command) -> bool:
    wide = isinstance(command, Run) and command.result_type != ResultType.CODES
    return wide or any(vars(command).get(name) for name in commands.OPTIONS)


def encode_header(config: Config, version: int = commands.IMAGE_VERSION) -> bytes:
    fields = {"magic": commands.IMAGE_MAGIC, "version": version, "config": config.fingerprint}
    return commands.HEADER.pack(fields).to_bytes(COMMAND_BYTES, "little")


def header_version(image: bytes) -> int:
    return commands.HEADER.unpack(int.from_bytes(image[:COMMAND_BYTES], "little"))["version"]


def encode_command(command: Command, waits: Waits = Waits()) -> bytes:  # noqa: B008
    """By default the command waits for all before it."""
    parts = {
        "opcode": command.opcode.value,
        "waits": commands.WAITS.pack(vars(waits)),
        "body": _BODIES[type(command)].pack(vars(command)),
    }
    return commands.COMMAND.pack(parts).to_bytes(COMMAND_BYTES, "little")


def decode_commands(image: bytes) -> list[Load | Store | Run]:
    return [command for command, _ in decode_with_waits(image)]


def decode_with_waits(image: bytes) -> Iterator[tuple[Load | Store | Run, Waits]]:
    """The commands between the header and END, of an image that is not damaged."""
    kinds = {kind.opcode.value: kind for kind in (Load, Store, Run)}
    for start in range(COMMAND_BYTES, len(image), COMMAND_BYTES):
        word = int.from_bytes(image[start : start + COMMAND_BYTES], "little")
        parts = commands.COMMAND.unpack(word)
        if parts["opcode"] == End.opcode.value:
            break
        layout = _BODIES[kinds[parts["opcode"]]]
        fields = {
            name: kind.enum(value) if isinstance(kind := layout.fields[name].kind, Code) else value
            for name, value in layout.unpack(parts["body"]).items()
        }
        command = kinds[parts["opcode"]](**fields)  # type: ignore[arg-type]
        yield command, Waits(**commands.WAITS.unpack(parts["waits"]))
