"""The weights that an ONNX model keeps in files beside it."""

import os
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from zeropoint.errors import InputError, quoted
from zeropoint.files.reading import check_readable, past_limit


def with_weights_inside(source: bytes, path: Path, limit: int) -> bytes:
    """The model as one file. A damaged one is left to the importer."""
    try:
        model = onnx.ModelProto.FromString(source)
    except DecodeError:
        return source
    attributes = (each.t for node in model.graph.node for each in node.attribute)
    tensors = (*model.graph.initializer, *attributes)
    outside = [tensor for tensor in tensors if tensor.data_location == tensor.EXTERNAL]
    places = [_place(tensor, path) for tensor in outside]
    if (size := len(source) + sum(length for *_, length in places)) > limit:
        raise InputError(
            f"{path}: with its weights it has {past_limit(size, limit)}; use a smaller model"
        )
    for tensor, (file, offset, length) in zip(outside, places, strict=True):
        with file.open("rb") as weights:
            weights.seek(offset)
            tensor.raw_data = weights.read(length)
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return bytes(model.SerializeToString()) if outside else source


def _place(tensor: Any, path: Path) -> tuple[Path, int, int]:
    """The file, the offset and the length."""
    entries = {entry.key: str(entry.value) for entry in tensor.external_data}
    name, what = entries.get("location", ""), f"{path}: tensor {quoted(str(tensor.name))}"
    file = path.parent / name
    # A cache of models links both files into another folder.
    folders = {Path(os.path.realpath(path.parent)), Path(os.path.realpath(path)).parent}
    if not name or "\0" in name or folders.isdisjoint(Path(os.path.realpath(file)).parents):
        raise InputError(
            f"{what} lies in {quoted(name)}, which is not within the model's folder; "
            "save the model again, with its weights beside it"
        )
    if not os.path.exists(file):
        raise InputError(
            f"{what} lies in {quoted(name)}, which is missing; put it beside the model"
        )
    size = check_readable(file, "model's weights")
    numbers = [entries.get(key) or "0" for key in ("offset", "length")]
    if all(number.isdecimal() and len(number) < 20 for number in numbers):
        offset, length = map(int, numbers)
        if offset + length <= size:
            return file, offset, length if "length" in entries else size - offset
    raise InputError(
        f"{what} lies outside the {size:,} bytes of {quoted(name)}; "
        "download or export both files again"
    )
