"""The .zpx program file. docs/formats.md describes its layout."""

import hashlib
import json
import struct
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

from zeropoint.compiler.lowering.context import Inexact
from zeropoint.errors import InputError
from zeropoint.errors.files import check_readable, read_file
from zeropoint.formats.load import MODEL_LIMIT, parse_model
from zeropoint.isa.commands import Region
from zeropoint.isa.config import Config
from zeropoint.model.layers import STAGES
from zeropoint.model.match import Match
from zeropoint.model.schedule import Nest, Schedule
from zeropoint.program.program import Program, Slot

MAGIC = b"ZPX\0"
VERSION = 1
PROGRAM_LIMIT = 4 * MODEL_LIMIT

# Magic, version, the sizes of description, model and image, and the SHA-256 of those three.
_PREFIX = struct.Struct("<4sIQQQ32s")


def is_program_file(path: Path) -> bool:
    check_readable(path, "model")
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC or path.suffix.lower() == ".zpx"


def encode_program(program: Program) -> bytes:
    description = {
        "config": asdict(program.config),
        "match": program.match.value,
        "inputs": [[slot.region.name, slot.offset] for slot in program.inputs],
        "outputs": [[slot.region.name, slot.offset] for slot in program.outputs],
        "region_sizes": {region.name: size for region, size in program.region_sizes.items()},
        "on_chip_bytes": program.on_chip_bytes,
        "warnings": program.warnings,
        "inexact": [astuple(entry) for entry in program.inexact],
        "schedule": {
            stage: [list(vars(nest).values()) for nest in nests]
            for stage, nests in program.schedule.stages.items()
        },
    }
    text = json.dumps(description, separators=(",", ":")).encode()
    parts = (text, program.model.source, program.image)
    body = b"".join(parts)
    return _PREFIX.pack(MAGIC, VERSION, *map(len, parts), hashlib.sha256(body).digest()) + body


def load_program(path: Path) -> Program:
    content = read_file(path, "program", PROGRAM_LIMIT)

    def refusal(cause: str) -> InputError:
        return InputError(f'{path}: {cause}; make it again with "zeropoint compile"')

    if not content.startswith(MAGIC[: len(content)]):
        raise refusal("is not a zeropoint program")
    if len(content) < _PREFIX.size:
        raise refusal("is cut off")
    _, version, text_size, model_size, image_size, checksum = _PREFIX.unpack_from(content)
    if version != VERSION:
        raise refusal(f"has format version {version}, and this zeropoint reads version {VERSION}")
    body = content[_PREFIX.size :]
    if len(body) < text_size + model_size + image_size:
        raise refusal("is cut off")
    if len(body) > text_size + model_size + image_size or hashlib.sha256(body).digest() != checksum:
        raise refusal("is damaged (its checksum does not match)")
    try:
        description = json.loads(body[:text_size])
        source, image = body[text_size : text_size + model_size], body[text_size + model_size :]
        return _decode(description, source, image, str(path))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise refusal("is damaged (its description cannot be read)") from None


def _decode(description: Any, source: bytes, image: bytes, name: str) -> Program:
    def slots(key: str) -> tuple[Slot, ...]:
        return tuple(Slot(Region[region], int(offset)) for region, offset in description[key])

    def nests(stage: str) -> tuple[Nest, ...]:
        return tuple(
            Nest(layer, start, tuple((count, stride) for count, stride in loops), width, observed)
            for layer, start, loops, width, observed in description["schedule"][stage]
        )

    config = Config(**description["config"])
    return Program(
        model=parse_model(source, name),
        config=config,
        match=Match(description["match"]),
        image=image,
        schedule=Schedule(config.requant_lanes, {stage: nests(stage) for stage in STAGES}),
        inputs=slots("inputs"),
        outputs=slots("outputs"),
        region_sizes={Region[key]: size for key, size in description["region_sizes"].items()},
        on_chip_bytes=description["on_chip_bytes"],
        warnings=tuple(description["warnings"]),
        inexact=tuple(Inexact(*entry) for entry in description["inexact"]),
    )
