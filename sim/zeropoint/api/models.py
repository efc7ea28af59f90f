"""Loading a model, and compiling it."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

from zeropoint.api.config_file import load_config
from zeropoint.compiler.compile import compile_model as compile_graph
from zeropoint.errors import InputError
from zeropoint.files.writing import write_file
from zeropoint.formats import load
from zeropoint.formats.editing import Edits
from zeropoint.golden.rules import missing_rules
from zeropoint.isa.config import Config
from zeropoint.model.match import DEFAULT_MATCH, Match
from zeropoint.model.model import Model
from zeropoint.model.refusal import describe_refusals
from zeropoint.program import zpx
from zeropoint.program.program import Options, Program

PathLike = str | os.PathLike[str]
ConfigLike = str | Path | Config
LEAST_BANDWIDTH = 0.1
_BYTES = "the model"  # the name of one that has no file


def choose_match(model: Model, match: str | None) -> Match:
    if match is not None and match not in list(Match):
        raise InputError(f"there is no match {match!r}; use one of {', '.join(Match)}")
    return Match(match or DEFAULT_MATCH[model.format])


def golden_match(model: Model, match: str | None) -> Match:
    """As `choose_match`, and refuses an operator for which that runtime has no rule."""
    rule = choose_match(model, match)
    if refusals := missing_rules(model, rule):
        raise InputError(f"{model.name}: {describe_refusals(refusals)}")
    return rule


def load_model(
    path: PathLike | bytes,
    *,
    until: Sequence[str] = (),
    shapes: Sequence[Sequence[int]] = (),
    integer_io: bool = False,
) -> Model:
    """Read a quantized .tflite, .onnx or .mlir file, or a layer file: by its path, or its bytes."""
    edits = Edits.of(until, shapes, integer_io)
    if not isinstance(path, bytes | bytearray | memoryview):
        return load.load_model(Path(path), edits)
    if not 0 < len(source := bytes(path)) <= load.MODEL_LIMIT:
        raise InputError(
            f"{_BYTES}: has {len(source):,} bytes; give a model of up to {load.MODEL_LIMIT:,}"
        )
    return load.parse_model(source, _BYTES, edits)


def load_unedited(path: Path, edits: Edits) -> Program:
    if edits.flags:
        raise InputError(f"{path}: is compiled already; give {edits.flags} to compile")
    return load_program(path)


def open_model(path: Path, match: str | None, edits: Edits) -> tuple[Model, Match]:
    """A model or a program file's, with the rule that applies to it."""
    if zpx.is_program_file(path):
        program = load_unedited(path, edits)
        return program.model, golden_match(program.model, match or program.match)
    model = load.load_model(path, edits)
    return model, golden_match(model, match)


def options_for(config: Config, keep_channels: bool, bandwidth: float | None) -> Options:
    if bandwidth is not None and not LEAST_BANDWIDTH <= bandwidth < math.inf:
        raise InputError(
            f"a bandwidth of {bandwidth:g} bytes a cycle cannot be planned for; "
            f"give one from {LEAST_BANDWIDTH:g} up, such as 2"
        )
    return Options(keep_channels, bandwidth).for_bus(config)


def compile_model(
    model: Model,
    *,
    config: ConfigLike = "base",
    match: str | None = None,
    keep_channels: bool = False,
    bandwidth: float | None = None,
) -> Program:
    """Compile, and prove each requantizer and add against the chosen runtime's rule.

    `bandwidth` is the bytes a cycle of the memory to plan for; by default, a bus word.
    """
    chosen = load_config(config)
    options = options_for(chosen, keep_channels, bandwidth)
    return compile_graph(model, chosen, choose_match(model, match), options)


def save_program(program: Program, path: PathLike) -> None:
    write_file(Path(path), zpx.encode_program(program))


def load_program(path: PathLike) -> Program:
    sections = zpx.read_sections(Path(path))
    try:
        if sections.version < zpx.VERSION:
            from zeropoint.api.migration import migrated

            return migrated(sections, str(path))
        return zpx.decode_program(sections, str(path))
    except zpx.DESCRIPTION_ERRORS:
        cause = "is damaged, or from a later zeropoint (its description cannot be read)"
        raise zpx.unreadable(Path(path), cause) from None
