"""The .zpx program file. docs/formats.md describes its layout."""

import hashlib
import json
import struct
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from zeropoint.errors import InputError
from zeropoint.files.reading import MIB, check_readable, read_file
from zeropoint.model.tensor import UnsupportedError
from zeropoint.program.description import Encoder, decode
from zeropoint.program.program import Program
from zeropoint.program.stored_names import KINDS

MAGIC = b"ZPX\0"
VERSION = 3
PROGRAM_LIMIT = 2048 * MIB
# What a description that is not as we wrote it can raise.
DESCRIPTION_ERRORS = (
    *(ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError),
    UnsupportedError,
)

# Magic, version, the sizes of description, data and image, and the SHA-256 of those three.
_PREFIX = struct.Struct("<4sIQQQ32s")


@dataclass(frozen=True)
class Sections:
    """A file of any version, with its checksum verified."""

    version: int
    description: bytes
    data: bytes
    image: bytes


def is_program_file(path: Path) -> bool:
    check_readable(path, "model")
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC or path.suffix.lower() == ".zpx"


def encode_program(program: Program) -> bytes:
    graph = replace(program.model.graph, stored_subgraphs=program.model.graph.subgraphs)
    encoder = Encoder()
    # The model's name is a path on the user's machine, and the image has a section of its own.
    encoder.encode(replace(program, model=replace(program.model, name="", graph=graph), image=b""))
    text = json.dumps(encoder.objects, separators=(",", ":")).encode()
    parts = (text, encoder.data, program.image)
    body = b"".join(parts)
    return _PREFIX.pack(MAGIC, VERSION, *map(len, parts), hashlib.sha256(body).digest()) + body


def decode_program(
    sections: Sections,
    name: str,
    objects: list[Any] | None = None,
    kinds: Mapping[str, Any] = KINDS,
) -> Program:
    """`objects` and `kinds` are for the description of an earlier version."""
    program: Any = decode(objects or json.loads(sections.description), sections.data, kinds)
    if not isinstance(program, Program):
        raise TypeError(type(program).__name__)
    return replace(program, model=replace(program.model, name=name), image=sections.image)


def unreadable(path: Path, cause: str) -> InputError:
    return InputError(f'{path}: {cause}; make it again with "zeropoint compile"')


def read_sections(path: Path) -> Sections:
    content = read_file(path, "program", PROGRAM_LIMIT)
    if not content.startswith(MAGIC[: len(content)]):
        raise unreadable(path, "is not a zeropoint program")
    if len(content) < _PREFIX.size:
        raise unreadable(path, "is cut off")
    _, version, text_size, data_size, image_size, checksum = _PREFIX.unpack_from(content)
    if not 1 <= version <= VERSION:
        raise unreadable(
            path, f"has format version {version}, and this zeropoint reads versions 1 to {VERSION}"
        )
    body, data_end = content[_PREFIX.size :], text_size + data_size
    if len(body) < data_end + image_size:
        raise unreadable(path, "is cut off")
    if len(body) > data_end + image_size or hashlib.sha256(body).digest() != checksum:
        raise unreadable(path, "is damaged (its checksum does not match)")
    return Sections(version, body[:text_size], body[text_size:data_end], body[data_end:])
