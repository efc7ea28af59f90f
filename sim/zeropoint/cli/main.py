"""The `zeropoint` command: dispatch, and the turning of errors into messages and exit statuses."""

import gc
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress

import click

from zeropoint.cli.output import open_standard_output, print_json
from zeropoint.errors import InputError, ToolError, ZeropointError

COMMANDS = (
    "demo",
    "doctor",
    "quantize",
    "check",
    "compile",
    "golden",
    "sim",
    "draft",
    "regress",
    "compare",
    "vectors",
    "fit",
    "verilog",
    "synth",
    "soc",
    "run",
    "bench",
    "lower",
)
INTERRUPTED = 130


class _Commands(click.Group):
    """Imports only the command that is run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(
            f"zeropoint.cli.commands.{cmd_name}"
        ).command
        return command


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="zeropoint")
def zeropoint() -> None:
    """An int8 neural-network accelerator whose RTL returns the framework's own bits.

    Exit status: 0 passed, 1 a mismatch or a failed test, 2 bad or unsupported input,
    3 a tool is missing or failed.
    """


def _dispatch(arguments: Sequence[str]) -> int:
    try:
        return int(zeropoint.main(arguments, "zeropoint", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        print(error.format_message())
        return InputError.exit_status


def run(arguments: Sequence[str]) -> int:
    failure: ZeropointError
    try:
        return _dispatch(arguments)
    except click.UsageError as error:
        path = error.ctx.command_path if error.ctx else "zeropoint"
        failure = InputError(
            f'{" ".join(error.format_message().split()).rstrip(".")}; see "{path} --help"'
        )
    except click.Abort:
        print("zeropoint: interrupted", file=sys.stderr)
        return INTERRUPTED
    except MemoryError:
        failure = ToolError("this machine ran out of memory; use fewer inputs or a smaller model")
    except OSError as error:
        failure = ToolError(
            f"{error.filename or 'a file'}: {error.strerror}; "
            "check the disk's space and permissions"
        )
    except ZeropointError as error:
        failure = error
    with suppress(OSError, ToolError):  # the status still tells, if neither stream can
        print(f"zeropoint: error: {failure}", file=sys.stderr)
        if "--json" in arguments:
            print_json(False, error=str(failure))
    return failure.exit_status


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # on one layer's arrays, threads only spin
    gc.set_threshold(100_000)  # at Python's 700, compiling vww spends 0.05 s of CPU collecting
    # A terminated run cleans up as an interrupted one does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout = open_standard_output()
    status = run(sys.argv[1:])
    if "pyslang" not in sys.modules:  # which would report what is frozen as leaked
        gc.freeze()  # or Python searches all modules for garbage as it exits: 0.1 s of CPU
    sys.exit(status)
