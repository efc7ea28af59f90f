"""Writing Verilog, and programs as C, for a user's own project."""

from pathlib import Path

from zeropoint.api.config_file import load_config
from zeropoint.api.inputs import Inputs, prepare_sequence
from zeropoint.api.models import ConfigLike, PathLike
from zeropoint.errors import InputError, naming_model
from zeropoint.files.folders import check_replaceable, write_folder
from zeropoint.files.guard import guarded
from zeropoint.isa.config import Config
from zeropoint.program.program import Program
from zeropoint.progress import Say, quiet
from zeropoint.synth.bundle import bundle_files
from zeropoint.synth.designs import Design


def config_for(program: Program | None, config: ConfigLike | None) -> Config:
    """By default the program's, or "base"."""
    chosen = load_config(config or (program.config if program else "base"))
    if program and program.config != chosen:
        raise InputError(
            f"{program.model.name}: was compiled for another config than {chosen.name}; "
            "compile it again, or leave the config out"
        )
    return chosen


@guarded()
def export_verilog(
    folder: PathLike,
    *,
    config: ConfigLike | None = None,
    block: str | None = None,
    macs: int | None = None,
    program: Program | None = None,
    inputs: Inputs = None,
    seed: int = 0,
    reset_state: bool = False,
    reset_all: bool = False,
    say: Say = quiet,
) -> list[Path]:
    """Write the core, or one block, into a new folder or one that only we wrote to.

    With `program` the folder also gets a testbench. `config` is by default its, or "base".
    With `reset_all` the Verilog has no initial value, and its RAMs can be swapped for macros.
    """
    chosen = config_for(program, config)
    if inputs is not None and program is None:
        raise InputError("an input is for a model's testbench; add --model, or leave --input out")
    design, target = Design(chosen, block, macs, reset_all), Path(folder)
    check_replaceable(target, "verilog")
    batch = []
    with naming_model(program.model.name if program else ""):
        if program:
            batch = prepare_sequence(inputs, program.model, program.match, seed, say, reset_state)
        files = bundle_files(design, program, batch, say)
    return write_folder(target, "verilog", files)
