"""The kinds of file that --input takes, as arrays that are read piece by piece."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from zeropoint.api import pictures
from zeropoint.api.array_files import (
    DATA_LIMIT,
    NPY_START,
    NPZ_START,
    RAW_SUFFIXES,
    first_bytes,
    open_arrays,
    tensor_keys,
)
from zeropoint.errors import InputError, quoted
from zeropoint.files.reading import read_file
from zeropoint.formats.npy import LazyArray
from zeropoint.formats.wiring import Port
from zeropoint.model.model import Model
from zeropoint.model.tensor import Array, Shape, Tensor, show_shape, stack
from zeropoint.progress import Say

T = TypeVar("T")
_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")


def open_inputs(file: str | os.PathLike[str], model: Model, say: Say) -> list[LazyArray]:
    """One array for each of the model's inputs."""
    path, tensors = Path(file), model.graph.inputs
    pixel_range = file.pixel_range if isinstance(file, pictures.Picture) else None
    opened: LazyArray | dict[str, LazyArray]
    start = b"" if path.is_dir() else first_bytes(path, "input")
    is_picture = path.is_dir() or start.startswith(pictures.SIGNATURES)
    if pixel_range and not is_picture:
        raise InputError(f"{path}: is no PNG or JPEG picture; leave out the pixel range")
    if path.suffix.lower() in RAW_SUFFIXES and start and not start.startswith(NPY_START):
        opened = _raw(path, tensors[0], say)
    elif is_picture:
        opened = _pictures(path, model, pixel_range, say)
    elif start.startswith((NPY_START[:1], NPZ_START)):
        opened = open_arrays(path, "input")
    else:
        raise InputError(
            f"{path}: is not a .npy, .npz, PNG or JPEG file; give one, or name raw bytes .bin"
        )
    return in_model_order(opened if isinstance(opened, dict) else [opened], tensors, str(path))


def measure_inputs(path: Path, ports: Sequence[Port]) -> list[Shape] | None:
    """The shape of each input in a file, for a model with free axes. None if it has no shapes."""
    path = _picture_files(path)[0]
    start = first_bytes(path, "input")
    if start.startswith(pictures.SIGNATURES) and len(ports) == 1:
        return pictures.measure_picture(read_file(path, "input", DATA_LIMIT), ports[0])
    if not start.startswith((NPZ_START, NPY_START)):
        return None
    opened = open_arrays(path, "input")
    named = [Tensor(port.name, (), np.dtype(np.int8)) for port in ports]
    arrays = in_model_order(opened if isinstance(opened, dict) else [opened], named, str(path))
    return [values.shape for values in arrays]


def in_model_order(
    given: Sequence[T] | Mapping[str, T], tensors: Sequence[Tensor], source: str
) -> list[T]:
    keys = tensor_keys(tensors)
    wanted = f"the model's inputs are {', '.join(map(quoted, keys))}"
    if isinstance(given, Mapping):
        unnamed = [f"arr_{position}" for position in range(len(keys))]
        for names in (
            keys,
            [tensor.name for tensor in tensors],
            unnamed,
            list(given)[: len(keys) == 1],
        ):
            if sorted(names) == sorted(given) and len(names) == len(keys):
                return [given[name] for name in names]
        found = ", ".join(map(quoted, list(given)[:8])) or "nothing"
        raise InputError(f"{source}: holds {found}, but {wanted}; save one array under each name")
    if len(given) != len(tensors):
        raise InputError(
            f"{source}: holds {len(given)} array(s), but {wanted}; give an .npz with one for each"
        )
    return list(given)


def _stacked(tensor: Tensor, count: int) -> Shape:
    return (count * tensor.shape[0], *tensor.shape[1:]) if count > 1 else tensor.shape


def _raw(path: Path, tensor: Tensor, say: Say) -> LazyArray:
    count, rest = divmod(size := path.stat().st_size, tensor.nbytes)
    if rest or (count > 1 and tensor.shape[:1] != (1,)):
        raise InputError(
            f"{path}: has {size:,} bytes, and one input ({tensor.dtype} "
            f"{show_shape(tensor.shape)}) has {tensor.nbytes:,}; "
            "give whole inputs, without a header"
        )
    say(f"{path}: read as {count} raw {tensor.dtype} input(s) of shape {show_shape(tensor.shape)}")
    shape, dtype = _stacked(tensor, count), tensor.dtype.newbyteorder("<")
    return LazyArray.stored(lambda: path.open("rb"), 0, shape, dtype)


def _picture_files(path: Path) -> list[Path]:
    """A file stands for itself. Hidden files are what file managers leave behind."""
    if not path.is_dir():
        return [path]
    files = sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in _PICTURE_SUFFIXES
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    )
    if not files:
        raise InputError(
            f"{path}: is a folder with no PNG or JPEG picture; give one that has, or a file"
        )
    return files


def _pictures(
    path: Path, model: Model, pixel_range: tuple[float, float] | None, say: Say
) -> LazyArray:
    files, tensor = _picture_files(path), model.graph.inputs[0]

    def read(file: Path) -> tuple[Array, list[str]]:
        pixels, steps = pictures.read_pixels(read_file(file, "input", DATA_LIMIT), file, tensor)
        values, formula = pictures.from_pixels(pixels, path, model, pixel_range)
        return values, [*steps, formula]

    def pieces(rows: int) -> Iterator[Array]:
        for start in range(0, len(files), rows):
            yield stack([read(file)[0] for file in files[start : start + rows]])

    first, steps = read(files[0])
    if len(files) == 1:
        say(f"{path}: {', '.join(steps)}")
        return LazyArray.of(first)
    say(
        f"{path}: {len(files):,} pictures, in the order of their paths; "
        f"the first {', '.join(steps)}"
    )
    return LazyArray(_stacked(tensor, len(files)), first.dtype, pieces)
