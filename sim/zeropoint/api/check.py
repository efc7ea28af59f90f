"""All that can be said about a model without running it."""

from dataclasses import dataclass, replace

from zeropoint.api.models import choose_match
from zeropoint.compiler.compile import compile_model
from zeropoint.compiler.lowering.layers import CompileError
from zeropoint.errors import InputError
from zeropoint.formats.editing import Edits
from zeropoint.formats.load import ModelFile, import_file
from zeropoint.isa.config import Config
from zeropoint.model.refusal import Refusal
from zeropoint.model.warnings import said_once
from zeropoint.program.program import Options, Program


@dataclass(frozen=True)
class Checked:
    """There are `programs` only if nothing is `unsupported`: one for each quantized part."""

    programs: tuple[Program, ...]
    unsupported: tuple[Refusal, ...] = ()
    warnings: tuple[str, ...] = ()
    until: tuple[str, ...] = ()  # of a refused model: the tensors that end its longest good part


def check_file(
    file: ModelFile,
    config: Config,
    match: str | None,
    options: Options = Options(),  # noqa: B008
) -> Checked:
    checked, until = _compiled(file, config, match, options), list[str]()
    shorter = checked
    while shorter.unsupported and (until := file.ends_before(shorter.unsupported)):
        file = import_file(file.source, file.name, Edits(tuple(until)))
        shorter = _compiled(file, config, match, options)
    return replace(checked, until=tuple(until))


def _compiled(file: ModelFile, config: Config, match: str | None, options: Options) -> Checked:
    if not file.quantized:
        raise file.nothing_to_run()
    programs, unsupported, warnings = [], list[Refusal](), list[str]()
    for imported in file.quantized:
        found, refusals = imported.warnings, list(imported.refusals)
        # Of a refused program the rest is compiled, because the compiler can refuse more.
        if model := file.remainder(imported) if refusals else file.model(imported):
            chosen = choose_match(model, match)
            try:
                programs.append(compile_model(model, config, chosen, options))
                found = programs[-1].warnings
            except CompileError as error:
                refusals += error.refusals
            except InputError:
                if not refusals:
                    raise
        unsupported += sorted(refusals, key=lambda refusal: refusal.origin.index)
        warnings += found
    return Checked(() if unsupported else tuple(programs), tuple(unsupported), said_once(warnings))
