"""Arguments that several commands share."""

import os
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

import click

from zeropoint.api import compile_model
from zeropoint.api.config_file import load_config
from zeropoint.api.models import PathLike, load_unedited, options_for
from zeropoint.cli.output import warn
from zeropoint.errors import InputError, printable, quoted
from zeropoint.files import guard
from zeropoint.files.folders import check_replaceable
from zeropoint.files.writing import check_writable
from zeropoint.formats.editing import Edits
from zeropoint.formats.load import load_model
from zeropoint.formats.wiring import Port
from zeropoint.isa.config import Config
from zeropoint.model.match import Match
from zeropoint.model.tensor import Shape
from zeropoint.program.program import Program
from zeropoint.program.zpx import is_program_file

# Paths are checked later, with our own messages. Any other than these outputs is an input.
PATH, OUTPUT_FILE, OUTPUT_FOLDER = (click.Path(path_type=Path, readable=False) for _ in range(3))


class _GuardedCommand(click.Command):
    """Tells the guard of every path on the command line, and checks the outputs before the work."""

    def invoke(self, ctx: click.Context) -> Any:
        def paths(kind: click.Path) -> list[Path]:
            given = (ctx.params[str(each.name)] for each in self.params if each.type is kind)
            listed = (value if isinstance(value, tuple) else [value] for value in given)
            return [Path(path) for values in listed for path in values if path is not None]

        with guard.guarded():
            for path in paths(PATH):
                guard.add_input(path)
            guard.add_outputs(paths(OUTPUT_FILE), paths(OUTPUT_FOLDER))
            for path in paths(OUTPUT_FILE):
                check_writable(path)
            for path in paths(OUTPUT_FOLDER):
                check_replaceable(path, str(self.name))
            return super().invoke(ctx)


def command(name: str) -> Callable[[Callable[..., int]], click.Command]:
    return click.command(name, cls=_GuardedCommand)


