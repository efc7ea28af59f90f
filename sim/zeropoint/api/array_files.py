"""Reading and writing .npy, .npz and raw files."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from zeropoint.errors import InputError, printable, quoted
from zeropoint.files.reading import MIB, check_readable, past_limit
from zeropoint.files.writing import cannot_write, replacing
from zeropoint.formats.npy import DAMAGE, LazyArray, open_npy
from zeropoint.model.tensor import Array, Tensor

DATA_LIMIT = 1024 * MIB  # of what is held in memory at once
RAW_SUFFIXES = (".bin", ".raw")
NPY_START, NPZ_START = b"\x93NUMPY", b"PK"


def first_bytes(path: Path, what: str) -> bytes:
    """Enough of a file to tell its kind."""
    check_readable(path, what)
    with path.open("rb") as file:
        return file.read(8)


def open_arrays(path: Path, what: str) -> LazyArray | dict[str, LazyArray]:
    """A .npy file's array, or those of an .npz file by their names."""
    if not first_bytes(path, what).startswith(NPZ_START):
        return open_npy(lambda: path.open("rb"), path.stat().st_size, path)
    with _archive(path) as archive:
        members = archive.infolist()

    @contextmanager
    def unpacking(member: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
        with _archive(path) as archive, archive.open(member) as file:
            yield file

    return {
        member.filename.removesuffix(".npy"): open_npy(
            partial(unpacking, member), member.file_size, f"{path} ({quoted(member.filename)})"
        )
        for member in members
    }


def read_array(path: Path, what: str) -> Array:
    """The one array of a .npy or .npz file."""
    opened = open_arrays(path, what)
    arrays = list(opened.values()) if isinstance(opened, dict) else [opened]
    if len(arrays) != 1:
        raise InputError(f"{path}: holds {len(arrays)} arrays; save the {what} alone, as .npy")
    check_fits_memory(arrays, path)
    return arrays[0].whole()


def check_fits_memory(arrays: Sequence[LazyArray], name: Path | str) -> None:
    if (size := sum(each.nbytes for each in arrays)) > DATA_LIMIT:
        raise InputError(f"{name}: its values take {past_limit(size, DATA_LIMIT)}; split it")


@contextmanager
def _archive(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except RuntimeError as error:  # a password, or an unusual compression
        cause = printable(str(error))
        raise InputError(
            f"{path}: cannot be unpacked ({cause}); save it with numpy.savez"
        ) from None
    except (zipfile.BadZipFile, zlib.error, *DAMAGE):
        raise InputError(f"{path}: is cut off or damaged; save it again with numpy.savez") from None


def tensor_keys(tensors: Sequence[Tensor]) -> list[str]:
    """Keys in an .npz: the tensors' names, changed where they repeat or could be a path out."""
    keys: list[str] = []
    for position, tensor in enumerate(tensors):
        key = re.sub(r"\.\.|^/|[\x00-\x1f\\]", "_", tensor.name) or f"tensor_{position}"
        while key in keys:
            key += f"_{position}"
        keys.append(key)
    return keys


def check_output_name(path: Path, tensors: Sequence[Tensor]) -> None:
    if len(tensors) > 1 and path.suffix.lower() != ".npz":
        raise InputError(
            f"{path}: the model has {len(tensors)} outputs; give a name that ends in .npz"
        )


def write_outputs(path: Path, tensors: Sequence[Tensor], outputs: Sequence[Array]) -> None:
    with replacing(path) as staged:
        try:
            with staged.open("wb") as file:
                _write(file, path.suffix.lower(), tensors, outputs)
        except OSError as error:
            raise cannot_write(path, error) from None


def _write(
    file: IO[bytes], suffix: str, tensors: Sequence[Tensor], outputs: Sequence[Array]
) -> None:
    if suffix == ".npz":
        with zipfile.ZipFile(file, "w") as archive:
            for key, values in zip(tensor_keys(tensors), outputs, strict=True):
                with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as member:
                    np.save(member, np.asarray(values, order="C"))
    elif suffix == ".csv":
        rows = outputs[0].reshape(len(outputs[0]) if outputs[0].ndim > 1 else 1, -1)
        np.savetxt(file, rows, "%.9g" if rows.dtype.kind == "f" else "%d", ",")
    else:
        values = np.asarray(outputs[0], outputs[0].dtype.newbyteorder("<"), order="C")
        if suffix not in RAW_SUFFIXES:
            npy.write_array_header_1_0(file, npy.header_data_from_array_1_0(values))
        file.write(values.data)  # `tofile` would not say why a write failed
