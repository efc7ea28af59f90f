import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import click
import numpy as np

from zeropoint.api.accuracy.evaluation import evaluate_data, open_reference
from zeropoint.api.array_files import check_output_name, write_outputs
from zeropoint.api.inputs import DataSet
from zeropoint.api.models import PathLike, golden_match
from zeropoint.api.self_checks import failed_check
from zeropoint.cli import options
from zeropoint.cli.display import showing_progress
from zeropoint.cli.output import count, say, warn
from zeropoint.cli.reports.accuracy import accuracy_json, print_accuracy, print_noise
from zeropoint.cli.reports.edges import edges_json, print_edges
from zeropoint.cli.reports.errors import print_errors
from zeropoint.cli.reports.parts import Run, run_file
from zeropoint.cli.reports.simulation import print_runtime, short_name
from zeropoint.errors import InputError, quoted
from zeropoint.files.folders import replacing_folder
from zeropoint.files.writing import write_file
from zeropoint.formats.load import load_file
from zeropoint.golden.error_report import ErrorReport
from zeropoint.golden.network import Inference
from zeropoint.model.layers import STAGES, Layer
from zeropoint.model.model import Model
from zeropoint.model.tensor import Array, show_shape
from zeropoint.progress import quiet
from zeropoint.trace.comparator import Mismatch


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
    labels: Path | None
    reference: Path | None
    against_runtime: bool
    match: str | None
    seed: int
    reset_state: bool

    def check_files(self, model: Model) -> None:
        if self.output:
            check_output_name(self.output, model.graph.outputs)
        if self.plot and self.plot.suffix.lower() != ".svg":
            raise InputError(f"{self.plot}: the plot is an SVG file; end its name in .svg")
        if self.labels and not self.inputs:
            raise InputError(f"{self.labels}: labels need their inputs; give those as --input")

    @property
    def only_judges(self) -> bool:
        """Whether the user asks for figures, and not for the outputs."""
        return bool(self.labels or self.reference or self.against_runtime)


class _Results:
    """What is kept of each inference. The outputs go to files, as a test set's may be large."""

    def __init__(self, request: _Request, model: Model, count: int, resources: ExitStack) -> None:
        self._model, self._count, self._number = model, count, 0
        self._files = [resources.enter_context(TemporaryFile()) for _ in model.graph.outputs]  # noqa: SIM115
        self._folder = request.stages and resources.enter_context(
            replacing_folder(request.stages, "golden")
        )
        self.failed_check: Mismatch | None = None

    def add(self, run: Inference) -> None:
        for file, values in zip(self._files, run.outputs, strict=True):
            file.write(values.tobytes())
        if self._folder:
            _append_stages(self._folder, self._model.graph.layers, run, self._number, self._count)
        if not self.failed_check and (failed := failed_check(self._model, [run.outputs])):
            self.failed_check = replace(failed, inference=self._number)
        self._number += 1

    def outputs(self) -> list[Array]:
        """Inferences follow each other along the first axis."""
        arrays = []
        for file, tensor in zip(self._files, self._model.graph.outputs, strict=True):
            file.flush()
            shape = tensor.shape if self._count == 1 else (-1, *tensor.shape[1:])
            arrays.append(np.asarray(np.memmap(file, tensor.dtype, "r")).reshape(shape))
        return arrays


def _run(request: _Request, loaded: Model) -> Run:
    graph, rule, layers = loaded.graph, golden_match(loaded, request.match), loaded.graph.layers
    request.check_files(loaded)
    report = ErrorReport(graph) if request.errors or request.plot else None
    on_quantized = report.add_input if report else quiet
    data = DataSet(request.inputs, loaded, rule, request.seed, say, on_quantized)
    floats = open_reference(request.reference, loaded)
    warn(loaded.warnings)
    with ExitStack() as resources:
        results = _Results(request, loaded, len(data), resources)

        def keep(run: Inference) -> None:
            results.add(run)
            if report:
                report.add(run)

        with showing_progress("golden") as progress:
            asked = request.labels, floats, request.against_runtime, request.reset_state
            evaluation = evaluate_data(loaded, rule, data, *asked, progress, keep)
        outputs = results.outputs()
    rows, runtime = report.rows() if report else [], evaluation.runtime
    work = f"{count(len(data), 'inference')} of {count(len(layers), 'layer')}"
    title = f"{loaded.name}: {work}, match {rule}"
    if request.output:
        write_outputs(request.output, graph.outputs, outputs)
    if request.plot:
        from zeropoint.bench.error_chart import error_chart_svg

        noise = {row.layer: row.snr_db for row in evaluation.layers}
        worst = evaluation.worst_layer.layer if evaluation.worst_layer else None
        write_file(request.plot, error_chart_svg(rows, title, noise, worst).encode())

    edges = edges_json(graph.outputs)
    fields: dict[str, Any] = {
        "match": rule,
        "inferences": len(data),
        "host_ops": graph.host_op_types,
        "layers": [{"name": layer.name, "op": layer.operator.origin.type} for layer in layers],
        "inputs": edges_json(graph.inputs),
        "outputs": [edge | {"shape": own.shape} for edge, own in zip(edges, outputs, strict=True)],
        "runtime": runtime and asdict(runtime),
        **accuracy_json(evaluation),
    }
    if report:
        fields["errors"] = list(map(asdict, rows))

    def show() -> None:
        print(title)
        if loaded.float_edges:
            print_edges(graph)
        for edge, values in () if request.only_judges else zip(edges, outputs, strict=True):
            print(
                f"{quoted(edge['name'])}, {values.dtype} "
                f"{show_shape(values.shape)}:\n{np.array2string(values, threshold=120)}"
            )
        if report:
            print_errors(rows)
        print_noise(evaluation)
        print_accuracy(evaluation)
        if runtime:
            print_runtime(runtime)

    return Run(fields, results.failed_check or (runtime.first_mismatch if runtime else None), show)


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
@click.option("--labels", type=options.PATH, metavar="Y.npy", help="Give the top-1 accuracy.")
@click.option(
    "--reference",
    type=options.PATH,
    metavar="FLOAT_MODEL",
    help="Give the agreement with the float model, and each layer's noise.",
)
@options.against_runtime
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
        "--labels": request.labels,
        "--reference": request.reference,
    }
    return run_file(
        load_file(request.model, options.edits()),
        partial(_run, request),
        single,
        as_json,
        show_all=request.errors,
    )
