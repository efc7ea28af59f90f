"""Writing one layer's parameters and stages as memory files."""

from pathlib import Path

from zeropoint.api.inputs import Inputs, prepare_sequence
from zeropoint.api.models import PathLike, golden_match
from zeropoint.errors import InputError
from zeropoint.files.folders import check_replaceable, write_folder
from zeropoint.files.guard import guarded
from zeropoint.golden.network import infer
from zeropoint.model.model import Model
from zeropoint.progress import Say, quiet
from zeropoint.sim.vectors.contents import choose_layer, layer_vectors
from zeropoint.sim.vectors.files import FORMATS, vector_files


@guarded()
def export_vectors(
    folder: PathLike,
    model: Model,
    inputs: Inputs = None,
    *,
    layer: int = 0,
    format: str = "hex",
    match: str | None = None,
    seed: int = 0,
    say: Say = quiet,
) -> list[Path]:
    """Write into a new folder, or one that only we wrote to. `inputs` are the whole model's."""
    if format not in FORMATS:
        raise InputError(f"there is no format {format!r}; use one of {', '.join(FORMATS)}")
    rule, graph, target = golden_match(model, match), model.graph, Path(folder)
    choose_layer(model, layer)
    check_replaceable(target, "vectors")
    batch = prepare_sequence(inputs, model, rule, seed, say)
    contents = layer_vectors(model, layer, rule, [infer(graph, each, rule) for each in batch])
    for warning in contents.warnings:
        say(f"warning: {warning}")
    files = vector_files(contents, format)
    return write_folder(target, "vectors", {name: text.encode() for name, text in files.items()})