model = click.argument("model", type=PATH)
config = click.option(
    "--config",
    metavar="NAME|FILE.toml",
    help="tiny, small, base (the default), large, base-x2, large-x2, base-x4, or your own.",
)
match = click.option(
    "--match",
    type=click.Choice([match.value for match in Match]),
    help="Whose arithmetic to reproduce. By default that of the file's format.",
)
outputs = click.option(
    "--output", type=OUTPUT_FILE, metavar="Y.npy", help="Write the outputs (.npz for several)."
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
against_runtime = click.option(
    "--against-runtime", is_flag=True, help="Also run the real runtime, and compare with it."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


_EDITS, _PIXEL_RANGE, _PLANNING = "zeropoint.edits", "zeropoint.pixel_range", "zeropoint.planning"


class Planning(TypedDict):
    """The flags that change a program, and none of its results."""

    keep_channels: bool
    bandwidth: float | None


def planning() -> Planning:
    """Of the running command."""
    given = click.get_current_context().meta.get(_PLANNING, {})
    return Planning(
        keep_channels=given.get("keep_channels", False), bandwidth=given.get("bandwidth")
    )


def _plan_with(context: click.Context, option: click.Parameter, value: object) -> None:
    context.meta.setdefault(_PLANNING, {})[option.name] = value


_planning_option = partial(click.option, expose_value=False, callback=_plan_with)
keep_channels = _planning_option(
    "--keep-channels", is_flag=True, help="Compute even the channels that are constant or unread."
)
bandwidth = _planning_option(
    "--bandwidth",
    type=float,
    metavar="BYTES",
    help="The memory's bytes a cycle, to plan for. By default a bus word.",
)


def _pixel_range(context: click.Context, _: click.Parameter, text: str | None) -> None:
    if text is not None:
        try:
            low, high = map(float, re.split(r"\s*[,; ]\s*", text.strip("[]() ")))
        except ValueError:
            raise click.BadParameter(f"{quoted(text)} is no range such as 0,1 or -1,1") from None
        context.meta[_PIXEL_RANGE] = low, high


def _input_file(context: click.Context, _: click.Parameter, path: Path | None) -> PathLike | None:
    if _PIXEL_RANGE not in context.meta:
        return path
    if path is None:
        raise InputError("--pixel-range is for a picture; give one as --input, or leave it out")
    from zeropoint.api.pictures import Picture

    return Picture(path, context.meta[_PIXEL_RANGE])


def inputs(command: Callable[..., int]) -> Callable[..., int]:
    """Adds --input, and --pixel-range, which makes it a `Picture`."""
    file = click.option(
        "--input",
        "inputs",
        type=PATH,
        metavar="X",
        callback=_input_file,
        help="A .npy, .npz, raw .bin, PNG or JPEG file, or a folder of pictures.",
    )
    pixel_range = click.option(
        "--pixel-range",
        metavar="LOW,HIGH",
        is_eager=True,
        expose_value=False,
        callback=_pixel_range,
        help="The real values of a picture's black and white. By default the model's own range.",
    )
    return file(pixel_range(command))


def _shape(text: str) -> Shape:
    sizes = re.split(r"\s*[,xX ]\s*", text.strip("[]() "))
    if not all(re.fullmatch(r"[0-9]{1,9}", size) for size in sizes):
        raise click.BadParameter(f"{quoted(text)} is no shape such as 1,96,96,3")
    return tuple(map(int, sizes))


def _remember(context: click.Context, option: click.Parameter, value: Any) -> None:
    given = tuple(map(_shape, value)) if option.name == "shapes" else value
    context.meta.setdefault(_EDITS, {})[option.name] = given


def model_edits(command: Callable[..., int]) -> Callable[..., int]:
    """Adds --until, --shape and --integer-io, which reach the command through `edits`."""
    option = partial(click.option, multiple=True, expose_value=False, callback=_remember)
    until = option("--until", metavar="TENSOR", help="End the model at this tensor; may repeat.")
    shape = option("--shape", "shapes", metavar="1,H,W,C", help="For each input of free size.")
    integer_io = option(
        "--integer-io",
        is_flag=True,
        multiple=False,
        help="Drop the conversions from and to float at the model's edges.",
    )
    return until(shape(integer_io(command)))


def edits() -> Edits:
    """What the running command's flags change in its model. A free size can come from --input."""
    context = click.get_current_context()
    inputs = context.params.get("inputs")

    def measure(ports: Sequence[Port]) -> Sequence[Shape] | None:
        from zeropoint.api.input_files import measure_inputs

        return measure_inputs(Path(os.fspath(inputs or "")), ports)

    return Edits(**context.meta.get(_EDITS, {}), measure=measure if inputs else None)


def refuse_edits() -> None:
    """For a command that was given no model."""
    if flags := edits().flags:
        raise InputError(f"{flags} would change a model; give one, or leave that out")


def open_program(
    path: Path,
    config: str | Config | None,
    match: str | None,
    warns: bool = True,
    sets_memory: bool = False,
    own_bandwidth: float | None = None,
) -> Program:
    """Compile a model, or load a program and check it against the flags.

    For a command that `sets_memory` by --bandwidth, a program may be planned for another rate.
    `own_bandwidth` is that of a command that knows its memory.
    """
    wanted, asked = load_config(config or "base"), planning()
    if is_program_file(path):
        program = load_unedited(path, edits())
        _check_flags(path, program, wanted if config else None, match, sets_memory)
    else:
        asked["bandwidth"] = own_bandwidth or asked["bandwidth"]
        program = compile_model(load_model(path, edits()), config=wanted, match=match, **asked)
    warn(program.all_warnings if warns else [])
    return program


def _check_flags(
    path: Path, program: Program, config: Config | None, match: str | None, sets_memory: bool
) -> None:
    asked, word = planning(), program.config.bus_bytes
    rates = [
        (own.bandwidth or word) for own in (program.options, options_for(program.config, **asked))
    ]
    is_planned = sets_memory or asked["bandwidth"] is None or rates[0] == rates[1]
    for flag, differs, own, other in (
        (
            "config",
            config and program.config != config,
            program.config.name,
            config and config.name,
        ),
        ("match", match and program.match != match, program.match, match),
        ("bandwidth", not is_planned, f"{rates[0]:g}", f"{rates[1]:g}"),
    ):
        if differs:
            raise InputError(
                f"{path}: was compiled for {flag} {printable(own)}, not for this {other}; "
                f"compile its model again with that --{flag}, or leave the flag out"
            )
    if asked["keep_channels"] and program.schedule.dropped:
        raise InputError(
            f"{path}: was compiled with channels left out; "
            "compile its model again with --keep-channels, or leave the flag out"
        )


def optional_program(
    path: Path | None, config: str | None, match: str | None, own_bandwidth: float | None = None
) -> Program | None:
    if path is None:
        refuse_edits()
        if planning()["bandwidth"] is not None:
            raise InputError("--bandwidth plans a model's program; give one, or leave it out")
        return None
    return open_program(path, config, match, own_bandwidth=own_bandwidth)
