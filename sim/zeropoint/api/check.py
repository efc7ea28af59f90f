"""All that can be said about a model without running it."""

from dataclasses import dataclass
from pathlib import Path

from zeropoint.api.models import choose_match
from zeropoint.compiler.compile import CompileError, compile_model
from zeropoint.formats.load import load_file
from zeropoint.isa.config import Config
from zeropoint.model.refusal import Refusal
from zeropoint.program.program import Program


@dataclass(frozen=True)
class Checked:
    """There are `programs` only if nothing is `unsupported`: one for each quantized part."""

    programs: tuple[Program, ...]
    unsupported: tuple[Refusal, ...] = ()
    warnings: tuple[str, ...] = ()


def check_model(path: Path, config: Config, match: str | None) -> Checked:
    file = load_file(path)
    if not file.quantized:
        raise file.nothing_to_run()
    programs, unsupported, warnings = [], list[Refusal](), list[str]()
    for imported in file.quantized:
        found = imported.warnings
        unsupported += imported.refusals
        if imported.graph is not None:
            model = file.model(imported)
            try:
                programs.append(compile_model(model, config, choose_match(model, match)))
                found = programs[-1].warnings
            except CompileError as error:
                unsupported += error.refusals
        warnings += found
    return Checked(() if unsupported else tuple(programs), tuple(unsupported), tuple(warnings))
