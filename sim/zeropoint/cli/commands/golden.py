import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from zeropoint.api.array_files import check_output_name, tensor_keys, write_outputs
from zeropoint.api.inputs import prepare_sequence
from zeropoint.api.models import PathLike, golden_match
from zeropoint.api.self_checks import failed_check
from zeropoint.cli import options
from zeropoint.cli.display import showing_progress
from zeropoint.cli.output import count, say, warn
from zeropoint.cli.reports.errors import print_errors
from zeropoint.cli.reports.parts import Run, run_file
from zeropoint.cli.reports.simulation import short_name
from zeropoint.errors import InputError, naming_model, quoted
from zeropoint.files.folders import replacing_folder
from zeropoint.files.writing import write_file
from zeropoint.formats.load import load_file
from zeropoint.golden.error_report import ErrorReport
from zeropoint.golden.network import Inference, infer
from zeropoint.model.layers import STAGES, Layer
from zeropoint.model.match import Match
from zeropoint.model.model import Model
from zeropoint.model.tensor import Array, show_shape, stack_outputs
from zeropoint.progress import quiet


def _append_stages(
    folder: Path, layers: Sequence[Layer], run: Inference, number: int, total: int
) -> None:
    """One inference at a time, so that memory does not grow with the inputs."""
    for index, (layer, stages) in enumerate(zip(layers, run.layers, strict=True)):
        name = re.sub(r"[^A-Za-z0-9]+", "_", short_name(layer.name)).strip("_")
        for stage in STAGES:
            if (values := getattr(stages, stage)) is None:
                continue
            values = np.atleast_1d(values)
            with (folder / f"{index:03}_{name}.{stage}.npy").open("ab") as file:
                if number == 0:
                    shape = (total * len(values), *values.shape[1:])
                    header = {"descr": values.dtype.str, "fortran_order": False, "shape": shape}
                    np.lib.format.write_array_header_1_0(file, header)
                file.write(values.tobytes())


@dataclass(frozen=True)
class _Request:
    model: Path
    inputs: PathLike | None
    output: Path | None
    stages: Path | None
    errors: bool
    plot: Path | None
    match: str | None
    seed: int
    reset_state: bool

    def check_files(self, model: Model) -> None:
        if self.output:
            check_output_name(self.output, model.graph.outputs)
        if self.plot and self.plot.suffix.lower() != ".svg":
            raise InputError(f"{self.plot}: the plot is an SVG file; end its name in .svg")


def _infer_all(
    request: _Request, loaded: Model, rule: Match, report: ErrorReport | None
) -> list[list[Array]]:
    graph, layers, results = loaded.graph, loaded.graph.layers, []
    on_quantized = report.add_input if report else quiet
    batch = prepare_sequence(
        request.inputs, loaded, rule, request.seed, say, request.reset_state, on_quantized
    )
    warn(loaded.warnings)
    with ExitStack() as resources:
        folder = request.stages and resources.enter_context(
            replacing_folder(request.stages, "golden")
        )
        progress = resources.enter_context(showing_progress("golden"))
        for number, tensors in enumerate(batch):
            run = infer(graph, tensors, rule)
            results.append(run.outputs)
            if folder:
                _append_stages(folder, layers, run, number, len(batch))
            if report:
                report.add(run)
            progress(number + 1, len(batch))
    return results


def _run(request: _Request, loaded: Model) -> Run:
    graph, rule, layers = (
        loaded.graph,
        golden_match(loaded, request.match),
        loaded.graph.layers,
    )
    request.check_files(loaded)
    report = ErrorReport(graph) if request.errors or request.plot else None
    with naming_model(loaded.name):
        results = _infer_all(request, loaded, rule, report)
    outputs, rows = stack_outputs(results), report.rows() if report else []
    work = f"{count(len(results), 'inference')} of {count(len(layers), 'layer')}"
    title = f"{loaded.name}: {work}, match {rule}"
    if request.output:
        write_outputs(request.output, graph.outputs, outputs)
    if request.plot:
        from zeropoint.bench.error_chart import error_chart_svg

        write_file(request.plot, error_chart_svg(rows, title).encode())

    named = list(zip(tensor_keys(graph.outputs), outputs, strict=True))
    fields: dict[str, Any] = {
        "match": rule,
        "inferences": len(results),
        "host_ops": graph.host_op_types,
        "layers": [{"name": layer.name, "op": layer.operator.origin.type} for layer in layers],
        "outputs": [
            {"name": name, "shape": values.shape, "dtype": values.dtype.name}
            for name, values in named
        ],
    }
    if report:
        fields["errors"] = list(map(asdict, rows))

    def show() -> None:
        print(title)
        for name, values in named:
            print(
                f"{quoted(name)}, {values.dtype} "
                f"{show_shape(values.shape)}:\n{np.array2string(values, threshold=120)}"
            )
        if report:
            print_errors(rows)

    return Run(fields, failed_check(loaded, results), show)


@options.command("golden")
@options.model
@options.inputs
@options.outputs
@click.option(
    "--stages",
    type=options.OUTPUT_FOLDER,
    metavar="DIR",
    help="Write each layer's acc, requant, relu and pool.",
)
@click.option("--errors", is_flag=True, help="Show each layer's rounding, saturation and headroom.")
@click.option(
    "--plot", type=options.OUTPUT_FILE, metavar="FILE.svg", help="Also draw them into a file."
)
@options.match
@options.model_edits
@options.seed
@options.reset_state
@options.as_json
def command(as_json: bool, **arguments: Any) -> int:
    """Run MODEL in the NumPy golden model."""
    request = _Request(**arguments)
    single = {
        "--input": request.inputs,
        "--output": request.output,
        "--stages": request.stages,
        "--plot": request.plot,
    }
    return run_file(
        load_file(request.model, options.edits()),
        partial(_run, request),
        single,
        as_json,
        show_all=request.errors,
    )
