"""Arguments that several commands share."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import click

from zeropoint.api import compile_model, load_program
from zeropoint.api.config_file import load_config
from zeropoint.cli.output import warn
from zeropoint.errors import InputError, printable, quoted
from zeropoint.formats.editing import Edits
from zeropoint.formats.load import load_model
from zeropoint.formats.wiring import Port
from zeropoint.isa.config import Config
from zeropoint.model.match import Match
from zeropoint.model.model import Model
from zeropoint.model.tensor import Shape
from zeropoint.program.program import Program
from zeropoint.program.zpx import is_program_file

PATH = click.Path(path_type=Path, readable=False)  # checked later, with our own messages

model = click.argument("model", type=PATH)
config = click.option(
    "--config",
    metavar="NAME|FILE.toml",
    help="small, base (the default), large, base-x2, large-x2, or your own.",
)
match = click.option(
    "--match",
    type=click.Choice([match.value for match in Match]),
    help="Whose arithmetic to reproduce. By default that of the file's format.",
)
inputs = click.option(
    "--input",
    "inputs",
    type=PATH,
    metavar="X",
    help="A .npy, .npz, raw .bin, PNG or JPEG file. By default a seeded random input.",
)
outputs = click.option(
    "--output", type=PATH, metavar="Y.npy", help="Write the outputs (.npz for several)."
)
seed = click.option(
    "--seed",
    type=click.IntRange(0, 2**31 - 1),
    default=0,
    metavar="N",
    help="Seeds all that is random.",
)
latency = click.option(
    "--latency", type=int, default=32, metavar="N", help="Cycles until memory answers (default 32)."
)
reset_state = click.option(
    "--reset-state",
    is_flag=True,
    help="Start each input from the initial state, not as a sequence.",
)
keep_channels = click.option(
    "--keep-channels", is_flag=True, help="Compute even the channels that are constant or unread."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


_EDITS = "zeropoint.edits"


def _shape(text: str) -> Shape:
    sizes = re.split(r"\s*[,xX ]\s*", text.strip("[]() "))
    if not all(re.fullmatch(r"[0-9]{1,9}", size) for size in sizes):
        raise click.BadParameter(f"{quoted(text)} is no shape such as 1,96,96,3")
    return tuple(map(int, sizes))


def _remember(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> None:
    given = tuple(map(_shape, values)) if option.name == "shapes" else values
    context.meta.setdefault(_EDITS, {})[option.name] = given


def model_edits(command: Callable[..., int]) -> Callable[..., int]:
    """Adds --until and --shape, which reach the command through `edits`."""
    option = partial(click.option, multiple=True, expose_value=False, callback=_remember)
    until = option("--until", metavar="TENSOR", help="End the model at this tensor; may repeat.")
    shape = option("--shape", "shapes", metavar="1,H,W,C", help="For each input of free size.")
    return until(shape(command))


def edits() -> Edits:
    """What the running command's flags change in its model. A free size can come from --input."""
    context = click.get_current_context()
    inputs = context.params.get("inputs")

    def measure(ports: Sequence[Port]) -> Sequence[Shape] | None:
        from zeropoint.api.inputs import measure_inputs

        return measure_inputs(Path(str(inputs)), ports)

    return Edits(**context.meta.get(_EDITS, {}), measure=measure if inputs else None)


def files_of(model: Model) -> list[Path]:
    """The files that a model was read from, which no output may replace."""
    if model.format != "layer" or model.graph.stored_subgraphs:
        return [Path(model.name)]
    from zeropoint.formats.layer_file import named_files

    return [Path(model.name), *named_files(model.source, model.name)]


def config_path(config: str | None) -> Path | None:
    return Path(config) if config and config.lower().endswith(".toml") else None


def open_program(
    path: Path,
    config: str | Config | None,
    match: str | None,
    warns: bool = True,
    keep_channels: bool = False,
) -> Program:
    """Compile a model, or load a program and check it against the config and match asked for."""
    wanted = load_config(config or "base")
    if not is_program_file(path):
        program = compile_model(
            load_model(path, edits()), config=wanted, match=match, keep_channels=keep_channels
        )
    else:
        if edits().until or edits().shapes:
            raise InputError(f"{path}: is compiled already; give --until and --shape to compile")
        program = load_program(path)
        for flag, differs, own, asked in (
            ("config", config and program.config != wanted, program.config.name, wanted.name),
            ("match", match and program.match != match, program.match, match),
        ):
            if differs:
                raise InputError(
                    f"{path}: was compiled for {flag} {printable(own)}, not for this {asked}; "
                    f"compile its model again with that --{flag}, or leave the flag out"
                )
        if keep_channels and program.schedule.dropped:
            raise InputError(
                f"{path}: was compiled with channels left out; "
                "compile its model again with --keep-channels, or leave the flag out"
            )
    warn(program.all_warnings if warns else [])
    return program
