"""A model of one layer, from arrays."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from zeropoint.formats import layer_file
from zeropoint.model.model import Model

_NAME = "make_layer"


def make_layer(
    op: str,
    *,
    input: Mapping[str, Any],
    weights: Mapping[str, Any],
    output: Mapping[str, Any],
    bias: ArrayLike | None = None,
    stride: int | Sequence[int] = 1,
    padding: str = "valid",
    relu: bool = False,
    pool: bool = False,
    version: int = layer_file.VERSION,
) -> Model:
    """A conv, depthwise or dense layer. The arguments are the keys of a layer file."""
    tensors = {"input": input, "weights": weights, "output": output, "bias": bias}
    options = {"stride": stride, "padding": padding, "relu": relu, "pool": pool}
    fields = {"version": version, "op": op, **tensors, **options}
    return Model(_NAME, "layer", b"", layer_file.import_layer(fields, _NAME, Path()))
