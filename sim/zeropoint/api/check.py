"""All that can be said about a model without running it."""

from dataclasses import dataclass
from pathlib import Path

from zeropoint.api.models import choose_match
from zeropoint.compiler.compile import CompileError, compile_model
from zeropoint.compiler.program import Program
from zeropoint.errors.files import read_file
from zeropoint.hw.config import Config
from zeropoint.model.imported import Refusal
from zeropoint.model.load import MODEL_LIMIT, Model, import_model


@dataclass(frozen=True)
class Checked:
    """There is a `program` only if nothing is `unsupported`."""

    program: Program | None
    unsupported: tuple[Refusal, ...] = ()
    warnings: tuple[str, ...] = ()


def check_model(path: Path, config: Config, match: str | None) -> Checked:
    source = read_file(path, "model", MODEL_LIMIT)
    model_format, imported = import_model(source, str(path))
    if imported.graph is None:
        return Checked(None, imported.refusals, imported.warnings)
    model = Model(
        str(path), model_format, source, imported.graph, imported.warnings, imported.shown
    )
    try:
        program = compile_model(model, config, choose_match(model, match))
    except CompileError as error:
        return Checked(None, error.refusals, imported.warnings)
    return Checked(program, (), program.warnings)
