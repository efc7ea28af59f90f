import re
from contextlib import ExitStack
from pathlib import Path

import click
import numpy as np

from zeropoint import api
from zeropoint.api.array_files import check_output_file, tensor_keys, write_outputs
from zeropoint.api.inputs import prepare_inputs
from zeropoint.api.models import golden_match
from zeropoint.cli import options
from zeropoint.cli.display import showing_progress
from zeropoint.cli.output import count, print_json, say, warn
from zeropoint.cli.reports import short_name
from zeropoint.errors import InputError, quoted
from zeropoint.errors.folders import replacing_folder
from zeropoint.golden.network import Inference, infer
from zeropoint.model.layers import STAGES, Layer, fuse_layers
from zeropoint.model.partition import partition
from zeropoint.model.tensor import show_shape, stack_outputs


def _append_stages(
    folder: Path, layers: list[Layer], run: Inference, number: int, total: int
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


@click.command("golden")
@options.model
@options.inputs
@options.outputs
@click.option(
    "--stages",
    type=options.PATH,
    metavar="DIR",
    help="Write each layer's acc, requant, relu and pool.",
)
@options.match
@options.seed
@options.as_json
def command(
    model: Path,
    inputs: Path | None,
    output: Path | None,
    stages: Path | None,
    match: str | None,
    seed: int,
    as_json: bool,
) -> int:
    """Run MODEL in the NumPy golden model."""
    loaded = api.load_model(model)
    graph, rule, layers = loaded.graph, golden_match(loaded, match), fuse_layers(loaded.graph)
    if output:
        check_output_file(output, graph.outputs, [model, inputs])
        if stages and output.resolve().parent == stages.resolve():
            raise InputError(
                f"{output}: is inside the --stages folder, which holds only stages; "
                "put it elsewhere"
            )
    batch = prepare_inputs(inputs, graph.inputs, rule, seed, say)
    warn(loaded.warnings)
    results = []
    with ExitStack() as resources:
        folder = resources.enter_context(replacing_folder(stages)) if stages else None
        progress = resources.enter_context(showing_progress("golden"))
        for number, tensors in enumerate(batch):
            run = infer(graph, tensors, rule)
            results.append(run.outputs)
            if folder:
                _append_stages(folder, layers, run, number, len(batch))
            progress(number + 1, len(batch))
    outputs = stack_outputs(results)
    if output:
        write_outputs(output, graph.outputs, outputs)

    named = list(zip(tensor_keys(graph.outputs), outputs, strict=True))
    if as_json:
        print_json(
            True,
            match=rule,
            inferences=len(batch),
            host_ops=partition(graph).host_op_types,
            layers=[{"name": layer.name, "op": layer.operator.origin.type} for layer in layers],
            outputs=[
                {"name": name, "shape": values.shape, "dtype": values.dtype.name}
                for name, values in named
            ],
        )
        return 0
    print(
        f"{model}: {count(len(batch), 'inference')} of {count(len(layers), 'layer')}, match {rule}"
    )
    for name, values in named:
        print(
            f"{quoted(name)}, {values.dtype} "
            f"{show_shape(values.shape)}:\n{np.array2string(values, threshold=120)}"
        )
    return 0
