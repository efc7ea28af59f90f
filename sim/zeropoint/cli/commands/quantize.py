from pathlib import Path

import click

from zeropoint.api.check import check_file
from zeropoint.api.config_file import load_config
from zeropoint.api.models import PathLike
from zeropoint.api.quantizing import quantize_file
from zeropoint.cli import options
from zeropoint.cli.display import showing_progress
from zeropoint.cli.output import count, print_json, say
from zeropoint.cli.reports.accuracy import accuracy_json, print_accuracy
from zeropoint.cli.reports.check import check_json, print_checked
from zeropoint.errors import InputError
from zeropoint.files.writing import write_file
from zeropoint.formats.load import import_file

_FORMATS = (".onnx", ".tflite")


@options.command("quantize")
@click.argument("model", type=options.PATH, metavar="FLOAT_MODEL")
@options.inputs
@click.option(
    "-o",
    "--output",
    type=options.OUTPUT_FILE,
    required=True,
    metavar="MODEL",
    help="The quantized model to write.",
)
@options.config
@options.match
@options.model_edits
@options.as_json
def command(
    model: Path,
    inputs: PathLike | None,
    output: Path,
    config: str | None,
    match: str | None,
    as_json: bool,
) -> int:
    """Quantize a float .onnx or .tflite file, calibrated on --input."""
    chosen, suffixes = load_config(config or "base"), {model.suffix.lower(), output.suffix.lower()}
    if suffixes == set(_FORMATS):
        raise InputError(f"{output}: a model keeps its format; end the name in {model.suffix}")
    with showing_progress("quantize") as progress:
        result = quantize_file(model, inputs, options.edits(), match, say, progress)
    write_file(output, result.source)
    checked = check_file(import_file(result.source, str(output)), chosen, match)
    evaluation = result.evaluation
    if as_json:
        figures = accuracy_json(evaluation) if evaluation else {}
        own = {"output": str(output), "calibration": result.method}
        print_json(bool(checked.programs), **check_json(output, checked), **own, **figures)
    else:
        print_checked(output, checked)
        if evaluation:
            inputs_used = count(evaluation.inferences, "input")
            print(f"\nCalibrated by {result.method}. On {inputs_used} of that data:")
            print_accuracy(evaluation)
    return 0 if checked.programs else InputError.exit_status
