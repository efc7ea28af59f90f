from pathlib import Path

import click

from zeropoint import api
from zeropoint.api.config_file import load_config
from zeropoint.api.models import choose_match, options_for
from zeropoint.cli import options
from zeropoint.cli.output import print_json, warn
from zeropoint.cli.reports.edges import edges_json, print_edges
from zeropoint.cli.reports.plan import plan_json, print_plan
from zeropoint.compiler.compile import compile_with_plans
from zeropoint.files.writing import write_file
from zeropoint.formats.load import load_model
from zeropoint.program.zpx import VERSION


@options.command("compile")
@options.model
@click.option(
    "-o",
    "--output",
    type=options.OUTPUT_FILE,
    required=True,
    metavar="FILE",
    help="The program to write.",
)
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["zpx", "c"]),
    default="zpx",
    help="A program file, or C source for the driver.",
)
@click.option("--explain", is_flag=True, help="Print the plan, with each part's cycles and bytes.")
@options.config
@options.match
@options.keep_channels
@options.bandwidth
@options.model_edits
@options.as_json
def command(
    model: Path,
    output: Path,
    file_format: str,
    explain: bool,
    config: str | None,
    match: str | None,
    as_json: bool,
) -> int:
    """Compile MODEL into a program for the core."""
    loaded, chosen = load_model(model, options.edits()), load_config(config or "base")
    planning = options_for(chosen, **options.planning())
    compiled = compile_with_plans(loaded, chosen, choose_match(loaded, match), planning)
    program = compiled.program
    warn(program.all_warnings)
    version, defines = VERSION, ""
    if file_format == "c":
        from zeropoint.driver.program import C_FORMAT, c_identifier
        from zeropoint.synth.c_program import program_source

        name = c_identifier(output.stem)
        write_file(output, program_source(program, name).encode())
        version, defines = C_FORMAT, f", as {name}_program"
    else:
        api.save_program(program, output)
    if as_json:
        print_json(
            True,
            output=str(output),
            format=file_format,
            version=version,
            config=program.config.name,
            match=program.match,
            image_bytes=len(program.image),
            exact=not program.inexact,
            warnings=program.all_warnings,
            inputs=edges_json(loaded.graph.inputs),
            outputs=edges_json(loaded.graph.outputs),
            **{"plan": plan_json(compiled)} if explain else {},
        )
    else:
        if explain:
            print_plan(compiled)
        if options.edits().integer_io:
            print_edges(loaded.graph)
        print(
            f"{output}: an image of {len(program.image):,} bytes for {program.config.name}, "
            f"match {program.match}{defines}"
        )
    return 0
